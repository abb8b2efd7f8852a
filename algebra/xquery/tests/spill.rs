//! Sorts, groups and joins give the same answer with any memory budget, and so does a sort's prefix.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axml_functions::output::value_text;
use axml_xdm::{Item, Result};
use axml_xquery::{Control, Inputs, Options, Query, Scratch, ScratchFile, check};
use fastrand::Rng;

use crate::scripts::{compile, document};

#[derive(Debug)]
struct Imagined {
    budget: usize,
    written: Arc<AtomicUsize>,
}

struct Bytes(Vec<u8>, Arc<AtomicUsize>);

impl Scratch for Imagined {
    fn budget(&self) -> usize {
        self.budget
    }

    fn file(&self) -> io::Result<Box<dyn ScratchFile>> {
        Ok(Box::new(Bytes(Vec::new(), self.written.clone())))
    }
}

impl ScratchFile for Bytes {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.1.fetch_add(bytes.len(), Relaxed);
        io::Write::write_all(&mut self.0, bytes)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut &self.0[offset as usize..], bytes)
    }
}

fn records(count: usize) -> Item {
    let mut rng = Rng::with_seed(7);
    let record = |id| {
        let number = ["", "NaN", "1.0", "1", "-0", "0", "7", "12", "3.5"][rng.usize(..9)];
        let number = if number.is_empty() { String::new() } else { format!("n='{number}'") };
        let (key, day) = (format!("{}{}", rng.choice(['k', 'K']).unwrap(), rng.u8(..40)), rng.u8(1..29));
        let values: String = (0..rng.u8(..3)).map(|_| format!("<v>k{}</v>", rng.u8(..40))).collect();
        format!("<e id='{id}' k='{key}' d='2020-01-{day:02}' {number}>{values}</e>")
    };
    let root = document(&format!("<r>{}</r>", (0..count).map(record).collect::<String>()));
    root.as_node().unwrap().doc.with_uri("records").into_root().into()
}

fn answer(query: &Query, context: &Item, control: Control) -> std::result::Result<Vec<String>, String> {
    let items = query.evaluate(Inputs { context: Some(context.clone()), control, ..Inputs::default() });
    let show = |item: Item| Ok(format!("{} {}", item.type_name(), value_text(&item)?));
    items
        .and_then(|items| items.into_iter().map(show).collect::<Result<_>>())
        .map_err(|error| error.code_text().to_string())
}

/// The answer with a budget, and the bytes that were spilled.
fn within(budget: usize, text: &str, context: &Item) -> (std::result::Result<Vec<String>, String>, usize) {
    let written = Arc::<AtomicUsize>::default();
    let control = Control::default().with_scratch(Arc::new(Imagined { budget, written: written.clone() }));
    (answer(&compile(text).expect(text), context, control), written.load(Relaxed))
}

fn literally(text: &str, context: &Item) -> std::result::Result<Vec<String>, String> {
    let query = Query::compile_literally(&check(text, &Options::default()).expect(text)).unwrap();
    answer(&query, context, Control::default())
}

const CASELESS: &str =
    "collation 'http://www.w3.org/2005/xpath-functions/collation/html-ascii-case-insensitive'";

const ORDERS: &[&str] = &[
    "$e/@k",
    "$e/@k descending, $e/@n ! number() empty greatest",
    "$e/@n ! number() descending empty least, xs:date($e/@d)",
    "$e/@k CASELESS, $e/v[1] descending",
    "if ($e/@id = 'N') then 1e0 else 9007199254740992 + $e/@id mod 2 idiv 1",
    "if ($e/@id = 'N') then xs:float(1) else 16777216 + $e/@id mod 2 idiv 1 descending",
];

fn orders(count: usize) -> impl Iterator<Item = String> {
    ORDERS
        .iter()
        .map(move |order| order.replace("'N'", &(count - 2).to_string()).replace("CASELESS", CASELESS))
}

