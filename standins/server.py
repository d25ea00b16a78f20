"""A small, fast HTTP server for one stand-in, which can be made slow or faulty."""

import json
import random
import socket
import struct
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol, Self

Reply = tuple[int, Mapping[str, str], bytes]

_PAGE = b"<html><head><title>Proxy</title></head><body><h1>Please sign in</h1></body></html>"
_CANNED: dict[str, Reply] = {
    "429": (429, {"x-amzn-errortype": "TooManyRequestsException"}, b'{"message": "Slow down"}'),
    "500": (500, {"x-amzn-errortype": "InternalServerException"}, b'{"message": "Internal error"}'),
    "503": (503, {"x-amzn-errortype": "ServiceUnavailableException"}, b'{"message": "Unavailable"}'),
    "html": (200, {"content-type": "text/html"}, _PAGE),
    "html-502": (502, {"content-type": "text/html"}, _PAGE),
    "empty": (200, {}, b"{}"),
}
# The last four strike after the service has done the work, so a write is applied but not confirmed.
FAULTS = (*_CANNED, "refused", "reset", "idle-reset", "hang", "trickle", "truncated", "cut", "lost")


class Service(Protocol):
    def handle(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply: ...


class Refusal(Exception):
    """An error reply in the form that AWS gives."""

    def __init__(self, message: str, code: str = "ValidationException", status: int = 400) -> None:
        self.reply = status, {"x-amzn-errortype": code}, json.dumps({"message": message}).encode()


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


@dataclass
class _Fault:
    kind: str | Callable[[Reply], Reply]
    every: int
    times: int | None
    operation: str
    since: float
    seen: int = 0


class Server:
    """`calls` counts requests, and `operations` counts them by path or X-Amz-Target's last word."""

    def __init__(self, service: Service, host: str = "127.0.0.1", port: int = 0) -> None:
        self.service = service
        self.host, self.port = host, port
        self.delay = 0.0  # seconds from a request to its reply, the service's own work included
        self.calls = 0
        self.operations: Counter[str] = Counter()
        self.connections: set[socket.socket] = set()
        self._fault: _Fault | None = None
        self._tail = 0.0, 1.0, random.Random(0)
        self._lock = threading.Lock()
        self._listener: socket.socket | None = None

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}"

    def __enter__(self) -> Self:
        self._listen()
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def slow_tail(self, share: float, factor: float = 10, seed: int = 0) -> None:
        """Make a random share of the calls take `factor` times the delay."""
        self._tail = share, factor, random.Random(seed)

    def fail(
        self,
        kind: str | Callable[[Reply], Reply],
        *,
        every: int = 1,
        times: int | None = None,
        operation: str = "",
    ) -> None:
        """Spoil every nth call whose operation holds this text, `times` times or until `heal`.

        `kind` is one of FAULTS, or a function that rewrites the true reply.
        """
        if not (callable(kind) or kind in FAULTS):
            raise ValueError(f"unknown fault {kind!r}; use one of {', '.join(FAULTS)}")
        self._fault = _Fault(kind, every, times, operation, time.monotonic())
        if kind == "refused":
            self._close()
        else:
            self._listen()

    def heal(self) -> None:
        """End all faults and delays."""
        self._fault, self.delay = None, 0.0
        self.slow_tail(0)
        self._listen()

    def _listen(self) -> None:
        if self._listener is None:
            self._listener = socket.create_server((self.host, self.port), backlog=512)
            self.port = self._listener.getsockname()[1]
            self._acceptor = threading.Thread(target=self._accept, args=(self._listener,), daemon=True)
            self._acceptor.start()

    def _close(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            # Closing a socket does not wake a thread that waits on it; a connection does.
            socket.create_connection((self.host, self.port)).close()
            self._acceptor.join()
            listener.close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        while self._listener is listener:
            with suppress(ConnectionError):
                connection, _ = listener.accept()
                self.connections.add(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        used = float("inf")
        with suppress(OSError, ValueError), connection, connection.makefile("rb") as stream:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (request := _read(connection, stream)) and self._answer(connection, used, *request):
                used = time.monotonic()
        self.connections.discard(connection)

    def _answer(
        self, connection: socket.socket, used: float, method: str, path: str, headers: Any, body: bytes
    ) -> bool:
        """Whether the connection stays open."""
        operation = headers.get("x-amz-target", "").rpartition(".")[2] or path.partition("?")[0].lstrip("/")
        with self._lock:
            self.calls += 1
            self.operations[operation] += 1
            kind = self._strike(operation, used)
            share, factor, dice = self._tail
            due = time.monotonic() + self.delay * (factor if dice.random() < share else 1)
        if kind in ("reset", "idle-reset"):
            return _reset(connection)
        if kind == "hang":
            return bool(connection.recv(1))  # until the client gives up
        reply = _CANNED[kind] if kind in _CANNED else self._handle(method, path, headers, body)
        status, fields, content = kind(reply) if callable(kind) else reply
        if (wait := due - time.monotonic()) > 0:
            time.sleep(wait)
        if kind == "lost":
            return _reset(connection)
        if kind == "truncated":
            content = content[: len(content) // 2]
        message = _message(status, fields, content, method)
        if kind == "cut":
            connection.sendall(message[: len(message) - len(content) // 2 - 1])
            return False
        if kind == "trickle":
            for position in range(len(message)):
                connection.sendall(message[position : position + 1])
                time.sleep(0.05)
        else:
            connection.sendall(message)
        return headers.get("connection") != "close"

    def _strike(self, operation: str, used: float) -> Any:
        fault = self._fault
        if fault is None or fault.times == 0 or fault.operation not in operation:
            return None
        if fault.kind == "idle-reset" and used > fault.since:
            return None
        fault.seen += 1
        if fault.seen % fault.every:
            return None
        if fault.times:
            fault.times -= 1
        return fault.kind

    def _handle(self, *request: Any) -> Reply:
        try:
            return self.service.handle(*request)
        except Refusal as refusal:
            return refusal.reply
        except Exception:
            traceback.print_exc()
            return Refusal(traceback.format_exc(), "StandInError").reply


def _read(connection: socket.socket, stream: BinaryIO) -> tuple[str, str, dict[str, str], bytes] | None:
    if not (first := stream.readline()):
        return None
    method, path, _ = first.decode().split()
    headers = {}
    while line := stream.readline().strip():
        name, _, value = line.decode().partition(":")
        headers[name.lower()] = value.strip()
    if "expect" in headers:
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    length = int(headers.get("content-length", 0))
    body = stream.read(length)
    return (method, path, headers, body) if len(body) == length else None


def _message(status: int, fields: Mapping[str, str], content: bytes, method: str) -> bytes:
    named = {"content-type": "application/json"} | {name.lower(): value for name, value in fields.items()}
    if method != "HEAD":
        named["content-length"] = str(len(content))
    head = "".join(f"{name}: {value}\r\n" for name, value in named.items())
    return f"HTTP/1.1 {status} Status\r\n{head}\r\n".encode() + (b"" if method == "HEAD" else content)


def _reset(connection: socket.socket) -> bool:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return False
