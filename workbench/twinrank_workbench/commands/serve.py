"""Run the API and the inspector page on loopback, until Ctrl-C.

twinrank serve
twinrank serve --target stack:NAME --port 8080 --judgments support.csv
curl -d '{"query": "rotate a key"}' http://127.0.0.1:8000/search
"""

import argparse
import json
from contextlib import suppress
from pathlib import Path

from twinrank.errors import InvalidRequest
from twinrank_workbench.serve import Server
from twinrank_workbench.targets import open_target
from twinrank_workbench.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8000, help="default 8000; 0 takes any free port")
    parser.add_argument(
        "--judgments",
        type=Path,
        default=Path("judgments.csv"),
        metavar="CSV",
        help="where the page's buttons save (default judgments.csv)",
    )


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.port <= 65535:
        raise InvalidRequest("--port: must be from 0 to 65535")
    target = open_target(args.target)
    try:
        server = Server(target, args.judgments.expanduser(), args.port)
    except OSError as error:
        raise InvalidRequest(f"--port {args.port}: {error.strerror}; choose another") from None
    with server, suppress(KeyboardInterrupt):
        print(json.dumps({"url": server.url}) if args.json else server.url, flush=True)
        say(f"Serving {target.name}. Open that address to inspect it; Ctrl-C stops.")
        server.serve_forever()
    return 0
