use axml_syntax::{MAX_DEPTH, print};

use crate::{code, read, read_fragment};

const NESTINGS: [(&str, &str, &str); 10] = [
    ("(", "1", ")"),
    ("[", "1", "]"),
    ("<a>", "", "</a>"),
    ("count(", "1", ")"),
    ("if (1) then 1 else ", "1", ""),
    ("some $a in 1 satisfies ", "1", ""),
    ("", "1", " + 1"),
    ("", "a", "/a"),
    ("", ".", "[1]"),
    ("", "1", " => count()"),
];

fn nest((open, core, close): (&str, &str, &str), depth: usize) -> String {
    open.repeat(depth) + core + &close.repeat(depth)
}

#[test]
fn deep_queries_are_read_copied_and_printed() {
    for nesting in NESTINGS {
        let module = read(&nest(nesting, MAX_DEPTH - 5)).unwrap();
        assert_eq!(print(&read(&print(&module.clone())).unwrap()), print(&module));
    }
}

#[test]
fn the_deepest_query_can_travel_as_a_fragment() {
    let printed = print(&read(&nest(("``[a`{", "1", "}`]``"), MAX_DEPTH - 1)).unwrap());
    assert_eq!(print(&read_fragment(&printed)), printed);
}

#[test]
fn deeper_ones_are_refused() {
    for nesting in NESTINGS {
        assert_eq!(code(read(&nest(nesting, 100_000))), "XPDY0130", "{nesting:?}");
    }
    assert_eq!(code(read(&nest(("(", "1", &format!("{})", " + 1".repeat(100))), 100))), "XPDY0130");
    assert_eq!(code(read(&format!("1 instance of {}", nest(("array(", "*", ")"), 100_000)))), "XPDY0130");
    assert_eq!(code(read(&nest(("let $a := 1 ", "return 1", ""), 100_000))), "XPDY0130");
}

#[test]
fn each_operator_of_a_chain_is_one_level() {
    // The query itself is the first level, and a right operand another.
    for (nesting, most) in [(("(", "1", ")"), MAX_DEPTH - 1), (("", "1", " + 1"), MAX_DEPTH - 2)] {
        assert_eq!(code(read(&nest(nesting, most))), "none", "{nesting:?}");
        assert_eq!(code(read(&nest(nesting, most + 1))), "XPDY0130", "{nesting:?}");
    }
}

#[test]
fn long_runs_are_not_deep() {
    for link in [", a", " or a", " and a/b", " | a", " || a"] {
        assert_eq!(code(read(&nest(("", "a", link), 20_000))), "none", "{link}");
    }
}

#[test]
fn late_namespaces_do_not_multiply_the_work() {
    assert_eq!(code(read(&nest(("<a b=\"{", "p:c", "}\" xmlns:p=\"u\"/>"), 100))), "none");
}

#[test]
fn scraps_of_queries_give_a_tree_or_an_error() {
    let tokens: Vec<_> = "( ) [ ] { } < > </ /> <a <!-- <? (: :) (# #) ``[ ]`` `{ }` Q{ $ $a a a:b * : :: := . .. / // @ \
        ' \" & &#x ; , ? # % 1 1e = => ! | - é for let in return if then else element function map as declare namespace"
        .split(' ')
        .chain([" "; 8])
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30_000 {
        let query: String = (0..random.usize(1..8)).map(|_| tokens[random.usize(..tokens.len())]).collect();
        match read(&query) {
            Ok(module) => assert_eq!(code(read(&print(&module))), "none", "{query}"),
            Err(error) => assert!(axml_syntax::render(&error, &query).contains('^'), "{query}"),
        }
    }
}
