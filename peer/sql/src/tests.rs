//! Pushed answers against the answers over whole tables, on both kinds of database.

use std::sync::Arc;

use axml_functions::Host;
use axml_functions::output::value_text;
use axml_tree::Node;
use axml_xdm::{Map, Result, Sequence};
use axml_xquery::{Control, Inputs, Options, Query, check};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{Databases, SERVICE, Session, push_down};

struct Tables(Session);

impl Host for Tables {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<Node> {
        self.0.document(uri, &Control::default())
    }

    fn call(&self, service: &str, params: &Map) -> Result<Sequence> {
        self.0.call(service.strip_prefix(SERVICE).unwrap(), params, &Control::default())
    }
}

struct Bench {
    databases: Databases,
    /// What the tables' names start with.
    prefix: String,
    impatient: bool,
    _keep: (Runtime, TempDir),
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

const WORDS: [&str; 9] = ["'a'", "'A'", "'b'", "'a '", "''", "'é'", "'Z'", "'7'", "'it''s'"];

/// `odd` are values that only this kind of database puts in the columns `n` and `x`.
fn script(text_type: &str, odd: [&[&str]; 2]) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let mut script = format!(
        "CREATE TABLE a (id INTEGER PRIMARY KEY, n BIGINT, x DOUBLE PRECISION, s {text_type}, \"two words\" NUMERIC);
         CREATE TABLE b (k INTEGER, s TEXT, m INTEGER); CREATE VIEW v AS SELECT s, n, id FROM a WHERE id > 5;
         CREATE TABLE tiny (id INTEGER PRIMARY KEY, \"row\" TEXT, \"a b\" TEXT); INSERT INTO tiny VALUES (2, NULL, '<'), (1, '', NULL);"
    );
    for id in (1..40).rev() {
        let n = pick(&mut random, &[&["NULL", "0", "1", "2", "7", "-3"], odd[0]].concat());
        let x = pick(&mut random, &[&["NULL", "0.1", "2", "7.5", "-1e300"], odd[1]].concat());
        let words = [&WORDS[..], &["NULL"]].concat();
        let (s, other) = (pick(&mut random, &words), pick(&mut random, &words));
        let (k, m) = (pick(&mut random, &["NULL", "1", "2", "7", "9"]), random.i32(-5..5));
        script += &format!(
            "INSERT INTO a VALUES ({id}, {n}, {x}, {s}, 1.50); INSERT INTO b VALUES ({k}, {other}, {m});"
        );
    }
    script
}

impl Bench {
    fn new(address: String, prefix: &str, runtime: Runtime, home: TempDir) -> Self {
        let databases = Databases::new([("db".into(), address)].into(), runtime.handle().clone());
        Self { databases, prefix: prefix.into(), impatient: false, _keep: (runtime, home) }
    }

    fn sqlite(odd: [&[&str]; 2]) -> Self {
        let home = TempDir::new().unwrap();
        let path = home.path().join("db");
        let script = format!("BEGIN; {} COMMIT", script("TEXT COLLATE NOCASE", odd));
        rusqlite::Connection::open(&path).unwrap().execute_batch(&script).unwrap();
        Self::new(path.to_str().unwrap().into(), "", Runtime::new().unwrap(), home)
    }

    /// `#a` is short for a table. Gives the answer and the statements.
    fn ask(&self, query: &str, pushed: bool) -> (Result<String>, String) {
        let tables = ["a", "b", "v", "tiny", "absent"].iter().rev();
        let query = tables.fold(query.to_owned(), |query, name| {
            query.replace(&format!("#{name}"), &format!("doc('sql:db/{}{name}')", self.prefix))
        });
        let mut module = check(&query, &Options::default()).unwrap();
        if pushed {
            push_down(&mut module);
        }
        let mut session = self.databases.session(true);
        session.impatient = self.impatient;
        let host = Arc::new(Tables(session));
        let items =
            Query::compile(&module).unwrap().evaluate(Inputs { host: host.clone(), ..Inputs::default() });
        let shown = |items: Sequence| {
            items.iter().map(|item| value_text(&item).unwrap()).collect::<Vec<_>>().join(" ")
        };
        (items.map(shown), host.0.log().join("\n"))
    }

