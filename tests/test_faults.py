"""Every fault of every service, through the real handler: right, degraded or 503, and logged once."""

import io
import json
import os
import threading
from unittest.mock import patch

import pytest

from functions.search import app
from standins import Backends
from standins.server import FAULTS
from tests.support import Context
from twinrank.errors import BackendUnavailable
from twinrank.ingest import Ingest
from twinrank.models import Document
from twinrank.settings import Settings
from twinrank.wiring import aws_stores

QUERY = "rotate zebra keys"
TEXTS = {"keys": "Rotate zebra keys monthly.", "zebra": "A zebra has stripes.", "tea": "Brew green tea."}
LOST_LEG = {"bedrock": "dense", "s3vectors": "dense", "quickwit": "bm25", "dynamodb": None}
STALLS = ("hang", "trickle")
LASTING = [fault for fault in FAULTS if fault != "idle-reset"]
PASSING = [fault for fault in FAULTS if fault not in ("refused", "idle-reset", *STALLS)]


class Function:
    """The search function in one execution environment."""

    def __init__(self, log):
        self._log = log
        self.invocations = 0

    def search(self, remaining_ms=60_000, **fields):
        """The status, the reply and the one event that was logged."""
        self.invocations += 1
        context = Context(remaining_ms, f"request-{self.invocations}")
        body = json.dumps({"query": QUERY, **fields})
        response = app.handler({"httpMethod": "POST", "path": "/search", "body": body}, context)
        (event,) = self.take_events()
        assert (event["message"], event["function_request_id"]) == ("search", context.aws_request_id)
        assert QUERY not in json.dumps(event)
        return response["statusCode"], json.loads(response["body"]), event

    def take_events(self):
        lines = self._log.getvalue().splitlines()
        self._log.seek(0)
        self._log.truncate()
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def servers():
    """Back ends of this module's own, so that Quickwit is one that can be made to fail."""
    with Backends() as backends, patch.dict(os.environ, backends.environment(), TWINRANK_DEADLINE_MS="30000"):
        ingest = Ingest(aws_stores(Settings.from_environment()))
        ingest.put([Document("keys", "Old text: rotate zebra keys, rotate zebra keys.")])
        ingest.put(Document(name, text) for name, text in TEXTS.items())
        yield backends.servers


@pytest.fixture(scope="module")
def wired(servers):
    return aws_stores(Settings.from_environment())


@pytest.fixture
def function(servers, wired, monkeypatch):
    """A new environment, with no memory of faults, whose connections are open."""
    monkeypatch.setattr(app.logger.registered_handler, "stream", log := io.StringIO())
    monkeypatch.setattr(app, "aws_stores", lambda settings: wired)
    app.api.cache_clear()
    function = Function(log)
    function.search(query="another zebra")
    yield function
    for server in servers.values():
        server.heal()
    app.api.cache_clear()


def ranks(reply):
    return [(hit["text"], hit["dense_rank"], hit["bm25_rank"]) for hit in reply["hits"]]


def assert_right(outcome):
    status, reply, event = outcome
    assert (status, reply["degraded"], event["outcome"]) == (200, False, "ok")
    assert ranks(reply) == [(TEXTS["keys"], 1, 1), (TEXTS["zebra"], 2, 2), (TEXTS["tea"], 3, None)]


def assert_lost(outcome, leg, how):
    status, reply, event = outcome
    assert event["zero_result"] is False
    if leg is None:
        assert (status, reply["error"]["code"], event["outcome"]) == (503, "BackendUnavailable", "failed")
        return
    assert (status, reply["degraded"], event["outcome"]) == (200, True, "degraded")
    assert reply["legs"][leg]["status"] == event["legs"][leg]["status"] == how
    assert [hit["text"] for hit in reply["hits"][:2]] == [TEXTS["keys"], TEXTS["zebra"]]
    assert {hit[f"{leg}_rank"] for hit in reply["hits"]} == {None}


@pytest.mark.parametrize("fault", LASTING)
@pytest.mark.parametrize("service", LOST_LEG)
def test_a_lasting_fault_costs_its_leg_or_the_search_until_it_ends(function, servers, service, fault):
    servers[service].fail(fault)
    stalls = fault in STALLS
    outcome = function.search(remaining_ms=1000 if stalls else 60_000)
    assert_lost(outcome, LOST_LEG[service], "timeout" if stalls else "error")
    assert service in json.dumps(outcome[1])
    servers[service].heal()
    assert_right(function.search())


@pytest.mark.parametrize("fault", PASSING)
@pytest.mark.parametrize("service", LOST_LEG)
def test_a_single_fault_goes_unnoticed(function, servers, service, fault):
    servers[service].fail(fault, times=1)
    assert_right(function.search())


def test_resets_of_every_idle_connection_go_unnoticed(function, servers):
    for server in servers.values():
        server.fail("idle-reset")
    assert_right(function.search())


def test_a_failed_split_is_a_failed_leg(function, servers, monkeypatch):
    monkeypatch.setattr(servers["quickwit"].service, "failed_splits", 1)
    assert_lost(function.search(), "bm25", "error")


def test_no_working_leg_is_an_error_on_both_ways_in(function, servers):
    servers["s3vectors"].fail("500")
    servers["quickwit"].fail("refused")
    assert_lost(function.search(), None, "error")
    with pytest.raises(BackendUnavailable):
        app.handler({"query": QUERY}, Context())
    assert [event["outcome"] for event in function.take_events()] == ["failed"]


def test_a_catalog_that_fails_halfway_is_never_guessed_at(function, servers):
    def only_the_layout(reply):
        return reply if b"log_key" in reply[2] else (500, {}, b"{}")

    servers["dynamodb"].fail(only_the_layout)
    assert_lost(function.search(), None, "error")


def test_a_hung_call_is_hedged(function, servers):
    for _ in range(10):
        function.search()
    servers["s3vectors"].fail("hang", times=1)
    assert_right(function.search())


def test_a_dead_backend_stops_costing_the_whole_deadline_and_is_used_again(function, servers):
    servers["quickwit"].fail("hang")
    for _ in range(2):
        assert_lost(function.search(remaining_ms=1000), "bm25", "timeout")
    # Were this search to wait out its 30 seconds, the timer would end the hang with an answer.
    rescue = threading.Timer(10, lambda: (servers["quickwit"].fail("refused"), servers["quickwit"].heal()))
    rescue.start()
    assert_lost(function.search(), "bm25", "timeout")
    rescue.cancel()
    servers["quickwit"].heal()
    outcomes = [function.search() for _ in range(3)]
    assert_right(outcomes[-1])


@pytest.mark.parametrize("fault", STALLS)
def test_abandoned_calls_end_and_log_nothing(function, servers, fault):
    before = set(threading.enumerate())
    for name in ("s3vectors", "quickwit"):
        servers[name].fail(fault)
    assert_lost(function.search(remaining_ms=600), None, "timeout")
    ours = [thread for thread in set(threading.enumerate()) - before if "_serve" not in thread.name]
    for thread in ours:
        thread.join(10)
    assert [thread for thread in ours if thread.is_alive()] == []
    assert function.take_events() == []
