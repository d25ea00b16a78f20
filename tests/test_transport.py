"""The transport and the botocore clients over it, against real sockets."""

import json
import select
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.credentials import Credentials

from standins.server import Refusal, Server
from twinrank.aws import clients, transport
from twinrank.calls import deadline
from twinrank.errors import BackendUnavailable, Misconfigured


class Recorder:
    def __init__(self):
        self.reply = 200, {}, b'{"Responses": {}}'
        self.requests = []

    def handle(self, *request):
        self.requests.append(request)
        return self.reply


@pytest.fixture(autouse=True)
def fresh_pools():
    transport._pools.cache_clear()


@pytest.fixture
def server(monkeypatch):
    with Server(Recorder()) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        yield started


def post(url, body=b"{}", **options):
    return transport.send("thing", "POST", url, body, {}, **options)


def failure(call, *args, **options):
    with pytest.raises(BackendUnavailable) as caught:
        call(*args, **options)
    return caught.value


def test_calls_share_one_connection_and_large_bodies_arrive_whole(server):
    body = bytes(range(256)) * 4000
    assert [post(server.url, body).status for _ in range(3)] == [200] * 3
    assert len(server.connections) == 1
    assert server.service.requests[-1][3] == body


@pytest.mark.parametrize("fault", ["hang", "trickle"])
def test_the_deadline_ends_the_whole_exchange(server, fault):
    server.fail(fault)
    with deadline(0.2):
        error = failure(post, server.url)
    assert (error.backend, error.timeout, error.retryable) == ("thing", True, True)


def test_the_deadline_ends_an_upload_that_nobody_reads():
    with socket.create_server(("127.0.0.1", 0)) as deaf, deadline(0.2):
        assert failure(post, f"http://127.0.0.1:{deaf.getsockname()[1]}", bytes(30_000_000)).timeout


def test_the_deadline_ends_a_handshake_that_nobody_answers():
    with socket.create_server(("127.0.0.1", 0)) as deaf, deadline(0.3):
        assert failure(post, f"https://127.0.0.1:{deaf.getsockname()[1]}").timeout


def test_nothing_is_sent_after_the_deadline(server):
    with deadline(0):
        assert failure(post, server.url).timeout
    assert server.calls == 0


@pytest.mark.parametrize("fault", ["refused", "reset", "cut"])
def test_a_broken_connection_may_be_retried(server, fault):
    server.fail(fault)
    error = failure(post, server.url)
    assert (error.retryable, error.timeout) == (True, False)
    server.heal()
    assert post(server.url).status == 200


def test_one_retry_gets_past_a_pool_of_stale_connections(server):
    server.delay = 0.1
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(post, [server.url] * 4))
    server.heal()
    server.fail("idle-reset")
    assert failure(post, server.url).retryable
    assert post(server.url).status == 200


def test_a_long_idle_connection_is_not_used(server, monkeypatch):
    post(server.url)
    server.fail("idle-reset")
    monkeypatch.setattr(transport, "IDLE_SECONDS", 0)
    assert post(server.url).status == 200


def test_a_redirect_is_not_followed(server):
    server.service.reply = 307, {"location": f"{server.url}/elsewhere"}, b""
    assert (post(server.url).status, server.calls) == (307, 1)


def test_proxy_variables_are_honoured(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"ann:p%40ss@127.0.0.1:{server.port}")
    monkeypatch.setenv("no_proxy", "direct.invalid")
    post("http://quickwit.invalid:7280/search")
    ((_, path, headers, _),) = server.service.requests
    assert (path, headers["proxy-authorization"]) == (
        "http://quickwit.invalid:7280/search",
        "Basic YW5uOnBAc3M=",
    )
    assert transport._proxy("http", "direct.invalid:7280") is None


