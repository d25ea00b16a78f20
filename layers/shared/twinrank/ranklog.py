"""The rank log: one Powertools event for each search or click, and the metrics of a search.

By default it holds no query text, filter values or document text.
"""

import base64
import hmac
import json
import logging
import unicodedata
import zlib
from pathlib import Path
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit
from pydantic_core import to_json

from twinrank import filters, kinds
from twinrank.contract import FeedbackRequest, Fused
from twinrank.errors import TwinrankError
from twinrank.models import Json
from twinrank.search import Search

VERSION = 1
SERVICE = "twinrank"
PLAIN_BYTES = 200_000  # Lambda may split a line of over 256 KB
PLAIN_WHEN_PACKED = 20


class RankLog:
    """Call it from the thread that serves the request, so that the event carries that request's id."""

    def __init__(
        self, logger: Logger | logging.Logger, *, query_text: bool = False, metrics: bool = False
    ) -> None:
        self._logger = logger
        self._query_text = query_text
        self._metrics = metrics

    @classmethod
    def to_file(cls, path: Path, *, query_text: bool = False) -> "RankLog":
        handler = logging.FileHandler(path, encoding="utf-8", delay=True)
        handler.setFormatter(formatter(service=SERVICE))
        logger = logging.Logger(SERVICE)  # unregistered, as each folder has its own
        logger.addHandler(handler)
        return cls(logger, query_text=query_text)

    def search(
        self, query_id: str, search: Search, fused: list[Fused], ms: float, error: TwinrankError | None = None
    ) -> None:
        query, settings = search.request.query, search.settings()
        degraded = search.degraded and not error
        # Scalars go first: Logs Insights discovers only an event's first 200 fields.
        event = {
            "log_version": VERSION,
            "query_id": query_id,
            "outcome": "failed" if error else "degraded" if degraded else "ok",
            "degraded": degraded,
            "zero_result": not (fused or degraded or error),
            "ms": ms,
            "query_hash": query_hash(search.layout.log_key, query) if search.layout else None,
            "query_shape": {
                "characters": len(query),
                "words": len(query.split()),
                "kind": kinds.classify(query),
            },
            "query": query if self._query_text else None,
            "filter_keys": sorted({leaf.key for leaf in filters.leaves(search.filter)}),
            "limit": search.request.limit,
            "offset": search.request.offset,
            "returned": len(search.page),
            "profile": settings.get("profile") or "default",
            "error": error and {"code": type(error).__name__, "message": str(error)},
            "legs": search.legs,
            "rerank": search.rerank,
            "settings": settings,
            **_packed(fused),
        }
        self._logger.info("probe" if search.request.probe else "search", extra=event)
        if self._metrics and not search.request.probe:
            self._emit_metrics(event)

    def feedback(self, click: FeedbackRequest) -> None:
        self._logger.info(
            "feedback", extra={"log_version": VERSION, "query_id": click.query_id, "id": click.id}
        )

    def _emit_metrics(self, event: Json) -> None:
        metrics = EphemeralMetrics(namespace=SERVICE, service=getattr(self._logger, "service", SERVICE))
        metrics.add_metric("Latency", MetricUnit.Milliseconds, event["ms"])
        for leg, report in event["legs"].items():
            if report["status"] != "skipped":
                metrics.add_metric(f"{leg.title()}Latency", MetricUnit.Milliseconds, report["ms"])
        metrics.add_metric("ZeroResult", MetricUnit.Count, int(event["zero_result"]))
        metrics.add_metric("Degraded", MetricUnit.Count, int(event["degraded"]))
        metrics.add_metric("Failed", MetricUnit.Count, int(event["outcome"] == "failed"))
        metrics.flush_metrics()


def formatter(**keys: Any) -> LambdaPowertoolsFormatter:
    return LambdaPowertoolsFormatter(json_serializer=_serialise, use_rfc3339=True, utc=True, **keys)


def _serialise(event: object) -> str:
    return to_json(event, fallback=str).decode()  # several times faster than `json` on a hundred scores


def query_hash(key: str, query: str) -> str:
    """Equal for queries that differ only in case and spacing. Without the key, it cannot be guessed at."""
    normal = " ".join(unicodedata.normalize("NFKC", query).casefold().split())
    return hmac.new(key.encode(), normal.encode(), "sha256").hexdigest()[:24]


def candidates(event: Json) -> list[Json]:
    """Every fused candidate of a logged search."""
    found: list[Json] = event.get("candidates", [])
    if "candidates_packed" in event:
        found = json.loads(zlib.decompress(base64.b64decode(event["candidates_packed"])))
    return found


def _packed(fused: list[Fused]) -> dict[str, Any]:
    """A list too long for one line is compressed whole, and its head also stays readable."""
    names = "".join([entry["id"] + entry["document_id"] + entry["source"] for entry in fused])
    if len(names.encode()) + 250 * len(fused) <= PLAIN_BYTES:
        return {"candidates": fused}
    packed = base64.b64encode(zlib.compress(to_json(fused))).decode()
    return {"candidates_packed": packed, "candidates": fused[:PLAIN_WHEN_PACKED]}
