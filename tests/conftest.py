"""Fixtures for both columns of backends, and the guard that keeps every test on this machine."""

import ipaddress
import os
import sys

import pytest
from hypothesis import settings

from tests.support import LoggedTarget, ToyEmbedder
from twinrank.settings import Settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class SocketGuard:
    """Refuses, and remembers, any look-up or connection that is not loopback.

    Remembering matters: the code under test may turn the refusal into a degraded reply.
    """

    def __init__(self):
        self.active = False
        self.refused = []

    def __call__(self, event, args):
        if not self.active:
            return
        if event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host = args[0]
        elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
            host = args[1][0]
        else:
            return
        if not _is_loopback(host):
            self.refused.append(host)
            raise ConnectionRefusedError(f"tests may not reach {host}")


def _is_loopback(host):
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


guard = SocketGuard()
sys.addaudithook(guard)


def pytest_configure(config):
    config.addinivalue_line("markers", "model: uses the real embedding model, and may download it")
    for name in list(os.environ):
        if name.startswith(("AWS_", "TWINRANK_")) and not name.startswith("TWINRANK_TEST_"):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_ENDPOINT_URL="http://127.0.0.1:9",  # closed: a client that no test redirected goes nowhere
    )


@pytest.fixture(autouse=True)
def socket_guard(request):
    guard.active = request.node.get_closest_marker("model") is None
    yield guard
    guard.active = False
    refused, guard.refused = guard.refused, []
    assert not refused, f"the test tried to reach {refused}"


@pytest.fixture(scope="session")
def backends():
    from standins import Backends

    with Backends(quickwit_url=os.environ.get("TWINRANK_TEST_QUICKWIT_URL")) as started:
        yield started


@pytest.fixture
def aws_env(backends, monkeypatch):
    environment = {**backends.environment(), "TWINRANK_DEADLINE_MS": "30000"}
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return environment


@pytest.fixture
def aws_stores(aws_env):
    from twinrank.wiring import aws_stores

    yield aws_stores(Settings.from_environment(aws_env))
    if os.environ.get("TWINRANK_TEST_QUICKWIT_URL"):
        _drop_indexes(os.environ["TWINRANK_TEST_QUICKWIT_URL"], aws_env["TWINRANK_QUICKWIT_INDEX"])


def _drop_indexes(url, prefix):
    import urllib3

    for index in urllib3.request("GET", f"{url}/api/v1/indexes?index_id_patterns={prefix}*").json():
        urllib3.request("DELETE", f"{url}/api/v1/indexes/{index['index_config']['index_id']}", timeout=60)


@pytest.fixture
def embedded_stores(tmp_path):
    from twinrank_workbench.embedded.engine import open_stores

    (tmp_path / "embedded").mkdir()
    return open_stores(tmp_path / "embedded", ToyEmbedder())


@pytest.fixture(params=["embedded", "aws"])
def stores(request):
    return request.getfixturevalue(f"{request.param}_stores")


@pytest.fixture
def target(stores, tmp_path):
    return LoggedTarget(stores, tmp_path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A place for `--target`, for commands run in this process, with the toy embedder."""
    monkeypatch.setattr("twinrank_workbench.embedded.engine.LocalEmbedder", ToyEmbedder)
    return tmp_path / "index"
