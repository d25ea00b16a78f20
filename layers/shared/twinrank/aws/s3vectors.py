"""The dense index on Amazon S3 Vectors: one of ours, or one that is attached and only read."""

import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from pydantic_core import to_json

from twinrank.aws import s3vectors_filter as grammar
from twinrank.aws.clients import Client, malformed
from twinrank.aws.layouts import NON_FILTERABLE, AttachedLayout, OwnLayout, attached_layout
from twinrank.calls import retry, time_left
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.filters import EVERYTHING, NOTHING, Filter, matches
from twinrank.models import Candidate, Chunk, Finding, Json, Scope, Vector
from twinrank.settings import Settings, variable

BACKEND = "s3vectors"
WRITE_BATCH, READ_BATCH = 500, 100
BATCH_BYTES = 16 * 2**20  # the service takes 20 MiB
VECTORS_A_SECOND = 2400  # it takes 2,500, puts and deletes together
SIFTED = 1000  # how many neighbours are read for a filter that the service cannot apply


class S3Vectors:
    def __init__(self, settings: Settings) -> None:
        settings.require("vector_index_arn")
        self._arn = settings.vector_index_arn
        self._client = Client(BACKEND, region=self._arn.split(":")[3])
        self._layout = attached_layout(settings.vector_layout) if settings.vector_layout else OwnLayout()
        self._pace = threading.Lock()
        self._next_write = 0.0

    def create(self, dimension: int) -> None:
        index = retry(self._describe)
        if index is None and isinstance(self._layout, OwnLayout):
            retry(partial(self._make, dimension))
            index = retry(self._describe)
        for finding in self._examine(index, dimension):
            if not finding.ok:
                raise Misconfigured(f"{finding.message}. {finding.fix}")

    def search(self, vector: Vector, scope: Scope, limit: int) -> list[Candidate]:
        filter, exact = self._stored_filter(scope)
        if filter == NOTHING:
            return []
        request: Json = {
            "queryVector": {"float32": list(map(float, vector))},
            "topK": limit if exact else max(limit, SIFTED),
            "returnMetadata": True,
            "returnDistance": True,
        }
        if filter != EVERYTHING:
            # Left to itself, a CLASSIC index filters as it searches, and comes back short.
            request |= {"filter": grammar.render(filter), "queryMode": "ENHANCED"}
        found = []
        while True:
            reply = self._call("query_vectors", **request)
            closest = 1.0 if reply["distanceMetric"] == "cosine" else 0.0
            for item in reply["vectors"]:
                chunk = self._chunk(item)
                if "distance" not in item:
                    raise malformed(BACKEND)
                # Also for an exact filter: the service does not document negation on lists.
                if scope.filter == EVERYTHING or matches(scope.filter, chunk.filterable()):
                    found.append(Candidate(chunk, closest - item["distance"]))
            if len(found) >= limit or not reply.get("nextToken"):
                return found[:limit]
            request["nextToken"] = reply["nextToken"]

    def put(self, chunks: Sequence[Chunk], vectors: Sequence[Vector]) -> None:
        layout = self._writable()
        distinct = {chunk.key: (chunk, vector) for chunk, vector in zip(chunks, vectors, strict=True)}
        items = (
            {"key": key, "data": {"float32": list(map(float, vector))}, "metadata": layout.metadata(chunk)}
            for key, (chunk, vector) in distinct.items()
        )
        for batch in _batches(items):
            self._write("put_vectors", "vectors", batch)

    def get(self, keys: Collection[str]) -> dict[str, Chunk]:
        found = {}
        for batch in _slices(keys, READ_BATCH):
            for item in self._call("get_vectors", keys=batch, returnMetadata=True)["vectors"]:
                chunk = self._chunk(item)
                found[chunk.key] = chunk
        return found

    def delete(self, keys: Collection[str]) -> None:
        self._writable()
        for batch in _slices(keys, WRITE_BATCH):
            self._write("delete_vectors", "keys", batch)

    def page(self, cursor: str | None) -> tuple[list[Chunk], str | None]:
        position = {"nextToken": cursor} if cursor else {}
        reply = self._call("list_vectors", maxResults=500, returnMetadata=True, **position)
        return [self._chunk(item) for item in reply["vectors"]], reply.get("nextToken") or None

    def check(self, dimension: int) -> list[Finding]:
        try:
            index = retry(self._describe, attempts=3)
            findings = list(self._examine(index, dimension))
            if index:
                findings.append(retry(partial(self._sample, index["dimension"]), attempts=3))
                if index.get("indexMode") == "CLASSIC" and isinstance(self._layout, OwnLayout):
                    message = "a CLASSIC index refuses a chunk with over 2 KB of filterable metadata"
                    fix = "Call UpdateIndexMode on the index, with indexMode ENHANCED."
                    findings.append(Finding("vector index mode", False, message, fix))
            return findings
        except BackendUnavailable as error:
            fix = "Check the network: inside a VPC, S3 Vectors needs its own interface endpoint or a NAT."
            if error.reason.startswith("AccessDenied"):
                fix = f"Allow s3vectors:GetIndex, QueryVectors, GetVectors and ListVectors on {self._arn}."
            return [Finding("vector index", False, f"{error} {error.detail}".strip(), fix)]

    def _call(self, operation: str, **params: Any) -> Json:
        return self._client.call(operation, indexArn=self._arn, **params)

    def _chunk(self, item: Json) -> Chunk:
        if "key" not in item:
            raise malformed(BACKEND)
        return self._layout.chunk(item["key"], item.get("metadata") or {})

    def _stored_filter(self, scope: Scope) -> tuple[Filter, bool]:
        """What the service can apply, and whether that is all of the filter."""
        layout = self._layout
        if isinstance(layout, AttachedLayout):
            filter = grammar.rewritten(scope.filter, lambda leaf: layout.stored(leaf, self._non_filterable))
            return (filter, filter == scope.filter) if grammar.fits(filter) else (EVERYTHING, False)
        filter = grammar.rewritten(scope.filter, layout.stored)
        if not grammar.fits(filter):
            raise InvalidRequest(f"filter: is over {grammar.MAX_BYTES} bytes in S3 Vectors' own form")
        return grammar.pinned(filter, scope.pins), True

    @cached_property
    def _non_filterable(self) -> list[str]:
        return _non_filterable(self._call("get_index")["index"])

    def _writable(self) -> OwnLayout:
        if isinstance(self._layout, AttachedLayout):
            raise InvalidRequest("the vector index is attached, so twinrank never writes to it")
        return self._layout

    def _write(self, operation: str, member: str, batch: list[Any]) -> None:
        def attempt() -> None:
            self._wait_turn(len(batch))
            try:
                self._call(operation, **{member: batch})
            except BackendUnavailable as error:
                # This is also how the service says that a batch is too large for it just now.
                if not (error.reason.startswith("ServiceUnavailable") and len(batch) > 50):
                    raise
                halves.extend((batch[: len(batch) // 2], batch[len(batch) // 2 :]))

        halves: list[list[Any]] = []
        retry(attempt)
        for half in halves:
            self._write(operation, member, half)

    def _wait_turn(self, vectors: int) -> None:
        with self._pace:
            now = time.monotonic()
            wait = max(0.0, self._next_write - now)
            if wait >= time_left():
                raise BackendUnavailable(BACKEND, "timed out", retryable=True, timeout=True)
            self._next_write = now + wait + vectors / VECTORS_A_SECOND
        time.sleep(wait)

    def _describe(self) -> Json | None:
        try:
            index: Json = self._call("get_index")["index"]
        except BackendUnavailable as error:
            if error.reason.startswith("NotFound"):
                return None
            raise
        return index

    def _make(self, dimension: int) -> None:
        _, bucket, _, name = self._arn.split("/")
        index = {
            "indexName": name,
            "dataType": "float32",
            "dimension": dimension,
            "distanceMetric": "cosine",
            "metadataConfiguration": {"nonFilterableMetadataKeys": list(NON_FILTERABLE)},
        }
        # Where the bucket exists, the caller needs no right to make one.
        for operation, params, harmless in (
            ("create_vector_bucket", {}, ("Conflict", "AccessDenied")),
            ("create_index", index, ("Conflict",)),
        ):
            try:
                self._client.call(operation, vectorBucketName=bucket, **params)
            except BackendUnavailable as error:
                if not error.reason.startswith(harmless):
                    raise

    def _examine(self, index: Json | None, dimension: int) -> Iterator[Finding]:
        own = isinstance(self._layout, OwnLayout)
        if index is None:
            fix = f"Check the region, account and names in {variable('vector_index_arn')}"
            fix += ", or run `twinrank index --force` to create it." if own else "."
            yield Finding("vector index", False, f"the vector index {self._arn} does not exist", fix)
            return
        yield Finding("vector index", True, f"{self._arn} exists")
        same = index["dimension"] == dimension
        message = f"the vector index has {index['dimension']} dimensions, and the model gives {dimension}"
        fix = f"Set {variable('embedding_model')} and {variable('embedding_dimension')} to match the index."
        yield Finding("vector dimension", same, message, "" if same else fix)
        if own and set(_non_filterable(index)) != set(NON_FILTERABLE):
            yield Finding(
                "vector metadata",
                False,
                f"the vector index must have exactly {' and '.join(NON_FILTERABLE)} as non-filterable keys",
                f"Name a new index, or attach this one with {variable('vector_layout')}.",
            )

    def _sample(self, dimension: int) -> Finding:
        """A real query shows that searching is allowed, and that the layout fits what is stored."""
        fix = f"Set {variable('vector_layout')} to the preset or the field names of whatever fills it."
        try:
            found = self.search([1.0] * dimension, Scope(), 20)
        except Misconfigured as error:
            return Finding("vector layout", False, str(error), fix)
        if found and not any(candidate.chunk.text for candidate in found):
            keys = ", ".join(sorted({key for candidate in found for key in candidate.chunk.metadata}))
            return Finding(
                "vector layout", False, f"no sampled vector has the text key; they have: {keys}", fix
            )
        return Finding("vector layout", True, "a query works, and what it finds is readable")


def _non_filterable(index: Json) -> list[str]:
    return list(index.get("metadataConfiguration", {}).get("nonFilterableMetadataKeys", []))


def _slices(keys: Collection[str], size: int) -> Iterator[list[str]]:
    distinct = list(dict.fromkeys(keys))  # a repeated key fails the whole request
    return (distinct[start : start + size] for start in range(0, len(distinct), size))


def _batches(items: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    total = 0
    for item in items:
        size = len(to_json(item))
        if len(batch) == WRITE_BATCH or (batch and total + size > BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
