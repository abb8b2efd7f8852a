//! Plans as documents.

use axml_functions::output::{Style, Writer};
use axml_xdm::Result;

use super::{Cluster, written};
use crate::{Control, Format, Request};

pub fn run(cluster: &Cluster, plan: &str) -> Result<String> {
    let (answer, _) =
        written(Style::Plain, |output| cluster.at(1).run(&Request::new(plan), output, Control::default()))?;
    Ok(answer.replace('\n', " "))
}

/// A plan of nodes given as (id, peer, query, the attributes of its send).
pub fn plan(nodes: &[(&str, &str, &str, &str)]) -> String {
    let node = |(id, peer, query, send): &(&str, &str, &str, &str)| {
        let send = if send.is_empty() { String::new() } else { format!("<send {send}/>") };
        format!("<node id='{id}' peer='{peer}'><query><![CDATA[{query}]]></query>{send}</node>")
    };
    format!("<plan xmlns='urn:axml:1'>{}</plan>", nodes.iter().map(node).collect::<String>())
}

#[test]
fn an_exported_plan_runs_and_analysis_counts_each_node() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", "<r><x k='1'>&lt;\"</x></r>");
    cluster.put(3, "b", "<r><y k='1'>a</y><y k='2'>b</y><y k='3'>c</y></r>");
    let query =
        "for $x in doc('a@p2')//x return <j>{$x/text(), doc('b@p3')//y[@k = $x/@k]/../*[2]/string()}</j>";
    let explanation = cluster.at(1).explain(&Request::new(query), true, Control::default()).unwrap();
    assert!(explanation.rules.contains(&"semi-join"));
    for format in [Format::Xml, Format::Json] {
        assert_eq!(run(&cluster, &explanation.render(format)).unwrap(), "<j>&lt;\"b</j>");
    }
    let mut counts: Vec<_> = explanation.measured.iter().map(|run| (run.node.as_str(), run.items)).collect();
    counts.sort();
    assert_eq!(counts, [("q0", 1), ("q1", 1), ("q2", 1), ("q3", 1)]);
    assert!(explanation.render(Format::Dot).contains("\"q1\" -> \"q3\""));
}

#[test]
fn a_send_takes_the_booleans_of_xml_and_no_other_word() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<r><x/></r>");
    let parents = |copy: &str| {
        let send = format!("channel='c' copy='{copy}'");
        let answer = ("answer", "p1", "count(axml:receive('c')/parent::r)", "");
        run(&cluster, &plan(&[("x", "p2", "doc('a@p2')//x", &send), answer]))
    };
    assert_eq!(["true", "1", "false", "0"].map(|copy| parents(copy).unwrap()), ["0", "0", "1", "1"]);
    assert!(parents("yes").unwrap_err().to_string().contains("write true or false"));
}

#[test]
fn channels_partition_broadcast_and_gather() {
    let cluster = Cluster::new(3);
    let spread = |mode: &str| {
        let send = format!("channel='in' mode='{mode}'");
        plan(&[
            ("m1", "p1", "1 to 20", &send),
            ("m2", "p2", "(1 to 20) ! xs:double(.)", &send),
            ("r1", "p2", "count(distinct-values(axml:receive('in')))", "channel='out'"),
            ("r2", "p3", "count(distinct-values(axml:receive('in')))", "channel='out'"),
            ("answer", "p1", "sum(axml:receive('out')), max(axml:receive('out')) = 20", ""),
        ])
    };
    assert_eq!(run(&cluster, &spread("partition")).unwrap(), "20 false");
    assert_eq!(run(&cluster, &spread("broadcast")).unwrap(), "40 true");
}

#[test]
fn many_rows_are_shuffled_through_disk_to_peers_that_hold_no_data() {
    let cluster = Cluster::new(4);
    let (map, send) = ("(1 to 3000) ! [. mod 100, <n>{.}</n>]", "channel='in' mode='partition'");
    let reduce = "for $row in axml:receive('in') group by $k := $row?1 return [$k, sum($row?2)]";
    let answer =
        "(for $row in axml:receive('out') order by $row?1 return $row?2)[position() = (1, 2, 100, 101)]";
    let nodes = [
        ("m1", "p1", map, send),
        ("m2", "p2", map, send),
        ("r1", "p1", reduce, "channel='out'"),
        ("r2", "p3", reduce, "channel='out'"),
        ("r3", "p4", reduce, "channel='out'"),
        ("answer", "p1", answer, ""),
    ];
    let plan = plan(&nodes).replace("<send ", "<send copy='true' ");
    assert_eq!(run(&cluster, &plan).unwrap(), "93000 87060 92940");
}

