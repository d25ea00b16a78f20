"""The first half of a write: chunks go into both stores, under revisions that are not live yet."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from twinrank import analysis, calls, chunking, claims
from twinrank.catalog import GROUP, LAYOUT, Catalog, new_revision, read_layout, work_key
from twinrank.claims import Claim
from twinrank.errors import BackendUnavailable
from twinrank.models import Chunk, Document, LexicalIndex, Vector, chunk_id, chunk_key
from twinrank.outcome import Partial
from twinrank.ports import LexicalStore, Stores

T = TypeVar("T")

OUTAGE = 20  # failures in a row that are taken to mean the backend, not the documents
_EMBEDDING_ATTEMPTS = 10


@dataclass(slots=True)
class Change:
    """One document on its way in. With no `document`, the old version is to be kept."""

    id: str
    claim: Claim
    document: Document | None = None
    work: str = ""  # the row that lists its revision as pending
    stored: int = 0  # chunks in the stores
    error: BackendUnavailable | None = None
    counted: bool = False

    def restart(self) -> None:
        self.claim, self.work, self.stored = Claim(*self.claim[:3]), "", 0

    def resume(self, begun: Partial) -> None:
        if begun.digest == self.claim.digest:
            self.claim = self.claim._replace(revision=begun.revision, generation=begun.generation)
            self.work, self.stored = begun.work, begun.stored

    def partial(self) -> Partial | None:
        claim = self.claim
        if self.error or self.stored >= claim.chunks:
            return None
        return Partial(
            work=self.work,
            revision=claim.revision,
            digest=claim.digest,
            generation=claim.generation,
            stored=self.stored,
        )


def batch_size() -> int:
    """Chunks to write at once: many, as a BM25 commit is slow, but few enough to end by the deadline."""
    return max(16, min(960, int(calls.time_left() * 8)))


def submit(pool: Executor, call: Callable[[], T]) -> "Future[T]":
    """Run in a pool, under the deadline in force here."""
    return pool.submit(copy_context().run, call)


def add_to_bm25(store: LexicalStore, index: LexicalIndex, chunks: Sequence[Chunk]) -> None:
    analyser = analysis.analyser(index.language, index.analyser_version)
    analysed = [analyser.analyse(chunk.title, chunk.text) for chunk in chunks]
    calls.retry(lambda: store.add(index.name, chunks, analysed))


class Stager:
    def __init__(
        self,
        stores: Stores,
        catalog: Catalog,
        embedding: Executor,
        *,
        split: bool,
        force: bool,
        progress: Callable[[int], None],
    ) -> None:
        self._stores = stores
        self._catalog = catalog
        self._embedding = embedding
        self._split = split
        self._force = force
        self._progress = progress
        self._failures = 0
        self._lock = threading.Lock()

    def stage(self, changes: Sequence[Change], late: Callable[[], bool] = lambda: False) -> None:
        """Store the documents that changed. One that a backend refuses gets an `error`."""
        rows = self._catalog.rows({change.id for change in changes})
        wanted = []
        for change in changes:
            claim, row = Claim(*change.claim[:3]), rows[change.id]
            outcome, rows[change.id] = claims.write(row, claim, closed=0, reuse=not self._force)
            if outcome == "unwritten":
                rows[change.id] = row._replace(claims=(claim,))  # so that a repeat of this id is seen as one
                wanted.append(change)
            else:
                change.restart()
                self._count(change)
        if wanted:
            self._store_or_isolate(wanted, late)

    def _store_or_isolate(self, changes: Sequence[Change], late: Callable[[], bool]) -> None:
        layout = self._catalog.get([LAYOUT])[LAYOUT]
        try:
            self._store(changes, layout["generation"], read_layout(layout).write_indexes, late)
        except BackendUnavailable as error:
            # A reindex may have dropped an index meanwhile. Quickwit then answers 503 for a while, not 404.
            outdated = self._catalog.get([LAYOUT])[LAYOUT] != layout
            if not outdated and (error.retryable or self._failures >= OUTAGE):
                raise
            for change in changes:
                change.restart()  # what was stored stays pending, until it is collected
            if outdated:
                self._store_or_isolate(changes, late)
            elif len(changes) > 1:
                self._store_or_isolate(changes[: len(changes) // 2], late)
                self._store_or_isolate(changes[len(changes) // 2 :], late)
            else:
                self._fail(changes[0], error)

    def _store(
        self,
        changes: Sequence[Change],
        generation: int,
        indexes: Sequence[LexicalIndex],
        late: Callable[[], bool],
    ) -> None:
        pieces = [(change, chunk) for change in changes for chunk in self._chunks(change, generation)]
        self._note_pending([change for change in changes if not change.work], generation)
        # A model that pads a batch to its longest text is fastest on texts of like length.
        size = len(pieces) if len(changes) > 1 else batch_size()
        while pieces:
            part, pieces = sorted(pieces[:size], key=lambda piece: len(piece[1].text)), pieces[size:]
            self._store_chunks(part, indexes)
            if pieces:
                self._catalog.update(changes[0].work, self._still_writing)
                if changes[0].error or late():
                    return
                size = batch_size()
        for change in changes:
            self._count(change)

    def _still_writing(self, work: dict[str, object]) -> dict[str, object]:
        return {**work, "at": self._catalog.clock()} if work.get("pending") else work

    def _chunks(self, change: Change, generation: int) -> list[Chunk]:
        """Give the change a revision, and return those of its chunks that are not stored yet."""
        document = change.document
        assert document is not None
        if change.claim.generation != generation:
            change.restart()
        if self._split:
            texts = chunking.split(document, self._stores.embedder)
        else:
            texts = [document.text] if document.text.strip() or document.title.strip() else []
        revision = change.claim.revision or new_revision()
        change.claim = change.claim._replace(revision=revision, chunks=len(texts), generation=generation)
        shared = (document.id, revision, document.title, document.source)
        return [
            Chunk(chunk_key(revision, n), chunk_id(document.id, n), *shared, texts[n], document.metadata)
            for n in range(change.stored, len(texts))
        ]

    def _note_pending(self, changes: Sequence[Change], generation: int) -> None:
        """Record the revisions before any store sees them, so that a crash leaves nothing unknown."""
        rows = {}
        for start in range(0, len(changes), GROUP):
            group, key = changes[start : start + GROUP], work_key()
            revisions = {change.claim.revision: change.claim.chunks for change in group}
            rows[key] = self._catalog.work(revisions, generation, pending=True)
            for change in group:
                change.work = key
        if rows:
            self._catalog.change([], lambda _: (dict(rows), None))

    def _store_chunks(self, pieces: Sequence[tuple[Change, Chunk]], indexes: Sequence[LexicalIndex]) -> None:
        step = self._stores.embedder.batch_size
        parts = [pieces[start : start + step] for start in range(0, len(pieces), step)]
        futures = [submit(self._embedding, partial(self._embed, part)) for part in parts]
        try:
            for index in indexes:  # BM25 needs no vectors, so its commit overlaps the embedding
                add_to_bm25(self._stores.lexical, index, [chunk for _, chunk in pieces])
            embedded = []
            for part, future in zip(parts, futures, strict=True):
                embedded += future.result()
                for change, _ in part:
                    change.stored += 1
                    if change.stored == change.claim.chunks:
                        self._count(change)
        finally:
            for future in futures:
                future.cancel()
        if embedded:
            chunks, vectors = zip(*embedded, strict=True)
            calls.retry(lambda: self._stores.dense.put(chunks, vectors))
        if not any(change.error for change, _ in pieces):
            self._failures = 0

    def _embed(self, pieces: Sequence[tuple[Change, Chunk]]) -> list[tuple[Chunk, Vector]]:
        embedder = self._stores.embedder
        pieces = [piece for piece in pieces if not piece[0].error]
        texts = [chunking.embedding_input(chunk.title, chunk.text, embedder) for _, chunk in pieces]
        if not texts:
            return []
        try:
            vectors = calls.retry(lambda: embedder.embed_documents(texts), attempts=_EMBEDDING_ATTEMPTS)
        except BackendUnavailable as error:
            if len(pieces) > 1 and not error.retryable:
                return [pair for piece in pieces for pair in self._embed([piece])]
            for change, _ in pieces:
                self._fail(change, error)
            return []
        return [(chunk, vector) for (_, chunk), vector in zip(pieces, vectors, strict=True)]

    def _fail(self, change: Change, error: BackendUnavailable) -> None:
        change.error = error
        with self._lock:
            self._failures += 1
            if self._failures >= OUTAGE:
                raise error

    def _count(self, change: Change) -> None:
        if not change.counted and change.document:
            change.counted = True
            self._progress(1)
