//! Names, values, options and modules.

use axml_functions::output::Style;
use serde_json::json;

use super::{Cluster, written};
use crate::{Control, Request};

fn numbers(count: usize, key: impl Fn(usize) -> usize) -> String {
    format!("<r>{}</r>", (0..count).map(|n| format!("<x k='key{}' n='{n}'/>", key(n))).collect::<String>())
}

#[test]
fn a_query_over_own_documents_has_no_plan_and_asks_nobody() {
    let cluster = Cluster::new(2);
    cluster.put(1, "a", "<r><x/><x/></r>");
    let request = Request {
        context: Some("a".into()),
        ..Request::new("count(//x), count(doc('a@p1')//x), count(collection('*'))")
    };
    assert_eq!(cluster.ask(1, &request).unwrap(), ("2\n2\n1".into(), Default::default()));
    assert_eq!(cluster.at(1).explain(&request, false, Control::default()).unwrap().plan.nodes.len(), 1);
}

#[test]
fn a_remote_context_and_variables_reach_the_pushed_query() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<r xmlns='urn:r'><x n='1'/><x n='7'/></r>");
    let mut request = Request::new(
        "declare variable $least as xs:integer external; //x[@n > $least] ! (@n * $by?n), name(*), position()",
    );
    request.context = Some("a".into());
    request.namespaces = vec![(String::new(), "urn:r".into())];
    request.vars = json!({"least": "2", "by": {"n": 3}}).as_object().unwrap().clone();
    let (answer, stats) = cluster.ask(1, &request).unwrap();
    assert_eq!((answer.as_str(), Vec::from_iter(stats.peers)), ("21\nr\n1", vec!["p2".into()]));
}

#[test]
fn every_value_but_a_function_crosses_the_network_unchanged() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<?p d?><r xmlns:n='urn:n' a='&#10;'><!--c-->t<n:x/></r>");
    let query = "let $d := doc('a@p2') return ($d, $d//node(), $d//@a, text {''}, namespace n {'urn:n'}, 1.50, -0e0,
        xs:float('NaN'), xs:unsignedByte(7), 123456789012345678901234567890, xs:gYear('-0044Z'), xs:duration('P1Y2D'),
        xs:hexBinary('0aff'), QName('urn:q', 'q:n'), xs:token('a b'), map { 1: [(), ($d/r, 2)], 'k': map {} })";
    let typed = |asker| {
        written(Style::Typed, |out| cluster.at(asker).query(&Request::new(query), out, Control::default()))
            .unwrap()
            .0
    };
    assert_eq!(typed(1), typed(2));
    assert_eq!(cluster.answer(1, "(doc('a@p2')/r ! function() { 'f' })(), doc('a@p2')/r ! name#0()"), "f r");
}

#[test]
fn the_clock_is_the_same_on_every_peer() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<r/>");
    assert_eq!(
        cluster
            .answer(1, "for $t in doc('a@p2') ! current-dateTime() return $t eq trace(current-dateTime())"),
        "true"
    );
}

#[test]
fn a_remote_error_keeps_its_code_value_and_place_and_is_raised_only_if_reached() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", "<r>x</r>");
    cluster.put(3, "b", "<r/>");
    let fails = "doc('a@p2') ! error(QName('urn:e', 'e:own'), 'why', string(r))";
    let query = format!("doc('b@p3'), {fails}");
    let error = cluster.ask(1, &Request::new(&query)).unwrap_err();
    assert_eq!((error.code().local(), error.message(), &query[error.span().unwrap()]), ("own", "why", fails));
    assert_eq!(cluster.answer(1, &format!("try {{ doc('b@p3'), {fails} }} catch * {{ $err:value }}")), "x");
    assert_eq!(cluster.answer(1, &format!("if (doc('b@p3')/r) then 'fine' else {fails}")), "fine");
}

#[test]
fn a_moved_condition_raises_no_error_that_the_query_would_not() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", "<r><x k='1'/></r>");
    cluster.put(3, "b", "<r><y k='1'>5</y><y k='2'>many</y></r>");
    let query = "for $x in doc('a@p2')//x, $y in doc('b@p3')//y
        return if ($y/@k = $x/@k) then (if (xs:integer($y) > 1) then 'ok' else ()) else ()";
    assert_eq!(cluster.answer(1, query), "ok");
}

#[test]
fn misspelt_documents_and_peers_get_a_suggestion() {
    let cluster = Cluster::new(2);
    cluster.put(2, "songs", "<r/>");
    for (name, hint) in [
        ("sogns", "songs@p2"),
        ("sogns@p2", "songs@p2"),
        ("songs@p1", "songs@p2"),
        ("songs.xml@p2", "songs@p2"),
        ("songs@pp2", "p2"),
    ] {
        let error = cluster.ask(1, &Request::new(format!("doc('{name}')"))).unwrap_err();
        assert_eq!(
            (error.code_text().as_str(), error.hint()),
            ("FODC0002", Some(&*format!("did you mean {hint}?"))),
            "{name}"
        );
        assert_eq!(cluster.answer(1, &format!("doc-available('{name}')")), "false");
    }
}

