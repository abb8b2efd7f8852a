//! Peers on separate machines: behind NAT, at changing addresses, and found by mDNS.
//!
//! These need the right to make network namespaces, and `ip` and `nft`: run them with `--ignored`.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::machine::{Machine, Resident};
use crate::harness::{Site, assert_contains, eventually};

const LISTEN: [&str; 2] = ["--listen", "0.0.0.0:4700"];
/// As most home routers do, it keeps a port's number where it can.
const STEADY_NAT: &str = "masquerade";
/// A new port for each destination, so no hole can be punched.
const RANDOM_NAT: &str = "masquerade fully-random";

fn join<'a>(machine: &'a Machine, name: &str, sponsor: &Resident, options: &[&str]) -> Resident<'a> {
    machine.serve(name, &[&LISTEN, options, &["--join", &sponsor.invite()]].concat())
}

/// A document that does not compress well.
fn noise(letters: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    format!("<n>{}</n>", (0..letters).map(|_| random.alphanumeric()).collect::<String>())
}

/// Each look starts a process, so it must leave the peers time to work.
#[track_caller]
fn soon(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || {
        let held = holds();
        sleep(Duration::from_millis(if held { 0 } else { 300 }));
        held
    });
}

#[track_caller]
fn await_way(from: &Resident, to: &str, way: &str) {
    soon(&format!("the way to {to} was {way}"), || from.way_to(to) == way);
}

#[track_caller]
fn await_note(from: &Resident, owner: &str) {
    let query = format!("string(doc('note@{owner}'))");
    soon(&format!("{owner} answered"), || from.cli(&["query", &query]).stdout == "here\n");
}

#[test]
#[ignore = "makes network namespaces"]
fn two_commands_join_two_machines_that_use_the_same_port() {
    let site = Site::new();
    let lan = Machine::switch(&site);
    let [first, second] = ["192.168.7.1", "192.168.7.2"].map(|address| lan.add(address));
    let shy = first.serve("shy", &[]);
    assert_contains(&shy.cli(&["invite"]).stderr, "Only peers on this machine");
    assert_contains(
        &second.cli(&["serve", "--name", "far", "--join", &shy.invite()]).failure(),
        "--listen 0.0.0.0",
    );

    let paris = first.serve("paris", &[&LISTEN[..], &["--invite"]].concat());
    soon("it explained its ticket", || paris.printed("log").contains("Only peers on this private network"));
    let lyon = second.serve("lyon", &[&LISTEN[..], &["--join", paris.printed("out").trim()]].concat());
    lyon.put("note", "<n>here</n>");
    await_note(&paris, "lyon");
    assert_eq!(lyon.way_to("paris"), "connected");
}

#[test]
#[ignore = "makes network namespaces"]
fn a_relay_carries_a_long_answer_and_another_member_takes_over_from_it() {
    let site = Site::new();
    let internet = Machine::switch(&site);
    let [first, second] = ["203.0.113.1", "203.0.113.2"].map(|address| internet.add(address));
    let [_router, home] = internet.add_behind_nat("203.0.113.11", "192.168.1.2", RANDOM_NAT);
    let [_router, office] = internet.add_behind_nat("203.0.113.12", "192.168.1.3", RANDOM_NAT);
    let hub = first.serve("hub", &LISTEN);
    let a = join(&home, "a", &hub, &[]);
    // It listens only on loopback, as by default.
    let b = office.serve("b", &["--join", &hub.invite()]);
    await_way(&a, "b", "hub");
    await_way(&b, "a", "hub");
    assert_contains(&a.cli(&["status"]).success(), "relayed by hub");

    let long = noise(1_000_000);
    b.put("long", &long);
    soon("the answer came whole", || a.cli(&["query", "doc('long@b')"]).stdout.trim() == long);

    let spare = join(&second, "spare", &hub, &[]);
    await_way(&spare, "a", "connected");
    await_way(&spare, "b", "connected");
    drop(hub);
    await_way(&a, "b", "spare");
    a.put("note", "<n>here</n>");
    await_note(&b, "a");

    spare.cli(&["members", "remove", "b"]).success();
    await_way(&a, "b", "unknown");
    await_way(&b, "a", "unknown");
}

#[test]
#[ignore = "makes network namespaces"]
fn peers_behind_two_nats_punch_a_hole_and_outlast_their_relay() {
    let site = Site::new();
    let internet = Machine::switch(&site);
    let public = internet.add("203.0.113.1");
    let [_router, home] = internet.add_behind_nat("203.0.113.11", "192.168.1.2", STEADY_NAT);
    let [_router, office] = internet.add_behind_nat("203.0.113.12", "192.168.1.2", STEADY_NAT);
    let hub = public.serve("hub", &LISTEN);
    let (a, b) = (join(&home, "a", &hub, &[]), join(&office, "b", &hub, &[]));
    await_way(&a, "b", "connected");
    await_way(&b, "a", "connected");
    drop(hub);
    await_way(&a, "hub", "away");
    b.put("note", "<n>here</n>");
    await_note(&a, "b");
}

