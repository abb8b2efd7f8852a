//! Whether two queries or plans are the same.

use super::Cluster;
use crate::{Control, Format, Request, Verdict};

fn verdict(cluster: &Cluster, a: &str, b: &str) -> Verdict {
    cluster.at(1).same(&Request::new(a), &Request::new(b), Control::default()).unwrap()
}

#[test]
fn queries_are_proved_the_same_or_shown_to_differ() {
    let cluster = Cluster::new(1);
    cluster.put(1, "d", "<r/>");
    cluster.put(1, "e", "<r/>");
    for (a, b, wanted) in [
        ("/a[b][b/c]//d", "/a[b/c]/descendant::d", "yes"),
        ("/a[.//c and b/c]", "(/a)[b[c]]", "yes"),
        ("count(doc('d')//t[@k = 1][@k])", "count(doc('d@p1')//t[1 = @k])", "yes"),
        ("for $x in //a[b][b] return $x/c", "for $y in //a[b] return $y/c", "yes"),
        ("let $d := doc('d') return $d/a/b", "doc('d')/a/b", "yes"),
        ("/a/b", "/a//b", "no"),
        ("/a[b]/c", "/a[c]/b", "no"),
        ("/a[b/c][b/d]", "/a[b[c][d]]", "no"),
        ("//t[@k > 1]", "//t[@k >= 1]", "no"),
        ("/r/t[1]", "/r/t", "no"),
        ("doc('d')/r", "doc('e')/r", "no"),
        ("1", "1e0", "no"),
        ("/a/*//b", "/a//*/b", "unknown"),
        ("generate-id(<a/>)", "generate-id(<b/>)", "unknown"),
    ] {
        assert_eq!(verdict(&cluster, a, b).to_string(), wanted, "{a} and {b}");
    }
    let documents = vec![(".".into(), "<a><other-><b/></other-></a>".into())];
    assert_eq!(verdict(&cluster, "/a/b", "/a//b"), Verdict::No { documents });
}

#[test]
fn patterns_without_wildcards_are_always_decided() {
    fn path(rng: &mut fastrand::Rng, depth: usize) -> String {
        let step = |rng: &mut fastrand::Rng| {
            let predicates: String =
                (0..rng.usize(..=depth)).map(|_| format!("[.{}]", path(rng, depth - 1))).collect();
            format!(
                "{}{}{predicates}",
                ["/", "/", "//"][rng.usize(..3)],
                ["a", "a", "a", "b"][rng.usize(..4)]
            )
        };
        (0..1 + rng.usize(..4) / 3).map(|_| step(rng)).collect()
    }
    let (cluster, mut rng, mut equivalent) = (Cluster::new(1), fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let (a, b) = (path(&mut rng, 2), path(&mut rng, 2));
        let verdict = verdict(&cluster, &a, &b);
        assert_ne!(verdict, Verdict::Unknown, "{a} and {b}");
        equivalent += usize::from(verdict == Verdict::Yes);
    }
    assert!(equivalent > 3, "{equivalent}");
}

#[test]
fn plans_that_differ_by_the_rules_are_the_same() {
    let cluster = Cluster::new(3);
    let rows =
        |name: &str, count: usize| (0..count).map(|n| format!("<{name} k='{n}'/>")).collect::<String>();
    cluster.put(2, "a", &format!("<r>{}</r>", rows("a", 2)));
    cluster.put(3, "b", &format!("<r>{}</r>", rows("b", 30)));
    let query = "for $a in doc('a@p2')//a, $b in doc('b@p3')//b where $a/@k = $b/@k return $b";
    let plan = |optimize, format| {
        let request = Request { optimize, ..Request::new(query) };
        cluster.at(1).explain(&request, false, Control::default()).unwrap().render(format)
    };
    let optimised = plan(true, Format::Xml);
    assert!(optimised.contains("semi-join"), "{optimised}");
    for other in [query, &plan(false, Format::Json), &plan(true, Format::Json)] {
        assert_eq!(verdict(&cluster, &optimised, other), Verdict::Yes, "{other}");
    }
    assert_eq!(verdict(&cluster, &optimised, &query.replace("return $b", "return $a")).to_string(), "no");
    let edited = optimised.replace("distinct-values(", "head(");
    assert_ne!(edited, optimised);
    assert_ne!(verdict(&cluster, &edited, query), Verdict::Yes);

    let moved = optimised.replacen("peer=\"p2\"", "peer=\"p3\"", 1).replace("c1", "keys");
    let broadcast = optimised.replace("mode=\"direct\"", "mode=\"broadcast\"");
    for edited in [moved, broadcast] {
        assert_ne!(edited, optimised);
        assert_eq!(verdict(&cluster, &edited, query), Verdict::Yes, "{edited}");
    }
    // The keys now go the other way, but the old plan is still one that the rules allow.
    cluster.put(2, "a", &format!("<r>{}</r>", rows("a", 300)));
    let elsewhere =
        cluster.at(2).explain(&Request::new(query), true, Control::default()).unwrap().render(Format::Xml);
    assert_eq!(verdict(&cluster, &optimised, &elsewhere), Verdict::Yes, "{elsewhere}");
}

#[test]
fn a_plan_written_by_hand_is_compared_as_the_query_that_it_spells() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", "<r/>");
    cluster.put(3, "b", "<r/>");
    let plan = |(sent, copy): (&str, bool), answer: &str| {
        let send = format!("channel='x' copy='{copy}'");
        let others =
            [("ys", "p3", "doc('b')//y", "channel='y'")].into_iter().filter(|_| answer.contains("'y'"));
        let nodes = [("answer", "p1", answer, ""), ("xs", "p2", sent, &send)].into_iter().chain(others);
        super::plans::plan(&Vec::from_iter(nodes))
    };
    let join = "for $x in axml:receive('x'), $y in axml:receive('y')[@k = $x/@k] return string($y)";
    let query =
        "for $a in doc('a@p2')//x, $b in doc('b@p3')//y where $a/@k = $b/@k and 5 < $a/@n return string($b)";
    let parents = "doc('a@p2')//x/..";
    for (plan, query, wanted) in [
        (plan(("doc('a')//x[@n > 5]", false), join), query, Some("yes")),
        (
            plan(("count(doc('a')//x)", true), "axml:receive('x') * 2"),
            "count(doc('a@p2')//x) * 2",
            Some("yes"),
        ),
        (
            plan(("count(doc('a')//x)", true), "axml:receive('x') * 2"),
            "count(doc('a@p2')//x) * 3",
            Some("no"),
        ),
        (plan(("doc('a')//x", false), "axml:receive('x')/.."), parents, Some("yes")),
        (plan(("doc('a')//x[@n > 6]", false), join), query, None),
        // A copy has no parent, and two projections of one document share no node.
        (plan(("doc('a')//x", true), "axml:receive('x')/.."), parents, None),
        (
            plan(("doc('a')/*", false), "axml:receive('x') is doc('a@p2')/*"),
            "doc('a@p2')/* is doc('a@p2')/*",
            None,
        ),
    ] {
        let found = verdict(&cluster, &plan, query).to_string();
        assert!(wanted.map_or(found != "yes", |wanted| wanted == found), "{found}: {plan} and {query}");
    }
}
