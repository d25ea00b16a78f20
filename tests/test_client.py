"""The Python client and the LangChain retriever, against `twinrank serve`."""

import asyncio
import json

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from langchain_tests.integration_tests import RetrieversIntegrationTests

from tests.serving import break_leg, served_fixture  # noqa: F401
from twinrank.api import ROUTES
from twinrank.aws import transport
from twinrank.client import OPERATIONS, Client, SearchOptions
from twinrank.contract import SearchRequest
from twinrank.errors import BackendUnavailable, InternalError, InvalidRequest, Misconfigured
from twinrank.langchain import TwinrankRetriever

GATEWAY = "https://abc123.execute-api.eu-west-2.amazonaws.com/v1"


class Gateway:
    """Takes the transport's place, so that nothing is sent."""

    def __init__(self):
        self.replies, self.requests = [(200, {})], []

    def __call__(self, _backend, _method, url, body, headers):
        self.requests.append((url, body, {name.lower(): value for name, value in headers.items()}))
        status, reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return transport.Response(
            status, {}, reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        )


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setattr(transport, "send", Gateway())
    return transport.send


def test_it_covers_the_contract():
    assert {"query", *SearchOptions.__annotations__} == set(SearchRequest.model_fields)
    assert tuple(ROUTES) == OPERATIONS


def test_search_click_and_look_up(served):
    client = Client(f"{served.url}/search/")
    reply = client.search("rotate keys 😀", limit=1, filter={"team": "a"})
    assert [hit["id"] for hit in reply["hits"]] == ["keys.md#0"]
    assert client.feedback(reply["query_id"], "keys.md#0") == {"recorded": True}
    assert client.documents(["keys.md", "none"])["documents"] == {"keys.md": {"count": 1}}
    with pytest.raises(InvalidRequest, match="limit"):
        client.search("keys", limit=0)
    with pytest.raises(InvalidRequest, match="JSON"):
        client.search("keys", k=float("nan"))
    with pytest.raises(InvalidRequest, match="stack:NAME"):
        client.call({"operation": "delete"})


def test_the_signature_is_botocores_for_the_region_in_the_address(gateway):
    Client(GATEWAY).search("naïve")
    [(url, body, headers)] = gateway.requests
    assert url == f"{GATEWAY}/search"
    assert "/eu-west-2/execute-api/aws4_request" in headers["authorization"]
    names = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest("POST", url, {name: headers[name] for name in names if name != "host"}, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("testing", "testing"), "execute-api", "eu-west-2")
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert headers["authorization"].endswith(f"Signature={expected}")


def test_a_custom_domain_takes_a_region_and_loopback_is_unsigned(gateway):
    Client("https://search.example.com", region="ap-south-1").search("a")
    Client("http://localhost:3000").search("a")
    signed, local = (headers for _, _, headers in gateway.requests)
    assert "/ap-south-1/" in signed["authorization"]
    assert "authorization" not in local


@pytest.mark.parametrize(
    "url",
    [
        "http://example.com",
        "http://127.0.0.1.example.com",
        "example.com",
        "https://",
        "https://a:b",
        f"{GATEWAY}?a",
    ],
)
def test_an_unsafe_or_malformed_address_is_refused(url):
    with pytest.raises(Misconfigured, match="address"):
        Client(url)


@pytest.mark.parametrize(
    ("status", "reply", "error", "words"),
    [
        (403, {"Message": "User: x is not authorized to perform"}, Misconfigured, "execute-api:Invoke"),
        (403, {"message": "Missing Authentication Token"}, Misconfigured, "no such route"),
        (403, {"message": "The security token included in the request is expired"}, Misconfigured, "expired"),
        (403, {"message": "The request signature we calculated: token SECRET"}, Misconfigured, "secret key"),
        (404, b"<html>", Misconfigured, "HTTP 404"),
        (413, {}, InvalidRequest, "too large"),
        (500, {"error": {"code": "InternalError", "message": "KeyError"}}, InternalError, "KeyError"),
        (200, b"<html>", BackendUnavailable, "not a JSON object"),
        (504, {"message": "Endpoint request timed out"}, BackendUnavailable, "HTTP 504"),
    ],
)
def test_failures_become_our_errors(gateway, status, reply, error, words):
    gateway.replies = [(status, reply)]
    with pytest.raises(error, match=words) as raised:
        Client(GATEWAY, attempts=2).search("a")
    assert "SECRET" not in str(raised.value)
    assert len(gateway.requests) == (2 if error is BackendUnavailable else 1)


def test_a_throttled_search_is_sent_again_but_a_click_is_not(gateway):
    gateway.replies = [(429, {}), (200, {"hits": []}), (503, {})]
    assert Client(GATEWAY).search("a") == {"hits": []}
    with pytest.raises(BackendUnavailable):
        Client(GATEWAY).feedback("id", "a#0")
    assert len(gateway.requests) == 3


class TestStandardRetriever(RetrieversIntegrationTests):
    retriever_constructor = TwinrankRetriever
    retriever_query_example = "rotate keys"

    @pytest.fixture(autouse=True)
    def _serve(self, served):
        self.url = served.url

    @property
    def retriever_constructor_params(self):
        return {"client": Client(self.url)}


def test_a_document_carries_its_metadata_and_ranks(served):
    [document] = TwinrankRetriever(client=Client(served.url), k=1, options={"k": 60}).invoke("rotate keys")
    ours = document.metadata.pop("twinrank")
    assert (document.id, document.page_content) == ("keys.md#0", "Rotate keys monthly.")
    assert document.metadata == {"source": "docs/keys.md", "title": "Keys", "team": "a"}
    assert (ours["score"], ours["query_id"]) == (2 / 61, served.target.events[0]["query_id"])


def test_a_calls_filter_narrows_the_retrievers_own(served):
    retriever = TwinrankRetriever(client=Client(served.url), filter={"team": "a"})
    assert retriever.invoke("keys", filter={"team": "b"}) == []
    found = asyncio.run(retriever.ainvoke("keys", options={"filter": {"document_id": "refunds.md"}}))
    assert [document.id for document in found] == ["refunds.md#0"]
    with pytest.raises(ValueError, match="filters"):
        TwinrankRetriever(client=Client(served.url), filters={"team": "a"})


def test_degraded_results_come_with_a_warning(served, monkeypatch):
    break_leg(monkeypatch, served.target.stores.lexical)
    with pytest.warns(UserWarning, match="degraded"):
        found = TwinrankRetriever(client=Client(served.url)).invoke("keys")
    assert found[0].metadata["twinrank"]["degraded"] is True
