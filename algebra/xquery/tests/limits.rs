//! Deep, long and endless queries end with an answer or a clear error, on a small stack.

use std::sync::Arc;

use axml_xdm::{Result, Sequence};
use axml_xquery::{Control, Host, Inputs};

use crate::scripts::{answer, compile};

fn on_small_stack(text: String) -> String {
    std::thread::Builder::new()
        .stack_size(1 << 20)
        .spawn(move || answer(&text, &None))
        .unwrap()
        .join()
        .unwrap()
}

#[test]
fn deep_recursion_answers_and_endless_recursion_is_refused() {
    let sum = "declare function local:f($n) { if ($n = 0) then 0 else 1 + local:f($n - 1) };";
    assert_eq!(on_small_stack(format!("{sum} local:f(20000)")), "20000");
    assert_eq!(on_small_stack(format!("{sum} local:f(-1)")), "error XPDY0130");
}

#[test]
fn tail_calls_go_past_the_depth_limit() {
    let text = "declare function local:f($n) as xs:integer { if ($n = 0) then 7 else local:f($n - 1) }; local:f(150000)";
    assert_eq!(on_small_stack(text.into()), "7");
}

#[test]
fn long_and_deep_expressions_answer() {
    let lets: String = (1..900).map(|n| format!("let $v{n} := $v{} + 1 ", n - 1)).collect();
    assert_eq!(on_small_stack(format!("for $v0 in 1 {lets} return $v899")), "900");
    assert_eq!(
        on_small_stack(format!("{}1{}", "(for $x in ".repeat(200), " return $x + 1)".repeat(200))),
        "201"
    );
    assert_eq!(on_small_stack(format!("count({}{}//a)", "<a>".repeat(400), "</a>".repeat(400))), "399");
    assert_eq!(on_small_stack(format!("count(<a><b/></a>{})", "/b/..".repeat(400))), "1");
    let chain = "fold-left(1 to 20000, function() { 0 }, function($f, $n) { function() { $f() + 1 } })()";
    assert_eq!(on_small_stack(chain.into()), "20000");
}

#[test]
fn a_huge_range_is_read_only_as_far_as_needed() {
    let text = "head(for $n in 1 to 4000000000 where $n > 2 return $n * 2), count(1 to 4000000000), (1 to 4000000000) = 2 * 1999999999";
    assert_eq!(answer(text, &None), "6\n4000000000\ntrue");
}

struct CancelsOnTrace(Control);

impl Host for CancelsOnTrace {
    fn trace(&self, _: &str, _: &Sequence) {
        self.0.cancel();
    }
}

#[test]
fn cancelling_stops_a_query_and_cannot_be_caught() -> Result<()> {
    let query = compile("try { count(for $n in trace(1) to 4000000000 return $n + 1) } catch * { 0 }")?;
    let control = Control::default();
    let inputs = Inputs { host: Arc::new(CancelsOnTrace(control.clone())), control, ..Inputs::default() };
    assert_eq!(query.evaluate(inputs).unwrap_err().code_text(), "axml:cancelled");
    Ok(())
}
