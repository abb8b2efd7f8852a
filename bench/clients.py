#!/usr/bin/env python3
"""Small queries from many clients at once: axml's throughput beside BaseX's, with every answer checked."""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import generate
from engines import Axml, BaseX, EngineError

HERE = Path(__file__).resolve().parent
# BaseX answers each of these from its attribute index.
QUERIES = [
    'string(/library/books/book[@id = "b{n}"]/title)',
    '/library/members/member[@id = "m{n}"]/name',
    'count(/library/loans/loan[@member = "m{n}"])',
    'for $b in /library/books/book[@id = "b{n}"] return <book year="{{$b/year}}">{{$b/title/text()}}</book>',
]
CASES = 2000
ENDLESS = "some $n in 1 to 4000000000 satisfies string-length(string($n)) = 0"
SERIAL = " (: ############ :)"


@dataclass
class Figures:
    rate: float
    median: float
    slowest_percent: float
    server_microseconds: float
    """CPU time for one request."""
    client_microseconds: float


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def request_bytes(engine: Axml | BaseX, query: str) -> bytes:
    if isinstance(engine, BaseX):
        return f"XQUERY {query}\0".encode()
    body = json.dumps({"query": query, "context": "library"})
    head = f"POST /query HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {engine.token}\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def connect(engine: Axml | BaseX) -> socket.socket:
    if isinstance(engine, BaseX):
        engine.sign_in(socket.create_connection(("127.0.0.1", engine.port)))
        for command in ("OPEN library", "SET SERIALIZER indent=no"):
            engine.execute(command, engine.timeout)
        connection = engine.socket
    else:
        connection = socket.create_connection((engine.connection.host, engine.connection.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(None)
    return connection


def drive(engine: Axml | BaseX, load: Path, script: Path, clients: int, threads: int, seconds: float) -> Figures:
    with ExitStack() as stack:
        sockets = [stack.enter_context(connect(engine)).fileno() for _ in range(clients)]
        protocol = "basex" if isinstance(engine, BaseX) else "http"
        command = [str(word) for word in (load, protocol, seconds, threads, script, *sockets)]
        server, client = cpu_seconds(engine.pid), sum(os.times()[2:4])
        ran = subprocess.run(command, pass_fds=sockets, stdout=subprocess.PIPE, check=True, timeout=seconds + 60)
        server, client = cpu_seconds(engine.pid) - server, sum(os.times()[2:4]) - client
    rate, median, slowest_percent = map(float, ran.stdout.split())
    return Figures(rate, median, slowest_percent, *(used * 1e6 / (rate * seconds) for used in (server, client)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32, help="connections, each with one request at a time")
    parser.add_argument("--size", type=float, default=10, help="megabytes of XML, roughly (default: 10)")
    parser.add_argument("--seconds", type=float, default=5, help="measured for each engine (default: 5)")
    parser.add_argument("--warm", type=float, default=25, help="seconds of load on BaseX before that (default: 25)")
    parser.add_argument("--runaways", type=int, default=0, help="endless queries that run meanwhile (default: 0)")
    parser.add_argument("--alone", action="store_true", help="without BaseX")
    parser.add_argument("--axml", type=Path, default=HERE.parent / "target/release/axml", help="the binary")
    options = parser.parse_args()

    pick, members = random.Random(1), generate.Library(options.size, 1).members
    queries = [QUERIES[case % len(QUERIES)].format(n=pick.randrange(members)) for case in range(CASES)]
    styles = {"one thread": 1, "a thread each": options.clients}
    results: dict[tuple[str, str], Figures] = {}
    answers: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory(prefix="axml-bench-") as folder:
        home = Path(folder)
        document, load, script = home / "library.xml", home / "load", home / "script"
        generate.write(document, options.size, 1)
        subprocess.run(["rustc", "--edition", "2024", "-O", "-o", load, HERE / "load.rs"], check=True)
        engines: list[Axml | BaseX] = [Axml(home, 60, options.axml), *([] if options.alone else [BaseX(home, 60)])]
        for engine in engines:
            try:
                engine.start()
                engine.load(document)
                own = [engine.query(query) for query in queries]
                answers[engine.name] = [answer.strip() for answer in own]
                cases = [(request_bytes(engine, q + SERIAL), a.encode()) for q, a in zip(queries, own, strict=True)]
                script.write_bytes(b"".join(part + b"\xff" for case in cases for part in case))
                drive(engine, load, script, options.clients, 1, options.warm if isinstance(engine, BaseX) else 1)
                with ExitStack() as runaways:
                    for _ in range(options.runaways):
                        runaways.enter_context(connect(engine)).sendall(request_bytes(engine, ENDLESS))
                    # Each is heavy by then.
                    time.sleep(options.runaways * 0.1)
                    for label, threads in styles.items():
                        figures = drive(engine, load, script, options.clients, threads, options.seconds)
                        results[engine.name, label] = figures
            except (EngineError, subprocess.SubprocessError) as error:
                print(f"error: {engine.name}: {error}", file=sys.stderr)
                return 1
            finally:
                engine.stop()

    print(f"| {options.clients} clients | Queries a second | Median, ms | 99th percentile, ms ", end="")
    print("| Server CPU, µs a query | Client CPU, µs a query |\n|---|---:|---:|---:|---:|---:|")
    for (name, label), it in results.items():
        print(f"| {name}, {label} | {it.rate:,.0f} | {it.median:.2f} | {it.slowest_percent:.2f} ", end="")
        print(f"| {it.server_microseconds:.1f} | {it.client_microseconds:.1f} |")
    if options.alone:
        return 0
    if answers[Axml.name] != answers[BaseX.name]:
        print("error: the engines' answers differ", file=sys.stderr)
        return 1
    print()
    for label in styles:
        ratio = results[Axml.name, label].rate / results[BaseX.name, label].rate
        print(f"With the clients on {label}, axml answers {ratio:.1f} times as many.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
