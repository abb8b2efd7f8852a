//! Watches across real peers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Background, PATIENCE, Peer, Site, assert_contains, eventually};

/// A stream of changes, and the answers that it has given so far.
pub struct Stream {
    lines: Box<dyn Iterator<Item = std::io::Result<String>>>,
    answers: BTreeMap<u64, Vec<String>>,
    cursor: String,
}

impl Stream {
    pub fn open(peer: &Peer, body: Value) -> Self {
        Self::with(peer, body, "application/x-ndjson")
    }

    fn with(peer: &Peer, body: Value, accept: &str) -> Self {
        let request = ureq::post(format!("{}/watch", peer.url))
            .config()
            .timeout_global(Some(5 * PATIENCE))
            .proxy(None)
            .build();
        let request =
            request.header("authorization", format!("Bearer {}", peer.token)).header("accept", accept);
        let body = request.send(body.to_string()).unwrap().into_body().into_reader();
        Self {
            lines: Box::new(BufReader::new(body).lines()),
            answers: BTreeMap::new(),
            cursor: String::new(),
        }
    }

    fn next(&mut self) -> Value {
        let line: Value = serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
        let (watch, value) =
            (line["watch"].as_u64().unwrap_or(0), line["value"].as_str().unwrap_or_default());
        match line["op"].as_str() {
            Some("add") => self.answers.entry(watch).or_default().push(value.into()),
            Some(_) => {
                let answer = self.answers.get_mut(&watch).unwrap();
                answer.remove(answer.iter().position(|item| item == value).unwrap());
            }
            None if line["reset"] == true => drop(self.answers.remove(&watch)),
            None if line["synced"] == true => {
                self.answers.entry(watch).or_default().sort();
                self.cursor = line["cursor"].as_str().unwrap().into();
            }
            None => {}
        }
        line
    }

    pub fn until(&mut self, field: &str) -> Value {
        std::iter::repeat_with(|| self.next()).find_map(|line| line.get(field).cloned()).unwrap()
    }

    /// The next batch, as `+value` and `-value`.
    pub fn batch(&mut self) -> Vec<String> {
        let lines = std::iter::repeat_with(|| self.next()).take_while(|line| line["synced"] != true);
        let show = |line: Value| {
            Some(format!("{}{}", if line["op"] == "add" { '+' } else { '-' }, line["value"].as_str()?))
        };
        lines.filter_map(show).collect()
    }

    pub fn reach(&mut self, watch: usize, mut answer: Vec<String>) {
        answer.sort();
        while self.answers.get(&(watch as u64)) != Some(&answer) {
            self.until("synced");
        }
    }
}

