//! The commands that store, list and query documents.

use crate::harness::{Site, assert_contains};

fn first_column(table: &str) -> Vec<&str> {
    table.lines().skip(1).map(|line| line.split("  ").next().unwrap()).collect()
}

#[test]
fn files_and_folders_are_named_by_their_paths() {
    let site = Site::new();
    let [p1] = site.network();
    for name in ["orders/2027/17.xml", "orders/été 1+#%.xml", "orders/.hidden/x.xml", "deep/one.xml"] {
        site.write(name, "<o/>");
    }
    p1.cli(&["put", "orders/", "deep/one.xml"]).success();
    p1.cli(&["put", "orders/2027", "--as", "old"]).success();
    site.cli_with_input(&["put", "-", "--as", "piped"], "<p/>").success();
    let want = ["old/17.xml@p1", "one.xml@p1", "orders/2027/17.xml@p1", "orders/été 1+#%.xml@p1", "piped@p1"];
    assert_eq!(first_column(&p1.cli(&["ls"]).success()), want);
    assert_eq!(p1.cli(&["get", "orders/été 1+#%.xml"]).success(), "<o/>\n");
    assert_contains(&p1.cli(&["rm", "absent", "piped"]).failure(), "absent");
    assert_eq!(first_column(&p1.cli(&["ls", "*e*"]).success()), want[1..4]);
}

#[test]
fn a_bad_file_is_reported_and_costs_no_other() {
    let site = Site::new();
    let [p1] = site.network();
    p1.put("in/bad.xml", "<kept/>");
    site.write("in/bad.xml", "<a>\n<b></a>");
    site.write("in/good.xml", "<good/>");
    let said = p1.cli(&["put", "in"]).failure();
    assert_contains(&said, "in/bad.xml, line 2");
    assert_eq!(p1.values("collection('in/*')"), ["<kept/>", "<good/>"]);
    site.write("other/good.xml", "<other/>");
    assert_contains(
        &p1.cli(&["put", "in/good.xml", "other/good.xml"]).failure(),
        "would both be named good.xml",
    );
}

#[test]
fn files_of_no_known_format_in_a_folder_are_skipped_with_a_note() {
    let site = Site::new();
    let [p1] = site.network();
    site.write("in/README.txt", "a,b\n1,2\n");
    site.write("in/README.md", "<p>Hello</p> there");
    site.write("in/photo.jpg", b"\xFF\xD8\xFF\xE0");
    site.write("in/a.xml", "<a/>");
    site.write("in/b.svg", "\u{feff}\r\n<b/>");
    site.write("in/c", b"\xFE\xFF\0<\0c\0/\0>");
    let ran = p1.cli(&["put", "in"]);
    for name in ["README.txt", "README.md", "photo.jpg"] {
        assert_contains(&ran.stderr, &format!("skipped in/{name}"));
    }
    ran.success();
    assert_eq!(p1.values("collection('in/*')"), ["<a/>", "<b/>", "<c/>"]);
    assert_contains(&p1.cli(&["put", "in/README.txt"]).failure(), "README.txt");
    site.write("tables/t.txt", "a,b\n1,2\n");
    assert_contains(&p1.cli(&["put", "tables"]).failure(), "no files to store");
    p1.cli(&["put", "tables", "--format", "csv"]).success();
    assert_eq!(p1.values("string(doc('tables/t.txt')//b)"), ["2"]);
}

#[test]
fn the_options_for_reading_a_file_reach_the_peer() {
    let site = Site::new();
    let [p1] = site.network();
    site.write("towns.txt", b"name|size\nN\xeemes|1,5\n");
    p1.cli(&["put", "towns.txt", "--format", "csv", "--delimiter", "|", "--encoding", "latin1"]).success();
    assert_eq!(p1.values("doc('towns.txt')//(name, size)/string()"), ["Nîmes", "1,5"]);
}

