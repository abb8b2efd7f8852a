#!/usr/bin/env python3
"""Runs a network of many peers on this machine: joining, a query over all, idle costs, and recovery."""

import argparse
import json
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from engines import Axml, EngineError

PATIENCE = 120
SETTLE_SECONDS = 12
IDLE_LIMIT_MIB = 30
ITEMS = 100
QUERY = 'sum(collection("stock@*")//item/xs:integer(@count))'


class Peer(Axml):
    """A peer that keeps its folder from one start to the next."""

    def __init__(self, home: Path, binary: Path, number: int) -> None:
        super().__init__(home / f"p{number}", PATIENCE, binary, "--name", f"p{number}")
        self.number = number

    def folder(self) -> Path:
        return self.home / "peer"

    def call(self, method: str, path: str, body: object = None) -> Any:
        text = b"" if body is None else json.dumps(body).encode()
        self.connection.close()
        return json.loads(self.request(method, path, text, "application/json", PATIENCE) or "0")

    def connected(self) -> int:
        return sum(member["state"] != "away" for member in self.call("GET", "/members"))

    def status(self, field: str) -> int:
        found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(found[1]) if found else 0

    def cpu_seconds(self) -> float:
        """From the clock that Linux keeps for each process, as clock_getcpuclockid names it."""
        return time.clock_gettime(~self.pid << 3 | 2)


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"the peers did not connect within {PATIENCE} s")
        time.sleep(0.1)


def await_mesh(peers: list[Peer]) -> None:
    wait_until(lambda: all(peer.connected() == len(peers) for peer in peers))


def check_sum(asker: Peer, owners: list[Peer], partial: bool = False) -> None:
    answer = asker.call("POST", "/query", {"query": QUERY, "partial": partial})
    if answer != ITEMS * sum(owner.number for owner in owners):
        raise SystemExit(f"p{asker.number} gave the wrong sum, {answer}")


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what}: {(time.perf_counter() - start) * 1e3:,.0f} ms", flush=True)


def loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])


def idle(peers: list[Peer], seconds: float) -> float:
    """Prints what the peers cost at rest, and returns the most MiB that one holds."""
    for peer in peers:
        peer.connection.close()
    time.sleep(SETTLE_SECONDS)
    cpu, traffic = sum(peer.cpu_seconds() for peer in peers), loopback_bytes()
    time.sleep(seconds)
    cpu, traffic = sum(peer.cpu_seconds() for peer in peers) - cpu, loopback_bytes() - traffic
    resident = [peer.status("VmRSS") / 1024 for peer in peers]
    private = statistics.median(peer.status("RssAnon") / 1024 for peer in peers)
    descriptors = statistics.median(len(os.listdir(f"/proc/{peer.pid}/fd")) for peer in peers)
    threads = statistics.median(peer.status("Threads") for peer in peers)
    print(
        f"Idle among {len(peers)}: {statistics.median(resident):.1f} MiB resident (most {max(resident):.1f}), "
        f"{private:.1f} of it private; {descriptors:.0f} descriptors; {threads:.0f} threads; "
        f"{cpu / seconds / len(peers):.4%} of a core; {traffic / seconds / len(peers):.0f} B/s sent",
        flush=True,
    )
    return max(resident)


def run(peers: list[Peer], killed: int, seconds: float) -> float:
    first, asker = peers[0], peers[-1]
    first.start()
    idle([first], 1)
    with timed(f"{len(peers)} peers join one by one, until each is connected to all"):
        ticket = first.call("POST", f"/invite?uses={len(peers)}")["ticket"]
        for peer in peers[1:]:
            peer.options += ("--join", ticket)
            peer.start()
        await_mesh(peers)
    for peer in peers:
        stock = "<stock>" + f'<item count="{peer.number}"/>' * ITEMS + "</stock>"
        peer.request("PUT", "/docs/stock", stock.encode(), "application/xml", PATIENCE)
    for turn in ("first", "second"):
        with timed(f"A query over all, the {turn} time"):
            check_sum(asker, peers)
    most = idle(peers, seconds)

    victims, survivors = peers[:killed], peers[killed:]
    for peer in victims:
        peer.stop()
    with timed(f"With {killed} killed, the founder among them, a partial query"):
        check_sum(asker, survivors, partial=True)
    await_mesh(survivors)
    most = max(most, idle(survivors, seconds))
    with timed("They restart, until each is connected to all"):
        for peer in victims:
            peer.start()
        await_mesh(peers)
    with timed("A query over all, from one that was killed"):
        check_sum(first, peers)
    return most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=int, default=50)
    parser.add_argument("--killed", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=35, help="how long to watch idle peers (default: 35)")
    parser.add_argument("--axml", type=Path, default=Path(__file__).parent.parent / "target/release/axml")
    options = parser.parse_args()
    if not 0 < options.killed < options.peers:
        parser.error("--killed must be between 0 and --peers")
    with tempfile.TemporaryDirectory(prefix="axml-bench-") as folder, ExitStack() as running:
        peers = [Peer(Path(folder), options.axml, number + 1) for number in range(options.peers)]
        for peer in peers:
            running.callback(peer.stop)
        try:
            most = run(peers, options.killed, options.seconds)
        except EngineError as error:
            raise SystemExit(str(error)) from error
    if most >= IDLE_LIMIT_MIB:
        raise SystemExit(f"an idle peer held {most:.1f} MiB, and should hold under {IDLE_LIMIT_MIB}")


if __name__ == "__main__":
    main()