    /// Pushing may skip an error, and changes nothing else.
    fn agrees(&self, query: &str) -> String {
        let ((whole, _), (pushed, sql)) = (self.ask(query, false), self.ask(query, true));
        if let Ok(whole) = whole {
            assert_eq!(pushed.map_err(|error| error.message().to_owned()), Ok(whole), "{query}\n{sql}");
        }
        sql
    }

    fn check_at_random(&self) {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..400 {
            let [own, bound] = ["", "$r/"].map(|row| condition(&mut random, row, 2));
            let rows = format!("{}[{own}]", pick(&mut random, &["#a/table/row", "#a//row", "#v/*/*"]));
            let (function, column) = (
                pick(&mut random, &["count", "sum", "avg", "min", "max"]),
                pick(&mut random, &["n", "x", "id"]),
            );
            self.agrees(&match random.u8(..10) {
                0 => rows,
                1 => format!("{rows}[position() <= 3]/s"),
                2 => format!("count({rows}), exists({rows}), subsequence({rows}, 2, 2), {rows}[last()], {rows}[2][n]"),
                3 | 4 => format!("{function}({rows}/{column}) ! (., . instance of xs:double)"),
                5 => format!("for $r in {rows} where {bound} return string($r/id)"),
                6 => format!("for $r at $i in {rows} count $c where {bound} return $i + $c"),
                7 => format!("for $r in {rows}, $b in #b//row[m > 0] where $b/k = $r/n and ({bound}) return ($r/id, $b/m)"),
                8 => format!("for $r in {rows} for $b in #b//row[s = $r/s] return $b/m"),
                _ => format!("for $r in {rows} group by $s := $r/s return ($s, count($r), $r/id)"),
            });
        }
    }

