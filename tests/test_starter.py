"""The starter's Quickwit container, but for its image: its command, settings and health check."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import boto3
import pytest

from tests.cloudformation import Stack
from tests.s3_and_sqs import moto_server
from tests.support import LoggedTarget
from tests.test_quickwit_restart import BINARY, until
from twinrank.aws.quickwit import Quickwit
from twinrank.settings import Settings

pytestmark = pytest.mark.skipif(not BINARY, reason="TWINRANK_TEST_QUICKWIT_BINARY is not set")

DATA_DIR = "/quickwit/qwdata"  # in the image
[CONTAINER] = Stack("templates/starter.yaml").properties("QuickwitTask")["ContainerDefinitions"]


@contextmanager
def task(disk, s3_url, bucket):
    """Gives the address of a node that starts with nothing but its volumes, and is killed at the end."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        rest, grpc = (str(free.getsockname()[1]) for free in sockets)
    disk.mkdir()
    for mount in CONTAINER.get("MountPoints", []):
        (volume := disk.with_name(f"{bucket}-{mount['SourceVolume']}")).mkdir(exist_ok=True)
        (disk / Path(mount["ContainerPath"]).relative_to(DATA_DIR)).symlink_to(volume)
    (disk / "quickwit").symlink_to(Path(BINARY).resolve())
    environment = {variable["Name"]: variable["Value"] for variable in CONTAINER["Environment"]}
    environment |= {name: value for name, value in os.environ.items() if name.startswith("AWS_")} | {
        "NODE_CONFIG": environment["NODE_CONFIG"]["Fn::Sub"].replace("${QuickwitData}", bucket),
        "PATH": f"{disk}:{os.environ['PATH']}",
        "AWS_REGION": "us-east-1",
        "QW_CONFIG": str(disk / "quickwit.yaml"),
        "QW_DATA_DIR": str(disk),
        "QW_LISTEN_ADDRESS": "127.0.0.1",
        "QW_REST_LISTEN_PORT": rest,
        "QW_GRPC_LISTEN_PORT": grpc,
        "QW_S3_ENDPOINT": s3_url,
        "QW_S3_FORCE_PATH_STYLE_ACCESS": "true",
    }
    check = [word.replace("7280", rest) for word in CONTAINER["HealthCheck"]["Command"][1:]]

    def healthy():
        return subprocess.run(check, stderr=subprocess.DEVNULL).returncode == 0

    assert not healthy()
    process = subprocess.Popen([*CONTAINER["EntryPoint"], *CONTAINER["Command"]], env=environment)
    try:
        until(lambda: process.poll() is not None or healthy())
        assert process.poll() is None
        yield f"http://127.0.0.1:{rest}"
    finally:
        process.kill()
        process.wait()


def test_data_outlives_the_task_and_reindex_fills_a_new_cluster(embedded_stores, tmp_path, capfd):
    def at(url):
        return LoggedTarget(replace(embedded_stores, lexical=Quickwit(Settings(quickwit_url=url))), tmp_path)

    def add(target, name):
        target.finish({"operation": "index", "documents": [{"id": name, "text": f"tea {name}"}]})

    def found(target):
        # Quickwit says that it is ready a moment before its searcher has joined.
        until(lambda: not target.call({"query": "tea"})["degraded"], seconds=30)
        hits = target.call({"query": "tea walrus", "mode": "bm25"})["hits"]
        return sorted(hit["document_id"] for hit in hits)

    with moto_server() as s3_url:
        for bucket in ("starter", "cluster"):
            boto3.client("s3", endpoint_url=s3_url).create_bucket(Bucket=bucket)
        with task(tmp_path / "first", s3_url, "starter") as url:
            at(url).finish({"operation": "maintain"})
            assert found(at(url)) == []
            add(at(url), "one")
        with task(tmp_path / "second", s3_url, "starter") as url:
            assert found(at(url)) == ["one"]
            add(at(url), "two")
            assert found(at(url)) == ["one", "two"]
        with task(tmp_path / "third", s3_url, "cluster") as url:
            at(url).call({"operation": "reindex"})
            assert found(at(url)) == ["one", "two"]
    assert "walrus" not in "".join(capfd.readouterr())