#[test]
fn watched_answers_equal_fresh_ones_through_edits_and_a_restart() {
    let queries = [
        r#"doc("orders@p1")//o[t > 50]/string(@id)"#,
        r#"for $o in doc("orders")//o, $c in doc("people@p2")//c where $o/@c = $c/@id return $o/@id || $c/@tier"#,
        r#"for $o in collection("orders*@*")//o group by $c := string($o/@c) return $c || "=" || sum($o/t)"#,
        r#"for $c in doc("people@p2")//c where empty(doc("orders@p1")//o[@c = $c/@id][t > 70]) return $c"#,
        r#"sum(doc("orders@p1")//t ! (. * 0.1))"#,
        r#"(doc("orders@p1")//o)[last()]"#,
        r#"doc("view@p2")/view/o"#,
        r#"doc("nested@p2")//*:in/*[@c != "c0"]"#,
        r#"for $o in doc("nested@p2")//o group by $c := string($o/@c) return $c || count($o)"#,
        r#"doc("cycle@p2")//o/string(@id)"#,
        r#"count(doc("recent@p2")/view/o)"#,
        r#"for $o in doc("orders@p1")//o, $c in doc("people@p2")//c, $p in doc("view@p2")//o
           where $o/@c = $c/@id and $p/@c = $c/@id return $o/@id || $c/@tier || $p/@id"#,
        r#"doc("asking@p2")//o, axml:call("of@p1", map { "c": "c2" })/t"#,
    ];
    let (site, mut rng) = (Site::new(), fastrand::Rng::with_seed(6));
    let [mut p1, p2, p3] = site.network();
    let order = |rng: &mut fastrand::Rng| {
        format!(r#"<o id="o{}" c="c{}"><t>{}</t></o>"#, rng.u16(..), rng.u8(..4), rng.u8(..100))
    };
    let orders =
        |rng: &mut fastrand::Rng| format!("<os>{}</os>", (0..12).map(|_| order(rng)).collect::<String>());
    p1.put("orders", &orders(&mut rng));
    p1.service("large", r#"doc("orders")//o[t > 30]"#);
    p2.put("people", r#"<cs><c id="c0" tier="a"/><c id="c1" tier="a"/><c id="c2" tier="a"/></cs>"#);
    p2.put("view", r#"<view xmlns:axml="urn:axml:1"><axml:call service="large@p1"/></view>"#);
    let call = r#"<axml:call query="doc('orders@p1')//o" valid="50ms"/>"#;
    p2.put("recent", &format!(r#"<view xmlns:axml="urn:axml:1">{call}</view>"#));
    let calls = r#"<a:call query="doc('view')//o[t > 60]"/><a:call query="1, &lt;n c='{count(doc('people')//c)}'/>"/>"#;
    p2.put(
        "nested",
        &format!(r#"<v xmlns="urn:v" xmlns:a="urn:axml:1"><in><stored c="c1"/>{calls}</in></v>"#),
    );
    let calls = r#"<a:call query="doc('cycle')/v/o"/><a:call service="large@p1"/>"#;
    p2.put("cycle", &format!(r#"<v xmlns:a="urn:axml:1">{calls}</v>"#));
    p1.service("of", r#"declare variable $c external; doc("orders")//o[@c = $c]"#);
    let call = r#"<a:call service="of@p1"><a:param name="c" select="../@c"/></a:call>"#;
    p2.put("asking", &format!(r#"<v xmlns:a="urn:axml:1"><s c="c1">{call}</s></v>"#));
    let mut stream = Stream::open(&p3, queries.iter().map(|query| json!({"query": query})).collect());
    for step in 0..30 {
        let any = format!(r#"doc("orders")//o[{}]"#, rng.u8(1..10));
        match rng.u8(..7) {
            0 => p1.update(&format!("delete node {any}")),
            1 => p1
                .update(&format!("for $t in {any}/t return replace value of node $t with {}", rng.u8(..100))),
            2 => p1.update(&format!(r#"insert node {} into doc("orders")/*"#, order(&mut rng))),
            3 => p2.update(&format!(
                r#"replace value of node doc("people")//c[{}]/@tier with {step}"#,
                rng.u8(1..4)
            )),
            4 => p1.put("orders", &orders(&mut rng)),
            5 => p2.put("orders-2", &orders(&mut rng)),
            _ => drop(p2.request("DELETE", "/docs/orders-2", &[], "")),
        }
        match step {
            15 => p1.restart(),
            5 => p2.update(r#"insert node <o id="stored"/> into doc("cycle")/v"#),
            10 => p2.update(r#"replace value of node doc("asking")//s/@c with "c3""#),
            20 => p1.service("large", r#"doc("orders")//o[t > 10]"#),
            25 => p2.put(
                "view",
                r#"<view xmlns:a="urn:axml:1"><o id="own"/><a:call service="large@p1"/></view>"#,
            ),
            _ => {}
        }
        for (watch, query) in queries.iter().enumerate() {
            // A reference that reused a result could be behind the watch.
            let query = query.replace(r#"doc("recent@p2")/view/o"#, r#"doc("orders@p1")//o"#);
            stream.reach(watch, p3.ask(json!({"query": query, "optimize": false})).unwrap().0);
        }
    }
    let explain = |query| p3.cli(&["explain", query]).success();
    assert_contains(&explain(queries[1]), "a watch is incremental: join(filter, filter)");
    assert_contains(&explain(queries[7]), "a watch is incremental: filter, through calls");
    assert_contains(&explain(queries[9]), "a watch is incremental: filter, through recursive calls");
    assert_contains(
        &explain(queries[10]),
        "evaluated again and compared, because recent@p2 holds a call with `valid`",
    );
    assert_contains(
        &explain(queries[11]),
        "a watch is incremental: join(join(filter, filter), filter), through calls",
    );
    assert_contains(&explain(queries[12]), "a watch is incremental: union(filter, filter), through calls");
}

#[test]
fn each_commit_is_a_batch_and_a_cursor_resumes_after_it() {
    let site = Site::new();
    let [p1, p2] = site.network();
    p1.put("d", "<d><n>1</n></d>");
    let query = r#"doc("d@p1")//n[. < 10]/string()"#;
    let mut stream = Stream::open(&p2, json!({"query": query}));
    assert_eq!(stream.batch(), ["+1"]);
    let cursor = stream.cursor.clone();
    drop(stream);
    p1.update(r#"insert node <n>2</n> into doc("d")/d"#);
    p1.update(r#"insert node <n>50</n> into doc("d")/d"#);
    p1.update(r#"delete node doc("d")//n[. = 2]"#);
    let mut stream = Stream::open(&p2, json!({"query": query, "cursor": cursor}));
    assert_eq!([stream.batch(), stream.batch()], [["+2"], ["-2"]]);

    let mut other = Stream::open(&p2, json!({"query": r#"count(doc("d@p1")//n)"#, "cursor": cursor}));
    assert_eq!(other.next(), json!({"reset": true}));
    assert_eq!(other.batch(), ["+2"]);

    let events = Stream::with(&p2, json!({"query": "1"}), "text/event-stream").lines;
    let events: Vec<_> = events.take(5).map(Result::unwrap).collect();
    assert_eq!(events[..2], [r#"data: {"op":"add","type":"xs:integer","value":"1"}"#, ""]);
    assert!(events[2].starts_with("id: ") && events[3].contains(&events[2][4..]), "{events:?}");
}

#[test]
fn a_cursor_outlasts_restarts_of_the_source_and_of_the_watching_peer() {
    let site = Site::new();
    let [mut p1, mut p2] = site.network();
    let add =
        |peer: &Peer, number: u32| peer.update(&format!(r#"insert node <n>{number}</n> into doc("d")/d"#));
    p1.put("d", "<d/>");
    let (query, out) = (r#"doc("d@p1")//n/string()"#, site.path().join("watch.out"));
    let mut stream = Stream::open(&p2, json!({"query": query}));
    let mut cursors = Vec::new();
    for (number, batch) in [(1, &[][..]), (2, &["+1"]), (3, &["+2"])] {
        assert_eq!(stream.batch(), batch);
        cursors.push(stream.cursor.clone());
        add(&p1, number);
    }
    let mut command = site.command(&["--dir", "p2", "watch", query, "--cursor", &cursors[2]]);
    let _watch =
        Background(command.stdout(File::create(&out).unwrap()).stderr(Stdio::null()).spawn().unwrap());
    let printed = |text: &str| eventually(text, || std::fs::read_to_string(&out).unwrap() == text);
    printed("+ 3\n");
    p2.kill();
    p1.update(r#"delete node doc("d")//n[. = 1]"#);
    p1.restart();
    p2.restart();
    printed("+ 3\n- 1\n");
    let resumed = |cursor: &str| {
        let mut stream = Stream::open(&p2, json!({"query": query, "cursor": cursor}));
        let lines = std::iter::repeat_with(|| stream.lines.next().unwrap().unwrap());
        let lines = lines
            .map(|line| serde_json::from_str(&line).unwrap())
            .take_while(|line: &Value| line["synced"] != true);
        let shown = |line: Value| {
            line.get("reset").map_or(format!("{}{}", line["op"], line["value"]), |_| "reset".into())
        };
        let mut lines: Vec<_> = lines.filter(|line| line.get("away").is_none()).map(shown).collect();
        lines.sort();
        lines.join(" ").replace('"', "")
    };
    assert_eq!(
        cursors.iter().map(|cursor| resumed(cursor)).collect::<Vec<_>>(),
        ["add2 add3", "add2 add3 remove1", "add3 remove1"]
    );
    assert_eq!(resumed(&format!("{}9", cursors[2])), "add2 add3 reset");
}

#[test]
fn a_reader_that_stalls_holds_up_no_writer_and_is_reset() {
    let site = Site::new();
    let [p1] = site.network();
    p1.put("d", "<d><n>0</n></d>");
    let (padding, last) = ("x".repeat(400_000), 40);
    let mut body = json!({"query": r#"doc("d")/d/n ! (. || $padding)"#, "vars": {"padding": padding}});
    let mut stalled = Stream::open(&p1, body.clone());
    stalled.batch();
    // The changes are four times the history that is kept.
    (1..=last).for_each(|number| p1.update(&format!(r#"replace value of node doc("d")/d/n with {number}"#)));
    body["cursor"] = stalled.cursor.clone().into();
    let mut other = Stream::open(&p1, body);
    other.answers = stalled.answers.clone();
    other.reach(0, vec![format!("{last}{padding}")]);
    stalled.until("reset");
    stalled.reach(0, vec![format!("{last}{padding}")]);
}

#[test]
fn a_watch_tells_of_trouble_and_outlives_it() {
    let site = Site::new();
    let [mut p1, p2] = site.network();
    let query = r#"doc("d@p1")//n[. > 0]/string()"#;
    for (query, code) in [("1 +", "XPST0003"), ("delete node /a", "XUST0001"), (query, "FODC0002")] {
        assert_contains(&p2.cli(&["watch", query]).failure(), code);
    }
    p1.put("d", "<d><n>1</n></d>");
    let mut stream = Stream::open(&p2, json!({"query": query}));
    assert_eq!(stream.batch(), ["+1"]);
    p1.kill();
    assert_eq!(stream.until("away"), "p1");
    p1.restart();
    assert_eq!(stream.batch(), [""; 0]);
    p1.put("d", "<d><n>one</n></d>");
    assert_eq!(stream.until("failed")["code"], "FORG0001");
    p1.request("DELETE", "/docs/d", &[], "").success();
    assert_eq!(stream.until("failed")["code"], "FODC0002");
    p1.put("d", "<d><n>2</n></d>");
    assert_eq!(stream.batch(), ["-1", "+2"]);

    let out = site.path().join("watch.out");
    let mut command = site.command(&["--dir", "p2", "watch", query]);
    let _watch = Background(command.stdout(File::create(&out).unwrap()).spawn().unwrap());
    eventually("the answer was printed", || std::fs::read_to_string(&out).unwrap() == "+ 2\n");
    p1.put("d", "<d><n>3</n></d>");
    eventually("the change was printed", || std::fs::read_to_string(&out).unwrap() == "+ 2\n- 2\n+ 3\n");
}

#[test]
fn more_watches_than_a_connection_has_streams_each_get_their_own_changes() {
    let site = Site::new();
    let [p1, p2] = site.network();
    p1.put("d", "<d/>");
    let ask =
        |key: usize| json!({"query": r#"doc("d@p1")/d/e[@k = $k]/string()"#, "vars": {"k": key.to_string()}});
    let mut stream = Stream::open(&p2, (0..600).map(ask).collect());
    (0..600).for_each(|watch| stream.reach(watch, Vec::new()));
    p1.update(r#"insert node <e k="599">x</e> into doc("d")/d"#);
    assert_eq!(stream.next(), json!({"watch": 599, "op": "add", "type": "xs:string", "value": "x"}));
}
