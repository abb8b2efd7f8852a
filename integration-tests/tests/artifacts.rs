//! Documents that carry a process, on the order example.

use std::time::Duration;

use crate::harness::{Peer, Site, assert_contains, eventually};

const ORDER: &str = include_str!("../../examples/order/order.xml");

fn shop(site: &Site) -> [Peer<'_>; 6] {
    let peers = site.network();
    for file in ["rate.xq", "charge.xq", "ledger.xml"] {
        site.write(
            file,
            std::fs::read(format!("{}/../examples/order/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap(),
        );
    }
    for line in include_str!("../../examples/order/setup.txt").lines() {
        let command: Vec<_> = ["--dir"].into_iter().chain(line.split(' ')).collect();
        eventually("the peers knew each other", || site.cli(&command).status == Some(0));
    }
    peers
}

#[test]
fn with_peers_killed_each_order_is_archived_once_and_charged_once() {
    const ORDERS: usize = 200;
    let site = Site::new();
    let (mut peers, mut rng) = (shop(&site), fastrand::Rng::with_seed(8));
    let archived =
        |peers: &[Peer]| peers[5].values("count(collection('orders/*')/order[@state = 'archived'])");
    for number in 1..=ORDERS {
        peers[0].put(&format!("orders/{number}"), &ORDER.replace("id=\"1\"", &format!("id=\"{number}\"")));
        if number % 10 == 0 {
            peers[rng.usize(..6)].restart();
        }
    }
    for _ in 0..20 {
        std::thread::sleep(Duration::from_millis(rng.u64(..400)));
        peers[rng.usize(1..6)].restart();
    }
    for least in (20..=ORDERS).step_by(20) {
        eventually("more orders were archived", || archived(&peers)[0].parse::<usize>().unwrap() >= least);
    }
    let all = Vec::from_iter((1..=ORDERS).map(|number| number.to_string()));
    assert_eq!(peers[1].values("sort(doc('ledger.xml')//@order ! xs:integer(.))"), all);
    assert_eq!(
        peers[5].values("sort(collection('orders/*')/order[count(credit) = 1]/@id ! xs:integer(.))"),
        all
    );
    eventually("no other peer had one", || {
        peers[0].values("count(collection('orders/*@*'))") == [ORDERS.to_string()]
    });
    assert_eq!(peers[5].request("GET", "/conflicts", &[], "").success().trim(), "[]");
    let trace = peers[2].cli(&["trace", "orders/7@p1"]).success();
    assert_contains(&trace, "orders/7@p6 is in the state archived");
    assert_contains(&trace, "apply charge@p2, become archived, move to p6");
    assert_contains(&peers[2].cli(&["trace", "orders/7", "--dot"]).success(), "\"built\" -> \"packed\"");
    assert_contains(
        &peers[2].cli(&["trace", "orders/7", "--guards"]).success(),
        "@state = 'rated' and (credit = 'granted')",
    );
}

#[test]
fn constraints_refuse_the_versions_that_break_them() {
    let site = Site::new();
    let [p1] = site.network();
    p1.cli(&["host", "*"]).success();
    let claim = "<claim state='new' sum='5' xmlns:axml='urn:axml:1'><axml:process start='new' end='paid'>
        <axml:invariant test='@sum > 0'/><axml:transition from='new' to='signed' manual='true' when='signature'/>
        <axml:transition from='signed' to='paid'/></axml:process></claim>";
    let refusal = |xml: String| p1.request("PUT", "/docs/claim", &[], &xml).body;
    assert_contains(&refusal(claim.replace("from='signed'", "from='lost'")), "lost cannot be reached");
    assert_contains(&refusal(claim.replace("from='signed'", "from='lost'")), "signed is a dead end");
    assert_contains(&refusal(claim.replace("state='new'", "state='paid'")), "must be in the state new");
    assert_contains(&refusal(claim.replace("@sum > 0", "@sum >")), "@sum >");
    p1.put("claim", claim);
    let update = |text: &str| p1.cli(&["update", "--context", "claim", text]);
    assert_contains(&update("replace value of node /claim/@sum with 0").failure(), "invariant");
    assert_contains(&update("replace value of node /claim/@state with 'paid'").failure(), "from new to paid");
    assert_contains(
        &update("replace value of node /claim/@state with 'signed'").failure(),
        "from new to signed",
    );
    assert_contains(&update("delete node //axml:invariant").failure(), "cannot be changed");
    update("insert node <signature/> into /claim, replace value of node /claim/@state with 'signed'")
        .success();
    eventually("it was paid", || p1.values("string(doc('claim')/*/@state)") == ["paid"]);
    assert_contains(&refusal(claim.into()), "log may only grow");
}

#[test]
fn a_guard_fires_when_it_becomes_true_and_only_with_the_receivers_leave() {
    let site = Site::new();
    let [p1, p2] = site.network();
    p2.put("log", "<log/>");
    p2.service("note", "insert node <n/> into doc('log')/log");
    p1.cli(&["host", "t*"]).success();
    p2.cli(&["host", "t*"]).success();
    let steps = "<axml:step when='ready and not(@state)' effect='note@p2' to='there' move='p2'/>
        <axml:step when='@state' effect='note@p2'/>";
    p1.put("task", &format!("<task xmlns:axml='urn:axml:1'><axml:process>{steps}</axml:process></task>"));
    p1.cli(&["update", "insert node <ready/> into doc('task')/*"]).success();
    eventually("it was held up", || {
        p1.cli(&["trace", "task"]).success().contains("p1 may not apply note@p2")
    });
    p2.cli(&["allow", "call", "note", "p1"]).success();
    eventually("it moved", || p2.cli(&["trace", "task"]).stdout.contains("task@p2 is in the state there"));
    p2.cli(&["send", "task", "--to", "p1", "--as", "twin"]).success();
    assert_contains(&p1.cli(&["trace", "twin"]).failure(), "carries no process");
    assert_eq!(p2.values("count(doc('log')//n)"), ["1"]);
    p2.cli(&["host", "t*", "--from", "p1"]).success();
    eventually("the second step fired", || p2.values("count(doc('log')//n)") == ["2"]);
}