#[test]
fn services_are_stored_called_and_removed() {
    let site = Site::new();
    let [p1, p2] = site.network();
    site.write("twice.xq", "\u{feff}declare variable $n as xs:integer external; 2 * $n");
    p1.cli(&["service", "put", "twice.xq"]).success();
    site.write("lib/one.xq", "1");
    p1.cli(&["put", "lib"]).success();
    assert_eq!(first_column(&p2.cli(&["service", "ls"]).success()), ["lib/one@p1", "twice@p1"]);
    assert_eq!(p2.values("axml:call('twice@p1', map {'n': 21})"), ["42"]);
    p1.cli(&["service", "rm", "twice"]).success();
    assert_contains(&p2.cli(&["service", "get", "twice@p1"]).failure(), "the service twice@p1 was deleted");
}

#[test]
fn a_query_takes_a_context_variables_and_namespaces() {
    let site = Site::new();
    let [p1] = site.network();
    p1.put("d", "<d xmlns='urn:d'><n>1</n><n>a &amp; b</n></d>");
    let query = "declare variable $at as xs:integer external; string(/x:d/x:n[$at])";
    assert_eq!(
        p1.cli(&["query", query, "--context", "d", "--ns", "x=urn:d", "--var", "at=2"]).success(),
        "a & b\n"
    );
    assert_contains(&p1.cli(&["query", "cuont(1)"]).failure(), "^");
}

#[test]
fn a_peer_is_found_without_its_folder() {
    let site = Site::new();
    assert_contains(&site.cli(&["ls"]).failure(), "axml up");
    assert_eq!(site.cli(&["query", "1 + 1"]).success(), "2\n");
    let [p1] = site.network();
    p1.put("d", "<one/>");
    assert_eq!(site.cli(&["query", "doc('d')"]).success(), "<one/>\n");
    assert_eq!(site.cli_with_input(&["query", "doc('d')"], "").success(), "<one/>\n");
    assert_eq!(site.cli_with_input(&["query", "name(*)"], "<piped/>").success(), "piped\n");
    let mut p2 = site.peer("p2", &[]);
    assert_eq!(site.cli(&["get", "d"]).status, Some(2));
    assert_eq!(site.cli(&["--at", "p1", "get", "d"]).success(), "<one/>\n");
    assert_contains(&site.cli(&["--at", "p3", "ls"]).failure(), "only p1, p2");
    p2.kill();
    assert_eq!(site.cli(&["get", "d"]).success(), "<one/>\n");
}

#[test]
fn the_quota_is_shown_in_the_units_that_it_was_given_in() {
    let site = Site::new();
    let [p1] = site.network();
    assert_contains(&p1.cli(&["config"]).success(), " 10 GiB\n");
    for (given, shown) in [("512MiB", " 512 MiB\n"), ("50GB", " 50.0 GB\n"), ("0", " 0 B\n")] {
        assert_contains(&p1.cli(&["config", "--quota", given]).success(), shown);
    }
}

#[test]
fn a_glob_deletes_only_this_peers_matching_documents() {
    let site = Site::new();
    let [p1, p2] = site.network();
    for (peer, name) in [(&p1, "in/1"), (&p1, "in/2"), (&p1, "out"), (&p2, "in/3")] {
        peer.put(name, "<a/>");
    }
    assert_contains(&p1.cli(&["rm", "in/*@*"]).failure(), "only what p1 owns");
    assert_contains(&p1.cli(&["rm", "in/*"]).stderr, "deleted 2");
    assert_eq!(first_column(&p1.cli(&["ls"]).success()), ["out@p1", "in/3@p2"]);
    assert_contains(&p1.cli(&["rm", "in/*"]).failure(), "no document of p1 matches in/*");
    assert_eq!(p1.request("DELETE", "/docs", &[], "").status, 400);
    p1.cli(&["restore", "in/1"]).success();
    let listed = p1.request("GET", "/docs?containing=IN/&limit=1", &[], "").success();
    assert!(listed.contains("in/1") && !listed.contains("in/3"), "{listed}");
}

#[test]
fn every_listing_prints_json() {
    let site = Site::new();
    let [p1] = site.network();
    p1.put("a", "<a/>");
    let listings =
        "ls,service ls,history a,conflicts,members,status,ps,subscriptions,allow,token,host,require,config";
    for listing in listings.split(',') {
        let printed = p1.cli(&Vec::from_iter(listing.split(' ').chain(["--json"]))).success();
        assert!(serde_json::from_str::<serde_json::Value>(&printed).is_ok(), "{listing}: {printed}");
    }
}
