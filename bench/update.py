#!/usr/bin/env python3
"""Times a durable change to one node of a large document, and a look-up before and after it."""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import generate
from engines import Axml, BaseX

ROUNDS = 101


def median_ms(work: Callable[[int], object]) -> float:
    """Of the later half of the rounds."""
    times = []
    for turn in range(ROUNDS):
        start = time.perf_counter()
        work(turn)
        times.append(time.perf_counter() - start)
    return statistics.median(times[ROUNDS // 2 :]) * 1e3


def sync_ms(folder: Path) -> float:
    """What the disk takes to make one appended page durable."""
    with (folder / "probe").open("wb", buffering=0) as file:

        def append(_: int) -> None:
            file.write(bytes(1 << 15))
            os.fdatasync(file.fileno())

        return median_ms(append)


def measure(engine: Axml | BaseX, document: Path, node: str) -> list[float]:
    def change(turn: int) -> str:
        text = f'replace value of node {node} with "value {turn}"'
        if isinstance(engine, BaseX):
            return engine.query(text)
        body = json.dumps({"query": text, "context": "library"}).encode()
        return engine.request("POST", "/update", body, "application/json", engine.timeout)

    def look_up(turn: int) -> str:
        return engine.query(f"string({node}) (: {turn} :)")

    engine.start()
    try:
        engine.load(document)
        figures = [median_ms(look_up), median_ms(change), median_ms(look_up)]
        if look_up(0).strip() != f"value {ROUNDS - 1}":
            raise SystemExit(f"{engine.name} did not keep the last change")
        return figures
    finally:
        engine.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=100, help="megabytes of XML, roughly (default: 100)")
    parser.add_argument("--document", type=Path, help="a file to use instead of a generated one")
    parser.add_argument("--node", default='/library/members/member[@id = "m1"]/name', help="the path to change")
    parser.add_argument("--axml", type=Path, default=Path(__file__).parent.parent / "target/release/axml")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="axml-bench-") as folder:
        home = Path(folder)
        document = (options.document or home / "library.xml").resolve()
        if not options.document:
            generate.write(document, options.size, 1)
        print("| ms | Look-up before | Update | Look-up after |\n|---|--:|--:|--:|")
        engines: list[Axml | BaseX] = [Axml(home, 60, options.axml), BaseX(home, 60)]
        for engine in engines:
            figures = " | ".join(f"{figure:.2f}" for figure in measure(engine, document, options.node))
            print(f"| {engine.name} | {figures} |")
        print(f"\nOf axml's update, {sync_ms(home):.2f} ms is the disk's sync. BaseX does not sync.")


if __name__ == "__main__":
    main()
