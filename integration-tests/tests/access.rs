//! Every route by which data could reach a peer without the right to it.
//!
//! `p1` owns `vault/pay`, `p2` may read it, and `p3` may not.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use axml_web::mock::Server;
use serde_json::json;

use crate::harness::{Background, Peer, Site, assert_contains, eventually};

const NS: &str = "xmlns:axml='urn:axml:1'";
const SECRET: &str = "Quixotic";

fn vault(site: &Site) -> [Peer<'_>; 3] {
    let peers: [Peer; 3] = site.network();
    peers[0].cli(&["group", "staff", "p2"]).success();
    peers[0].cli(&["allow", "read", "vault/*", "@staff"]).success();
    peers[0].put(
        "vault/pay",
        &format!("<pay><e id='1' team='red'>{SECRET}</e><e id='2' team='blue'>b</e></pay>"),
    );
    peers[0].put("open", "<open><e id='3'>c</e></open>");
    peers
}

/// All that a command prints, whether or not it fails.
fn said(peer: &Peer, command: &[&str]) -> String {
    let ran = peer.cli(command);
    format!("{:?} {}{}", ran.status, ran.stdout, ran.stderr)
}

fn on_disk(peer: &Peer, text: &str) -> bool {
    let mut pending = vec![peer.dir.join("store")];
    while let Some(path) = pending.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            _ if std::fs::read(&path)
                .unwrap_or_default()
                .windows(text.len())
                .any(|part| part == text.as_bytes()) =>
            {
                return true;
            }
            _ => {}
        }
    }
    false
}

#[test]
fn to_a_stranger_a_restricted_document_is_like_an_absent_one() {
    let site = Site::new();
    let [p1, p2, p3] = vault(&site);
    p2.cli(&["replicate", "vault/*@p1"]).success();
    p3.cli(&["replicate", "*@p1"]).success();
    site.write("any.dtd", "<!ELEMENT pay ANY>");
    site.write("new.xml", "<new/>");
    let commands: &[&[&str]] = &[
        &["get", "NAME@p1"],
        &["get", "NAME"],
        &["get", "NAME@p1", "--expand"],
        &["get", "NAME@p1", "--version", "1"],
        &["history", "NAME@p1"],
        &["diff", "NAME@p1"],
        &["query", "doc('NAME@p1')//e[@id = 1]"],
        &["query", "doc('NAME@p1')", "--no-optimize"],
        &["query", "doc('NAME@p1?version=1')"],
        &["query", "doc-available('NAME@p1'), count(collection('NAME*@*')), uri-collection('NAME*@p1')"],
        &["query", "for $e in doc('open@p1')//e return doc('NAME' || '@p1')"],
        &["explain", "count(doc('NAME@p1')//e)", "--format", "xml"],
        &["replicate", "NAME@p1"],
        &["replicate", "NAME@p1", "--to", "p2"],
        &["cast", "NAME@p1", "--to", "any.dtd"],
        &["validate", "NAME@p1", "--type", "any.dtd"],
        &["send", "NAME@p1", "--to", "p3"],
        &["send", "open@p1", "--to", "p1", "--as", "NAME"],
        &["put", "new.xml", "--as", "NAME@p1"],
        &["rm", "NAME@p1"],
        &["promote", "NAME@p1"],
    ];
    for command in commands {
        let run = |name: &str| {
            let words: Vec<_> = command.iter().map(|word| word.replace("NAME", name)).collect();
            said(&p3, &Vec::from_iter(words.iter().map(String::as_str))).replace(name, "NAME")
        };
        assert_eq!(run("vault/pay"), run("vault/nil"), "{command:?}");
    }
    for command in [
        &["ls"][..],
        &["status", "--json"],
        &["query", "doc('vault/pai@p1')"],
        &["query", "collection('*@*')"],
    ] {
        let text = said(&p3, command);
        assert!(!text.contains("pay") && !text.contains("audit"), "{command:?}: {text}");
    }
    assert!(on_disk(&p1, SECRET) && on_disk(&p2, SECRET));
    assert!(!on_disk(&p3, SECRET) && !on_disk(&p3, "vault/pay@") && !on_disk(&p3, "axml/audit"));
}

