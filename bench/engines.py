"""axml, BaseX and Saxon-HE, each in a process of its own that holds one document."""

import hashlib
import http.client
import json
import multiprocessing
import os
import re
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")

START_SECONDS = 60
LOAD_SECONDS = 1800


class EngineError(Exception):
    """An engine did not start, or refused a document or a query."""


def free_port() -> int:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return int(free.getsockname()[1])


class Engine(ABC):
    """`query` raises TimeoutError after `timeout` seconds; the engine must then be started again."""

    name: str
    pid: int

    def __init__(self, home: Path, timeout: float) -> None:
        self.home, self.timeout = home / self.name, timeout

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def load(self, document: Path) -> None: ...

    @abstractmethod
    def query(self, text: str) -> str: ...

    @abstractmethod
    def stop(self) -> None: ...

    def peak_megabytes(self) -> float | None:
        """The most resident memory that the process has had, where Linux reports it."""
        status = Path(f"/proc/{self.pid}/status")
        found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
        return int(found[1]) * 1024 / 1e6 if found else None


class Server(Engine):
    """An engine that is a program listening on loopback."""

    process: "subprocess.Popen[bytes] | None" = None

    def launch(self, command: list[str], connect: Callable[[], T]) -> T:
        """Starts the program, and tries `connect` until it works."""
        self.home.mkdir(parents=True, exist_ok=True)
        log = self.home / "log"
        # With a home of its own, the peer stays out of the user's list of local peers.
        environment = {**os.environ, "AXML_HOME": str(self.home)}
        with log.open("wb") as output:
            try:
                self.process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
                )
            except OSError as error:
                raise EngineError(f"cannot run {command[0]}: {error.strerror}") from error
        self.pid = self.process.pid
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return connect()
            except (OSError, ValueError):
                time.sleep(0.05)
        raise EngineError(f"{self.name} did not start: {log.read_text().strip()}")

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


class Axml(Server):
    """One peer, over its HTTP interface."""

    name = "axml"

    def __init__(self, home: Path, timeout: float, binary: Path, *options: str) -> None:
        super().__init__(home, timeout)
        self.binary, self.options = binary, options or ("--name", "bench", "--listen", "127.0.0.1:0")

    def folder(self) -> Path:
        """Where the next start keeps its data."""
        return self.home / f"peer-{time.monotonic_ns()}"

    def start(self) -> None:
        folder = self.folder()
        (folder / "api.json").unlink(missing_ok=True)
        command = [str(self.binary), "serve", "--dir", str(folder), "--http", "127.0.0.1:0", *self.options]
        api = self.launch(command, lambda: json.loads((folder / "api.json").read_text()))
        self.token = api["token"]
        self.connection = http.client.HTTPConnection(urlsplit(api["url"]).netloc)
        self.connection.connect()

    def request(self, method: str, path: str, body: bytes, media_type: str, timeout: float) -> str:
        self.connection.timeout = timeout
        if self.connection.sock:
            self.connection.sock.settimeout(timeout)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media_type}
        try:
            self.connection.request(method, path, body, headers)
            response = self.connection.getresponse()
            text = response.read().decode()
        except (http.client.HTTPException, ConnectionError) as error:
            self.connection.close()
            raise EngineError(f"the answer was cut off: {error!r}") from error
        if response.status >= 300:
            raise EngineError(text.strip())
        return text

    def load(self, document: Path) -> None:
        self.request("PUT", "/docs/library", document.read_bytes(), "application/xml", LOAD_SECONDS)

    def query(self, text: str) -> str:
        body = json.dumps({"query": text, "context": "library"}).encode()
        return self.request("POST", "/query", body, "application/json", self.timeout)


