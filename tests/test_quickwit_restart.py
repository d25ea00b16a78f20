"""Searches go on while a real Quickwit is killed and started again."""

import json
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support import LoggedTarget
from twinrank.aws.quickwit import Quickwit
from twinrank.aws.transport import send
from twinrank.errors import BackendUnavailable
from twinrank.settings import Settings

BINARY = os.environ.get("TWINRANK_TEST_QUICKWIT_BINARY")
pytestmark = pytest.mark.skipif(not BINARY, reason="TWINRANK_TEST_QUICKWIT_BINARY is not set")


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "gave up waiting"
        time.sleep(0.1)


class Node:
    def __init__(self, folder):
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            rest, grpc = (free.getsockname()[1] for free in sockets)
        config = {
            "version": "0.8",
            "cluster_id": f"restart-{rest}",
            "node_id": "restart",
            "listen_address": "127.0.0.1",
            "rest": {"listen_port": rest},
            "grpc_listen_port": grpc,
            "data_dir": str(folder),
            "indexer": {"enable_otlp_endpoint": False},
            "jaeger": {"enable_endpoint": False},
        }
        self.url, self.config = f"http://127.0.0.1:{rest}", folder / "node.json"
        self.config.write_text(json.dumps(config))

    def start(self):
        environment = {"QW_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        with self.config.with_name("node.log").open("ab") as log:
            command = [BINARY, "run", "--config", self.config]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        until(self.ready)

    def ready(self):
        assert self.process.poll() is None, self.config.with_name("node.log").read_text()
        try:
            return send("quickwit", "GET", f"{self.url}/health/readyz", None, {}).status == 200
        except BackendUnavailable:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    try:
        node.start()
        yield node
    finally:
        node.kill()


def test_search_degrades_then_recovers_and_no_write_is_lost(node, embedded_stores, tmp_path):
    stores = replace(embedded_stores, lexical=Quickwit(Settings(quickwit_url=node.url)), remote=True)
    target, replies, stop = LoggedTarget(stores, tmp_path), [], threading.Event()

    def index(*names):
        documents = [{"id": name, "text": f"tea {name}"} for name in names]
        assert target.finish({"operation": "index", "documents": documents})["indexed"] == len(names)

    def load():
        while not stop.wait(0.01):
            replies.append(target.call({"query": "tea"}))

    def recently(degraded):
        seen = len(replies)
        until(lambda: len(replies) > seen + 20 and all(r["degraded"] == degraded for r in replies[-20:]))

    index("a", "b", "c")
    with ThreadPoolExecutor(4) as pool:
        searchers = [pool.submit(load) for _ in range(4)]
        try:
            recently(degraded=False)
            node.kill()
            recently(degraded=True)
            node.start()
            recently(degraded=False)
        finally:
            stop.set()
    assert [searcher.exception() for searcher in searchers] == [None] * 4
    for reply in replies:
        assert sorted(hit["document_id"] for hit in reply["hits"]) == ["a", "b", "c"]
        assert reply["legs"]["bm25"]["count"] == (0 if reply["degraded"] else 3)
    assert len(target.events) == len(replies)
    index("d")
    assert len(target.call({"query": "tea", "mode": "bm25"})["hits"]) == 4
