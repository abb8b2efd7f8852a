#!/usr/bin/env python3
"""Runs queries, updates, watches and restarts on five peers at once, and checks each answer against a model."""

import argparse
import http.client
import itertools
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from engines import Axml, EngineError
from soak_model import PEERS, Model, Question, change, documents, question, standing

# These peers are never restarted, so that a leak in them adds up.
STEADY = PEERS[:2]
PATIENCE = 60
# Seconds in which a peer writes its catalog and then returns free memory.
REST = 22
MOST_FAULTS = 100
CUT_OFF = (OSError, http.client.HTTPException, json.JSONDecodeError)


class Refused(Exception):
    """A peer answered with an error."""


class Peer(Axml):
    """Keeps its folder and its port across restarts. Each request has a connection of its own."""

    def folder(self) -> Path:
        return self.home / "peer"

    def start(self) -> None:
        (self.folder() / "api.json").unlink(missing_ok=True)
        command = [str(self.binary), "serve", "--dir", str(self.folder()), *self.options]
        self.api = self.launch(command, lambda: json.loads((self.folder() / "api.json").read_text()))
        self.options = ()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.api["url"].removeprefix("http://"), timeout=PATIENCE)

    def lines(self, connection: http.client.HTTPConnection, route: str, body: str, key: str = "") -> Iterator[Any]:
        headers = {"Authorization": f"Bearer {self.api['token']}", "Accept": "application/x-ndjson"}
        method, path = route.split()
        try:
            connection.request(method, path, body.encode(), headers | ({"Idempotency-Key": key} if key else {}))
            response = connection.getresponse()
            if response.status >= 300:
                raise Refused(f"{response.status} {response.read().decode()}")
            for line in map(json.loads, response):
                if "error" in line:
                    raise Refused(str(line))
                yield line
        finally:
            connection.close()

    def ask(self, route: str, body: str = "", key: str = "") -> list[Any]:
        return list(self.lines(self.connect(), route, body, key))

    def usage(self) -> dict[str, float]:
        status = Path(f"/proc/{self.pid}/status").read_text()
        fields = {name: int(number) for name, number in re.findall(r"(\w+):\s+(\d+)", status)}
        return {
            "memory, MB": fields["RssAnon"] * 1024 / 1e6,
            "descriptors": len(os.listdir(f"/proc/{self.pid}/fd")),
            "threads": fields["Threads"],
        }

    def disk(self) -> float:
        return sum(path.stat().st_blocks for path in self.folder().rglob("*") if path.is_file()) * 512 / 1e6


class Watch(threading.Thread):
    """Follows one answer, and resumes from its cursor whenever the stream breaks."""

    def __init__(self, peer: Peer, asked: Question) -> None:
        super().__init__(daemon=True)
        self.peer, self.asked, self.closed = peer, asked, False
        self.answer: Counter[str] | None = None
        self.connection = peer.connect()
        self.start()

    def run(self) -> None:
        request = {"query": self.asked.text}
        while not self.closed:
            items = Counter(self.answer)
            self.connection = self.peer.connect()
            try:
                for line in self.peer.lines(self.connection, "POST /watch", json.dumps(request)):
                    if "op" in line:
                        items[line["value"]] += 1 if line["op"] == "add" else -1
                    elif "reset" in line:
                        items.clear()
                    elif "synced" in line:
                        items = Counter({value: count for value, count in items.items() if count})
                        self.answer, request["cursor"] = Counter(items), line["cursor"]
            except (*CUT_OFF, Refused):
                pass
            time.sleep(0.2)

    def close(self) -> None:
        self.closed = True
        try:
            if self.connection.sock:
                self.connection.sock.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass


class Soak:
    def __init__(self, home: Path, options: argparse.Namespace) -> None:
        self.home, self.options = home, options
        self.peers: dict[str, Peer] = {}
        self.model = Model(random.Random(options.seed))
        self.over, self.working = threading.Event(), threading.Event()
        self.working.set()
        # Held for each write and each restart, and both while the watches are compared.
        self.writing, self.restarting = threading.Lock(), threading.Lock()
        # When all peers were last known to be up; never, while one is down.
        self.whole_since = 0.0
        self.watches: list[Watch] = []
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []
        self.latencies: dict[str, list[float]] = defaultdict(list)
        self.samples: dict[tuple[str, str], list[float]] = defaultdict(list)

    def fault(self, text: str) -> None:
        self.faults.append(text)
        if len(self.faults) >= MOST_FAULTS:
            self.over.set()
        print(f"{time.strftime('%X')} {text:.1000}", file=sys.stderr)

    def set_up(self) -> None:
        for name in PEERS:
            join = ["--join", self.peers[PEERS[0]].ask("POST /invite")[0]["ticket"]] if self.peers else []
            self.peers[name] = Peer(self.home / name, PATIENCE, self.options.axml, "--name", name, *join)
            self.peers[name].start()
            for path, text in documents(name, self.model.latest()):
                self.peers[name].ask(f"PUT {path}", text)
        for owner, holder in zip(PEERS[1:], PEERS[2:] + PEERS[:1], strict=True):
            self.peers[holder].ask(f"PUT /replicas/orders@{owner}")
        watchers = itertools.cycle(self.peers.values())
        self.watches = [Watch(next(watchers), asked) for asked in standing(random.Random(self.options.seed))]

    def query(self, chance: random.Random) -> None:
        asker, asked = chance.choice(PEERS), question(chance)
        body = json.dumps({"query": asked.text, "fresh": chance.random() < 0.5})
        before, start = self.model.acknowledged(), time.monotonic()
        try:
            *items, last = self.peers[asker].ask("POST /query", body)
            stale = [re.sub(r".*@", "", name) for name in last["stats"]["stale"]]
        except (*CUT_OFF, Refused, ValueError, KeyError) as error:
            return self.failed(start, f"{asker} failed {asked.text}: {error!r}")
        self.answered("query", start)
        if stale:
            self.failed(start, f"{asker} read {stale} as stale in {asked.text}", "answers from a stale replica")
        answer = [item["value"] for item in items]
        if not any(asked.answer(state) == answer for state in self.model.possible(before, stale)):
            self.fault(f"wrong at {asker}: {asked.text} gave {answer[:9]}, not {asked.answer(self.model.latest())[:9]}")

    def answered(self, kind: str, start: float) -> None:
        self.latencies[kind if start > self.whole_since else f"{kind}, during a restart"].append(
            time.monotonic() - start
        )

    def failed(self, start: float, text: str, kind: str = "requests refused during a restart") -> None:
        if start > self.whole_since:
            self.fault(text)
        else:
            self.counts[kind] += 1

    def write(self, chance: random.Random) -> None:
        with self.writing:
            owner, key = chance.choice(PEERS), f"{chance.getrandbits(64):x}"
            route, body, orders = change(chance, self.model.latest()[owner])
            self.model.begin(owner, orders)
            deadline = time.monotonic() + PATIENCE
            # A write that was cut off may have happened, so it is sent again under its key.
            while (start := time.monotonic()) < deadline:
                try:
                    self.peers[owner].ask(route, body, key if route == "POST /update" else "")
                except (*CUT_OFF, Refused) as error:
                    self.failed(start, f"{owner} failed {body:.200}: {error!r}")
                    time.sleep(0.2)
                else:
                    self.answered("write", start)
                    return self.model.acknowledge(owner)
            raise Refused(f"{owner} takes no write")

    def restart(self, chance: random.Random) -> None:
        peer = self.peers[chance.choice(PEERS[len(STEADY) :])]
        with self.restarting:
            self.whole_since = float("inf")
            if peer.process and chance.random() < 0.3:
                peer.process.terminate()
                peer.process.wait(PATIENCE)
            peer.stop()
            time.sleep(chance.uniform(0, 2))
            peer.start()
            self.whole_since = time.monotonic()
            self.counts["restarts"] += 1

    def compare_watches(self, chance: random.Random) -> None:
        """With the writer paused, every watch must come to the model's answer. Then two are replaced."""
        with self.restarting, self.writing:
            deadline = time.monotonic() + PATIENCE
            for watch in self.watches:
                wanted = Counter(watch.asked.answer(self.model.latest()))
                while watch.answer != wanted and time.monotonic() < deadline:
                    time.sleep(0.01)
                self.counts["watched answers compared"] += 1
                if watch.answer != wanted:
                    extra, lacking = Counter(watch.answer) - wanted, wanted - Counter(watch.answer)
                    self.fault(f"wrong watch: {watch.asked.text} has {extra} and lacks {lacking}")
            for name in STEADY:
                for what, amount in self.peers[name].usage().items():
                    self.samples[name, what].append(amount)
        for index in (-1, -2):
            self.watches[index].close()
            self.watches[index] = Watch(self.peers[chance.choice(PEERS)], chance.choice(standing(chance)))

    def reclaim(self, chance: random.Random) -> None:
        """A peer reclaims space by itself only each hour or each 256 MiB, which would hide a leak of disk."""
        self.peers[chance.choice(STEADY)].ask("POST /reclaim")

    def rest(self) -> None:
        """Under load, a peer also holds what its threads have freed and may use again. A leak stays at rest."""
        self.working.clear()
        for name in STEADY:
            self.peers[name].ask("POST /reclaim")
        self.over.wait(REST)
        for name in STEADY:
            self.samples[name, "memory at rest, MB"].append(self.peers[name].usage()["memory, MB"])
            self.samples[name, "disk at rest, MB"].append(self.peers[name].disk())
        self.working.set()

    def repeat(self, step: Callable[[random.Random], None], pause: float, number: int) -> None:
        chance = random.Random(f"{self.options.seed}/{number}")
        try:
            while not self.over.wait(pause * chance.uniform(0.5, 1.5)):
                self.working.wait()
                step(chance)
        except (*CUT_OFF, Refused, EngineError, subprocess.SubprocessError) as error:
            self.fault(f"{step.__name__} stopped: {error!r}")
        finally:
            if not self.over.is_set():
                self.fault("the soak ends early")
                self.over.set()

    def run(self) -> None:
        pause = 1 / self.options.rate
        steps = [(self.query, 3 * pause), (self.query, 3 * pause), (self.write, 3 * pause)]
        steps += [(self.restart, 15), (self.compare_watches, 5), (self.reclaim, 20)]
        threads = [
            threading.Thread(target=self.repeat, args=(*step, number), daemon=True) for number, step in enumerate(steps)
        ]
        for thread in threads:
            thread.start()
        for _ in range(4):
            self.over.wait(self.options.minutes * 15)
            self.rest()
        self.over.set()
        for thread in threads:
            thread.join()
        for name, peer in self.peers.items():
            if (checked := peer.ask("POST /check")[0])["damage"]:
                self.fault(f"{name} is damaged: {checked}")
            if "panicked" in (log := (peer.home / "log").read_text()):
                self.fault(f"{name} logged: {log[log.index('panicked') :]}")

    def report(self) -> None:
        print("| Requests | Count | Median, ms | 99th percentile | Slowest |\n|---|--:|--:|--:|--:|")
        for kind, times in sorted(self.latencies.items()):
            times.sort()
            cells = " | ".join(f"{times[int(share * (len(times) - 1))] * 1e3:.1f}" for share in (0.5, 0.99, 1))
            print(f"| {kind} | {len(times)} | {cells} |")
        print("\n| Median by quarter of the run | 1 | 2 | 3 | 4 | Most |\n|---|--:|--:|--:|--:|--:|")
        for (name, what), samples in self.samples.items():
            size = len(samples)
            quarters = [statistics.median(samples[n * size // 4 :][: max(1, size // 4)]) for n in range(4)]
            print(f"| {name} {what} | " + " | ".join(f"{amount:.4g}" for amount in [*quarters, max(samples)]) + " |")
        print("", *(f"{count} {what}" for what, count in sorted(self.counts.items())), sep="\n")
        print(f"{len(self.faults)} wrong answers and other faults")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--axml", type=Path, default=Path("target/release/axml"))
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=30, help="the most requests a second")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        soak = Soak(Path(home), options)
        try:
            soak.set_up()
            soak.run()
        finally:
            soak.over.set()
            for peer in soak.peers.values():
                peer.stop()
    soak.report()
    sys.exit(bool(soak.faults))


if __name__ == "__main__":
    main()