const QUERIES: &[&str] = &[
    // Built nodes keep their identity and their order, whether a row holds them alone or not.
    "let $all := for $e in //e let $b := <b>{$e/@id}<c/></b> let $c := $b/c order by $e/@k return ($b, $c)
     return (count($all/.), ($all/.)[self::b] ! string(@id), every $c in $all[self::c] satisfies $c/.. intersect $all)",
    "let $all := for $e in //e let $b := <b/> for $i in 1 to 3 order by $i, $e/@k return $b return count($all/.)",
    "let $built := //e ! <b>{@*}</b> return (for $b in $built order by $b/@k return $b) ! exists(. intersect $built)",
    "for $e in //e let $m := map { 'e': $e, 'a': [1 to 3, (), $e/v, xs:QName('xs:int'), xs:byte(3), 1.50] }, $f := function() { $e/@id }
     order by $e/@k, map:size($m), count($f()) return ($m?e is $e, $m?a?* ! string(), string($f()), map:keys($m))",
    "for $e in //e order by if ($e/@id = 50) then 1 else string($e/@k) return 1",
    "for $e in //e order by 1, xs:QName('a') return 1",
    "for $e in //e group by $k := $e/@k return ($k, $e/@id ! string(), count($e/..))",
    "for $e in //e let $v := $e/v group by $k := $e/@k CASELESS, $n := $e/@n ! number() return ($k, $n, count($v), count($e))",
    "for $e in //e let $b := <b>{$e/@id}</b> group by $k := xs:date($e/@d) order by count($b) return ($k, $b/.)",
    "for $i in 1 to 5000 group by $k := (1, 1e0, 2.0, 2)[$i mod 4 + 1] return ($k, sum($i), $i[1025], $i[last()])",
    "let $all := //e ! . for $a in $all return string-join($all[@k = $a/v] ! @id, ' ')",
    "let $all := //e ! . for $a in $all return (count($all[v = $a/v]), exists($all[v < $a/@k]))",
    "let $all := //e ! . for $a in $all return (count($all[@n >= number($a/@n)]), count($all[@n = xs:integer($a/@id)]))",
    "let $all := //e ! . for $a in $all return count($all[xs:date(@d) < xs:date($a/@d)])",
    "let $all := //e ! . for $a in $all return count($all[@k = xs:integer($a/@id)])",
    "let $all := //e ! <b>{@*}</b> return count((for $a in //e return $all[@k = $a/@k]) intersect $all)",
    "let $all := //e ! map { 'k': string(@k), 'e': . } for $a in //e return $all[?k = $a/v]?e/string(@id)",
];

#[test]
fn any_budget_gives_the_answer_that_memory_gives() {
    let context = records(60);
    let sorts = orders(60).map(|order| format!("for $e in //e order by {order} return string($e/@id)"));
    for text in sorts.chain(QUERIES.iter().map(|text| text.replace("CASELESS", CASELESS))) {
        let expected = literally(&text, &context);
        assert_eq!(within(usize::MAX, &text, &context), (expected.clone(), 0), "{text}");
        for budget in [0, 1500] {
            let (found, written) = within(budget, &text, &context);
            assert_eq!(found, expected, "with {budget} bytes: {text}");
            assert!(written > 0 || expected.is_err(), "nothing spilled with {budget} bytes: {text}");
        }
    }
}

#[test]
fn a_value_that_rows_share_is_not_written_for_each() {
    let text = "for $n in 1 to 2 let $all := (1 to 2000) ! (. * $n), $text := string-join($all), $row := array { $all }
        for $i in 1 to 500 order by -$i return $all[$i] + string-length($text) + $row($i)";
    let (context, budget) = (records(1), 200_000);
    let (found, written) = within(budget, text, &context);
    assert_eq!(found, literally(text, &context));
    assert!((1..budget).contains(&written), "{written} bytes");
}

#[test]
fn the_prefix_of_a_sort_is_right_and_holds_few_tuples() {
    let context = records(700);
    let shapes = [
        "(SORT return $e)[position() <= 5]/string(@id)",
        "subsequence(SORT return $e/v/string(), 3, 4)",
        "head(SORT let $id := $e/@id return <o>{$id}</o>)",
        "let $k := 4 return SORT count $c where $c < $k and $e/v return ($c, string($e/@id))",
    ];
    for (at, order) in orders(700).enumerate() {
        for text in shapes.map(|shape| shape.replace("SORT", &format!("for $e in //e order by {order}"))) {
            let (found, written) = within(40_000, &text, &context);
            assert_eq!(found, literally(&text, &context), "{text}");
            // The last two orders have ties that a later key decides.
            assert!(written == 0 || at >= ORDERS.len() - 2, "{text}");
        }
    }
    let unreached =
        "(for $x in (//e, 1, //e) order by $x instance of node() descending return $x/@id)[1]/string()";
    assert_eq!(within(usize::MAX, unreached, &context).0.unwrap(), ["xs:string 0"]);
}
