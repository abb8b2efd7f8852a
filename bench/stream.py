#!/usr/bin/env python3
"""Streams large answers from one axml peer through another, beside one raw stream between two peers."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from engines import Axml, EngineError
from generate import write
from join import network

RUNS = 5


@dataclass
class Run:
    megabytes: float
    rate: float
    growth: list[float]
    """Of each peer's own memory, in megabytes."""
    processor: float
    """The seconds that the peers computed."""


def own_megabytes(peer: Axml) -> float:
    """Resident memory, leaving out the stored pages that are mapped."""
    found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{peer.pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def processor_seconds(peer: Axml) -> float:
    fields = Path(f"/proc/{peer.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def stream(peers: list[Axml], copies: int) -> Run:
    """Reads all books of the first peer's document, so many times over, at the second."""
    asker, buffer = peers[1], bytearray(1 << 20)
    body = json.dumps({"query": f'for $copy in 1 to {copies} return doc("library@p1")//book'})
    before = peaks = [own_megabytes(peer) for peer in peers]
    size, computed, start = 0, sum(map(processor_seconds, peers)), time.perf_counter()
    asker.connection.request("POST", "/query", body, {"Authorization": f"Bearer {asker.token}"})
    response = asker.connection.getresponse()
    if response.status != 200:
        raise EngineError(response.read().decode())
    while count := response.readinto(buffer):
        size += count
        if size % (4 << 20) < count:
            peaks = [max(peak, own_megabytes(peer)) for peak, peer in zip(peaks, peers, strict=True)]
    rate = size / 1e6 / (time.perf_counter() - start)
    growth = [peak - level for peak, level in zip(peaks, before, strict=True)]
    return Run(size / 1e6, rate, growth, sum(map(processor_seconds, peers)) - computed)


def raw_rate(program: Path) -> float:
    if not program.exists():
        raise EngineError(f"{program} is not built: run cargo build --release --bins --examples")
    outputs = (subprocess.run([program], capture_output=True, text=True, check=True).stdout for _ in range(3))
    return statistics.median(float(output.split()[0]) for output in outputs)


def report(home: Path, options: argparse.Namespace) -> None:
    raw = raw_rate(options.raw or options.axml.parent / "examples" / "raw_stream")
    write(home / "library.xml", options.size, options.seed)
    print(f"A raw stream: {raw:,.0f} MB/s\n")
    print("| Answer, MB | First run, MB/s | Median, MB/s | Of raw | CPU, s/GB | Sender grew, MB | Asker grew, MB |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    with ExitStack() as stack:
        sender, _, asker = network(stack, home, options.axml, [home / "library.xml"], None)
        for copies in (1, 4, 16):
            runs = [stream([sender, asker], copies) for _ in range(RUNS)]
            rate = statistics.median(run.rate for run in runs)
            processor = sum(run.processor for run in runs) / sum(run.megabytes for run in runs) * 1e3
            growth = " | ".join(f"{max(run.growth[peer] for run in runs):.0f}" for peer in (0, 1))
            rates = f"{runs[0].rate:,.0f} | {rate:,.0f} | {rate / raw:.0%}"
            print(f"| {runs[0].megabytes:,.0f} | {rates} | {processor:.1f} | {growth} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axml", type=Path, default=Path("target/release/axml"), help="the binary")
    parser.add_argument("--raw", type=Path, help="the raw_stream example (default: in examples/ beside the binary)")
    parser.add_argument("--size", type=float, default=40, help="the whole library's megabytes (default: 40)")
    parser.add_argument("--seed", type=int, default=1)
    with tempfile.TemporaryDirectory() as home:
        try:
            report(Path(home), parser.parse_args())
        except EngineError as error:
            sys.exit(f"stream.py: {error}")


if __name__ == "__main__":
    main()
