#!/usr/bin/env python3
"""Measures watches, pushed calls and input channels between two peers on loopback, against their targets."""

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

ROUNDS = 51
QUERIES = {
    "filter": 'doc("orders@p1")/orders/order[total * 2 > 2000]/string(@id)',
    "join": 'for $o in doc("orders@p1")//order, $c in doc("customers@p2")//c '
    'where $o/@customer = $c/@id and $o/total > 890 return $o/@id || "/" || $c/@tier',
    "grouping": 'for $o in doc("orders@p1")//order group by $c := string($o/@customer) '
    'return $c || "=" || sum($o/total)',
    "join of three": 'for $o in doc("orders@p1")//order, $c in doc("customers@p2")//c, $t in doc("customers@p2")//tier '
    'where $o/@customer = $c/@id and $c/@tier = $t/@name and $o/total > 890 return $o/@id || "/" || $t/@off',
    "recursive calls": 'doc("ring@p2")/r/order/string(@id)',
}
CALLS = '<r xmlns:axml="urn:axml:1">{}</r>'
LARGE = "<axml:call query=\"doc('orders@p1')/orders/order[total > 897]\"{}/>"
PLAN = """<plan xmlns="urn:axml:1">
  <node id="map" peer="p1"><input channel="orders" keep="100000"/>
    <query>axml:receive("orders") ! string(@customer)</query><send channel="keys" mode="partition"/></node>
  {}{}<node id="answer"><query>axml:receive("counts")</query></node></plan>"""
