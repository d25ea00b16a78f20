"""Calls to a Quickwit server: plain, by TLS, or signed for an IAM front."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json, to_json

from twinrank.aws import clients, transport
from twinrank.errors import BackendUnavailable
from twinrank.models import Finding, Json
from twinrank.settings import Settings

BACKEND = "quickwit"
OLDEST = (0, 9)  # before it, the reply to an ingest does not report rejected documents
BY_SCORE = {"_score": {"order": "desc"}}  # Quickwit computes no scores unless it sorts by them
NOT_FOUND = "HTTP 404"

_FIXES = {
    "HTTP 401": "Set TWINRANK_QUICKWIT_SIGV4_SERVICE, and allow this role to call the front.",
    "HTTP 403": "Set TWINRANK_QUICKWIT_SIGV4_SERVICE, and allow this role to call the front.",
    NOT_FOUND: "TWINRANK_QUICKWIT_URL must be the server's address, without /api/v1.",
}
_REACH = "Check TWINRANK_QUICKWIT_URL, the security groups, and for a private CA TWINRANK_QUICKWIT_CA_BUNDLE."


class Connection:
    def __init__(self, settings: Settings, url: str = "") -> None:
        settings.require("quickwit_url")
        self.url = (url or settings.quickwit_url).rstrip("/")
        self._settings = settings

    def call(self, method: str, path: str, body: bytes | None = None) -> Any:
        """One attempt. The server's words may quote a query or a document, so they go in `detail` only."""
        url, headers = f"{self.url}/api/v1/{path}", {"content-type": "application/json"}
        if service := self._settings.quickwit_sigv4_service:
            headers = clients.sign(method, url, body, headers, service)
        reply = transport.send(
            BACKEND, method, url, body, headers, ca_bundle=self._settings.quickwit_ca_bundle
        )
        if reply.status != 200:
            raise BackendUnavailable(
                BACKEND,
                f"HTTP {reply.status}",
                retryable=reply.status in (408, 429) or reply.status >= 500,
                timeout=reply.status in (408, 504),
                detail=reply.body[:500].decode(errors="replace"),
            )
        with understood():
            return from_json(reply.body, cache_strings="keys")

    def search(
        self, index: str, should: Sequence[Json], allowed: Json | None, limit: int, *ties: Json
    ) -> list[tuple[Json, float]]:
        """The stored fields and score of the best documents that match any of `should`."""
        # Beside a filter, bare `should` clauses would be optional.
        query = {"must": [any_of(should)], "filter": [allowed] if allowed else []}
        body = {"size": limit, "track_total_hits": False, "sort": [BY_SCORE, *ties], "query": {"bool": query}}
        reply = self.call(
            "POST", f"_elastic/{index}/_search?allow_partial_search_results=false", to_json(body)
        )
        with understood():
            if reply["_shards"]["failed"] or reply["timed_out"]:
                raise BackendUnavailable(BACKEND, "a split failed", retryable=True)
            return [(hit["_source"], float(hit["sort"][0])) for hit in reply["hits"]["hits"]]

    def config(self, index: str) -> Json | None:
        """The index's configuration with defaults filled in, or None if there is no such index."""
        try:
            reply = self.call("GET", f"indexes/{index}")
        except BackendUnavailable as error:
            if error.reason == NOT_FOUND:
                return None
            raise
        with understood():
            return dict(reply["index_config"])

    def describe(self, index: str) -> tuple[int, int]:
        """How many documents can be searched, and in how many splits."""
        reply = self.call("GET", f"indexes/{index}/describe")
        with understood():
            return int(reply["num_published_docs"]), int(reply["num_published_splits"])

    def check(self) -> Finding:
        try:
            reply = self.call("GET", "version")
            with understood():
                version = reply["build"]["cargo_pkg_version"]
                recent = tuple(map(int, version.split(".")[:2])) >= OLDEST
        except BackendUnavailable as error:
            message = f"{self.url}: {error.reason} {error.detail}".strip()
            return Finding("Quickwit server", False, message, _FIXES.get(error.reason, _REACH))
        fix = "" if recent else "Upgrade Quickwit to 0.9 or later."
        return Finding("Quickwit server", recent, f"{self.url} runs version {version}", fix)


@contextmanager
def understood() -> Iterator[None]:
    """A reply of the wrong shape, such as a proxy's page, is a failure of the backend."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BackendUnavailable(BACKEND, "unreadable reply", retryable=True) from None


def all_of(parts: Sequence[Json]) -> Json:
    return {"bool": {"filter": parts}}


def any_of(parts: Sequence[Json]) -> Json:
    return {"bool": {"should": parts}}


def without(part: Json) -> Json:
    return {"bool": {"must_not": [part]}}


def ranks_by_bm25(field: Json) -> bool:
    """Without these two, Quickwit takes every frequency and length as 1, and says nothing."""
    return field.get("record") in ("freq", "position") and bool(field.get("fieldnorms"))
