"""The function's routes and the inspector page, on loopback, out of reach of other web pages."""

import json
import re
import socket
import socketserver
import sys
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from importlib import resources
from pathlib import Path
from typing import Any

from twinrank import api, openapi
from twinrank.contract import MAX_BODY_BYTES
from twinrank.errors import InternalError, InvalidRequest, TwinrankError
from twinrank.models import Json
from twinrank_workbench.inspector.backend import Inspector
from twinrank_workbench.targets import Target

JSON = "application/json"
LINGER = 1.0  # seconds
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# Any port, so that a tunnel works. A name that merely resolves to loopback is how DNS rebinding gets in.
_OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Server(socketserver.ThreadingTCPServer):
    """Port 0 takes any free one. `HTTPServer` is passed over, as it looks up this machine's name."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there, it would let two servers share a port
    request_queue_size = 128

    def __init__(self, target: Target, judgments_file: Path, port: int) -> None:
        self.target = target
        self.inspector = Inspector(target, judgments_file)
        self.files = {
            f"/inspector/{file.name}": (f"{kind}; charset=utf-8", file.read_bytes())
            for file in resources.files("twinrank_workbench.inspector").iterdir()
            if (kind := _TYPES.get(Path(file.name).suffix))
        }
        self.files["/"] = self.files.pop("/inspector/index.html")
        self.files["/openapi.json"] = (JSON, json.dumps(openapi.document(deployed=False)).encode())
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a browser hangs up whenever it likes
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or a reply's body waits 40 ms behind its headers
    timeout = 60

    def __getattr__(self, name: str) -> Any:
        """Every method comes to one place, so that an unknown one gets 405 and not the base class's 501."""
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def log_message(self, format: str, *args: Any) -> None:
        """The rank log is the log."""

    def _answer(self) -> None:
        path = self.path.partition("?")[0]
        if refusal := self._refusal(path):
            self._send_json(*refusal, close=True)
            self._linger()
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command in ("GET", "HEAD") and path in self.server.files:
            self._send(200, *self.server.files[path])
            return
        try:
            status, reply = self._route(path, body)
        except TwinrankError as error:
            status, reply = api.failure(error)
        except Exception as error:
            traceback.print_exc()
            status, reply = api.failure(InternalError(f"{type(error).__name__}; see the server's output"))
        self._send_json(status, reply)

    def _route(self, path: str, body: bytes) -> tuple[int, Json]:
        folder, _, name = path.rpartition("/")
        if self.command == "POST" and folder == "/inspector" and name in self.server.inspector.routes:
            return 200, self.server.inspector.routes[name](api.parse_body(body))
        return api.http(self.server.target.call, self.command, path, body)

    def _refusal(self, path: str) -> tuple[int, Json] | None:
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        if not _OWN_HOST.fullmatch(host):
            return 403, api.error_body("Forbidden", "address this server as 127.0.0.1 or localhost")
        # Browsers send Origin with every POST, and curl sends none. GET serves only our static files.
        if origin not in (None, f"http://{host}"):
            return 403, api.error_body("Forbidden", "other web pages may not call this server")
        from_page = self.command == "POST" and (origin or path.startswith("/inspector/"))
        if from_page and self.headers.get_content_type() != JSON:
            return 415, api.error_body("UnsupportedMediaType", f"send Content-Type: {JSON}")
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not re.fullmatch(r"[0-9]{1,18}", length):
            return 411, api.error_body("LengthRequired", "send the body with a Content-Length")
        if int(length) > MAX_BODY_BYTES:
            return api.failure(InvalidRequest(f"body: is over {MAX_BODY_BYTES} bytes"))
        return None

    def _linger(self) -> None:
        """Closing on unread data resets the connection, and the client would never see the refusal."""
        end = time.monotonic() + LINGER
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(LINGER)
            while self.connection.recv(2**20) and time.monotonic() < end:
                pass

    def _send_json(self, status: int, reply: Json, *, close: bool = False) -> None:
        self._send(status, JSON, json.dumps(reply).encode(), close=close)

    def _send(self, status: int, kind: str, body: bytes, *, close: bool = False) -> None:
        headers = {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(body))}
        if status == 405:
            headers["Allow"] = "POST"
        if close:
            headers["Connection"] = "close"
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