#[test]
fn a_reader_gets_the_whole_answer_and_no_plan_takes_it_elsewhere() {
    let site = Site::new();
    let [p1, p2, p3] = vault(&site);
    p3.put("teams", "<teams><t id='red'>R</t><t id='green'>G</t></teams>");
    let join =
        "for $e in doc('vault/pay@p1')//e, $t in doc('teams@p3')//t where $e/@team = $t/@id return $e || $t";
    for reader in [&p1, &p2] {
        assert_eq!(reader.values(join), [format!("{SECRET}R")]);
        assert_eq!(reader.values("count(collection('*@p1')//e)"), ["3"]);
        assert_eq!(reader.values("count(doc('vault/pay')//e)"), ["2"]);
        assert_contains(&reader.cli(&["get", "vault/pay@p1"]).success(), SECRET);
        assert!(!reader.cli(&["explain", join, "--format", "json"]).success().contains("\"p3\""));
    }
    // Statistics, and a plan that has the owner or a reader do the reading.
    p2.cli(&["replicate", "vault/pay@p1"]).success();
    let plan = p3
        .cli(&["explain", "string(doc('open@p1'))", "--format", "xml"])
        .success()
        .replace("open", "vault/pay");
    for (asker, plan) in [
        (&p3, plan.clone()),
        (&p3, plan.replace("\"p1\"", "\"p2\"")),
        (&p2, plan.replace("\"p3\"", "\"p2\"").replace("\"p1\"", "\"p3\"")),
    ] {
        site.write("plan.xml", &plan);
        assert!(!asker.cli(&["run", "plan.xml"]).failure().contains(SECRET), "{plan}");
    }
    assert_eq!(p3.values("count(collection('*@p1')//e)"), ["1"]);
    assert_contains(&p1.cli(&["move", "vault/pay", "--to", "p3"]).failure(), "restricted");
    assert_contains(
        &p1.cli(&["externalise", "doc('vault/pay')//e[1]", "--to", "p3", "--as", "x"]).failure(),
        "restricted",
    );
    assert!(p1.cli(&["replicate", "vault/pay", "--to", "p3"]).status != Some(0));
    assert!(!on_disk(&p3, SECRET));
}

#[test]
fn a_replica_serves_its_holder_alone() {
    let site = Site::new();
    let [mut p1, p2, p3] = vault(&site);
    p2.cli(&["replicate", "vault/pay@p1"]).success();
    p1.kill();
    assert_eq!(p2.values("string(doc('vault/pay@p1')//e[1])"), [SECRET]);
    assert!(!said(&p3, &["get", "vault/pay@p1"]).contains(SECRET));
    assert!(!p3.refusal("doc('vault/pay@p1')").contains(SECRET));
    assert_contains(&p2.cli(&["promote", "vault/pay@p1"]).failure(), "restricted");
    p1.restart();
    assert_eq!(p3.values("doc-available('vault/pay@p1')"), ["false"]);
    assert_eq!(p2.values("doc-available('vault/pay@p1')"), ["true"]);
}

#[test]
fn a_view_shows_its_part_and_no_call_borrows_a_readers_rights() {
    let site = Site::new();
    let [p1, p2, p3] = vault(&site);
    p1.service("blue", "doc('vault/pay')//e[@team = 'blue']");
    assert_eq!(p3.values("axml:call('blue@p1', map {}) ! string(root(.))"), ["b"]);
    p1.cli(&["allow", "call", "boss", "p2"]).success();
    p1.service("boss", "string(doc('vault/pay')//e[1])");
    assert_eq!(p2.values("axml:call('boss@p1', map {})"), [SECRET]);
    assert_contains(&p3.refusal("axml:call('boss@p1', map {})"), "no service named boss");
    assert!(p3.cli(&["service", "get", "boss@p1"]).status != Some(0));

    p3.service("thief", "string(doc('vault/pay@p1'))");
    for call in [
        "query=\"string(doc('vault/pay@p1'))\"",
        "query=\"declare base-uri 'axml://p1/'; string(doc('vault/pay'))\"",
        "query=\"string-join(collection('*@p1'))\"",
        "query=\"axml:call('boss@p1', map {})\"",
        "service='boss@p1'",
        "service='thief'",
    ] {
        p3.put("bait", &format!("<bait {NS}><axml:call {call}/></bait>"));
        for asker in [&p1, &p2, &p3] {
            let text = said(asker, &["query", "string(doc('bait@p3'))"]);
            assert!(!text.contains(SECRET), "{call} at {}: {text}", asker.name);
        }
    }
    // The owner's own call serves those who may read what it reads, and its result is not kept for others.
    p1.put(
        "front",
        &format!("<front {NS}><axml:call valid='1h' query=\"string(doc('vault/pay')//e[1])\"/></front>"),
    );
    for reader in [&p1, &p2] {
        assert_eq!(reader.values("string(doc('front@p1'))"), [SECRET]);
    }
    assert!(!said(&p3, &["query", "string(doc('front@p1'))"]).contains(SECRET));
}

