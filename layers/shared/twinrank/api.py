"""The reading operations, as JSON payloads and as HTTP routes."""

import json
import time
import traceback
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from twinrank import calls, contract, replies
from twinrank.catalog import Catalog
from twinrank.errors import BackendUnavailable, InternalError, InvalidRequest, TwinrankError
from twinrank.models import Json, chunk_key
from twinrank.ports import Stores
from twinrank.profiles import Strict, no_repeats
from twinrank.ranklog import RankLog
from twinrank.search import Searcher, describe, ms_since
from twinrank.settings import Settings

ROUTES: dict[str, tuple[type[Strict], type]] = {
    "search": (contract.SearchRequest, contract.SearchReply),
    "feedback": (contract.FeedbackRequest, contract.FeedbackReply),
    "documents": (contract.DocumentsRequest, contract.DocumentsReply),
}
MOST_CHUNKS = 500  # in one reply of `documents`


class Api:
    def __init__(self, stores: Stores, settings: Settings, log: RankLog) -> None:
        self._stores = stores
        self._searcher = Searcher(stores, settings)
        self._log = log

    def call(self, payload: object, *, log: bool = True) -> Json:
        """Run the payload's `operation`. Raises only our own errors, which never hold users' text."""
        fields = _object(payload)
        implied = "feedback" if "query_id" in fields and "query" not in fields else "search"
        operation = fields.pop("operation", implied)
        try:
            match operation:
                case "search":
                    return dict(self._search(contract.parse(contract.SearchRequest, fields), log))
                case "feedback":
                    self._log.feedback(contract.parse(contract.FeedbackRequest, fields))
                    return dict(contract.FeedbackReply(recorded=True))
                case "documents":
                    return self._documents(contract.parse(contract.DocumentsRequest, fields))
        except Exception as error:
            raise _ours(error) from None
        raise InvalidRequest(f"operation: must be one of {', '.join(ROUTES)}")

    def _search(self, request: contract.SearchRequest, log: bool) -> contract.SearchReply:
        start, query_id = time.perf_counter(), str(uuid.uuid4())
        search = self._searcher.prepare(request)
        try:
            self._searcher.run(search)
        except Exception as error:
            if log:
                self._log.search(query_id, search, [], ms_since(start), _ours(error))
            raise
        fused = replies.fused(search)
        if log:
            self._log.search(query_id, search, fused, ms_since(start))
        return replies.reply(query_id, search, fused)

    def _documents(self, request: contract.DocumentsRequest) -> Json:
        described = describe(self._searcher.layout())
        if self._stores.dense_attached:
            return {**described, "documents": None}
        live = calls.retry(lambda: Catalog(self._stores.table).live(set(request.ids)), attempts=3)
        documents: dict[str, Json] = {name: {"count": entry.chunks} for name, entry in live.items()}
        if request.chunks:
            keys = [chunk_key(entry.revision, n) for entry in live.values() for n in range(entry.chunks)]
            held = calls.retry(lambda: self._stores.dense.get(keys[:MOST_CHUNKS]), attempts=3)
            for document in documents.values():
                document["chunks"] = []
            for chunk in (held[key] for key in keys if key in held):
                documents[chunk.document_id]["chunks"].append(replies.passage(chunk))
            if len(keys) > MOST_CHUNKS:
                described["truncated"] = True
        return {**described, "documents": documents}


def http(call: Callable[[Json], Json], method: str, path: str, body: bytes) -> tuple[int, Json]:
    """Answer an HTTP request through `call`, which is `Api.call` here or somewhere else."""
    operation = path.strip("/")
    if operation not in ROUTES:
        return 404, error_body("NotFound", f"the routes are POST /{', /'.join(ROUTES)}")
    if method != "POST":
        return 405, error_body("MethodNotAllowed", f"use POST /{operation}")
    try:
        fields = parse_body(body)
        if "operation" in fields:
            raise InvalidRequest("operation: unknown field")
        return 200, replies.fit(call({**fields, "operation": operation}), replies.HTTP_BYTES)
    except TwinrankError as error:
        return failure(error)


def parse_body(body: bytes) -> Json:
    if len(body) > contract.MAX_BODY_BYTES:
        raise InvalidRequest(f"body: is over {contract.MAX_BODY_BYTES} bytes")
    try:
        return _object(json.loads(body, object_pairs_hook=no_repeats))
    except json.JSONDecodeError as error:
        raise InvalidRequest(
            f"body: is not JSON ({error.msg}, line {error.lineno}, column {error.colno})"
        ) from None
    except (ValueError, RecursionError):
        raise InvalidRequest("body: is not UTF-8 JSON, or its nesting or numbers are too large") from None


def failure(error: TwinrankError) -> tuple[int, Json]:
    status = {InvalidRequest: 400, BackendUnavailable: 503}.get(type(error), 500)
    return status, error_body(type(error).__name__, str(error))


def error_body(code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def _object(payload: Any) -> Json:
    if not isinstance(payload, Mapping):
        raise InvalidRequest('request: must be a JSON object, such as {"query": "..."}')
    return dict(payload)


def _ours(error: Exception) -> TwinrankError:
    if isinstance(error, TwinrankError):
        return error
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return InternalError(f"{type(error).__name__} at {places}")
