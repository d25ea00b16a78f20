"""The search function's handler, as API Gateway and Step Functions call it."""

import base64
import io
import json
from types import SimpleNamespace

import pytest

from functions.search import app
from tests.support import Context
from twinrank import invocation, replies
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.ingest import Ingest
from twinrank.models import Document


@pytest.fixture
def logged(monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(app.logger.registered_handler, "stream", stream)
    return lambda: [json.loads(line) for line in stream.getvalue().splitlines()]


@pytest.fixture
def invoke(aws_stores, logged):
    Ingest(aws_stores).put(
        [Document("keys.md", "Rotate keys monthly"), Document("tea.md", "Brew tea gently")]
    )
    app.api.cache_clear()
    yield lambda event, **context: app.handler(event, Context(**context))
    app.api.cache_clear()


def post(body, path="/search", method="POST", encoded=False):
    return {
        "httpMethod": method,
        "path": path,
        "body": body,
        "isBase64Encoded": encoded,
        "requestContext": {},
    }


def test_both_kinds_of_event_give_the_same_hits(invoke):
    hits = invoke({"query": "keys"})["hits"]
    assert hits[0]["id"] == "keys.md#0"
    body = '\ufeff{"query": "keys"}'
    for event in (post(body), post(base64.b64encode(body.encode()).decode(), "/base/search", encoded=True)):
        response = invoke(event)
        assert (response["statusCode"], json.loads(response["body"])["hits"]) == (200, hits)


def test_http_errors_name_their_cause(invoke):
    for event, status, code, cause in [
        (post('{"query": '), 400, "InvalidRequest", "not JSON"),
        (post(None), 400, "InvalidRequest", "not JSON"),
        (post("[]"), 400, "InvalidRequest", "JSON object"),
        (post("[" * 100_000), 400, "InvalidRequest", "nesting"),
        (post(" " * 300_000), 400, "InvalidRequest", "over 262144 bytes"),
        (post("a", encoded=True), 400, "InvalidRequest", "base64"),
        (post({"query": "a"}), 400, "InvalidRequest", "a string that holds the JSON"),
        (post('{"query": "a", "filter": {"n": {"$gt": 1}, "n": 2}}'), 400, "InvalidRequest", "given twice"),
        (post('{"query": "\\u200b \\u0000"}'), 400, "InvalidRequest", "query: is blank"),
        (post('{"query": "a", "filter": {"n": {"\\ud800": 1}}}'), 400, "InvalidRequest", r"'\ud800'"),
        (post('{"query": "a", "operation": "delete"}'), 400, "InvalidRequest", "operation: unknown field"),
        (post("{}", "/other"), 404, "NotFound", "/search"),
        (post("{}", method="GET"), 405, "MethodNotAllowed", "POST"),
    ]:
        response = invoke(event)
        error = json.loads(response["body"])["error"]
        assert (response["statusCode"], error["code"]) == (status, code)
        assert cause in error["message"]


def test_a_direct_call_raises_the_two_names_that_retry_tells_apart(invoke):
    for payload in ({}, "keys", None, {"operation": "delete"}, {"query": "a", "max_reply_bytes": 1}):
        with pytest.raises(InvalidRequest):
            invoke(payload)
    with pytest.raises(BackendUnavailable):
        invoke({"query": "keys"}, remaining_ms=100)
    assert invoke(post('{"query": "keys"}'), remaining_ms=100)["statusCode"] == 503


def test_a_missing_setting_is_named(invoke, monkeypatch):
    monkeypatch.setenv("TWINRANK_QUICKWIT_URL", "")
    with pytest.raises(Misconfigured, match="TWINRANK_QUICKWIT_URL"):
        invoke({"query": "keys"})
    assert "TWINRANK_QUICKWIT_URL" in invoke(post('{"query": "keys"}'))["body"]


def test_a_search_logs_one_event_under_its_request_id_and_its_metrics(invoke, logged, capsys):
    reply = invoke({"query": "qqzzxx", "mode": "bm25"}, aws_request_id="seven")
    (event,) = logged()
    assert (event["query_id"], event["function_request_id"]) == (reply["query_id"], "seven")
    metrics = json.loads(capsys.readouterr().out)
    names = {metric["Name"] for metric in metrics["_aws"]["CloudWatchMetrics"][0]["Metrics"]}
    assert names == {"Latency", "Bm25Latency", "ZeroResult", "Degraded", "Failed"}
    assert (metrics["ZeroResult"], metrics["Degraded"]) == ([1], [0])


def test_a_probe_is_logged_apart_from_traffic(invoke, logged, capsys):
    invoke({"query": "keys", "probe": True})
    assert [event["message"] for event in logged()] == ["probe"]
    assert capsys.readouterr().out == ""


def test_a_click_is_logged_in_both_forms(invoke, logged):
    click = {"query_id": "abc-1", "id": "keys.md#0"}
    assert invoke(click) == invoke({"operation": "feedback", **click}) == {"recorded": True}
    assert invoke(post(json.dumps(click), "/feedback"))["statusCode"] == 200
    assert [(event["message"], event["id"]) for event in logged()] == [("feedback", "keys.md#0")] * 3


def test_a_direct_reply_fits_step_functions_and_says_so(invoke, aws_stores):
    Ingest(aws_stores, split=False).put(Document(f"d{n}", "walrus 語 " * 1000) for n in range(30))
    request = {"query": "walrus", "limit": 30, "explain": True}
    whole = invoke({**request, "max_reply_bytes": replies.LAMBDA_BYTES})
    reply = invoke(request)
    assert "truncated" not in whole
    assert len(json.dumps(reply)) <= 256 * 1024
    assert reply["truncated"]
    assert 10 < len(reply["hits"]) < 30
    assert reply["hits"] == whole["hits"][: len(reply["hits"])]
    assert f"offset {len(reply['hits'])}" in reply["notices"][-1]["message"]
    few = invoke({**request, "limit": 2})
    assert (few["hits"], few["explain"]["fused"]) == (whole["hits"][:2], whole["explain"]["fused"])


def test_one_huge_hit_loses_the_end_of_its_text():
    reply = replies.fit({"hits": [{"rank": 1, "text": "語" * 9000}]}, 10_000)
    assert len(json.dumps(reply)) <= 10_000
    assert len(reply["hits"][0]["text"]) > 1000


def test_a_documents_reply_fits_too_and_says_so(invoke, aws_stores, monkeypatch):
    Ingest(aws_stores, split=False).put(Document(f"d{n}", "walrus 語 " * 1000) for n in range(30))
    request = {"operation": "documents", "ids": [f"d{n}" for n in range(30)], "chunks": True}
    assert "truncated" not in invoke({**request, "max_reply_bytes": replies.LAMBDA_BYTES})
    reply = invoke(request)
    assert 230 * 1024 < len(json.dumps(reply)) <= 256 * 1024
    assert reply["truncated"]
    assert [document["count"] for document in reply["documents"].values()] == [1] * 30
    monkeypatch.setattr("twinrank.api.MOST_CHUNKS", 2)
    assert invoke(request)["truncated"]


def test_an_http_reply_fits_lambda_once_it_is_escaped():
    hits = [{"rank": rank, "text": '"' * 10_000} for rank in range(1, 400)]
    response = invocation.respond(post("{}"), lambda: SimpleNamespace(call=lambda payload: {"hits": hits}))
    assert len(json.dumps(response)) <= 6 * 2**20
    assert json.loads(response["body"])["truncated"]
