#!/usr/bin/env python3
"""Times axml beside BaseX and Saxon-HE on generated documents, and checks that they agree."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import shapes
from engines import Axml, BaseX, Engine, EngineError, Saxon

HERE = Path(__file__).resolve().parent
PROLOG = 'declare namespace m = "urn:example:metadata"; '
FIRST_LOOK_UPS = {
    "library": 'string(/library/books/book[@id = "b1"]/title)',
    "edition": 'string(/edition/work[@id = "w0"]/title)',
    "survey": 'string(/survey/point[@id = "1"]/@user)',
}


@dataclass
class Outcome:
    """A time and an answer in canonical form, or the reason that there is neither."""

    seconds: float | None = None
    answer: str | None = None
    failure: str = ""

    def cell(self) -> str:
        return f"{self.seconds * 1e3:.2f}" if self.seconds else self.failure.partition(":")[0]


@dataclass
class Results:
    """What one engine did."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    megabytes: float | None = None


def read_queries(shape: str, pattern: str) -> dict[str, str]:
    """The queries on one document whose name, `group.query`, matches."""
    queries = {
        f"{group}.{name}": PROLOG + text
        for path in sorted((HERE / "queries" / shape).glob("*.toml"))
        for group, members in tomllib.loads(path.read_text(encoding="utf-8")).items()
        for name, text in members.items()
    }
    return {name: text for name, text in queries.items() if re.search(pattern, name)}


def canonical(answer: str) -> str:
    return ElementTree.canonicalize(f"<answer>{answer.strip()}</answer>", with_comments=True)


def time_query(engine: Engine, text: str, seconds: float) -> Outcome:
    """Runs a query for `seconds`, and gives the median of the later half of the runs."""
    times: list[float] = []
    while sum(times) < seconds or (len(times) < 4 and sum(times) < 5 * seconds):
        # A new comment each time keeps any engine from reusing a compiled query.
        unique = f"{text} (: {time.monotonic_ns()} :)"
        start = time.perf_counter()
        answer = engine.query(unique)
        times.append(time.perf_counter() - start)
    return Outcome(statistics.median(times[len(times) // 2 :]), canonical(answer))


def measure(engine: Engine, document: Path, queries: dict[str, str], seconds: float) -> Results:
    results = Results()
    try:
        engine.start()
        start = time.perf_counter()
        engine.load(document)
        answer = engine.query(FIRST_LOOK_UPS[document.stem])
        results.outcomes["load"] = Outcome(time.perf_counter() - start, canonical(answer))
        results.megabytes = engine.peak_megabytes()
        for name, text in queries.items():
            try:
                results.outcomes[name] = time_query(engine, text, seconds)
            except EngineError as error:
                results.outcomes[name] = Outcome(failure=f"error: {error}")
            except TimeoutError:
                results.outcomes[name] = Outcome(failure="timeout")
                engine.stop()
                engine.start()
                engine.load(document)
            print(f"{engine.name} {name}: {results.outcomes[name].cell()}", file=sys.stderr)
    finally:
        engine.stop()
    return results


def faults_of(name: str, outcomes: dict[str, Outcome]) -> list[str]:
    """What is wrong with one row: a failure of axml, an error anywhere, or answers that differ."""
    ours = outcomes[Axml.name]
    faults = []
    for engine, outcome in outcomes.items():
        if outcome.failure and (outcome is ours or outcome.failure != "timeout"):
            faults.append(f"{name}: {engine}: {outcome.failure}")
        elif ours.answer and outcome.answer and outcome.answer != ours.answer:
            at = max(0, len(os.path.commonprefix([ours.answer, outcome.answer])) - 20)
            faults.append(f"{name}: axml has {ours.answer[at : at + 80]!r}, {engine} {outcome.answer[at : at + 80]!r}")
    return faults


def report(results: dict[str, Results]) -> list[str]:
    """Prints a Markdown table, and gives the faults found."""

    def row(name: str, *cells: str) -> None:
        print(f"| {name:28} |", *(f"{cell:>9} |" for cell in cells))

    row("Milliseconds", *results, "Ratio")
    row("---", *["---:"] * (len(results) + 1))
    ratios, faults = {}, []
    for name in results[Axml.name].outcomes:
        outcomes = {engine: result.outcomes[name] for engine, result in results.items()}
        ours, *rivals = (outcome.seconds for outcome in outcomes.values())
        wrong = faults_of(name, outcomes)
        faults += wrong
        if ours and any(rivals) and not wrong:
            ratios[name] = min(filter(None, rivals)) / ours
        verdict = f"{ratios[name]:.1f}" if name in ratios else "FAULT" if wrong else "unchecked"
        row(name, *(outcome.cell() for outcome in outcomes.values()), verdict)
    row("Peak MB after loading", *(f"{r.megabytes:.0f}" if r.megabytes else "" for r in results.values()), "")
    ratios.pop("load", None)
    if ratios:
        mean, lowest = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
        print(f"\nGeometric mean of {len(ratios)} query ratios: {mean:.1f}. Lowest: {ratios[lowest]:.1f}, {lowest}.")
    return faults


def compare(shape: str, queries: dict[str, str], options: argparse.Namespace) -> list[str]:
    """Prints the table of one document, and gives the faults found."""
    with tempfile.TemporaryDirectory(prefix="axml-bench-") as folder:
        home = Path(folder)
        document = home / f"{shape}.xml"
        shapes.write(document, shape, options.size, options.seed)
        engines: list[Engine] = [Axml(home, options.timeout, options.axml)]
        engines += [rival(home, options.timeout) for rival in (BaseX, Saxon) if rival.name.lower() in options.rivals]
        try:
            results = {engine.name: measure(engine, document, queries, options.seconds) for engine in engines}
        except (EngineError, TimeoutError) as error:
            return [f"error: {str(error) or 'an engine timed out while loading'}"]
        print(f"\nThe {shape}: {document.stat().st_size / 1e6:.1f} MB, seed {options.seed}\n")
    return report(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=20, help="megabytes of XML, roughly (default: 20)")
    parser.add_argument("--seed", type=int, default=1, help="of the document (default: 1)")
    parser.add_argument("--shapes", nargs="+", choices=shapes.SHAPES, default=[*shapes.SHAPES], help="the documents")
    parser.add_argument("--only", default="", metavar="REGEX", help="the queries to run, by name")
    parser.add_argument("--rivals", nargs="*", choices=["basex", "saxon"], default=["basex", "saxon"])
    parser.add_argument("--seconds", type=float, default=1, help="spent on each query and engine (default: 1)")
    parser.add_argument("--timeout", type=float, default=20, help="seconds for one run of a query (default: 20)")
    parser.add_argument("--axml", type=Path, default=HERE.parent / "target/release/axml", help="the binary")
    options = parser.parse_args()
    if min(options.size, options.seconds, options.timeout) <= 0:
        parser.error("--size, --seconds and --timeout must be positive")
    try:
        queries = {shape: read_queries(shape, options.only) for shape in options.shapes}
    except re.error as error:
        parser.error(f"--only: {error}")

    faults = [fault for shape, chosen in queries.items() if chosen for fault in compare(shape, chosen, options)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
