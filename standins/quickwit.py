"""A stand-in for Quickwit 0.9, held by the tests to exchanges recorded from the real server.

It is Quickwit once merges have settled: each index is one split, and an ingest is searchable at once.
"""

import heapq
import json
import re
import threading
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from standins.quickwit_index import Index, Refused

Json = dict[str, Any]

MAX_INGEST_BYTES = 10 * 1024 * 1024
MAX_BODY_BYTES = 1024 * 1024


class QuickwitStandIn:
    def __init__(self) -> None:
        self.indexes: dict[str, Index] = {}
        self.version = "0.9.0"
        self.failed_splits = 0  # set it to make that many further splits fail in every search
        self._dropped: set[str] = set()
        self._lock = threading.Lock()

    def handle(
        self, method: str, path: str, headers: dict[str, str], body: bytes
    ) -> tuple[int, dict[str, str], bytes]:
        url = urlsplit(path)
        try:
            if len(body) > (MAX_INGEST_BYTES if url.path.endswith("/ingest") else MAX_BODY_BYTES):
                raise Refused(413, "The request payload is too large")
            with self._lock:
                status, reply = 200, self._route(method, url.path, dict(parse_qsl(url.query)), body)
        except Refused as refusal:
            status, message = refusal.args
            elastic = "/_elastic/" in path and status != 413
            reply = {"status": status, "error": {"reason": message}} if elastic else {"message": message}
        except (ValueError, LookupError, TypeError) as error:
            status, reply = 400, {"message": f"Request body deserialize error: {error!r}"}
        return status, {"content-type": "application/json"}, json.dumps(reply).encode()

    def _route(self, method: str, path: str, options: dict[str, str], body: bytes) -> Any:
        match method, path.split("/")[1:]:
            case "GET", ["api", "v1", "version"]:
                return {"build": {"cargo_pkg_version": self.version}}
            case "POST", ["api", "v1", "indexes"]:
                return self._create(json.loads(body))
            case "GET", ["api", "v1", "indexes", name]:
                return {"index_config": self._index(name).config}
            case "GET", ["api", "v1", "indexes", name, "describe"]:
                count = len(self._index(name).stored)
                return {"num_published_docs": count, "num_published_splits": min(count, 1)}
            case "DELETE", ["api", "v1", "indexes", name]:
                self._index(name)
                del self.indexes[name]
                self._dropped.add(name)
                return []
            case "POST", ["api", "v1", name, "ingest"] if name in self._dropped:
                self._dropped.remove(name)  # the real router remembers a dropped index for some seconds
                raise Refused(503, "no shards available")
            case "POST", ["api", "v1", name, "ingest"]:
                return self._ingest(self._index(name), options, body)
            case "POST", ["api", "v1", "_elastic", name, "_search"]:
                return self._search(self._index(name), options, json.loads(body))
        raise Refused(404, "Route not found")

    def _index(self, name: str) -> Index:
        if name not in self.indexes:
            raise Refused(404, f"index `{name}` not found")
        return self.indexes[name]

    def _create(self, config: Json) -> Json:
        name = config["index_id"]
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{2,254}", name):
            raise Refused(400, f"index ID `{name}` is invalid")
        if name in self.indexes:
            raise Refused(400, f"index `{name}` already exist(s)")
        self.indexes[name] = Index(config)
        return {"index_config": self.indexes[name].config}

    def _ingest(self, index: Index, options: dict[str, str], body: bytes) -> Json:
        lines = [line for line in body.split(b"\n") if line.strip()]
        failures = []
        for line in lines:
            try:
                index.add(json.loads(line))
            except (ValueError, Refused) as error:
                reason = "invalid_schema" if isinstance(error, Refused) else "invalid_json"
                failures.append({"document": line.decode(), "message": error.args[-1], "reason": reason})
        reply: Json = {
            "num_docs_for_processing": len(lines),
            "num_ingested_docs": len(lines) - len(failures),
            "num_rejected_docs": len(failures),
        }
        return reply | {"parse_failures": failures} if options.get("detailed_response") == "true" else reply

    def _search(self, index: Index, options: dict[str, str], request: Json) -> Json:
        if unknown := request.keys() - {"query", "size", "sort", "track_total_hits"}:
            raise ValueError(f"unknown field {unknown}")
        size = request.get("size", 10)
        if size > 10_000:
            raise Refused(400, f"max value for max_hits is 10_000, but got {size}")
        if self.failed_splits and options.get("allow_partial_search_results") == "false":
            raise Refused(500, "search failed for the following splits: 01STANDIN")
        scores = index.matching(request.get("query", {"match_all": {}}))
        sort = [(name, how["order"]) for key in request.get("sort", []) for name, how in key.items()]

        def values(number: int) -> list[float]:
            return [scores[number] if name == "_score" else index.fast[name][number][0] for name, _ in sort]

        def order(number: int) -> list[float]:
            signed = zip(values(number), sort, strict=True)
            return [*(value if way == "desc" else -value for value, (_, way) in signed), number]

        near: Any = scores
        if sort[:1] == [("_score", "desc")] and len(scores) > size > 0:
            cut = heapq.nlargest(size, scores.values())[-1]
            near = [number for number, score in scores.items() if score >= cut]
        hits = [
            {"_source": index.stored[n], "sort": values(n)} for n in heapq.nlargest(size, near, key=order)
        ]
        splits = min(len(index.stored), 1)
        shards = {"total": splits + self.failed_splits, "successful": splits, "failed": self.failed_splits}
        return {"timed_out": False, "_shards": shards, "hits": {"hits": hits}}
