#!/usr/bin/env python3
"""Times a join across three axml peers beside three BaseX servers, and a look-up."""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import canonicalize

from engines import Axml, BaseX, EngineError, free_port
from generate import Library
from relay import LOOPBACK, Wire

TIMEOUT = 300
DELAY = 0.02
COUNTING_DELAY = 0.25
"""A round trip so long that the time of a run tells how many it took."""

NATURAL = """<r>{{
  for $loan in {loans}//loan, $member in {members}//member
  where $loan/@member = $member/@id and $loan/fine > 19.5
  return <late loan="{{$loan/@id}}">{{$member/name/family}}</late>
}}</r>"""
BY_HAND = """
let $loans := client:query({loans}, 'db:open("library")//loan[fine > 19.5] ! (@id || " " || @member)')
let $ids := string-join(distinct-values($loans ! substring-after(., " ")), " ")
let $members := client:query({members},
  'declare variable $ids external; db:attribute("library", tokenize($ids), "id")/.. ! <m>{{@id, name/family}}</m>',
  map {{ "ids": $ids }})
let $names := map:merge($members ! map:entry(string(@id), family))
return <r>{{
  for $loan in $loans
  return <late loan="{{substring-before($loan, " ")}}">{{$names(substring-after($loan, " "))}}</late>
}}</r>"""
LOOK_UP = 'doc("library@p1")//member[@id = "m7"]/name'

Ask = Callable[[], str]
RUNS = itertools.count()


@dataclass
class Figures:
    answer: str
    loopback: float
    delayed: float
    shipped: float
    round_trips: float

    def row(self, label: str) -> str:
        cells = f"{self.loopback * 1e3:,.1f} | {self.delayed * 1e3:,.1f} | {self.shipped / 1e3:,.1f}"
        return f"| {label} | {cells} | {self.round_trips:.1f} |"


def asking(engine: Axml | BaseX, text: str) -> Ask:
    """Each run's text ends in a new comment, so that the asked server compiles it again."""

    def ask() -> str:
        query = f"{text} (: {next(RUNS)} :)"
        if isinstance(engine, BaseX):
            return engine.query(query)
        return engine.request("POST", "/query", json.dumps({"query": query}).encode(), "application/json", TIMEOUT)

    return ask


def times(ask: Ask, seconds: float) -> list[float]:
    """The times of at least two runs, and of as many as fit in `seconds`."""
    found: list[float] = []
    while len(found) < 2 or sum(found) < seconds:
        start = time.perf_counter()
        ask()
        found.append(time.perf_counter() - start)
    return found


def warm(found: list[float]) -> float:
    return statistics.median(found[len(found) // 2 :])


def measure(direct: Ask, relayed: Ask, wire: Wire, seconds: float) -> Figures:
    answers = {canonicalize(ask()) for ask in (direct, relayed)}
    if len(answers) > 1:
        raise EngineError("the answer changes with the delay")
    loopback, before = warm(times(direct, seconds)), wire.bytes
    delayed = times(relayed, seconds)
    shipped = (wire.bytes - before) / len(delayed)
    wire.round_trip = COUNTING_DELAY
    round_trips = (min(times(relayed, 0)) - min(delayed)) / (COUNTING_DELAY - DELAY)
    wire.round_trip = DELAY
    return Figures(answers.pop(), loopback, warm(delayed), shipped, round_trips)


def network(stack: ExitStack, home: Path, binary: Path, documents: list[Path], wire: Wire | None) -> list[Axml]:
    """Three peers, of which the first hold a document each. With a wire, all their traffic crosses it."""
    peers: list[Axml] = []
    for name in ("p1", "p2", "p3"):
        port = free_port()
        options = ["--name", name, "--listen", f"{LOOPBACK}:{port}"]
        if wire:
            options += ["--advertise", f"{LOOPBACK}:{wire.relay(port)}"]
        if peers:
            options += ["--join", json.loads(peers[0].request("POST", "/invite", b"", "text/plain", TIMEOUT))["ticket"]]
        peers.append(Axml(home / name, TIMEOUT, binary, *options))
        stack.callback(peers[-1].stop)
        peers[-1].start()
    for peer, document in zip(peers, documents, strict=False):
        peer.load(document)
    return peers


def with_axml(home: Path, binary: Path, documents: list[Path], seconds: float) -> list[Figures]:
    """The join and the look-up."""
    with ExitStack() as stack:
        wire = Wire(DELAY)
        near = network(stack, home / "near", binary, documents, None)[2]
        far = network(stack, home / "far", binary, documents, wire)[2]
        join = NATURAL.format(members='doc("library@p1")', loans='doc("library@p2")')
        return [measure(asking(near, text), asking(far, text), wire, seconds) for text in (join, LOOK_UP)]


def with_basex(home: Path, documents: list[Path], seconds: float) -> list[Figures]:
    """The semi-join by hand, and the join as naturally written."""
    with ExitStack() as stack:
        servers = [BaseX(home / name, TIMEOUT) for name in ("b1", "b2", "b3")]
        for server in servers:
            stack.callback(server.stop)
            server.start()
        for server, document in zip(servers, documents, strict=False):
            server.load(document)
        servers[2].execute("SET SERIALIZER indent=no", TIMEOUT)
        wire = Wire(DELAY)
        direct = [server.port for server in servers[:2]]
        relayed = [wire.relay(port) for port in direct]

        def ask(query: str, source: str, ports: list[int]) -> Ask:
            members, loans = (source.format(f'client:connect("{LOOPBACK}", {n}, "admin", "admin")') for n in ports)
            # A remote call is never moved out of a loop, so the documents are fetched first.
            fetched = f"let $members := {members} let $loans := {loans} return "
            return asking(servers[2], fetched + query.format(members="$members", loans="$loans"))

        forms = [(BY_HAND, "{}"), (NATURAL, """client:query({}, 'db:open("library")')""")]
        return [measure(ask(*form, direct), ask(*form, relayed), wire, seconds) for form in forms]


def joining(home: Path, options: argparse.Namespace) -> None:
    library = Library(options.size, options.seed)
    documents = [home / "members.xml", home / "loans.xml"]
    records = [map(library.member, range(library.members)), map(library.loan, range(library.loans))]
    for document, lines in zip(documents, records, strict=True):
        document.write_text(f"<{document.stem}>{''.join(lines)}</{document.stem}>", encoding="utf-8")
    join, look_up = with_axml(home, options.axml, documents, options.seconds)
    print(f"{join.answer.count('<late ')} of {library.loans:,} loans, joined with {library.members:,} members\n")
    print("| | Loopback, ms | 20 ms apart, ms | Shipped, KB | Round trips |\n|---|--:|--:|--:|--:|")
    print(look_up.row("axml, a look-up"), join.row("axml, the natural join"), sep="\n", flush=True)
    by_hand, natural = with_basex(home, documents, options.seconds)
    print(by_hand.row("BaseX, a semi-join by hand"), natural.row("BaseX, the natural join"), sep="\n")
    if not join.answer == by_hand.answer == natural.answer:
        raise EngineError("the answers differ")
    ratios = f"{by_hand.loopback / join.loopback:.1f} on loopback, {by_hand.delayed / join.delayed:.1f} with the delay"
    print(f"\nThe semi-join by hand over axml's natural join: {ratios}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axml", type=Path, default=Path("target/release/axml"), help="the binary")
    parser.add_argument("--size", type=float, default=40, help="the whole library's megabytes (default: 40)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5, help="the time spent on each figure (default: 5)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        try:
            joining(Path(home), options)
        except EngineError as error:
            sys.exit(f"join.py: {error}")


if __name__ == "__main__":
    main()