#[test]
fn elements_that_travel_as_text_are_written_as_their_owner_writes_them() {
    let cluster = Cluster::new(3);
    let records: String =
        (0..4000).map(|n| format!("<p:e n='{n}' q='&quot;&#9;'>é&lt;\n<!--c--><x/></p:e>")).collect();
    [2, 3].into_iter().for_each(|owner| {
        cluster.put(owner, "a", &format!("<r xmlns:p='urn:p' xmlns='urn:d'>{records}</r>"))
    });
    for query in [
        "doc('a@p2')/*/*",
        "collection('a@*')/*/*[@n < 3] ! <o>{.}</o>",
        "doc('a@p2')/*/*[@n < 3] ! (., @n, text(), 1, .)",
        "doc('a@p2')/*/*[@n < 3] ! <o>{1 idiv (2 - @n)}</o>",
        "declare option output:indent 'yes'; doc('a@p2')/*/*[1]/*/<o><i/></o>",
    ] {
        let query =
            format!("declare namespace output = 'http://www.w3.org/2010/xslt-xquery-serialization'; {query}");
        let [here, there] = [2, 1].map(|asker| {
            let mut writer = Writer::new(Vec::new(), Style::Xml);
            let outcome = cluster.at(asker).query(&Request::new(&query), &mut writer, Control::default());
            let (count, text) = (writer.count(), String::from_utf8(writer.get_mut().clone()).unwrap());
            (count, outcome.map(|_| writer.finish().unwrap()).map_err(|error| (error.code().clone(), text)))
        });
        assert!(here == there && here.0 > 0, "{query}");
    }
}

#[test]
fn a_filter_passes_all_its_keys_and_few_others() {
    let cluster = Cluster::new(2);
    let passing = |keys: &str, tried: &str| {
        let count = format!("count(({tried})[axml:receive('f')(.)])");
        let nodes = [("keys", "p2", keys, "channel='f' mode='filter'"), ("answer", "p1", &count, "")];
        run(&cluster, &plan(&nodes)).unwrap().parse::<usize>().unwrap()
    };
    let keys = "(1 to 5000) ! ('k' || .)";
    assert_eq!(passing(keys, keys), 5000);
    assert!(passing(keys, "(5001 to 15000) ! ('k' || .)") < 100);
    assert_eq!(passing("()", "'a'"), 0);
    assert_eq!(passing("1", "<a>1.0</a>"), 1);
    assert_eq!(passing("<a>1.0</a>", "1"), 1);
}

#[test]
fn nodes_that_pass_through_a_third_peer_keep_their_surroundings() {
    let cluster = Cluster::new(3);
    cluster.put(3, "a", "<r><x/><y>beside</y></r>");
    let nodes = [
        ("a", "p3", "doc('a')//x", "channel='c1'"),
        ("b", "p2", "axml:receive('c1')[1]", "channel='c2'"),
        ("c", "p1", "string(axml:receive('c2')/../y)", ""),
    ];
    assert_eq!(run(&cluster, &plan(&nodes)).unwrap(), "beside");
}

#[test]
fn an_invalid_plan_is_refused_with_the_reason() {
    let cluster = Cluster::new(2);
    let (read, answer) = ("axml:receive('c')", ("q0", "p1", "axml:receive('c')", ""));
    let cases = [
        (plan(&[answer]), "to which no node sends"),
        (plan(&[("a", "p2", "1", "channel='c'"), ("q0", "p1", "1", "")]), "which no node receives"),
        (plan(&[("a", "p2", read, "channel='c' mode='broadcast'"), answer]), "cycle"),
        (plan(&[("a", "p9", "1", "channel='c'"), answer]), "placed on p9"),
        (plan(&[("q0", "p2", "1", "channel='c'"), answer]), "two nodes have the id q0"),
        (plan(&[("a", "p2", "1", "channel='c' mode='fast'"), answer]), "none of direct, broadcast"),
        (plan(&[("a", "p2", "1 +", "channel='c'"), answer]), "node a"),
        (plan(&[("a", "p2", "delete node doc('a')/*", "channel='c'"), answer]), "a plan only reads"),
        (plan(&[("a", "p2", "unparsed-text('notes.txt')", "channel='c'"), answer]), "no access to files"),
        (plan(&[("a", "p1", "1", ""), ("b", "p1", "2", "")]), "both lack a send"),
        (plan(&[("a", "p2", "1", "channel='c' mode='shuffle'"), answer]), "[keys, items]"),
        (plan(&[]), "no node gives the answer"),
        ("<plan/>".into(), "where axml:plan belongs"),
        ("{\"nodes\": 3}".into(), "JSON"),
    ];
    for (plan, reason) in cases {
        let error = run(&cluster, &plan).unwrap_err();
        assert!(error.message().contains(reason), "{error} should say {reason:?}");
    }
}
