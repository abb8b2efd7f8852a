//! Updates, earlier versions and externalised subtrees, as queries see them.

use super::Cluster;
use crate::{Control, Request};

const NS: &str = r#"xmlns:axml="urn:axml:1""#;

/// The number of documents changed, or the error's code.
fn update(cluster: &Cluster, peer: usize, text: &str) -> Result<usize, String> {
    let applied = cluster.at(peer).update(&Request::new(text), None, Control::default());
    applied.map(|applied| applied.entries.len()).map_err(|error| error.code_text())
}

#[test]
fn concurrent_updates_are_serial_and_readers_see_whole_commits() {
    let cluster = Cluster::new(1);
    cluster.put(1, "a", "<n>100</n>");
    cluster.put(1, "b", "<n>0</n>");
    let transfer = "replace value of node doc('a')/n with doc('a')/n - 1, replace value of node doc('b')/n with doc('b')/n + 1";
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..10).for_each(|_| assert_eq!(update(&cluster, 1, transfer), Ok(2))));
        }
        (0..50).for_each(|_| assert_eq!(cluster.answer(1, "doc('a')/n + doc('b')/n"), "100"));
    });
    assert_eq!(cluster.answer(1, "string(doc('b'))"), "40");
    let _writer = cluster.at(1).documents().transaction();
    assert_eq!(cluster.answer(1, "string(doc('a'))"), "60", "a reader does not wait for a writer");
}

#[test]
fn look_ups_follow_updates() {
    let cluster = Cluster::new(1);
    cluster.put(
        1,
        "d",
        &format!("<d>{}</d>", (0..3000).map(|n| format!("<e id='e{n}'>{n}</e>")).collect::<String>()),
    );
    let look_up = |id: &str| cluster.answer(1, &format!("doc('d')/d/e[@id = '{id}']/string()"));
    assert_eq!(look_up("e7"), "7");
    update(&cluster, 1, "replace value of node doc('d')//e[@id = 'e7']/@id with 'x'").unwrap();
    update(
        &cluster,
        1,
        "insert node <e id='x'>new</e> as first into doc('d')/d, delete node doc('d')//e[@id = 'e2999']",
    )
    .unwrap();
    assert_eq!(["e7", "x", "e2998", "e2999"].map(look_up), ["", "new 7", "2998", ""]);
}

#[test]
fn an_update_reads_the_results_of_calls_and_changes_only_what_is_stored() {
    let cluster = Cluster::new(2);
    cluster.put(2, "far", "<far><t>2</t></far>");
    let calls = r#"<axml:call query="doc('far@p2')//t"/><axml:call query="doc('d')/d/own/t"/>"#;
    cluster.put(
        1,
        "d",
        &format!("<d {NS}><all>{calls}<t>3</t></all><own><t>1</t></own><rest>kept</rest></d>"),
    );
    for position in [1, 2] {
        assert_eq!(
            update(&cluster, 1, &format!("delete node doc('d')/d/all/t[{position}]")),
            Err("axml:call-result".into())
        );
    }
    assert_eq!(
        update(&cluster, 1, "replace value of node doc('d')/d/all/t[3] with sum(doc('d')/d/all/t)"),
        Ok(1)
    );
    assert_eq!(update(&cluster, 1, "insert node doc('d')/d/all/t[1] into doc('d')/d/own"), Ok(1));
    assert_eq!(cluster.answer(2, "doc('d@p1')/d/(all/t, rest)/string()"), "2 1 2 6 kept");
    let raw = Request { raw: true, ..Request::new("delete node doc('d')//axml:call") };
    cluster.at(1).update(&raw, None, Control::default()).unwrap();
    assert_eq!(cluster.answer(2, "doc('d@p1')/d/all/t/string()"), "6");
}

#[test]
fn an_earlier_version_can_be_queried_from_anywhere_and_not_changed() {
    let cluster = Cluster::new(2);
    cluster.put(1, "d", "<d><e>1</e></d>");
    cluster.put(1, "d", "<d><e>1</e><e>2</e></d>");
    for asker in [1, 2] {
        assert_eq!(cluster.answer(asker, "doc('d@p1')//e[not(. = doc('d@p1?version=1')//e)]"), "<e>2</e>");
        assert_eq!(cluster.answer(asker, "doc('d?version=1') is doc('d?version=1')"), "true");
    }
    assert_eq!(
        cluster.ask(2, &Request::new("doc('d?version=3')")).unwrap_err().code_text(),
        "axml:no-version"
    );
    assert_eq!(update(&cluster, 1, "delete node doc('d?version=1')//e"), Err("axml:invalid".into()));
}