#[test]
fn a_library_module_is_a_service_whose_bare_names_are_its_authors() {
    let cluster = Cluster::new(2);
    cluster.put(1, "data", "<one/>");
    cluster.put(2, "data", "<two/>");
    let library = |body| format!("module namespace l = 'urn:l'; declare function l:f() {{ {body} }};");
    cluster.at(2).check_service(&library("1")).unwrap();
    assert!(cluster.at(2).check_service(&library("$unknown")).unwrap_err().is("XPST0008"));
    let query = "import module namespace l = 'urn:l' at 'lib@p2'; l:f(), name(doc('data')/*)";
    for (body, answer) in [
        ("name(doc('data')/*)", "two one"),
        ("name(doc(lower-case('DATA'))/*)", "two one"),
        ("'new'", "new one"),
    ] {
        cluster.service(2, "lib", &library(body));
        assert_eq!(cluster.answer(1, query), answer);
    }
}

#[test]
fn a_sum_with_fractions_rounds_as_on_one_peer() {
    let cluster = Cluster::new(3);
    cluster.put(1, "a", "<r><x>0.1</x></r>");
    cluster.put(2, "a", "<r><x>0.2</x><x>0.3</x></r>");
    let grouped = "for $x in collection('a@*')//x group by $k := 1 return sum($x)";
    assert_eq!(
        cluster.answer(3, &format!("sum(collection('a@*')//x), {grouped}")),
        "0.6000000000000001 0.6000000000000001"
    );
}

#[test]
fn a_join_changes_direction_when_its_statistics_prove_wrong() {
    let cluster = Cluster::new(3);
    let query = "for $a in doc('a@p1')//x, $b in doc('b@p2')//x where $a/@k = $b/@k return $a/@n + $b/@n";
    for (left, right) in [(2, 3000), (3000, 2)] {
        cluster.put(1, "a", &numbers(left, |n| n));
        cluster.put(2, "b", &numbers(right, |n| n));
        let (answer, stats) = cluster.ask(3, &Request::new(query)).unwrap();
        assert_eq!(answer, "0\n2");
        assert!(stats.bytes_received < 2000, "{stats:?}");
    }
}

#[test]
fn many_groups_are_shuffled_through_peers_without_data_and_keep_their_order() {
    let cluster = Cluster::new(4);
    cluster.put(1, "a", &numbers(40, |n| n * 7 % 20));
    cluster.put(2, "a", &numbers(30, |n| n));
    let query = "for $x in collection('a@*')//x group by $k := string($x/@k) where count($x) > 1 return $k || '=' || sum($x/@n)";
    let (answer, stats) = cluster.ask(4, &Request::new(query)).unwrap();
    assert_eq!(answer, cluster.ask(4, &Request { optimize: false, ..Request::new(query) }).unwrap().0);
    assert!(stats.peers.contains("p3") && cluster.rules(4, query).contains(&"shuffle"));
}

#[test]
fn an_update_changes_own_documents_only_and_may_read_others() {
    let cluster = Cluster::new(2);
    cluster.put(1, "a", "<r/>");
    cluster.put(2, "b", "<r><x/></r>");
    let update = |text| {
        cluster
            .at(1)
            .update(&Request::new(text), None, Control::default())
            .map(drop)
            .map_err(|error| error.code_text())
    };
    update("insert node doc('b@p2')//x into doc('a')/r").unwrap();
    assert_eq!(update("delete node (doc('a')//x, doc('b@p2')//x)"), Err("axml:not-owner".into()));
    assert_eq!(update("delete node doc('a')/r"), Err("XUDY0021".into()));
    assert_eq!(cluster.answer(2, "doc('a@p1')"), "<r><x/></r>");
}

#[test]
fn a_long_chain_of_variables_is_planned_without_nesting_too_deep() {
    let cluster = Cluster::new(3);
    (2..=3).for_each(|owner| cluster.put(owner, "a", "<r><b k='1'/></r>"));
    let chain: String = (1..=1200).map(|n| format!("declare variable $v{n} := $v{}[@k];", n - 1)).collect();
    let query = format!("declare variable $v0 := doc('a@p2')//b; {chain} count(($v1200, doc('a@p3')))");
    assert_eq!(cluster.answer(1, &query), "2");
}

#[test]
fn a_join_moves_to_a_side_that_its_keys_fail_to_reduce() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", &numbers(12, |n| n.min(1)));
    cluster.put(3, "b", &numbers(3000, |n| if n < 2000 { 0 } else { n }));
    let query = "count(for $a in doc('a@p2')/r/*, $b in doc('b@p3')/r/* where $a/@k = $b/@k return 1)";
    let explain = || cluster.at(1).explain(&Request::new(query), true, Default::default()).unwrap();
    assert_eq!(cluster.answer(1, query), "2000");
    let shipped: u64 = explain().measured.iter().map(|node| node.items).sum();
    assert!(shipped < 100, "{}", explain().render(Default::default()));
}

#[test]
fn names_made_of_constants_are_placed_like_written_ones() {
    let cluster = Cluster::new(3);
    (2..=3).for_each(|owner| cluster.put(owner, "a", &numbers(owner, |n| n)));
    let query = "for $n in 2 to 3 return count(doc('a@p' || $n)/r/*)";
    assert_eq!((cluster.answer(1, query), cluster.rules(1, query)), ("2 3".into(), vec!["push-subquery"]));
}
