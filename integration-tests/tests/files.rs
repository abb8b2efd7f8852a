//! `axml query` on files and standard input, with no peer.

use std::io::Read;
use std::process::Stdio;

use crate::harness::{Site, assert_contains};

const BOOKS: &str = r#"<books><book id="1"><title>A &amp; B</title><price>9.5</price></book><book id="2"><title>=1+1</title><by>X</by><by>Y</by><price>-30</price></book></books>"#;

#[test]
fn each_style_writes_the_same_items() {
    let site = Site::new();
    site.write("books.xml", BOOKS);
    let cases = [
        (
            "plain",
            "//book[1]/(@id, title, title/text()), map{'a': 1e6}",
            "1\n<title>A &amp; B</title>\nA & B\n{\"a\":1000000}\n",
        ),
        ("xml", "//book[1] ! (@id, string(title))", "id=\"1\"\nA &amp; B\n"),
        ("text", "//title", "A & B\n=1+1\n"),
        ("indented", "<a><b>x<i/></b><c/></a>", "<a>\n  <b>x<i/></b>\n  <c/>\n</a>\n"),
        ("json", "()", "[]\n"),
        ("json", "1, map{'a': (1, 2)}", "[\n  1,\n  {\n    \"a\": [\n      1,\n      2\n    ]\n  }\n]\n"),
        (
            "ndjson",
            "//book[2]",
            "{\"@id\":\"2\",\"title\":\"=1+1\",\"by\":[\"X\",\"Y\"],\"price\":\"-30\"}\n",
        ),
        ("csv", "//book", "id,title,price,by\n1,A & B,9.5,\n2,'=1+1,-30,\"[\"\"X\"\",\"\"Y\"\"]\"\n"),
        ("csv", "['@a', ' +b', '-1+1', 'a;b'], ['']", "'@a,' +b,'-1+1,\"a;b\"\n,,,\n"),
        ("table", "//book ! map{'t': title, 'p': price}", "t        p\n-----  ---\nA & B  9.5\n=1+1   -30\n"),
        ("plain", "declare option output:method 'html'; <p>a<br/></p>", "<p>a<br></p>\n"),
    ];
    for (style, query, expected) in cases {
        assert_eq!(
            site.cli(&["query", query, "books.xml", "-o", style]).success(),
            expected,
            "{style}: {query}"
        );
    }
}

#[test]
fn json_and_csv_come_back_as_they_were() {
    let site = Site::new();
    let json = "{\"a b\":[1.50,true,null,[],{}],\"\":\"é\\\\\\u0000\",\"\\b\":\" \",\"item\":\"1\"}\n";
    assert_eq!(site.cli_with_input(&["query", ".", "-o", "ndjson"], json).success(), json);
    let csv = "name,Unit price\n\"a,\"\"b\"\"\nc\",1\n ,2\n";
    assert_eq!(site.cli_with_input(&["query", ".", "-", "--format", "csv", "-o", "csv"], csv).success(), csv);
}

#[test]
fn a_bad_file_costs_no_other() {
    let site = Site::new();
    for (name, content) in
        [("in/a.xml", "<n>1</n>"), ("in/b.xml", "<n>"), ("in/c.xml", "<n>x</n>"), ("in/d.json", "4")]
    {
        site.write(name, content);
    }
    let ran = site.cli(&["query", "/* + 1", "in", "in/a.xlm"]);
    assert_eq!(ran.stdout, "2\n5\n");
    let said = ran.failure();
    for part in ["in/b.xml, line 1, column 4", "in/c.xml: FORG0001", "^", "did you mean in/a.xml?"] {
        assert_contains(&said, part);
    }
}

#[test]
fn a_query_reaches_files_beside_it() {
    let site = Site::new();
    site.write(
        "q/lib/m.xqm",
        "module namespace m = 'm'; declare function m:rate() { doc('../rate #1.csv')//rate };",
    );
    site.write("q/rate #1.csv", "rate\n2");
    site.write("q/n/1.xml", "<n>1</n>");
    site.write("q/n/deep/2.xml", "<n>2</n>");
    site.write("q/k.json", "{\"k\": 7}");
    let query = "import module namespace m = 'm' at 'lib/m.xqm'; declare variable $k as xs:integer external;
        sum(collection('n')) * m:rate() * $k, count(collection('n/*.xml')), json-doc('k.json')?k, . is doc('n/1.xml')";
    site.write("q/main.xq", query);
    assert_eq!(
        site.cli(&["query", "-f", "q/main.xq", "q/n/1.xml", "--var", "k=10"]).success(),
        "60\n1\n7\ntrue\n"
    );
    assert_contains(&site.cli(&["query", "doc('http://localhost/a.xml')"]).failure(), "fetches nothing");
}

#[test]
fn namespaces_need_little_ceremony() {
    let site = Site::new();
    let feed = "<feed xmlns='urn:f'><item><p:n xmlns:p='urn:p'>1</p:n></item></feed>";
    site.write("feed.xml", feed);
    site.write("other.xml", "<p:n xmlns:p='urn:other'>2</p:n>");
    let ran = site.cli(&["query", "count(//item)", "feed.xml"]);
    assert_contains(&ran.stderr, "--ns 'urn:f'");
    assert_eq!(ran.success(), "0\n");
    let ran = site.cli(&["query", "count(//item)", "feed.xml", "--ns", "urn:f"]);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("1\n", ""));
    assert_eq!(site.cli(&["query", "string(//p:n)", "feed.xml", "other.xml"]).success(), "1\n2\n");
    assert_contains(&site.cli(&["query", "//q:n", "feed.xml"]).failure(), "--ns PREFIX=URI");

    let [p1] = site.network();
    p1.put("feed", feed);
    assert_contains(&p1.cli(&["query", "doc('feed')//item"]).stderr, "--ns 'urn:f'");
    assert_contains(&p1.cli(&["query", "count(//item)", "--context", "feed"]).stderr, "--ns 'urn:f'");
}

#[test]
fn an_update_prints_the_document_and_leaves_the_file() {
    let site = Site::new();
    let path = site.write("a.xml", "<!DOCTYPE a><a><b/><c/></a>");
    assert_eq!(site.cli(&["query", "delete node //b", "a.xml"]).success(), "<!DOCTYPE a><a><c/></a>\n");
    assert_eq!(std::fs::read_to_string(path).unwrap(), "<!DOCTYPE a><a><b/><c/></a>");
}

#[test]
fn a_closed_pipe_ends_the_query_quietly() {
    let site = Site::new();
    let mut command = site.command(&["query", "1 to 4000000000"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
}