#[test]
fn externalising_changes_no_answer() {
    let cluster = Cluster::new(3);
    cluster.put(1, "extra", "<x>!</x>");
    cluster.put(2, "extra", "<x>the wrong one</x>");
    let old = r#"<old y="1"><e>1</e><e>2</e><axml:call query="doc('extra')/x"/></old>"#;
    cluster.put(1, "log", &format!("<log {NS}><e>0</e>{old}<e>3</e></log>"));
    let queries =
        ["doc('log@p1')", "doc('log@p1')//e[. = 2]/(name(..), string(following::e), count(ancestor::*))"];
    let answers = || [1, 2, 3].map(|asker| queries.map(|query| cluster.answer(asker, query)));
    let before = answers();
    cluster.at(1).externalise(&Request::new("doc('log')//old"), "p2", "old", Control::default()).unwrap();
    assert_eq!(answers(), before);
    assert_eq!(update(&cluster, 1, "delete node doc('log')//e[. = 1]"), Err("axml:call-result".into()));
    assert_eq!(update(&cluster, 2, "delete node doc('old')//e[. = 1]"), Ok(1));
    let changed = answers();
    assert_eq!(changed[2][0], before[2][0].replace("<e>1</e>", ""));
    cluster.runtime.block_on(cluster.at(1).documents().internalise("log", None)).unwrap();
    assert_eq!(answers(), changed);
}