class BaseX(Server):
    """A BaseX 9 server with its default indexes, over its client protocol."""

    name = "BaseX"

    def start(self) -> None:
        host = "127.0.0.1"
        self.port = port = free_port()
        jar = os.environ.get("BASEX_JAR", "/usr/share/java/basex.jar")
        command = ["java", "-Xmx3g", f"-Dorg.basex.path={self.home}", "-cp", jar]
        command += ["org.basex.BaseXServer", f"-n{host}", f"-p{port}", "-z"]
        self.sign_in(self.launch(command, lambda: socket.create_connection((host, port), START_SECONDS)))

    def sign_in(self, connection: socket.socket) -> None:
        """Makes a new connection the one in use, by digest login with the account that every installation has."""
        self.socket = connection
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        realm, nonce = self.receive(1)[0].split(":")
        digest = f"admin:{realm}:admin"
        for suffix in ("", nonce):
            digest = hashlib.md5((digest + suffix).encode()).hexdigest()
        self.socket.sendall(f"admin\0{digest}\0".encode())
        if self.socket.recv(1) != b"\0":
            raise EngineError("BaseX refused its default account")

    def receive(self, strings: int, status: bool = False) -> list[str]:
        """Reads zero-terminated strings and, if asked, the status byte that follows them."""
        reply, ends = bytearray(), 0
        while ends < strings + status and not (status and ends == strings and reply.endswith(b"\0\1")):
            chunk = self.socket.recv(1 << 20)
            if not chunk:
                raise EngineError("BaseX closed the connection")
            reply += chunk
            ends += chunk.count(0)
        return reply.decode().split("\0")

    def execute(self, command: str, timeout: float) -> str:
        self.socket.settimeout(timeout)
        self.socket.sendall(f"{command}\0".encode())
        result, message, failed, *_ = self.receive(2, status=True)
        if failed:
            raise EngineError(message.strip())
        return result

    def load(self, document: Path) -> None:
        # By default BaseX drops whitespace when it parses and adds some when it writes.
        for command in ("SET CHOP false", "SET SERIALIZER indent=no", f"CREATE DB library {document}"):
            self.execute(command, LOAD_SECONDS)

    def query(self, text: str) -> str:
        return self.execute(f"XQUERY {text}", self.timeout)


def serve_saxon(pipe: Connection) -> None:
    """Answers each request with whether it worked and its text. A path is a document to load."""
    try:
        import saxonche  # type: ignore[import-not-found, import-untyped, unused-ignore]
    except ImportError:
        pipe.send((False, "Saxon is missing: pip install saxonche"))
        return
    saxon, document = saxonche.PySaxonProcessor(license=False), None
    pipe.send((True, ""))
    while True:
        request = pipe.recv()
        try:
            if isinstance(request, Path):
                document, answer = saxon.parse_xml(xml_file_name=str(request)), ""
            else:
                xquery = saxon.new_xquery_processor()
                xquery.set_context(xdm_item=document)
                xquery.set_property("!omit-xml-declaration", "yes")
                xquery.set_property("!indent", "no")
                answer = xquery.run_query_to_string(query_text=request, encoding="UTF-8") or ""
            pipe.send((True, answer))
        except saxonche.PySaxonApiError as error:
            pipe.send((False, str(error).strip()))


class Saxon(Engine):
    """Saxon-HE with the parsed document in memory, over a pipe."""

    name = "Saxon"
    process: "multiprocessing.process.BaseProcess | None" = None

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve_saxon, args=(theirs,), daemon=True)
        self.process.start()
        self.pid = self.process.pid or 0
        theirs.close()
        self.reply(START_SECONDS)

    def reply(self, timeout: float) -> str:
        if not self.pipe.poll(timeout):
            raise TimeoutError
        try:
            worked, text = self.pipe.recv()
        except EOFError:
            raise EngineError("Saxon's process ended") from None
        if not worked:
            raise EngineError(text)
        return str(text)

    def load(self, document: Path) -> None:
        self.pipe.send(document)
        self.reply(LOAD_SECONDS)

    def query(self, text: str) -> str:
        self.pipe.send(text)
        return self.reply(self.timeout)

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
