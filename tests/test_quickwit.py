"""The Quickwit adapter: what it sends, how it gets there, and what it makes of bad replies."""

import json
import ssl
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from standins.quickwit import QuickwitStandIn
from standins.server import Server
from tests.chunks import add, chunk, names, words
from tests.quickwit_recording import RECORDING, converse
from twinrank.aws import quickwit
from twinrank.aws.quickwit import Quickwit, index_config
from twinrank.aws.quickwit_http import Connection
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank.models import Scope
from twinrank.settings import Settings


@pytest.fixture
def server():
    with Server(QuickwitStandIn()) as started:
        yield started


@pytest.fixture
def store(server):
    store = Quickwit(Settings(quickwit_url=server.url))
    store.create("index")
    return store


def search(store, text="tea"):
    return names(store.search("index", words(text), Scope(), 100))


def round_trip(store):
    store.create("index")
    add(store, "index", [chunk("a")])
    found = search(store)
    store.drop("index")
    return found


def assert_within(ours, real, where):
    """The stand-in may leave fields out and word its errors differently, and nothing else."""
    if isinstance(ours, dict):
        assert ours.keys() <= real.keys(), where
        for name in ours.keys() - {"message", "error"}:
            assert_within(ours[name], real[name], f"{where} {name}")
    elif isinstance(ours, list):
        assert len(ours) == len(real), where
        for mine, theirs in zip(ours, real, strict=True):
            assert_within(mine, theirs, where)
    else:
        assert ours == (pytest.approx(real, rel=1e-5) if isinstance(real, float) else real), where


def test_the_stand_in_answers_as_the_real_server_did(server):
    recorded = [json.loads(line) for line in RECORDING.read_text().splitlines()]
    exchanges = converse(server.url)
    assert [e["request"] for e in exchanges] == [e["request"] for e in recorded], "record it again"
    for ours, real in zip(exchanges, recorded, strict=True):
        if ours["request"][0] == "DELETE" and ours["status"] == 200:
            real["reply"] = []  # the names of the split files
        assert_within(ours, real, ours["request"])


def test_a_failed_split_is_an_error(server, store):
    add(store, "index", [chunk("a")])
    server.service.failed_splits = 1
    with pytest.raises(BackendUnavailable, match="HTTP 500"):
        search(store)


def test_a_partial_reply_is_an_error_even_if_a_proxy_drops_our_option(server, store):
    server.fail(lambda reply: (200, {}, reply[2].replace(b'"failed": 0', b'"failed": 1')))
    with pytest.raises(BackendUnavailable, match="split failed"):
        search(store)


@pytest.mark.parametrize("fault", ["429", "500", "html", "html-502", "empty", "truncated", "reset"])
def test_a_bad_reply_is_a_failure_worth_retrying(server, store, fault):
    server.fail(fault)
    for call in search, lambda store: add(store, "index", [chunk("a")]), lambda store: store.count("index"):
        with pytest.raises(BackendUnavailable) as raised:
            call(store)
        assert (raised.value.backend, raised.value.retryable) == ("quickwit", True)


def test_the_servers_words_stay_out_of_the_message(server, store):
    server.fail(lambda reply: (400, {}, b'{"message": "cannot parse secret"}'))
    with pytest.raises(BackendUnavailable) as raised:
        search(store, "secret")
    assert (str(raised.value), raised.value.retryable) == ("quickwit: HTTP 400", False)
    assert "secret" in raised.value.detail


def test_rejects_inside_a_200_are_a_failure(aws_stores, aws_env):
    store, index = aws_stores.lexical, aws_stores.lexical.prefix
    config = index_config(index)
    config["doc_mapping"]["field_mappings"] = config["doc_mapping"]["field_mappings"][1:]
    Connection(Settings.from_environment(aws_env)).call("POST", "indexes", json.dumps(config).encode())
    with pytest.raises(BackendUnavailable, match="rejected 2 of 2") as raised:
        add(store, index, [chunk("a"), chunk("b")])
    assert "body" in raised.value.detail


def test_writes_are_batched_by_bytes_and_go_to_the_ingest_address(server, monkeypatch):
    monkeypatch.setattr(quickwit, "BATCH_BYTES", 10_000)
    with Server(server.service) as indexer:
        store = Quickwit(Settings(quickwit_url=server.url, quickwit_ingest_url=indexer.url + "/"))
        store.create("index")
        store.add("index", [chunk(f"d{n}", "東" * 1000) for n in range(5)], [{"body": ["tea"]}] * 5)
        assert (indexer.operations["api/v1/index/ingest"], server.calls) == (3, 0)
    assert len(search(store)) == 5


def test_losing_the_race_to_create_is_no_error(server, store):
    server.fail(lambda reply: (404, {}, b"{}"), times=1)
    store.create("index")
    assert server.operations["api/v1/indexes"] == 2


@pytest.mark.parametrize(
    ("field", "named"), [("chunk_v9", "format chunk_v9"), ("text", "not made by twinrank")]
)
def test_another_format_is_refused_by_name(server, store, field, named):
    server.service.indexes["index"].config["doc_mapping"]["field_mappings"][-1]["name"] = field
    with pytest.raises(Misconfigured, match=named):
        store.create("index")


def test_check_names_each_fault_and_its_fix(server, store):
    def failed():
        return {found.check: found.message for found in store.check("index") if not found.ok and found.fix}

    config = server.service.indexes["index"].config
    config["doc_mapping"]["field_mappings"][0]["fieldnorms"] = False
    config["indexing_settings"]["merge_policy"]["maturation_period"] = "2days"
    assert "body" in failed()["Quickwit scoring"]
    assert "maturation_period" in failed()["Quickwit merging"]
    server.service.version = "0.8.2"
    assert "0.8.2" in failed()["Quickwit server"]
    server.fail("refused")
    assert server.url in failed()["Quickwit server"]


class IamFront(QuickwitStandIn):
    """Checks each signature with botocore, which did not make it."""

    def handle(self, method, path, headers, body):
        authorization = headers.get("authorization", "")
        signed = authorization.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        if "host" in signed:
            request = AWSRequest(
                method, f"http://{headers['host']}{path}", {n: headers[n] for n in signed}, body
            )
            request.context["timestamp"] = headers["x-amz-date"]
            auth = SigV4Auth(Credentials("testing", "testing"), "execute-api", "us-east-1")
            signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
            if authorization.endswith(signature):
                return super().handle(method, path.removeprefix("/stage"), headers, body)
        return 403, {}, b'{"message": "Forbidden"}'


def test_sigv4_gets_through_an_iam_front():
    with Server(IamFront()) as front:
        settings = Settings(quickwit_url=f"{front.url}/stage")
        assert "SIGV4" in Quickwit(settings).check("index")[0].fix
        assert round_trip(Quickwit(replace(settings, quickwit_sigv4_service="execute-api"))) == ["a"]


@contextmanager
def tls_server(authority):
    service = QuickwitStandIn()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, _, reply = service.handle(self.command, self.path, {}, body)
            self.send_response_only(status)
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST = do_DELETE = answer

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_tls_trusts_a_private_authority_only_when_told_to(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with tls_server(authority) as url:
        with pytest.raises(BackendUnavailable, match="certificate"):
            round_trip(Quickwit(Settings(quickwit_url=url)))
        assert round_trip(
            Quickwit(Settings(quickwit_url=url, quickwit_ca_bundle=str(tmp_path / "ca.pem")))
        ) == ["a"]