@pytest.fixture
def tls(tmp_path):
    """The port of a server certified as localhost, and the bundle of its private authority."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"Responses": {}}')

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "quickwit.invalid").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port, str(tmp_path / "ca.pem")
        server.shutdown()


def test_tls_checks_the_authority_and_the_name(tls):
    port, bundle = tls
    assert post(f"https://localhost:{port}", ca_bundle=bundle).body == b'{"Responses": {}}'
    for error in (
        failure(post, f"https://localhost:{port}"),
        failure(post, f"https://127.0.0.1:{port}", ca_bundle=bundle),
    ):
        assert (error.reason, error.retryable) == ("TLS certificate not trusted", False)
    with pytest.raises(Misconfigured, match=r"CA bundle .*absent"):
        post(f"https://localhost:{port}", ca_bundle=f"{bundle}.absent")


def test_tls_goes_through_a_proxy_s_tunnel(tls, monkeypatch):
    def tunnel():
        with proxy.accept()[0] as near, socket.create_connection(("127.0.0.1", tls[0])) as far:
            asked.append(near.recv(4096).split()[:2])
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if ready is near else near).sendall(data)

    asked = []
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=tunnel, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "localhost")
        assert post("https://quickwit.invalid/", ca_bundle=tls[1]).status == 200
    assert asked == [[b"CONNECT", b"quickwit.invalid:443"]]


def read_rows():
    return clients.Client("dynamodb").call("batch_get_item", RequestItems={})


def test_aws_clients_trust_aws_ca_bundle(tls, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://localhost:{tls[0]}")
    monkeypatch.setenv("AWS_CA_BUNDLE", tls[1])
    assert read_rows()["Responses"] == {}


@pytest.mark.parametrize(
    "body", [b"<html>Sign in</html>", b'{"Responses": {"t": [', b"{}", b"", b"[]", b"\xff"]
)
def test_a_success_without_its_content_is_a_failure(server, body):
    server.service.reply = 200, {}, body
    assert failure(read_rows).reason == "malformed reply"


@pytest.mark.parametrize(
    ("service", "operation", "params"),
    [
        ("dynamodb", "batch_get_item", {"RequestItems": {"t": {"Keys": [{"pk": {"S": "語"}}]}}}),
        (
            "s3vectors",
            "query_vectors",
            {"topK": 1, "queryVector": {"float32": [0.1, 1e-9]}, "filter": {"a": 1}},
        ),
        ("s3vectors", "put_vectors", {"vectors": [{"key": "k", "data": {"float32": [1.0]}, "metadata": {}}]}),
    ],
)
def test_the_short_cut_sends_and_reads_what_botocore_would(server, monkeypatch, service, operation, params):
    content = {
        "batch_get_item": {"Responses": {"t": [{"pk": {"S": "語"}}]}, "UnprocessedKeys": {}},
        "query_vectors": {"vectors": [{"key": "k", "distance": 0.5}], "distanceMetric": "cosine"},
    }.get(operation, {})
    server.service.reply = 200, {}, json.dumps(content).encode()
    client = clients.Client(service)
    ours = client.call(operation, **params)
    monkeypatch.setattr(clients, "_PLAIN", set())
    assert ours == client.call(operation, **params)
    short, long = (
        (path, json.loads(body), headers["content-type"], headers.get("x-amz-target"), set(headers))
        for _, path, headers, body in server.service.requests
    )
    assert short == long


def test_a_call_that_a_mock_answers_is_not_also_sent(server):
    """This is the hook by which moto's `mock_aws` answers."""
    client, answer = clients.Client("dynamodb"), clients._Body(b'{"Responses": {"mock": []}}')
    client.raw.meta.events.register("before-send", lambda **_: AWSResponse("", 200, {}, answer))
    assert client.call("batch_get_item", RequestItems={})["Responses"] == {"mock": []}
    assert server.calls == 0


def test_a_write_is_not_confirmed_by_a_proxy_page(server):
    server.fail("html")
    assert failure(clients.Client("s3vectors").call, "delete_vectors", keys=["a"]).retryable


@pytest.mark.parametrize(
    ("status", "code", "reason", "retryable"),
    [
        (400, "ValidationException", "ValidationException (HTTP 400)", False),
        (400, "ThrottlingException", "ThrottlingException (HTTP 400)", True),
        (403, "AccessDeniedException", "AccessDeniedException (HTTP 403)", False),
        (429, "TooManyRequestsException", "TooManyRequestsException (HTTP 429)", True),
        (503, "door code 7731", "HTTP 503", True),
    ],
)
def test_an_error_is_one_attempt_and_never_echoes_the_service(server, status, code, reason, retryable):
    server.service.reply = Refusal("door code 7731", code, status).reply
    error = failure(clients.Client("s3vectors").call, "get_index")
    assert (str(error), error.retryable, server.calls) == (f"s3vectors: {reason}", retryable, 1)
    assert error.detail == "door code 7731"


@pytest.mark.parametrize("body", [b"<html><body>Bad gateway</body></html>", b"[1]", b"\xff"])
def test_an_error_page_is_reported_by_its_status(server, body):
    server.service.reply = 502, {}, body
    assert failure(read_rows).reason == "HTTP 502"


@pytest.mark.parametrize("service", ["execute-api", "vpc-lattice-svcs"])
def test_signatures_from_many_threads_agree_with_botocore(service):
    def check(number):
        url, body = (
            f"http://qw.invalid:7280/api/v1/i/ingest?commit=force&n={number}",
            json.dumps(number).encode(),
        )
        headers = clients.sign("POST", url, body, {"content-type": "application/json"}, service)
        signature = headers.pop("Authorization").rpartition("=")[2]
        request = AWSRequest("POST", url, headers, body)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials("testing", "testing"), service, "us-east-1")
        expected = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        assert signature == expected
        return headers["x-amz-content-sha256"] == "UNSIGNED-PAYLOAD"

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(check, range(40))) == {service == "vpc-lattice-svcs"}