    fn check_what_is_pushed(&self) {
        assert_eq!(
            self.ask("#tiny", true).0.unwrap(),
            "<table><row><id>1</id><row/></row><row><id>2</id><a_x0020_b>&lt;</a_x0020_b></row></table>"
        );
        assert!(self.ask("#absent", true).0.unwrap_err().is("FODC0002"));
        for (query, sent) in [
            ("#a//row[id = 7]/s", "rows: 1]"),
            ("let $t := #a for $r in $t//row where $r/id = (7, 8) return $r", "rows: 2]"),
            ("for $id in ('3', '4') return #a//row[id = $id]", "[runs: 2, rows: 2]"),
            ("#a//row[id > 7][position() <= 3]", "LIMIT 3"),
            ("sum(#a//row[id < 30]/id)", "rows: 1]"),
            ("#a//row[s = \"'; DROP TABLE a; --\"]", "rows: 0]"),
            ("for $r in #a//row, $b in #b//row where $r/id = $b/k return $b/m", "IN (SELECT"),
            ("#a//row[id = 7]/following-sibling::*[1]", "[runs: 1, rows: 39]"),
            ("#a//row[id = 7]/count(../row)", "[runs: 1, rows: 39]"),
            ("#a//row[id = 7] is #a//row[id > 6][1]", "[runs: 1, rows: 39]"),
            ("(for $id in (2, 1, 1) return #a//row[id = $id])/id", "[runs: 1, rows: 39]"),
            ("#a//row[id = 7]/path()", "[runs: 1, rows: 39]"),
            ("count(#tiny//row)", "rows: 2]"),
        ] {
            assert!(self.ask(query, false).0.is_ok(), "{query}");
            let sql = self.agrees(query);
            assert!(sql.contains(sent), "{query}\n{sql}");
        }
        assert!(!self.agrees("#a//row[id = 7]/s").contains("\"x\""));
    }
}

fn condition(random: &mut fastrand::Rng, row: &str, depth: u8) -> String {
    let relation = pick(random, &["=", "!=", "<", "<=", ">", ">="]);
    let (number, word) = (
        pick(random, &["0", "2", "7", "0.1", "-3", "7.5e0", "(1, 7)", "()", "9007199254740992"]),
        pick(random, &WORDS),
    );
    let column = pick(random, &["n", "x", "id", "two_x0020_words"]);
    match random.u8(..if depth == 0 { 7 } else { 11 }) {
        0 | 1 => format!("{row}{column} {relation} {number}"),
        2 => format!("{number} {relation} {row}{column}"),
        3 => format!("{row}s {relation} {word}"),
        4 => format!(
            "{row}{column} {} {}",
            pick(random, &["eq", "ne", "lt"]),
            pick(random, &["'7'", "'07'", "'2'"])
        ),
        5 => format!(
            "{}({row}{})",
            pick(random, &["exists", "empty", "boolean"]),
            pick(random, &["n", "s", "none"])
        ),
        6 => format!("contains({row}s, 'a')"),
        7 | 8 => format!("not({})", condition(random, row, depth - 1)),
        _ => format!(
            "({} {} {})",
            condition(random, row, depth - 1),
            pick(random, &["and", "or"]),
            condition(random, row, depth - 1)
        ),
    }
}

#[test]
fn sqlite_gets_what_it_can_do_and_agrees() {
    let bench = Bench::sqlite([&[], &[]]);
    bench.check_what_is_pushed();
    bench.check_at_random();
}

#[test]
fn sqlite_agrees_when_columns_hold_other_types() {
    Bench::sqlite([&["1.5", "9007199254740993"], &["'NaN'", "x'12'", "9e999"]]).check_at_random();
}

#[test]
fn a_slow_loop_reads_the_table_once_and_agrees() {
    let bench = Bench { impatient: true, ..Bench::sqlite([&["1.5"], &["'NaN'"]]) };
    let sql = bench
        .agrees("for $n in (7, '7', 0e0, -0e0, 1.5) return (#a//row[n = $n]/id, count(#a//row[n = $n]))");
    assert!(sql.ends_with("[runs: 1, rows: 39]") && sql.lines().count() == 1, "{sql}");
    bench.check_at_random();
}

#[test]
fn a_statement_takes_ten_thousand_values() {
    let bench = Bench::sqlite([&[], &[]]);
    let sent =
        |count: usize| bench.agrees(&format!("let $ids := 30 to {} return #a//row[id = $ids]", 29 + count));
    assert!(sent(10_000).ends_with("?10000) ORDER BY +t.rowid  [runs: 1, rows: 10]"));
    assert!(sent(10_001).ends_with("WHERE TRUE ORDER BY t.rowid  [runs: 1, rows: 39]"));
}

#[test]
fn a_statement_joins_five_tables() {
    let bench = Bench::sqlite([&[], &[]]);
    for count in [5, 6] {
        let joined = |n| format!("for $r{n} in #a//row where $r{n}/id = $r{}/id ", n - 1);
        let joins: String = (2..=count).map(joined).collect();
        let sql = bench.agrees(&format!("for $r1 in #a//row[id = 7] {joins} return $r{count}/s"));
        let most = sql.lines().map(|statement| statement.matches("SELECT").count()).max();
        assert_eq!(most, Some(5), "{sql}");
    }
}

#[test]
fn an_error_does_not_give_the_address() {
    let home = TempDir::new().unwrap();
    let path = home.path().join("absent.db").display().to_string();
    let error = Bench::new(path, "", Runtime::new().unwrap(), home).ask("#a", true).0.unwrap_err();
    assert_eq!(error.message(), "database db: unable to open database file");
}

#[test]
fn postgresql_gets_what_it_can_do_and_agrees() {
    let Ok(url) = std::env::var("AXML_TEST_POSTGRES") else {
        // Written past the test harness, which hides what a passing test prints.
        let note =
            b"skipped the PostgreSQL tests: set AXML_TEST_POSTGRES to a database's URL, or use .ci/run\n";
        return std::io::Write::write_all(&mut std::io::stderr(), note).unwrap();
    };
    let runtime = Runtime::new().unwrap();
    runtime.block_on(async {
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        let tables = script("TEXT COLLATE \"und-x-icu\"", [&["9007199254740993"], &["'NaN'", "'Infinity'"]]);
        let schema =
            "DROP SCHEMA IF EXISTS axml_test CASCADE; CREATE SCHEMA axml_test; SET search_path = axml_test";
        client.batch_execute(&format!("{schema}; {tables}")).await.unwrap();
    });
    let bench = Bench::new(url, "axml_test.", runtime, TempDir::new().unwrap());
    bench.check_what_is_pushed();
    bench.check_at_random();
}
