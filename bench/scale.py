#!/usr/bin/env python3
"""Shows that times grow with a document's size and no faster, and that a peer's own memory hardly grows."""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from engines import Axml, EngineError
from generate import Library

T = TypeVar("T")

TIMEOUT = 600
SEED_MEGABYTES = 4
SECTION = re.compile(rb"(<(authors|books|members|loans)>)(.*?)(</\2>)", re.DOTALL)
LOOK_UP = 'string(/library/members/member[@id = "0.m1"]/town)'
SCANS = {
    "Count by value": "count(//book[price > 100])",
    "Search all text": 'count(//p[contains(., "lighthouse")])',
    "Group": "count(for $b in //book group by $y := $b/year return count($b))",
    "Join": "count(for $l in //loan[fine > 19], $m in //member where $l/@member = $m/@id return $m)",
}


def pieces(megabytes: float) -> Iterator[bytes]:
    """A small library many times over. Each copy has ids of its own, so no two pages are the same."""
    seed = "".join(Library(SEED_MEGABYTES, 1).pieces()).encode()
    yield b'<library xmlns:m="urn:example:metadata">'
    for start, _, records, end in SECTION.findall(seed):
        yield start
        parts = re.split(rb'(?:(?<= id=")|(?<= author=")|(?<= book=")|(?<= member="))', records)
        yield from ((b"%d." % copy).join(parts) for copy in range(max(1, round(megabytes * 1e6 / len(seed)))))
        yield end
    yield b"</library>"


class Peer(Axml):
    """A peer that the system refuses more than so much memory of its own. Mapped files do not count."""

    def __init__(self, home: Path, binary: Path, memory: int, name: str, *options: str) -> None:
        super().__init__(home / name, TIMEOUT, binary, "--name", name, "--listen", "127.0.0.1:0", *options)
        self.memory, self.peak = memory, 0

    def folder(self) -> Path:
        return self.home / "peer"

    def launch(self, command: list[str], connect: Callable[[], T]) -> T:
        usual = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (self.memory, usual[1]))
        try:
            api = super().launch(command, connect)
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, usual)
        threading.Thread(target=self.watch, args=(self.process,), daemon=True).start()
        return api

    def watch(self, process: "subprocess.Popen[bytes]") -> None:
        with open(f"/proc/{process.pid}/status") as status:
            while process.returncode is None:
                try:
                    status.seek(0)
                    self.peak = max([self.peak, *(int(kb) for kb in re.findall(r"RssAnon:\s*(\d+)", status.read()))])
                except OSError:
                    return
                time.sleep(0.01)

    def command(self, *words: str | Path) -> str:
        command = [self.binary, "--dir", self.folder(), *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
        if done.returncode:
            raise EngineError(done.stderr.strip())
        return done.stdout.strip()

    def ask(self, text: str, route: str = "/query") -> str:
        body = json.dumps({"query": text, "context": "library@a"}).encode()
        return self.request("POST", route, body, "application/json", TIMEOUT).strip()


def expect(what: str, found: str, wanted: str) -> None:
    if found != wanted:
        raise EngineError(f"{what}: got {found!r}, expected {wanted!r}")


def measure(home: Path, megabytes: float, binary: Path, memory: int) -> dict[str, float]:
    document = home / "library.xml"
    with document.open("wb") as file:
        file.writelines(pieces(megabytes))
    size = document.stat().st_size
    figures = {"File, MB": size / 1e6}

    def timed(label: str, work: Callable[..., T], *arguments: object) -> T:
        print(f"{megabytes:g} MB: {label}", file=sys.stderr)
        start = time.perf_counter()
        answer = work(*arguments)
        figures[f"{label}, ms"] = (time.perf_counter() - start) * 1e3
        return answer

    with ExitStack() as stack:
        owner = Peer(home, binary, memory, "a")
        stack.callback(owner.stop)
        owner.start()
        timed("Load", owner.command, "put", document, "--as", "library")
        timed("First look-up", owner.ask, LOOK_UP)
        figures["On disk, % of the file"] = 100 * sum(f.stat().st_size for f in owner.folder().rglob("*")) / size
        answers = {label: timed(label, owner.ask, text) for label, text in SCANS.items()}
        change = 'replace value of node /library/members/member[@id = "0.m1"]/town with "Vesoul"'
        timed("Update one node", owner.ask, change, "/update")

        replica = Peer(home, binary, memory, "b", "--join", owner.command("invite"))
        stack.callback(replica.stop)
        replica.start()
        timed("Replicate", replica.command, "replicate", "library@a")
        owner.stop()
        expect("the replica's look-up", timed("Open the replica, and look up", replica.ask, LOOK_UP), "Vesoul")
        for label, text in SCANS.items():
            expect(label, replica.ask(text), answers[label])
        replica.stop()

        owner.start()
        expect("the look-up after a kill", timed("Open after a kill, and look up", owner.ask, LOOK_UP), "Vesoul")
        timed("Update every book", owner.ask, "delete node //book/pages", "/update")
        expect("what is left", owner.ask("count(//book/pages)"), "0")
        figures["Owner's own memory, MiB"] = owner.peak / 1024
        figures["Replica's own memory, MiB"] = replica.peak / 1024
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=float, nargs=2, default=[113, 1130], help="megabytes (default: 113 1130)")
    parser.add_argument("--memory", type=int, default=512, help="MiB that a peer may have (default: 512)")
    parser.add_argument("--axml", type=Path, default=Path(__file__).parent.parent / "target/release/axml")
    options = parser.parse_args()
    runs = []
    for megabytes in options.sizes:
        with tempfile.TemporaryDirectory(prefix="axml-bench-") as folder:
            runs.append(measure(Path(folder), megabytes, options.axml, options.memory << 20))
    small, large = runs
    print("| | Small | Large | Ratio |\n|---|--:|--:|--:|")
    for label, figure in small.items():
        print(f"| {label} | {figure:,.1f} | {large[label]:,.1f} | {large[label] / figure:.1f} |")


if __name__ == "__main__":
    try:
        main()
    except EngineError as error:
        sys.exit(str(error))
