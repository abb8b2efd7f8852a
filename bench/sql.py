#!/usr/bin/env python3
"""Times selective queries on a million-row table, through axml and as SQL sent directly."""

import argparse
import http.client
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

TABLE = """CREATE TABLE orders AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
SELECT CAST(i AS INTEGER) AS id, CAST(i % 50021 AS INTEGER) AS customer, CAST('n' || i % 99991 AS TEXT) AS note FROM n;
CREATE INDEX by_customer ON orders (customer); ANALYZE orders;"""
ROWS = 'doc("sql:db/orders")//row'
CASES = [
    ("20 rows by an index", f"{ROWS}[customer = 777]/id/string()", "SELECT id FROM orders WHERE customer = 777"),
    ("10 rows by a scan", f'{ROWS}[note = "n777"]/id/string()', "SELECT id FROM orders WHERE note = 'n777'"),
    ("a count by a scan", f"count({ROWS}[id > 999000])", "SELECT count(*) FROM orders WHERE id > 999000"),
]


def medians(*ways: Callable[[], list[str]]) -> list[float]:
    """Milliseconds for each way. They take turns, and must agree."""
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(21):
        answers = []
        for way, taken in zip(ways, times, strict=True):
            start = time.perf_counter()
            answers.append(sorted(way()))
            taken.append(1000 * (time.perf_counter() - start))
        if any(answer != answers[0] for answer in answers):
            raise ValueError(f"the answers differ: {answers}")
    return [statistics.median(taken) for taken in times]


def measure(api: dict[str, str], direct: Callable[[str], list[str]]) -> None:
    connection = http.client.HTTPConnection(api["url"].removeprefix("http://"))

    def ask(query: str) -> list[str]:
        body = json.dumps({"query": query}).encode()
        connection.request("POST", "/query", body, {"Authorization": f"Bearer {api['token']}"})
        return connection.getresponse().read().decode().split()

    for name, query, sql in CASES:
        theirs, ours = medians(partial(direct, sql), partial(ask, query))
        print(f"{name}: direct {theirs:.2f} ms, axml {ours:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axml", default="target/release/axml")
    parser.add_argument("--postgres", metavar="URL", help="an empty database to use instead of SQLite; needs psycopg")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        address = options.postgres or f"{home}/db"
        if options.postgres:
            import psycopg

            database = psycopg.connect(address, autocommit=True)
            database.execute(TABLE)
        else:
            database = sqlite3.connect(address)
            database.executescript(TABLE)
        command = [options.axml, "serve", "--dir", f"{home}/p", "--name", "p", "--database", f"db={address}"]
        environment = {**os.environ, "AXML_HOME": home, "AXML_LOG": "warn"}
        with subprocess.Popen([*command, "--until-stdin-closes"], stdin=subprocess.PIPE, env=environment) as peer:
            api = Path(home, "p", "api.json")
            while not api.exists() and peer.poll() is None:
                time.sleep(0.01)
            measure(json.loads(api.read_text()), lambda sql: [str(row[0]) for row in database.execute(sql)])


if __name__ == "__main__":
    main()
