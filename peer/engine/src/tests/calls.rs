//! Calls between real peers.

use super::Cluster;
use crate::Request;

const NS: &str = "xmlns:axml='urn:axml:1'";

/// Three peers whose song lists call each other, and a fourth that holds nothing.
fn songs() -> Cluster {
    let cluster = Cluster::new(4);
    let calls: String = (1..=3).map(|peer| format!("<axml:call service='songs@p{peer}'/>")).collect();
    for peer in 1..=3 {
        let songs: String =
            (0..500).map(|n| format!("<t><title>{peer}.{n}</title><singer>s{n}</singer></t>")).collect();
        cluster.put(peer, "root", &format!("<r {NS}>{songs}{calls}</r>"));
        cluster.service(peer, "songs", "doc('root')/r/t");
    }
    cluster
}

const ONE_SINGER: &str = "doc('root@p2')//t[singer = 's7']/string(title)";

#[test]
fn a_cycle_has_one_answer_wherever_it_is_asked() {
    let cluster = songs();
    for asker in 1..=4 {
        let (answer, stats) = cluster.ask(asker, &Request::new(ONE_SINGER)).unwrap();
        assert_eq!((answer.as_str(), stats.calls), ("2.7\n1.7\n3.7", 3), "at p{asker}");
        assert!(stats.bytes_received < 5000, "{stats:?}");
    }
    assert_eq!(
        cluster.ask(4, &Request { optimize: false, ..Request::new(ONE_SINGER) }).unwrap().0,
        "2.7\n1.7\n3.7"
    );
    assert_eq!(
        cluster.ask(4, &Request { raw: true, ..Request::new("count(doc('root@p1')//axml:call)") }).unwrap().0,
        "3"
    );
}

#[test]
fn an_absent_peer_is_named_left_out_or_stood_in_for() {
    let cluster = songs();
    cluster.replicate(1, "root@p3");
    cluster.replicate(1, "songs@p3");
    cluster.stop(3);
    let (answer, stats) = cluster.ask(4, &Request::new(ONE_SINGER)).unwrap();
    assert_eq!(answer, "2.7\n1.7\n3.7");
    assert!(stats.stale.contains("songs@p3") && stats.stale.contains("root@p3"), "{stats:?}");
    cluster.stop(1);
    assert!(cluster.ask(4, &Request::new(ONE_SINGER)).unwrap_err().message().contains("p1"));
    let (answer, stats) = cluster.ask(4, &Request { partial: true, ..Request::new(ONE_SINGER) }).unwrap();
    assert_eq!(answer, "2.7");
    assert_eq!(Vec::from_iter(stats.missing), ["service songs@p1", "service songs@p3"]);
}

#[test]
fn only_a_valid_call_is_reused_by_a_later_query() {
    let cluster = Cluster::new(2);
    cluster.service(2, "n", "string(doc('n'))");
    let call = |valid| format!("<c><axml:call service='n@p2' {valid}/></c>");
    cluster.put(1, "d", &format!("<r {NS}>{}{}{}</r>", call("valid='1h'"), call("valid='0s'"), call("")));
    for (stored, wanted) in [("<n>1</n>", "1 1 1"), ("<n>2</n>", "1 2 2")] {
        cluster.put(2, "n", stored);
        assert_eq!(cluster.answer(1, "doc('d')/r/c/string()"), wanted);
    }
}

#[test]
fn a_query_is_composed_with_the_service_that_it_calls() {
    let cluster = Cluster::new(2);
    cluster.put(
        2,
        "d",
        &format!(
            "<r>{}</r>",
            (0..3000).map(|n| format!("<t k='{n}'><a>{}</a></t>", n * 7919)).collect::<String>()
        ),
    );
    cluster.service(2, "all", "doc('d')/r/t");
    let (answer, stats) = cluster.ask(1, &Request::new("axml:call('all@p2')[@k = 2]/string(a)")).unwrap();
    assert!(answer == "15838" && stats.bytes_received < 1000, "{answer} {stats:?}");
    assert!(
        cluster
            .at(2)
            .check_service("declare option axml:returns '(a,'; 1")
            .unwrap_err()
            .message()
            .contains("content model")
    );
}

#[test]
fn looking_ahead_for_calls_leaves_a_streamed_channel_to_the_query() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", "<r><x/></r>");
    cluster.service(3, "one", "1");
    let query = "let $n := axml:call('one@p3') return (doc('a@p2')//x, $n, $n)";
    assert_eq!(cluster.answer(1, query), "<x/> 1 1");
}

#[test]
fn the_nearest_current_copies_answer_for_a_service() {
    for holder in [1, 3] {
        let cluster = Cluster::tuned(3, super::REMOTE);
        cluster.put(2, "stock/items", "<r><n>1</n></r>");
        cluster.service(2, "stock/total", "sum(doc('stock/items')//n)");
        cluster.service(2, "stock/named", "sum(doc('stock/' || 'items')//n)");
        cluster.replicate(holder, "stock/*@p2");
        let ask = |service: &str| {
            let request = Request::new(format!("axml:call('stock/{service}@p2', map {{}})"));
            cluster.ask(1, &request).map(|(answer, stats)| (answer, stats.peers.contains("p2"))).unwrap()
        };
        super::eventually(|| ask("total") == ("1".into(), false));
        assert_eq!(ask("named"), ("1".into(), true));
        for number in 2..6 {
            cluster.put(2, "stock/items", &format!("<r><n>{number}</n></r>"));
            assert_eq!(ask("total").0, number.to_string());
            cluster.service(2, "stock/total", &format!("{number} - sum(doc('stock/items')//n)"));
            assert_eq!(ask("total").0, "0");
            cluster.service(2, "stock/total", "sum(doc('stock/items')//n)");
        }
    }
}