REDUCER = """<node id="{0}" peer="{0}"><query>for $k in axml:receive("keys") group by $c := $k
  return $c || " " || count($k)</query>
  <send channel="counts"/></node>"""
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

    def own_megabytes(self) -> float:
        """Leaves out mapped pages of the store, which the system takes back when it needs room."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024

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
        time.sleep(0.01)
        busy.append(sum(peer.busy_seconds() for peer in peers) - before)
    return statistics.median(times) * 1e3, statistics.median(busy) * 1e3


def change(peers: tuple[Peer, Peer], stream: http.client.HTTPResponse | None) -> tuple[float, float]:
    def work() -> None:
        peers[0].post("/update", INSERT)
        if stream:
            next_batch(stream)

    return cost(peers, work, ROUNDS)


def report(holds: bool | None, text: str) -> None:
    print({True: "met   ", False: "MISSED", None: "      "}[holds], text, flush=True)


def one_watch(axml: str, label: str, document: bytes) -> None:
    with pair(axml) as peers:
        peers[0].send("PUT", "/docs/orders", document)
        customers = "".join(f'<c id="c{n}" tier="gold"/>' for n in range(50))
        peers[1].send("PUT", "/docs/customers", f'<cs>{customers}<tier name="gold" off="5"/></cs>'.encode())
        for peer, other, more in ((peers[0], "p2", ""), (peers[1], "p1", LARGE.format(""))):
            call = f"<axml:call query=\"doc('ring@{other}')/r/order\"/>"
            peer.send("PUT", "/docs/ring", CALLS.format(call + more).encode())
        _, again = cost(peers, lambda: peers[1].post("/query", QUERIES[label]), 3)
        bare, bare_busy = change(peers, None)
        watched, busy = change(peers, peers[1].watch([QUERIES[label]]))
        added, work = watched - bare, max(busy - bare_busy, 0.01)
        report(added < 2, f"{label}: the event adds {added:.2f} ms to an update of {bare:.2f} ms (under 2)")
        report(again > 100 * work, f"{label}: {work:.2f} ms of work, {again / work:.0f}x less than {again:.0f} (100x)")


def pushed_call(axml: str, document: bytes) -> None:
    with pair(axml) as peers:
        peers[0].send("PUT", "/docs/orders", document)
        bare, _ = change(peers, None)
        peers[1].send("PUT", "/docs/copy", CALLS.format(LARGE.format(' mode="push"')).encode())
        while peers[1].ask("POST", "/query", b'{"query": "exists(doc(\'copy\')//order)"}').read().strip() != b"true":
            time.sleep(0.05)
        stored, _ = change(peers, peers[1].watch(['count(doc("copy")/r/order)']))
        report(None, f"pushed call: the other peer has stored a change {stored - bare:.2f} ms after the update")


def many_watches(axml: str, count: int) -> float:
    with pair(axml) as peers:
        peers[0].send("PUT", "/docs/orders", b"<orders>" + orders(10_000) + b"</orders>")
        ids = ["new", *(f"x{n}" for n in range(count - 1))]
        return change(peers, peers[1].watch([f'doc("orders")/orders/order[@id = "{key}"]' for key in ids]))[0]


def load(axml: str, method: str, path: str, bodies: list[bytes], bulk: float | None = None) -> float:
    """The rate in MB/s. With the `bulk` rate, it is held to the targets of an input channel."""
    with pair(axml) as (p1, _):
        peaks: list[float] = []
        start, before = time.perf_counter(), p1.busy_seconds()
        for body in bodies:
            p1.send(method, path, body)
            peaks.append(max([p1.own_megabytes(), *peaks[-1:]]))
        size = sum(map(len, bodies)) / 1e6
        rate, halfway = size / (time.perf_counter() - start), peaks[len(peaks) // 2]
        text = f"{method} {path}: {rate:.0f} MB/s, {size / (p1.busy_seconds() - before):.0f} a second of processor time"
        report(
            rate >= bulk / 2 if bulk else None, text + (f", {rate / bulk:.0%} of the bulk rate (50%)" if bulk else "")
        )
        memory = f"{method} {path}: own memory {halfway:.0f} MB halfway, {peaks[-1]:.0f} MB after {size:.0f} MB"
        report(peaks[-1] - halfway < size / 20 if bulk else None, memory)
        return rate


def running_plan(axml: str, batches: list[bytes]) -> None:
    with pair(axml) as (p1, p2):
        stream, start = p2.watch([PLAN.format(REDUCER.format("p1"), REDUCER.format("p2"))]), time.perf_counter()
        for batch in batches:
            p1.send("POST", "/channels/orders", batch)
        p1.send("POST", "/channels/orders", b'<order customer="last"/>')
        while json.loads(stream.readline()).get("value") != "last 1":
            pass
        rate = sum(map(len, batches)) / 1e6 / (time.perf_counter() - start)
        report(None, f"partition and reduce over a window: {rate:.0f} MB/s, peak {p1.own_megabytes():.0f} MB")


def channels(axml: str, document: bytes, events: int) -> None:
    batch = orders(events)
    batches = [batch.replace(b'"o', f'"o{n}-'.encode()) for n in range(4 * len(document) // len(batch))]
    bulk = load(axml, "PUT", "/docs/orders", [document])
    for window in ("", f"?keep={4 * events}", "?within=1s"):
        load(axml, "POST", "/events/orders" + window, batches, bulk)
    running_plan(axml, batches[: len(batches) // 8])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axml", default="target/release/axml")
    parser.add_argument("--size", type=float, default=100, help="the document's size in MB")
    parser.add_argument("--batch", type=int, default=30_000, help="the events in one batch")
    parser.add_argument("--only", choices=["watches", "many", "channels"])
    options = parser.parse_args()
    document = b"<orders>" + orders(int(options.size * 1e6 / 61)) + b"</orders>"
    if options.only in (None, "watches"):
        for label in QUERIES:
            one_watch(options.axml, label, document)
        pushed_call(options.axml, document)
    if options.only in (None, "many"):
        few, many = (many_watches(options.axml, count) for count in (10, 10_000))
        report(many < 3 * few, f"a change takes {few:.2f} ms with 10 watches, {many / few:.1f}x that with 10,000 (3x)")
    if options.only in (None, "channels"):
        channels(options.axml, document, options.batch)


if __name__ == "__main__":
    main()
