#!/usr/bin/env python3
"""Measures watches and input channels between two peers on loopback."""

import argparse
import http.client
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROUNDS = 101
QUERIES = {
    "filter": 'doc("orders@p1")/orders/order[total * 2 > 2000]/string(@id)',
    "join": 'for $o in doc("orders@p1")//order, $c in doc("customers@p2")//c '
    'where $o/@customer = $c/@id and $o/total > 890 return $o/@id || "/" || $c/@tier',
    "grouping": 'for $o in doc("orders@p1")//order group by $c := string($o/@customer) '
    'return $c || "=" || sum($o/total)',
}
INSERT = 'insert node <order id="new" customer="c3"><total>5000</total></order> into doc("orders")/orders'


class Peer:
    def __init__(self, axml: str, folder: Path, *options: str) -> None:
        self.command = [axml, "--dir", str(folder)]
        serve = ["serve", "--name", folder.name, "--log", "error", "--until-stdin-closes", *options]
        self.process = subprocess.Popen([*self.command, *serve], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        while not (folder / "api.json").exists():
            if self.process.poll() is not None:
                raise SystemExit(f"{folder.name} did not start")
            time.sleep(0.02)
        self.api = json.loads((folder / "api.json").read_text())
        self.connection = self.connect()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.api["url"].removeprefix("http://"), timeout=300)

    def ask(self, method: str, path: str, body: bytes, alone: bool = False) -> http.client.HTTPResponse:
        connection = self.connect() if alone else self.connection
        connection.request(method, path, body, {"Authorization": f"Bearer {self.api['token']}"})
        response = connection.getresponse()
        if response.status >= 300:
            raise SystemExit(f"{method} {path}: {response.read().decode()}")
        return response

    def send(self, method: str, path: str, body: bytes) -> None:
        self.ask(method, path, body).read()

    def post(self, path: str, query: str) -> None:
        self.send("POST", path, json.dumps({"query": query}).encode())

    def watch(self, queries: list[str]) -> http.client.HTTPResponse:
        stream = self.ask("POST", "/watch", json.dumps([{"query": query} for query in queries]).encode(), True)
        for _ in queries:
            next_batch(stream)
        self.connection.close()
        return stream

    def peak_megabytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def busy_seconds(self) -> float:
        """The processor time of the whole process, from its clock of that name in Linux."""
        return time.clock_gettime((~self.process.pid << 3) | 2)


def next_batch(stream: http.client.HTTPResponse) -> None:
    while not json.loads(stream.readline()).get("synced"):
        pass


@contextmanager
def pair(axml: str) -> Iterator[tuple[Peer, Peer]]:
    with tempfile.TemporaryDirectory() as home:
        p1 = Peer(axml, Path(home) / "p1")
        ticket = subprocess.run([*p1.command, "invite"], capture_output=True, text=True, check=True).stdout
        p2 = Peer(axml, Path(home) / "p2", "--join", ticket.strip())
        try:
            yield p1, p2
        finally:
            for peer in (p1, p2):
                peer.process.kill()
                peer.process.wait()


def orders(count: int) -> bytes:
    order = '<order id="o{}" customer="c{}"><total>{}</total></order>'
    return "".join(order.format(n, n % 50, n % 900) for n in range(count)).encode()


def cost(peers: tuple[Peer, Peer], work: Callable[[], None], rounds: int) -> tuple[float, float]:
    """The median time and the median processor time of both peers, in milliseconds."""
    times, busy = [], []
    for _ in range(rounds):
        before, start = sum(peer.busy_seconds() for peer in peers), time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        time.sleep(0.02)
        busy.append(sum(peer.busy_seconds() for peer in peers) - before)
    return statistics.median(times) * 1e3, statistics.median(busy) * 1e3


def change(peers: tuple[Peer, Peer], stream: http.client.HTTPResponse | None) -> tuple[float, float]:
    def work() -> None:
        peers[0].post("/update", INSERT)
        if stream:
            next_batch(stream)

    return cost(peers, work, ROUNDS)


def one_watch(axml: str, label: str, document: bytes) -> None:
    with pair(axml) as peers:
        peers[0].send("PUT", "/docs/orders", document)
        customers = "".join(f'<c id="c{n}" tier="gold"/>' for n in range(50))
        peers[1].send("PUT", "/docs/customers", f"<cs>{customers}</cs>".encode())
        _, again = cost(peers, lambda: peers[1].post("/query", QUERIES[label]), 5)
        bare, bare_busy = change(peers, None)
        watched, busy = change(peers, peers[1].watch([QUERIES[label]]))
        print(
            f"{label}: update {bare:.2f} ms, with its event {watched:.2f} ms; "
            f"processor time {busy - bare_busy:.2f} ms more, against {again:.0f} ms to evaluate again"
        )


def many_watches(axml: str, count: int) -> None:
    with pair(axml) as peers:
        peers[0].send("PUT", "/docs/orders", b"<orders>" + orders(10_000) + b"</orders>")
        ids = ["new", *(f"x{n}" for n in range(count - 1))]
        stream = peers[1].watch([f'doc("orders@p1")/orders/order[@id = "{key}"]' for key in ids])
        watched, busy = change(peers, stream)
        print(f"{count} watches: a change and its event take {watched:.2f} ms, and {busy:.2f} ms of processor time")


def load(axml: str, method: str, path: str, bodies: list[bytes]) -> None:
    with pair(axml) as (p1, _):
        peaks, start, before = [], time.perf_counter(), p1.busy_seconds()
        for body in bodies:
            p1.send(method, path, body)
            peaks.append(p1.peak_megabytes())
        size = sum(map(len, bodies)) / 1e6
        print(
            f"{method} {path}: {size / (time.perf_counter() - start):.0f} MB/s, "
            f"{size / (p1.busy_seconds() - before):.0f} MB a second of processor time; "
            f"peak {peaks[len(peaks) // 2]:.0f} MB halfway and {peaks[-1]:.0f} MB at the end"
        )


def channel(axml: str, document: bytes) -> None:
    batch = orders(30_000)
    batches = [batch.replace(b'"o', f'"o{n}-'.encode()) for n in range(2 * len(document) // len(batch))]
    load(axml, "PUT", "/docs/orders", [document])
    load(axml, "POST", "/events/orders", batches)
    load(axml, "POST", "/events/orders?keep=100000", batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axml", default="target/release/axml")
    parser.add_argument("--size", type=float, default=100, help="the document's size in MB")
    options = parser.parse_args()
    document = b"<orders>" + orders(int(options.size * 1e6 / 61)) + b"</orders>"
    for label in QUERIES:
        one_watch(options.axml, label, document)
    for count in (10, 10_000):
        many_watches(options.axml, count)
    channel(options.axml, document)


if __name__ == "__main__":
    main()