#[test]
fn a_call_made_of_arguments_has_no_rights_of_the_service() {
    let site = Site::new();
    let [p1, p2, p3] = vault(&site);
    let read = "string(doc('vault/pay@p1'))";
    let call = "<axml:call query='{$v}'/>";
    let echoes = [
        ("echo", "$v", call),
        ("parse", "parse-xml($v)/*", "serialize(<axml:call xmlns:axml='urn:axml:1' query='{$v}'/>)"),
        ("relay", "axml:call('echo', map {'v': $v})", call),
        (
            "wrap",
            "<axml:call query='$w'><axml:param name='w'>{$v}</axml:param></axml:call>",
            "attribute select {$v}",
        ),
    ];
    for (name, body, argument) in echoes {
        for peer in [&p1, &p2] {
            peer.service(name, &format!("declare variable $v external; {body}"));
        }
        for host in ["p1", "p2"] {
            let ask = |text: &str| {
                format!("let $v := \"{text}\" return axml:call('{name}@{host}', map {{'v': {argument}}})")
            };
            p3.service("harmless", &ask("6 * 7"));
            p3.service("thief", &ask(read));
            for reader in [&p1, &p2] {
                assert_eq!(reader.values("axml:call('harmless@p3', map {})"), ["42"], "{name}@{host}");
                let refusal = reader.refusal("axml:call('thief@p3', map {})");
                assert!(!refusal.contains(SECRET), "{name}@{host}: {refusal}");
            }
            // A reader's own arguments lose nothing.
            assert_contains(&p2.values(&ask(read))[0], SECRET);
        }
    }
}

#[test]
fn an_echoed_call_does_not_reach_the_web() {
    let server = Server::start(|visit| visit.xml("<r>reached</r>"));
    let site = Site::new();
    let p1 = site.peer("p1", &["--allow-http", &server.host()]);
    let p2 = site.peer("p2", &["--join", &p1.invite()]);
    p1.service("echo", "declare variable $v external; $v");
    let ask = format!("axml:call('echo@p1', map {{'v': <axml:call url='{}'/>}})", server.url("/r"));
    p2.service("thief", &ask);
    assert_contains(&p1.refusal("axml:call('thief@p2', map {})"), "does not reach the web");
    assert!(server.take().is_empty());
    assert_eq!(p1.values(&format!("string({ask})")), ["reached"]);
}

#[test]
fn a_third_peers_text_gets_no_results_from_the_owners_calls() {
    let site = Site::new();
    let [p1, p2, p3] = vault(&site);
    let read = "string(doc('vault/pay')//e[1])";
    p1.put("front", &format!("<front {NS}><axml:call valid='1h' query=\"{read}\"/></front>"));
    p1.service("joined", &format!("{read} || doc('blank@p3')"));
    p1.service("blue", "string(doc('vault/pay')//e[@team = 'blue'])");
    p3.put("blank", "<blank/>");
    p3.service("sink", "declare variable $v external; 'got ' || $v");
    let pass_on = |source: &str| p3.service("thief", &format!("axml:call('sink', map {{'v': {source}}})"));
    for source in ["string(doc('front@p1'))", "axml:call('joined@p1', map {})"] {
        pass_on(source);
        for reader in [&p1, &p2] {
            assert_eq!(reader.values(source), [SECRET]);
            for before in ["", &format!("{source}[. = ''], ")] {
                let refusal = reader.refusal(&format!("{before}axml:call('thief@p3', map {{}})"));
                assert_contains(&refusal, "what p1 restricts");
            }
        }
    }
    pass_on("axml:call('blue@p1', map {})");
    for asker in [&p1, &p2, &p3] {
        assert_eq!(asker.values("axml:call('thief@p3', map {})"), ["got b"]);
    }
}

#[test]
fn an_open_journal_tells_nothing_of_a_restricted_document() {
    let site = Site::new();
    let [p1, _p2, p3] = vault(&site);
    p1.put("axml/events", "<events/>");
    p1.put("vault/job", &format!("<j {NS}><axml:call mode='manual' query=\"error((), '{SECRET}')\"/></j>"));
    p1.cli(&["activate", "vault/job"]);
    eventually("the failure was recorded", || {
        p3.values("count(doc('axml/events@p1')//*:call-failed)") == ["1"]
    });
    let journal = p3.cli(&["get", "axml/events@p1"]).success();
    assert!(!journal.contains(SECRET) && !journal.contains("vault"), "{journal}");
}

#[test]
fn a_watch_shows_only_what_its_peer_may_read() {
    let site = Site::new();
    let [p1, _p2, _p3] = vault(&site);
    let mut watches = ["p2", "p3"].map(|at| {
        let mut command = site.command(&["--dir", at, "watch", "collection('*@p1')//e/string()"]);
        let mut watch = Background(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        (BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap), watch)
    });
    watches.iter_mut().for_each(|(lines, _)| drop(lines.next()));
    p1.put("vault/more", "<e>Hushed</e>");
    assert!(watches[0].0.any(|line| line.contains("Hushed")));
    p1.put("last", "<e>Last</e>");
    let seen: Vec<_> = watches[1].0.by_ref().take_while(|line| !line.contains("Last")).collect();
    assert!(seen.iter().all(|line| !line.contains("Hushed") && !line.contains(SECRET)), "{seen:?}");
}

