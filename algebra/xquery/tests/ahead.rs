//! Calls overlap as far as their dependencies allow, and no call is made that the query does not need.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axml_xdm::{Result, Sequence};
use axml_xquery::{Call, Host, Inputs, Need, Target};

use crate::scripts::compile;

/// Answers the URL `x` with `x+`, a wave of calls at each wait.
#[derive(Default)]
struct Waves {
    /// The last wave is not answered yet.
    waves: Mutex<Vec<BTreeSet<String>>>,
    /// What it appends to a URL to guess the answer.
    guess: Option<&'static str>,
}

impl Host for Waves {
    fn poll(&self, call: &Call, need: Need) -> Result<Option<Sequence>> {
        let (Target::Web(url) | Target::Service(url)) = call.target;
        let mut waves = self.waves.lock().unwrap();
        let (open, answered) = waves.split_last_mut().unwrap();
        if answered.iter().any(|wave| wave.contains(url)) {
            return Ok(Some(format!("{url}+").into()));
        }
        open.insert(url.into());
        Ok(self.guess.filter(|_| need == Need::Guess).map(|guess| format!("{url}{guess}").into()))
    }

    fn wait(&self) -> Result<()> {
        self.waves.lock().unwrap().push(BTreeSet::new());
        Ok(())
    }

    fn speculates(&self) -> bool {
        self.guess.is_some()
    }
}

/// The answer, and the calls of each wave.
fn run(text: &str, guess: Option<&'static str>) -> (String, String) {
    let host = Arc::new(Waves { waves: Mutex::new(vec![BTreeSet::new()]), guess });
    let items = compile(&text.replace("get(", "axml:http("))
        .unwrap()
        .evaluate(Inputs { host: host.clone(), ..Inputs::default() })
        .unwrap();
    let waves = host.waves.lock().unwrap();
    let waves =
        waves.iter().filter(|wave| !wave.is_empty()).map(|wave| Vec::from_iter(wave.clone()).join(" "));
    (
        Vec::from_iter(items.iter().map(|item| item.to_str().unwrap())).join(" "),
        Vec::from_iter(waves).join(" | "),
    )
}

#[test]
fn independent_calls_go_in_one_wave() {
    for (text, answer, waves) in [
        ("for $u in ('a', 'b') return get(get($u))", "a++ b++", "a b | a+ b+"),
        ("get('a') || get('b'), <e x='{get('c')}'>{get('d')}</e>/string()", "a+b+ d+", "a b c d"),
        ("let $x := get('a') let $y := get('b') return ($x, $y, $x, $y)", "a+ b+ a+ b+", "a b"),
        ("('a', 'b') ! get(.), ('c', 'd')[get(.) = 'd+']", "a+ b+ d", "a b c d"),
        ("<r><u>a</u><u>b</u></r>/u[starts-with(get(.), 'b')]/get(. || 2)", "b2+", "a b | b2"),
        ("for-each(('a', 'b'), axml:http#1)", "a+ b+", "a b"),
        ("for $x in get('a'), $y in get('b') return $x || $y", "a+b+", "a b"),
        ("for $u in ('b', 'a') order by get($u) return $u", "a b", "a b"),
        ("for $u in ('a', 'b') where get($u) = 'a+' return get($u || 2)", "a2+", "a b | a2"),
        ("for $u in ('a', 'b') return try { get($u) } catch * { get('c') }", "a+ b+", "a b"),
        ("declare function local:f($u) { get($u) }; local:f('a'), local:f('b')", "a+ b+", "a b"),
    ] {
        assert_eq!(run(text, None), (answer.into(), waves.into()), "{text}");
    }
}

#[test]
fn a_call_that_is_not_needed_is_not_made() {
    for text in [
        "head(for $u in ('a', 'b') return get($u))",
        "(('a', 'b') ! get(.))[1]",
        "head((get('a'), get('b')))",
        "if (get('a') = 'a+') then 1 else get('b')",
        "get('a') = 'a+' or get('b') = 'b+'",
        "some $u in ('a', 'b') satisfies get($u) = 'a+'",
    ] {
        assert_eq!(run(text, None).1, "a", "{text}");
    }
}

#[test]
fn a_right_guess_saves_waves_and_a_wrong_one_changes_nothing() {
    let text = "get(get(get('a')))";
    assert_eq!(run(text, Some("+")), ("a+++".into(), "a a+ a++".into()));
    assert_eq!(run(text, Some("?")), ("a+++".into(), "a a? a?? | a+ a+? | a++".into()));
}