#[test]
#[ignore = "makes network namespaces"]
fn peers_behind_firewalls_meet_directly_and_return_to_a_member_that_restarts() {
    let site = Site::new();
    let internet = Machine::switch(&site);
    let [open, left, right] =
        ["203.0.113.1", "203.0.113.2", "203.0.113.3"].map(|address| internet.add(address));
    for machine in [&left, &right] {
        machine.sh("nft 'add table ip wall
            add chain ip wall in { type filter hook input priority 0; }
            add rule ip wall in iifname wan ct state new drop'");
    }
    let hub = open.serve("hub", &LISTEN);
    let (a, _b) = (join(&left, "a", &hub, &[]), join(&right, "b", &hub, &[]));
    await_way(&a, "b", "connected");
    drop(hub);
    let hub = open.serve("hub", &[]);
    await_way(&hub, "a", "connected");
    await_way(&hub, "b", "connected");
}

#[test]
#[ignore = "makes network namespaces"]
fn a_relayed_link_gives_way_to_a_direct_one_when_a_route_opens() {
    let site = Site::new();
    let lan = Machine::switch(&site);
    let [middle, left, right] = ["10.0.0.1", "10.0.0.2", "10.0.0.3"].map(|address| lan.add(address));
    left.sh("ip route add unreachable 10.0.0.3");
    let hub = middle.serve("hub", &LISTEN);
    let (a, b) = (join(&left, "a", &hub, &[]), join(&right, "b", &hub, &[]));
    await_way(&a, "b", "hub");
    left.sh("ip route delete unreachable 10.0.0.3");
    await_way(&a, "b", "connected");
    soon("the relayed link was closed", || {
        [&a, &b].iter().any(|peer| peer.printed("log").contains("no longer needs its relay"))
    });
    b.put("note", "<n>here</n>");
    await_note(&a, "b");
}

#[test]
#[ignore = "makes network namespaces"]
fn a_slow_line_with_a_long_queue_is_not_taken_for_a_frozen_peer() {
    let site = Site::new();
    let lan = Machine::switch(&site);
    let [near, far] = ["10.0.0.1", "10.0.0.2"].map(|address| lan.add(address));
    let a = near.serve("a", &LISTEN);
    let (b, long) = (join(&far, "b", &a, &[]), noise(600_000));
    b.put("long", &long);
    far.sh("tc qdisc add dev wan root tbf rate 250kbit burst 16k latency 2s");
    assert!(a.cli(&["query", "doc('long@b')"]).success().trim() == long);
}

#[test]
#[ignore = "makes network namespaces"]
fn a_running_peer_whose_address_changes_is_found_again() {
    let site = Site::new();
    let lan = Machine::switch(&site);
    let [desk, laptop] = ["10.0.0.1", "10.0.0.2"].map(|address| lan.add(address));
    let a = desk.serve("a", &LISTEN);
    let b = join(&laptop, "b", &a, &[]);
    b.put("note", "<n>here</n>");
    laptop.move_to("10.0.0.22");
    soon("a heard", || a.member("b")["addresses"] == serde_json::json!(["10.0.0.22:4700", "127.0.0.1:4700"]));
    await_note(&a, "b");
    // Now only the new address can bring them together.
    drop(a);
    desk.move_to("10.0.0.11");
    await_note(&desk.serve("a", &[]), "b");
    assert!(!laptop.sh("ss -ulnH").contains(":5353"), "mDNS is off unless asked for");
}

#[test]
#[ignore = "makes network namespaces"]
fn mdns_reunites_members_that_have_both_moved_and_admits_no_stranger() {
    let site = Site::new();
    let lan = Machine::switch(&site);
    let [first, second, third] = ["10.0.0.1", "10.0.0.2", "10.0.0.3"].map(|address| lan.add(address));
    let with_mdns = [&LISTEN[..], &["--mdns"]].concat();
    let stranger = third.serve("stranger", &with_mdns);
    let a = first.serve("a", &with_mdns);
    let b = join(&second, "b", &a, &["--mdns"]);
    b.put("note", "<n>here</n>");
    drop((a, b));
    first.move_to("10.0.0.11");
    second.move_to("10.0.0.22");
    let (a, b) = (first.serve("a", &[]), second.serve("b", &[]));
    await_note(&a, "b");
    assert_eq!([a.way_to("stranger"), stranger.way_to("a")], ["unknown"; 2]);
    assert_contains(&second.sh("ss -ulnH"), ":5353");
    drop(b);
    let _b = second.serve("b", &["--mdns=false"]);
    assert!(!second.sh("ss -ulnH").contains(":5353"));
}
