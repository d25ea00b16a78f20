"""A client for the HTTP API. Requests are signed with SigV4, by the usual AWS credentials."""

import ipaddress
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack, cast
from urllib.parse import urlsplit

from twinrank import calls, errors
from twinrank.aws import clients, transport
from twinrank.contract import DocumentsReply, FeedbackReply, SearchReply
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured, TwinrankError
from twinrank.models import Json

OPERATIONS = ("search", "feedback", "documents")
_BACKEND = "api"
_REGION = re.compile(r"\.execute-api\.([a-z0-9-]+)\.")


class SearchOptions(TypedDict, total=False):
    """The optional fields of `contract.SearchRequest`."""

    limit: int
    offset: int
    depth: int
    k: float
    weights: dict[str, float]
    mode: Literal["hybrid", "dense", "bm25"]
    filter: Json
    per_document: int
    vector: list[float]
    explain: bool
    profile: str | Json
    boosts: list[Json]
    recency: Json
    rerank: bool
    probe: bool


class Client:
    """Safe to share between threads. Raises `InvalidRequest`, `Misconfigured` or `BackendUnavailable`.

    `region` is needed only behind a custom domain, and then only if it is not your default region.
    `timeout` bounds a whole call, with its `attempts`, in seconds.
    """

    def __init__(
        self, url: str, *, region: str | None = None, timeout: float = 30, attempts: int = 3
    ) -> None:
        try:
            parts = urlsplit(url.strip())
            host, _port = parts.hostname or "", parts.port
        except ValueError as error:
            raise Misconfigured(f"the API's address is malformed: {error}") from None
        self._signed = parts.scheme == "https"
        if not (host and (self._signed or (parts.scheme == "http" and _is_loopback(host)))):
            raise Misconfigured("the API's address must start with https://, or with http:// on loopback")
        if parts.query or parts.fragment or parts.username:
            raise Misconfigured("the API's address takes no user name, query string or fragment")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/search')}"
        named = _REGION.search(host)
        self.region = region or (named[1] if named else None)
        self._timeout = timeout
        self._attempts = attempts

    def search(self, query: str, **options: Unpack[SearchOptions]) -> SearchReply:
        return cast(SearchReply, self.call({"query": query, **options}))

    def feedback(self, query_id: str, id: str) -> FeedbackReply:
        """Record a click on the hit `id` of an earlier search."""
        return cast(FeedbackReply, self.call({"operation": "feedback", "query_id": query_id, "id": id}))

    def documents(self, ids: Sequence[str] = (), *, chunks: bool = False) -> DocumentsReply:
        """Which of these documents are indexed, and by what model and analyser."""
        wanted = [ids] if isinstance(ids, str) else list(ids)
        return cast(DocumentsReply, self.call({"operation": "documents", "ids": wanted, "chunks": chunks}))

    def call(self, payload: Mapping[str, Any]) -> Json:
        """Send a payload in its direct form, where `operation` names the route."""
        fields = dict(payload)
        operation = fields.pop("operation", "search")
        if operation not in OPERATIONS:
            raise InvalidRequest(
                f"operation: the API serves only {', '.join(OPERATIONS)}; for {operation!r}, use the"
                " stack's functions (--target stack:NAME)"
            )
        try:
            body = json.dumps(fields, ensure_ascii=False, allow_nan=False).encode()
        except (TypeError, ValueError) as error:
            raise InvalidRequest(f"request: cannot be sent as JSON: {error}") from None
        attempts = 1 if operation == "feedback" else self._attempts  # a repeat could count a click twice
        with calls.deadline(self._timeout):
            return calls.retry(lambda: self._post(f"{self.url}/{operation}", body), attempts=attempts)

    def _post(self, url: str, body: bytes) -> Json:
        headers: Mapping[str, str] = {"Content-Type": "application/json"}
        if self._signed:
            headers = clients.sign("POST", url, body, headers, "execute-api", self.region)
        response = transport.send(_BACKEND, "POST", url, body, headers)
        try:
            reply = json.loads(response.body)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            if response.status == 200:
                raise BackendUnavailable(_BACKEND, "the reply is not a JSON object", retryable=True)
            reply = {}
        if response.status != 200:
            raise _failure(url, response.status, reply)
        return reply


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _failure(url: str, status: int, reply: Json) -> TwinrankError:
    """The function's own error if it sent one, or else what the gateway in front of it meant."""
    match reply:
        case {"error": {"code": str(code), "message": str(message)}} if status in (400, 500, 503):
            return errors.named(code, message, _BACKEND)
    said = str(reply.get("message") or reply.get("Message") or "")
    if status in (401, 403):
        return Misconfigured(f"{url} refused the request (HTTP {status}): {_refusal(said)}")
    if status == 413:
        return InvalidRequest("request: the body is too large")
    if status == 429 or status >= 500:
        return BackendUnavailable(_BACKEND, f"HTTP {status}", retryable=True, timeout=status == 504)
    return Misconfigured(f"{url} answered HTTP {status}; is this the API's address, with its stage?")


def _refusal(said: str) -> str:
    """The gateway's own words are not passed on: for a bad signature they echo the session token."""
    for sign, advice in (
        ("not authorized", "this identity needs execute-api:Invoke on the API"),
        ("Signature expired", "this machine's clock is wrong"),
        ("Signature not yet current", "this machine's clock is wrong"),
        ("expired", "the AWS credentials have expired; sign in again"),
        ("valid region", "it was signed for another region; pass the API's region"),
        ("security token", "AWS does not know these credentials"),
        ("signature", "the signature does not match; check the secret key"),
        ("Missing Authentication Token", "there is no such route; check the address and its stage"),
    ):
        if sign in said:
            return advice
    return "check the address and its stage, and that this identity has execute-api:Invoke on the API"
