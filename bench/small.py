#!/usr/bin/env python3
"""Times many small documents: loading a folder, querying the collection, replicating, restarting."""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from engines import LOAD_SECONDS, Axml, BaseX
from generate import GENRES, Library

QUERIES = {
    "look-up by attribute": '$all/order[@id = "o{n}"]/total/string()',
    "look-up by text": 'for $o in $all/order where $o/member = "m{n}" return string($o/@id)',
    "count documents": "count($all)",
    "count elements": "count($all//line)",
    "filter by number": "count($all/order[total > 4{n:02}])",
    "filter by substring": 'count($all/order[contains(note, "lighthouse")])',
    "sum": "sum($all/order/line/xs:integer(@copies))",
    "group": "for $o in $all/order group by $t := string($o/town) order by $t return $t || count($o)",
    "top ten": "(for $o in $all/order order by -$o/total, $o/@id return string($o/@id))[position() <= 10]",
    "distinct values": "count(distinct-values($all//line/@book))",
}
"""`$all` stands for the collection, and `{n}` for the round, so that no look-up repeats."""

ROUNDS = 7


def write_orders(folder: Path, count: int) -> None:
    library = Library(1, seed=1)
    pick = library.random
    for number in range(count):
        lines = "".join(
            f'<line book="b{library.popular(count)}" genre="{pick.choice(GENRES)}" copies="{pick.randint(1, 5)}">'
            f"{library.words(1, 6)}</line>"
            for _ in range(pick.randint(1, 5))
        )
        file = folder / f"{number // 1000:04}" / f"{number:07}.xml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            f'<order id="o{number}" placed="{library.moment():%Y-%m-%d}">{library.person()}'
            f"<member>m{number * 7 % (count // 3 + 1)}</member><town>{pick.choice(library.towns)}</town>{lines}"
            f"<total>{pick.randrange(50000) / 100:.2f}</total><note>{library.words(5, 30)}</note></order>\n",
            encoding="utf-8",
        )


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Peer(Axml):
    """A peer that keeps its folder, and is also driven through the command line."""

    def folder(self) -> Path:
        return self.home / "peer"

    def cli(self, *arguments: str) -> str:
        command = [str(self.binary), "--dir", str(self.folder()), *arguments]
        environment = {**os.environ, "AXML_HOME": str(self.home)}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

    def load(self, document: Path) -> None:
        self.cli("put", str(document))

    def query(self, text: str, route: str = "/query") -> str:
        return self.request("POST", route, json.dumps({"query": text}).encode(), "application/json", self.timeout)

    def update(self, text: str) -> str:
        return self.query(text, "/update")


def run_queries(engine: Peer | BaseX, collection: str) -> tuple[dict[str, float], list[list[str]]]:
    """The median seconds of each query after two rounds of warming up, and every answer."""
    times, answers = {}, []
    for name, query in QUERIES.items():
        rounds = []
        for turn in range(ROUNDS):
            text = query.format(n=turn).replace("$all", f'collection("{collection}")')
            start = time.perf_counter()
            answers.append(engine.query(text).split())
            rounds.append(time.perf_counter() - start)
        times[name] = statistics.median(rounds[2:])
    return times, answers


def update_and_look_up(engine: Peer | BaseX, collection: str) -> float:
    """The median seconds of a look-up that follows a change to one document."""
    rounds = []
    for turn in range(ROUNDS):
        total = f'collection("{collection}")/order[@id = "o{turn}"]/total'
        change = engine.update if isinstance(engine, Peer) else engine.query
        change(f"replace value of node {total} with {turn}")
        start = time.perf_counter()
        if engine.query(f"string({total})").strip() != str(turn):
            raise SystemExit(f"{engine.name} did not keep a change")
        rounds.append(time.perf_counter() - start)
    return statistics.median(rounds)


def measure_basex(home: Path, orders: Path) -> tuple[dict[str, float], list[list[str]]]:
    engine = BaseX(home, 120)
    engine.start()
    try:
        load = seconds(partial(engine.load, orders))
        times, answers = run_queries(engine, "library")
        times["list"] = seconds(partial(engine.execute, "LIST library", LOAD_SECONDS))
        times["look-up after an update"] = update_and_look_up(engine, "library")
        print(f"BaseX's peak memory: {engine.peak_megabytes() or 0:.0f} MB")
        return {"load a folder": load, "load over HTTP": load, **times}, answers
    finally:
        engine.stop()


def load_over_http(home: Path, orders: Path, binary: Path) -> float:
    """With the time that `tar` takes to read the folder."""
    peer = Peer(home / "alone", 120, binary)
    peer.start()

    def load() -> None:
        archive = subprocess.check_output(["tar", "-c", "-C", orders.parent, orders.name])
        peer.request("POST", "/docs", archive, "application/x-tar", LOAD_SECONDS)

    try:
        return seconds(load)
    finally:
        peer.stop()


def measure_axml(home: Path, orders: Path, binary: Path) -> tuple[dict[str, float], list[list[str]]]:
    over_http = load_over_http(home, orders, binary)
    owner = Peer(home / "p1", 120, binary, "--name", "p1", "--listen", "127.0.0.1:0")
    owner.start()
    holder = Peer(home / "p2", 120, binary, "--name", "p2", "--join", owner.cli("invite").strip())
    try:
        load = seconds(partial(owner.load, orders))
        times, answers = run_queries(owner, "orders/*")
        times = {"load a folder": load, "load over HTTP": over_http, **times}
        times["list"] = seconds(partial(owner.cli, "ls"))
        times["look-up after an update"] = update_and_look_up(owner, "orders/*")
        print(f"axml's peak memory: {owner.peak_megabytes() or 0:.0f} MB")
        times["join and replicate"] = seconds(holder.start) + seconds(partial(holder.cli, "replicate", "orders/*@p1"))
        times["look-up at the replica"] = run_queries(holder, "orders/*@p1")[0]["look-up by attribute"]
        holder.stop()
        owner.stop()
        times["restart after a kill"] = seconds(owner.start)
        times["first query after it"] = seconds(partial(owner.query, 'count(collection("orders/*")//line)'))
        return times, answers
    finally:
        holder.stop()
        owner.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="documents (default: 100000)")
    parser.add_argument("--alone", action="store_true", help="leave BaseX out")
    parser.add_argument("--orders", type=Path, help="a folder to keep the generated documents in, for later runs")
    parser.add_argument("--axml", type=Path, default=Path(__file__).parent.parent / "target/release/axml")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="axml-bench-") as folder:
        home = Path(folder)
        orders = (options.orders or home).resolve() / "orders"
        if not orders.exists():
            write_orders(orders, options.count)
        ours, answers = measure_axml(home, orders, options.axml)
        theirs, expected = ({}, answers) if options.alone else measure_basex(home, orders)
    # BaseX orders a folder's documents as the file system lists them.
    if [sorted(answer) for answer in answers] != [sorted(answer) for answer in expected]:
        raise SystemExit("the two engines' answers differ")
    print("\n| ms | axml | BaseX | Ratio |\n|---|--:|--:|--:|")
    for name, took in ours.items():
        rival = f"{theirs[name] * 1e3:.2f} | {theirs[name] / took:.1f}x" if name in theirs else "- | -"
        print(f"| {name} | {took * 1e3:.2f} | {rival} |")
    if theirs:
        mean = math.exp(statistics.fmean(math.log(theirs[name] / ours[name]) for name in QUERIES))
        print(f"\nGeometric mean of the queries: {mean:.1f}x")


if __name__ == "__main__":
    main()