#[test]
fn a_new_owner_cannot_write_calls_in_the_authors_name() {
    let cluster = Cluster::new(2);
    cluster.put(1, "d", &format!(r#"<d {NS}><axml:call query="1"/><axml:call query="2"/></d>"#));
    let moved = cluster.at(1).documents().move_to(axml_documents::Space::Document, "d", "p2", None);
    cluster.runtime.block_on(moved).unwrap();
    let raw = |text: &str| raw_update(&cluster, 2, text);
    for text in [
        "insert node <axml:call query='3'/> into doc('d')/d",
        "replace value of node doc('d')/d/*[1]/@query with 3",
    ] {
        assert_eq!(raw(text), Err("axml:not-owner".into()));
    }
    assert_eq!(raw("delete node doc('d')/d/*[1], insert node <e/> into doc('d')/d"), Ok(()));
}

fn raw_update(cluster: &Cluster, peer: usize, text: &str) -> Result<(), String> {
    let applied =
        cluster.at(peer).update(&Request { raw: true, ..Request::new(text) }, None, Control::default());
    applied.map(drop).map_err(|error| error.code_text())
}

#[test]
fn a_copied_call_keeps_the_bare_names_of_its_author() {
    let cluster = Cluster::new(3);
    let calls = r#"<axml:call service="s"><axml:param name="p" select="string(doc('x'))"/></axml:call>
        <axml:call query="string(doc(lower-case('X')))" when="doc('x') != 1"/>"#;
    for peer in 1..=3 {
        cluster.put(peer, "x", &format!("<x>{peer}</x>"));
        cluster.put(peer, "d", &format!("<d {NS}>{calls}<end/></d>"));
        let service = format!("declare variable $p external; 's{peer}-' || $p");
        cluster.at(peer).documents().put_service("s", &service, Default::default()).unwrap();
    }
    let moved = cluster.at(3).documents().move_to(axml_documents::Space::Document, "d", "p1", Some("taken"));
    cluster.runtime.block_on(moved).unwrap();
    for (source, expected) in [
        ("doc('d')/d", "s1-1"),
        ("doc('d@p2')/d", "s2-2 2"),
        ("<w>{collection('d*@p2')/d/node()}</w>", "s2-2 2"),
        ("parse-xml(serialize(doc('d@p2')))", "s2-2 2"),
        ("doc('d@p2?version=1')/d", "s2-2 2"),
        ("doc('taken')/d", "s3-3 3"),
        ("(doc('d@p2')/d, ' ', doc('d@p3')/d)", "s2-2 2 s3-3 3"),
    ] {
        cluster.put(1, "copy", "<copy/>");
        raw_update(&cluster, 1, &format!("insert node {source} into doc('copy')/copy")).unwrap();
        cluster.put(2, "again", "<again/>");
        raw_update(&cluster, 2, "insert node doc('copy@p1')/* into doc('again')/*").unwrap();
        for (asker, name) in [(1, "copy@p1"), (3, "copy@p1"), (3, "again@p2")] {
            assert_eq!(
                cluster.answer(asker, &format!("normalize-space(doc('{name}'))")),
                expected,
                "{source}"
            );
        }
    }
    raw_update(&cluster, 1, "replace node doc('taken')/d/end with doc('taken')/d/*[2]").unwrap();
    assert_eq!(cluster.answer(2, "normalize-space(doc('d@p3'))"), "s3-3 33");
    let stamped =
        Request { raw: true, ..Request::new("doc('taken')//@author/count(../preceding-sibling::*)") };
    assert_eq!(cluster.ask(1, &stamped).unwrap().0, "2");
}

#[test]
fn naming_an_author_earns_none_of_its_rights() {
    let cluster = Cluster::new(2);
    cluster.put(1, "secret", "<s>hidden</s>");
    let restrict = |rights: &mut axml_documents::Rights| {
        rights.rules.insert((axml_documents::Right::Read, "secret".into()), Vec::new());
        Ok(())
    };
    cluster.at(1).documents().change_rights(restrict).unwrap();
    for author in ["p1", "p1/x", ""] {
        cluster.put(
            2,
            "d",
            &format!(r#"<d {NS}><axml:call author="{author}" query="doc('secret@p1')"/></d>"#),
        );
        assert!(cluster.ask(1, &Request::new("string(doc('d@p2'))")).is_err(), "{author}");
    }
}

#[test]
fn an_update_cannot_leave_a_call_malformed() {
    let cluster = Cluster::new(1);
    cluster.put(1, "d", &format!(r#"<d {NS}><axml:call query="1"/><e/></d>"#));
    for (text, code) in [
        ("delete node doc('d')//@query", "axml:call"),
        ("insert node <e/> into doc('d')/d/*[1]", "axml:call"),
        ("insert node <axml:call servce='s'/> into doc('d')/d/e", "axml:call"),
        ("replace value of node doc('d')//@query with '1 +'", "XPST0003"),
    ] {
        assert_eq!(raw_update(&cluster, 1, text), Err(code.into()), "{text}");
    }
    raw_update(&cluster, 1, "replace value of node doc('d')//@query with 'doc(\"later\")'").unwrap();
}

#[test]
fn a_replica_answers_anywhere_for_a_member_that_was_removed() {
    let cluster = Cluster::new(3);
    cluster.put(1, "d", "<d/>");
    cluster.replicate(2, "d@p1");
    assert_eq!(cluster.answer(3, "count(collection('*@p1'))"), "1");
    let network = cluster.at(2).network();
    cluster.runtime.block_on(network.remove(cluster.at(1).network().identity().key())).unwrap();
    assert_eq!([2, 3].map(|asker| cluster.answer(asker, "doc('d@p1')")), ["<d/>"; 2]);
}

#[test]
fn queries_follow_a_promotion_and_a_move() {
    let cluster = Cluster::new(4);
    cluster.put(1, "d", "<d>1</d>");
    cluster.replicate(2, "d@p1");
    cluster.stop(1);
    let (documents, space) = (cluster.at(2).documents(), axml_documents::Space::Document);
    cluster
        .runtime
        .block_on(documents.promote(space, &"d@p1".parse().unwrap(), None, axml_documents::Quorum::Majority))
        .unwrap();
    assert_eq!(update(&cluster, 2, "replace value of node doc('d@p1')/d with 2"), Ok(1));
    assert_eq!(cluster.answer(4, "string(doc('d@p1'))"), "2");
    cluster.runtime.block_on(documents.move_to(space, "d", "p3", Some("e"))).unwrap();
    assert_eq!(update(&cluster, 2, "replace value of node doc('d')/d with 0"), Err("axml:not-owner".into()));
    assert_eq!(update(&cluster, 3, "replace value of node doc('e')/d with 3"), Ok(1));
    assert_eq!([2, 3, 4].map(|asker| cluster.answer(asker, "string(doc('d@p1')) || doc('d@p2')")), ["33"; 3]);
}
