"""A TCP relay on loopback that delays and counts what passes through it."""

import contextlib
import queue
import socket
import threading
import time

LOOPBACK = "127.0.0.1"


class Wire:
    """The links between servers. `round_trip` is in seconds, and may change while they run."""

    def __init__(self, round_trip: float) -> None:
        self.round_trip, self.bytes = round_trip, 0
        self.lock = threading.Lock()

    def relay(self, port: int) -> int:
        """A new port that leads to `port`."""
        listener = socket.create_server((LOOPBACK, 0))
        threading.Thread(target=self.accept, args=(listener, port), daemon=True).start()
        return int(listener.getsockname()[1])

    def accept(self, listener: socket.socket, port: int) -> None:
        while True:
            near, _ = listener.accept()
            try:
                far = socket.create_connection((LOOPBACK, port))
            except OSError:
                near.close()
                continue
            for source, target in ((near, far), (far, near)):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                threading.Thread(target=self.read, args=(source, chunks), daemon=True).start()
                threading.Thread(target=self.write, args=(target, chunks), daemon=True).start()

    def read(self, source: socket.socket, chunks: "queue.SimpleQueue[tuple[float, bytes]]") -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 20):
                with self.lock:
                    self.bytes += len(chunk)
                chunks.put((time.monotonic() + self.round_trip / 2, chunk))
        chunks.put((0, b""))

    def write(self, target: socket.socket, chunks: "queue.SimpleQueue[tuple[float, bytes]]") -> None:
        with contextlib.suppress(OSError):
            for due, chunk in iter(chunks.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)