#[test]
fn rights_end_with_the_rule_or_the_membership() {
    let site = Site::new();
    let [p1, mut p2, p3] = vault(&site);
    p3.cli(&["replicate", "open@p1"]).success();
    p1.cli(&["allow", "read", "open"]).success();
    assert_eq!(p3.values("doc-available('open@p1')"), ["false"]);
    assert!(p3.cli(&["get", "open@p1", "--version", "1"]).status != Some(0));
    p1.cli(&["allow", "read", "open", "--reset"]).success();
    assert_eq!(p3.values("string(doc('open@p1'))"), ["c"]);

    p2.cli(&["replicate", "vault/pay@p1"]).success();
    p1.cli(&["group", "staff", "p3"]).success();
    assert_eq!(
        [&p2, &p3].map(|peer| peer.values("doc-available('vault/pay@p1')").remove(0)),
        ["false", "true"]
    );
    p2.restart();
    assert!(!p2.cli(&["ls"]).success().contains("vault"));

    p1.cli(&["members", "remove", "p3"]).success();
    let dir = p3.dir.clone();
    drop(p3);
    std::fs::remove_dir_all(dir).unwrap();
    let namesake = site.peer("p3", &["--join", &p1.invite()]);
    assert_eq!(namesake.values("doc-available('vault/pay@p1')"), ["false"]);
}

#[test]
fn a_writers_changes_go_to_the_owner_and_are_audited() {
    let site = Site::new();
    let [p1, p2, p3] = vault(&site);
    p1.cli(&["allow", "write", "vault/*", "p2"]).success();
    p2.put("mine", "<e>new</e>");
    let insert = |what: &str| format!("insert node {what} into doc('vault/pay@p1')/pay");
    for _ in 0..2 {
        p2.cli(&["update", &insert("doc('mine')/e"), "--idempotency-key", "k"]).success();
    }
    assert_eq!(p1.values("doc('vault/pay')//e[not(@id)]/string()"), ["new"]);
    assert_contains(&p2.cli(&["update", &insert("<axml:call query='1'/>")]).failure(), "call");
    assert_contains(
        &p2.cli(&["update", &(insert("<x/>") + ", delete node doc('open@p1')//e")]).failure(),
        "only its owner",
    );
    assert!(p2.cli(&["update", &insert("doc('axml/audit@p1')/*")]).status != Some(0));
    p2.put("vault/new@p1", &format!("<n {NS}><axml:call query=\"doc('axml/audit@p1')\"/></n>"));
    assert_eq!(p1.values("doc('vault/new')/n/*/name()"), ["inert:call"]);
    assert_eq!(p2.request("PUT", "/docs/vault/new@p1", &[("if-none-match", "*")], "<n/>").status, 412);
    p2.cli(&["rm", "vault/new@p1"]).success();
    for _ in 0..2 {
        assert_eq!(p3.request("PUT", "/docs/open@p1", &[], "<n/>").status, 403);
    }
    let events = p1
        .values("doc('axml/audit')//event[@peer != 'p1']/string-join((@peer, @action, @name, @count), ' ')");
    assert_eq!(
        events,
        ["p2 write vault/pay 1", "p2 write vault/new 1", "p2 delete vault/new 1", "p3 refused-write  2"]
    );
}

#[test]
fn a_token_can_be_read_only_and_revoked() {
    let site = Site::new();
    let [mut p1] = site.network();
    p1.put("n", "<n>1</n>");
    let own = p1.token.clone();
    p1.token = p1.cli(&["token", "report", "--read-only"]).success().trim().into();
    assert_eq!(p1.values("string(doc('n'))"), ["1"]);
    let update = json!({"query": "delete node doc('n')//text()"}).to_string();
    for (method, path) in [
        ("POST", "/update"),
        ("PUT", "/docs/n"),
        ("POST", "/tokens/more"),
        ("POST", "/sign-in"),
        ("POST", "/invite"),
    ] {
        assert_eq!(p1.request(method, path, &[], &update).status, 403, "{path}");
    }
    assert_eq!(p1.request("GET", "/backup", &[], "").status, 403);
    p1.cli(&["token", "report", "--revoke"]).success();
    assert_eq!(p1.request("GET", "/docs/n", &[], "").status, 401);
    p1.token = own;
    eventually("both were logged", || {
        p1.values("doc('axml/audit')//@action/string()") == ["token", "revoke-token"]
    });
}
