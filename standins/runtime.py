"""Lambda's Runtime API on loopback, with a handler running under the real runtime client, awslambdaric."""

import json
import queue
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / ".aws-sam/build"
LAMBDA_PYTHON = ROOT / ".venv-lambda/bin/python"


@dataclass(frozen=True)
class Outcome:
    body: Any
    failed: bool  # then the body holds errorType and errorMessage


class Runtime:
    """One execution environment. Entering it starts the process; its first `invoke` is a cold start.

    `paths` are the function's folder, then its layers' `python` folders. The process sees
    `environment` and nothing of ours, and writes no bytecode, as on Lambda's read-only disk.
    """

    def __init__(
        self,
        python: str | Path,
        paths: Sequence[str | Path],
        environment: Mapping[str, str],
        handler: str = "app.handler",
    ) -> None:
        self._command = [str(python), "-B", "-m", "awslambdaric", handler]
        self._paths = [str(path) for path in paths]
        self._environment = environment
        self._events: queue.Queue[tuple[bytes, float] | None] = queue.Queue()
        self._outcomes: queue.Queue[Outcome | None] = queue.Queue()

    def __enter__(self) -> Self:
        self._server = HTTPServer(("127.0.0.1", 0), _api(self._events, self._outcomes))
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self._log = tempfile.NamedTemporaryFile("ab")
        environment = {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._server.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": "twinrank",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1769",
            "PYTHONPATH": ":".join(self._paths),
            **self._environment,
        }
        self._process = subprocess.Popen(
            self._command, cwd=self._paths[0], env=environment, stdout=self._log, stderr=self._log
        )
        self.pid = self._process.pid
        threading.Thread(target=self._report_exit, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._events.put(None)
        self._server.shutdown()
        self._server.server_close()
        self._log.close()

    def invoke(self, event: object, timeout: float = 30) -> Outcome:
        self._events.put((json.dumps(event).encode(), time.time() + timeout))
        try:
            outcome = self._outcomes.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError(f"the function timed out:\n{self.output()}") from None
        if outcome is None:
            raise ChildProcessError(f"the runtime exited:\n{self.output()}")
        return outcome

    def output(self) -> str:
        """All that the function has logged."""
        return Path(self._log.name).read_text(encoding="utf-8")

    def _report_exit(self) -> None:
        self._process.wait()
        self._outcomes.put(None)


def built(function: str, environment: Mapping[str, str]) -> Runtime:
    """A function and its layer as `make test-build` leaves them."""
    return Runtime(LAMBDA_PYTHON, [BUILD / function, BUILD / "SharedLayer/python"], environment)


def _api(
    events: queue.Queue[tuple[bytes, float] | None], outcomes: queue.Queue[Outcome | None]
) -> type[BaseHTTPRequestHandler]:
    class Api(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):  # the process is killed at the end
                super().handle()

        def do_GET(self) -> None:
            if (invocation := events.get()) is None:
                self.close_connection = True
                return
            body, deadline = invocation
            self.send_response(200)
            self.send_header("Lambda-Runtime-Aws-Request-Id", str(uuid.uuid4()))
            self.send_header("Lambda-Runtime-Deadline-Ms", str(int(deadline * 1000)))
            self.send_header(
                "Lambda-Runtime-Invoked-Function-Arn",
                "arn:aws:lambda:us-east-1:123456789012:function:twinrank",
            )
            self.finish_with(body)

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(202)
            self.finish_with(b"{}")
            outcomes.put(Outcome(body, failed=self.path.endswith("/error")))

        def finish_with(self, body: bytes) -> None:
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Api
