"""`make local`: seeded back ends, and settings files that reach them."""

import json
import os
import shlex
import sys

import pytest

from standins import __main__ as local
from tests.support import LoggedTarget, ToyEmbedder
from twinrank.settings import Settings
from twinrank.wiring import aws_stores


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Start it, call `meanwhile` with the two files' settings, and stop it."""

    def run(meanwhile, *arguments):
        def pause():
            exports = shlex.split((tmp_path / "env.sh").read_text())[1::2]
            functions = json.loads((tmp_path / "env.json").read_text())
            assert functions["IngestFunction"] == functions["SearchFunction"]
            results.append(meanwhile(dict(pair.split("=") for pair in exports), functions["SearchFunction"]))

        results = []
        monkeypatch.setattr(local, "LocalEmbedder", lambda: ToyEmbedder(dimension=384))
        monkeypatch.setattr(local, "docker_bridge", lambda: None)
        monkeypatch.setattr(local.signal, "pause", pause)
        monkeypatch.setattr(local.signal, "signal", lambda *_: None)
        local.main(["--folder", str(tmp_path), *arguments])
        return results[0]

    return run


def search(environment, folder):
    os.environ.update(environment)  # the command restores it as it stops
    row = json.loads(local.SAMPLE.read_text(encoding="utf-8").splitlines()[0])
    target = LoggedTarget(aws_stores(Settings.from_environment(environment)), folder)
    reply = target.call({"query": row["text"][:300]})
    assert (reply["degraded"], reply["hits"][0]["document_id"]) == (False, row["id"])


def test_docker_desktop_reaches_loopback_by_its_own_name(run, tmp_path):
    shell, container = run(lambda shell, container: search(shell, tmp_path) or (shell, container))
    for name in ("TWINRANK_QUICKWIT_URL", "AWS_ENDPOINT_URL_S3VECTORS", "AWS_ENDPOINT_URL_DYNAMODB"):
        assert container[name] == shell[name].replace("127.0.0.1", "host.docker.internal") != shell[name]


@pytest.mark.skipif(sys.platform != "linux", reason="a second loopback address plays Docker's bridge")
def test_on_linux_containers_search_through_the_bridge(run, tmp_path):
    container = run(lambda _, container: search(container, tmp_path) or container, "--bridge", "127.0.0.2")
    urls = [value for value in container.values() if value.startswith("http")]
    assert len(urls) == 6
    assert all(url.startswith("http://127.0.0.2:") for url in urls)
