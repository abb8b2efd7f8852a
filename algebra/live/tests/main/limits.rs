//! Up to each limit a query is maintained. Past it, the refusal says why.

use crate::watches::maintained;
use crate::world::Peer;

fn each(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn refusal(peer: &mut Peer, query: &str) -> Option<String> {
    maintained(peer, query).err().map(|error| error.message().to_owned())
}

fn edge(most: usize, cause: &str, attempt: impl Fn(usize) -> Option<String>) {
    assert_eq!(attempt(most), None);
    let refused = attempt(most + 1).expect("one more is refused");
    assert!(refused.contains(cause), "{refused}");
}

/// The refusal of a query over so many different calls, with at most `most` in a document.
fn calls(count: usize, most: usize) -> Option<String> {
    let mut peer = Peer::default();
    for first in (0..count).step_by(most) {
        let calls = each(most.min(count - first), |n| format!(r#"<axml:call query="{}"/>"#, first + n));
        peer.put(&format!("d{first}"), &format!(r#"<r xmlns:axml="urn:axml:1">{calls}</r>"#));
    }
    refusal(&mut peer, "collection('*')/r/e")
}

#[test]
fn calls_in_a_document() {
    edge(256, "among over 256", |count| calls(count, count));
}

#[test]
fn calls_in_all() {
    edge(1024, "too many calls", |count| calls(count, 256));
}

#[test]
fn sources() {
    edge(64, "too many sources", |count| {
        refusal(&mut Peer::default(), &format!("doc('a')//e{}", ", doc('a')//e".repeat(count - 1)))
    });
}

#[test]
fn chains_of_joins_inside_each_other() {
    let nested = |depth| {
        let around = ", $b in doc('a')//e, $c in doc('a')//e where $a/@k = $b/@k and $b/@j = $c/@j return <e>{$a/@k}</e>)";
        let query = format!("{}doc('a')//e{}", "(for $a in ".repeat(depth), around.repeat(depth));
        refusal(&mut Peer::default(), &query)
    };
    edge(8, "nested too deeply", nested);
    assert!(nested(30).is_some_and(|why| why.contains("nested too deeply")));
}

#[test]
fn variables_that_each_double_the_last_are_not_all_written_out() {
    let doubled = |times| {
        let lets = each(times, |n| format!("let $v{} := $v{n}[@k = $v{n}/@j] ", n + 1));
        refusal(&mut Peer::default(), &format!("let $v0 := doc('a')//e {lets} return count($v{times})"))
    };
    assert_eq!(doubled(1), None);
    assert!(doubled(40).is_some());
}

#[test]
fn a_long_run_of_variables_is_written_out_only_in_part() {
    let narrowed = |times| {
        let lets = each(times, |n| format!("let $v{} := $v{n}[@k != {n}] ", n + 1));
        refusal(&mut Peer::default(), &format!("let $v0 := doc('a')//e {lets} return count($v{times})"))
    };
    assert_eq!(narrowed(50), None);
    assert!(narrowed(900).is_some());
}
