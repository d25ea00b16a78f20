"""Start the back ends, fill them with the sample, and write the settings for `sam local`."""

import argparse
import json
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from standins import Backends
from standins.server import Reply, Server
from twinrank.aws import transport
from twinrank.catalog import Catalog
from twinrank.errors import BackendUnavailable, TwinrankError
from twinrank.ingest import Ingest
from twinrank.ports import Stores
from twinrank.readers.rows import document
from twinrank.settings import Settings
from twinrank.wiring import aws_stores
from twinrank_workbench.embedded.embedder import LocalEmbedder

SAMPLE = Path(__file__).resolve().parent.parent / "workbench/twinrank_workbench/sample/corpus.jsonl"
NOVA = "amazon.nova-2-multimodal-embeddings-v1:0"


class Relay:
    """Passes requests on to a server that listens only on loopback."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")

    def handle(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply:
        kept = {name: value for name, value in headers.items() if name != "host"}
        try:
            reply = transport.send("relay", method, self._url + path, body, kept)
        except BackendUnavailable as error:
            return 502, {}, json.dumps({"message": str(error)}).encode()
        return (
            reply.status,
            {name: reply.headers[name] for name in reply.headers if "amz" in name},
            reply.body,
        )


def docker_bridge() -> str | None:
    """This machine's address on Docker's bridge. Docker Desktop has none here, and relays to loopback."""
    command = ["docker", "network", "inspect", "bridge", "--format", "{{(index .IPAM.Config 0).Gateway}}"]
    try:
        address = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
        socket.create_server((address or "127.0.0.1", 0)).close()
    except (OSError, subprocess.SubprocessError):
        return None
    return address or None


def for_containers(environment: dict[str, str], bridge: str | None, running: ExitStack) -> dict[str, str]:
    """In a container, loopback is the container. Nothing here listens where the network can reach it."""
    moved = {}
    for url in set(environment.values()):
        if url.startswith(("http://127.0.0.1:", "http://localhost:")):
            port = url.rpartition(":")[2]
            relay = running.enter_context(Server(Relay(url), bridge)) if bridge else None
            moved[url] = relay.url if relay else f"http://host.docker.internal:{port}"
    wanted = ("TWINRANK_", "AWS_ENDPOINT_URL")
    return {name: moved.get(value, value) for name, value in environment.items() if name.startswith(wanted)}


def drop_indexes(stores: Stores) -> None:
    """A real Quickwit would keep them after the catalog that names them is gone."""
    layout = Catalog(stores.table).layout()
    for index in layout.write_indexes if layout else ():
        stores.lexical.drop(index.name)


def serve(options: argparse.Namespace, running: ExitStack) -> None:
    model = LocalEmbedder()
    model.embed_query("Load the model now, so that no call waits for its download.")
    backends = running.enter_context(Backends(options.quickwit_url, model.embed_documents))
    environment = backends.environment() | {
        "TWINRANK_EMBEDDING_MODEL": NOVA,
        "TWINRANK_EMBEDDING_DIMENSION": str(model.dimension),
    }
    running.enter_context(patch.dict("os.environ", environment))
    stores = aws_stores(Settings.from_environment(environment))
    rows = map(json.loads, SAMPLE.read_text(encoding="utf-8").splitlines())
    report = Ingest(stores).put(map(document, rows))
    running.callback(drop_indexes, stores)

    inside = for_containers(environment, options.bridge or docker_bridge(), running)
    sam, shell = options.folder / "env.json", options.folder / "env.sh"
    options.folder.mkdir(parents=True, exist_ok=True)
    shell.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in environment.items()))
    sam.write_text(json.dumps({"SearchFunction": inside, "IngestFunction": inside}, indent=2) + "\n")
    command = Path(sys.executable).with_name("twinrank")
    print(
        f"The back ends hold {report.indexed} sample documents, in memory. Ctrl-C stops them. Try:\n\n"
        f"  sam local invoke SearchFunction --env-vars {sam} --event events/search-direct.json\n"
        f'  (. {shell} && {command} search --target aws "how do I get my money back")\n',
        flush=True,
    )
    signal.pause()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m standins", description=__doc__)
    parser.add_argument("--quickwit-url", help="a real Quickwit, to use in place of the stand-in")
    parser.add_argument("--bridge", help="this machine's address as containers see it (default: ask Docker)")
    parser.add_argument("--folder", type=Path, default=Path(".local"), help="where the settings files go")
    options = parser.parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as running:
            serve(options, running)
    except KeyboardInterrupt:
        pass
    except (TwinrankError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
