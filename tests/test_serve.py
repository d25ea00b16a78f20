"""The server behind `twinrank serve`: its routes, and whom it refuses."""

import http.client
import json
import signal
import subprocess
import sys

import pytest

from tests.serving import break_leg, running, served_fixture  # noqa: F401
from twinrank.contract import MAX_BODY_BYTES
from twinrank_workbench import cli, judgments
from twinrank_workbench.inspector.backend import pieces
from twinrank_workbench.serve import Server
from twinrank_workbench.targets import open_target

JSON = {"Content-Type": "application/json"}


def send(server, path, body=None, headers=JSON, method="POST"):
    connection = http.client.HTTPConnection(*server.server_address, timeout=20)
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    is_json = content and response.headers.get_content_type() == "application/json"
    return response, json.loads(content) if is_json else content


def test_curl_needs_no_headers_and_its_search_and_click_are_logged(served):
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    response, reply = send(served, "/search", {"query": "rotate keys"}, as_curl)
    assert (response.status, reply["hits"][0]["id"]) == (200, "keys.md#0")
    send(served, "/feedback", {"query_id": reply["query_id"], "id": "keys.md#0"}, as_curl)
    assert [(e["message"], e["query_id"]) for e in served.target.events] == [
        ("search", reply["query_id"]),
        ("feedback", reply["query_id"]),
    ]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/search", b"{", 400),
        ("POST", "/search", b"", 400),
        ("POST", "/search", {"query": " "}, 400),
        ("POST", "/search", {"operation": "delete", "ids": ["keys.md"]}, 400),
        ("POST", "/delete", {"ids": ["keys.md"]}, 404),
        ("POST", "/inspector/search", b"[]", 400),
        ("POST", "/inspector/search", {"operation": "delete", "ids": ["keys.md"]}, 400),
        ("POST", "/inspector/why", {"search": {"operation": "delete"}, "document_id": "keys.md"}, 400),
        ("POST", "/inspector/judge", {"query": "q", "document_id": " ", "relevance": 1}, 400),
        ("GET", "/search", None, 405),
        ("PURGE", "/search", None, 405),
        ("GET", "/inspector/backend.py", None, 404),
        ("GET", "/inspector/../serve.py", None, 404),
    ],
)
def test_a_wrong_request_gets_a_json_error_and_changes_nothing(served, method, path, body, status):
    response, reply = send(served, path, body, method=method)
    assert (response.status, set(reply["error"])) == (status, {"code", "message"})
    assert "keys.md" in send(served, "/documents", {"ids": ["keys.md"]})[1]["documents"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({**JSON, "Host": "rebound.example"}, 403),
        ({**JSON, "Host": "localhost.example"}, 403),
        ({**JSON, "Origin": "https://other.example"}, 403),
        ({**JSON, "Origin": "null"}, 403),
        ({**JSON, "Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Content-Type": "text/plain", "Host": "localhost:8000", "Origin": "http://localhost:8000"}, 415),
        ({**JSON, "Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
    ],
)
def test_only_its_own_page_is_served(served, headers, status):
    response, _ = send(served, "/search", {"query": "keys"}, headers)
    assert response.status == status
    assert len(served.target.events) == (status == 200)
    assert "Access-Control-Allow-Origin" not in response.headers


def test_a_large_body_is_refused_before_it_is_sent_and_when_it_is(served):
    for body, headers in ((None, {"Content-Length": str(10**12)}), (b" " * 20 * MAX_BODY_BYTES, {})):
        response, reply = send(served, "/search", body, headers)
        assert (response.status, reply["error"]["message"]) == (400, f"body: is over {MAX_BODY_BYTES} bytes")
    assert send(served, "/search", None, {"Content-Length": "-1"})[0].status == 411


def test_a_remote_target_is_forwarded_with_its_errors(served, tmp_path, monkeypatch):
    with running(Server(open_target(served.url), tmp_path / "other.csv", 0)) as front:
        assert send(front, "/search", {"query": "refunds"})[1]["hits"][0]["id"] == "refunds.md#0"
        assert send(front, "/inspector/search", {"query": "refunds"})[1]["matched"] == ["refund"]
        assert send(front, "/search", {"query": "x", "profile": "none"})[0].status == 400
        break_leg(monkeypatch, served.target.stores.lexical)
        assert send(front, "/search", {"query": "refunds", "mode": "bm25"})[0].status == 503


def test_overlapping_spans_become_one_mark():
    assert pieces("a KX-10 b", [(2, 4, "kx"), (2, 7, "kx10"), (5, 7, "10")]) == ["a ", "KX-10", " b"]
    assert pieces("ab", [(0, 2, "ab")]) == ["", "ab", ""]
    assert pieces("", []) == [""]


def test_the_pages_searches_stay_out_of_the_log(served):
    _, result = send(served, "/inspector/search", {"query": "rotated zebra"})
    assert result["marks"]["keys.md#0"] == {"title": ["Keys"], "text": ["", "Rotate", " keys monthly."]}
    assert (result["matched"], served.target.events) == (["rotat"], [])


def test_a_file_that_is_not_judgments_is_reported_and_left_alone(served, tmp_path):
    file = tmp_path / "judged.csv"
    file.write_text("name,price\ntea,2\n")
    response, reply = send(served, "/inspector/judge", {"query": "q", "document_id": "d", "relevance": 1})
    assert (response.status, file.read_text()) == (400, "name,price\ntea,2\n")
    assert "line 1" in reply["error"]["message"]
    assert "line 1" in send(served, "/inspector/search", {"query": "keys"})[1]["problem"]
    file.write_text("")
    send(served, "/inspector/judge", {"query": "q", "document_id": "d", "relevance": 1})
    assert judgments.read(file)[0].relevance == {"d": 1}


def test_a_busy_port_is_named(served, capsys):
    port = str(served.server_address[1])
    assert cli.main(["serve", "--target", served.url, "--port", port]) == 2
    assert f"--port {port}" in capsys.readouterr().err


def test_the_command_prints_its_address_and_stops_on_ctrl_c(served, tmp_path):
    command = [
        sys.executable,
        "-m",
        "twinrank_workbench",
        "serve",
        "--port=0",
        "--json",
        "--target",
        served.url,
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            assert open_target(url).call({"query": "refunds"})["hits"][0]["id"] == "refunds.md#0"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()
