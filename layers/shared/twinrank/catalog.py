"""The catalog decides what exists. This module names its rows, reads them and changes them atomically.

layout          the format version, the model, and the BM25 indexes to read, write and drop
ticket          the counter that orders writes
doc:TOKEN       a document's claims (see `claims`)
file/TOKEN      a file's name, the ticket of its last complete reading, and its `only` document if so
in:TOKEN/TOKEN  says that this file has, or had, a claim on this document
work/RANDOM     revisions that are being written, or are dead and wait for collection
dead            how many collected chunks the BM25 index still holds
reindex         how far the latest reindex has come
"""

import hashlib
import random
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache, partial
from typing import TypeVar

from twinrank import calls
from twinrank.claims import Row
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank.models import Json, Layout, LexicalIndex, Live
from twinrank.ports import Embedder, Table

T = TypeVar("T")
Clock = Callable[[], float]
Edits = dict[str, Json | None]

VERSION = 1
LAYOUT, TICKET, DEAD, REINDEX = "layout", "ticket", "dead", "reindex"
DOCUMENTS, FILES, WORK = "doc:", "file/", "work/"
GROUP = 32  # documents in one swap: each takes up to 3 of its 100 rows
_SWAP_ATTEMPTS = 40
_KEYS_PER_READ = 100


def token(name: str) -> str:
    """Keys hold a hash, so that their size is fixed and a tombstone does not name what it buried."""
    return hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=16).hexdigest()


@lru_cache(maxsize=8192)
def document_key(document_id: str) -> str:
    return DOCUMENTS + token(document_id)


def file_key(name: str) -> str:
    return FILES + token(name)


def members_prefix(name: str) -> str:
    return f"in:{token(name)}/"


def work_key() -> str:
    return WORK + secrets.token_hex(10)


def new_revision() -> str:
    return secrets.token_hex(10)


def index_name(prefix: str, generation: int, log_key: str) -> str:
    """Catalogs may share a Quickwit cluster and a prefix, and must never drop each other's indexes."""
    return f"{prefix}--{generation}-{token(log_key)[:8]}"


def read_layout(row: Json) -> Layout:
    if row.get("version") != VERSION:
        raise Misconfigured(
            f"the catalog has format version {row.get('version')}, and this twinrank reads version {VERSION}"
        )
    writes = tuple(LexicalIndex(**index) for index in row["write"])
    return Layout(row["model"], row["dimension"], LexicalIndex(**row["read"]), writes, row["log_key"])


def check_model(layout: Layout, embedder: Embedder) -> None:
    if (layout.model, layout.dimension) != (embedder.model, embedder.dimension):
        raise Misconfigured(
            f"the index was built with the model {layout.model} at {layout.dimension} dimensions, but the "
            f"settings name {embedder.model} at {embedder.dimension}; restore them, or start a new index"
        )


class Catalog:
    def __init__(self, table: Table, clock: Clock = time.time) -> None:
        self.table = table
        self.clock = clock

    def layout(self) -> Layout | None:
        """None until the first setup. One attempt."""
        row = self.table.get([LAYOUT]).get(LAYOUT)
        return None if row is None else read_layout(row)

    def live(self, document_ids: Collection[str]) -> dict[str, Live]:
        """The live revision of each of these documents that has one. One attempt."""
        rows = self.table.get({document_key(name) for name in document_ids})
        return {row["id"]: live for row in rows.values() if (live := _live(row))}

    def documents(self) -> Iterator[tuple[str, Live]]:
        """Every live document. This reads the whole table."""
        return ((row["id"], live) for _, row in self.scan(DOCUMENTS) if (live := _live(row)))

    def rows(self, document_ids: Collection[str]) -> dict[str, Row]:
        """The claims on each of these documents, hidden ones too."""
        found = self.get({document_key(name) for name in document_ids})
        return {name: Row.from_json(found.get(document_key(name))) for name in document_ids}

    def files(self, prefix: str, cursor: str | None) -> tuple[list[str], str | None]:
        """One page of the names of the files that hold documents."""
        rows, cursor = self.page(FILES, cursor)
        return [
            row["name"] for row in rows.values() if "name" in row and row["name"].startswith(prefix)
        ], cursor

    def get(self, keys: Collection[str]) -> dict[str, Json]:
        """Each part is retried alone, or steady throttling would fail every attempt at a long read."""
        listed = list(keys)
        rows: dict[str, Json] = {}
        for start in range(0, len(listed), _KEYS_PER_READ):
            rows |= calls.retry(partial(self.table.get, listed[start : start + _KEYS_PER_READ]))
        return rows

    def page(self, prefix: str, cursor: str | None) -> tuple[dict[str, Json], str | None]:
        return calls.retry(lambda: self.table.page(prefix, cursor))

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        cursor = None
        while True:
            rows, cursor = self.page(prefix, cursor)
            yield from rows.items()
            if cursor is None:
                return

    def change(self, keys: Collection[str], decide: Callable[[Mapping[str, Json]], tuple[Edits, T]]) -> T:
        """Read these rows, and make the edits that `decide` returns if none of them changed meanwhile.

        `decide` is called again after a conflict, and after a failure that may have hidden a success.
        """

        def attempt(pause: float) -> tuple[T] | None:
            rows = self.get(keys)
            edits, result = decide(rows)
            edits = {key: row for key, row in edits.items() if key not in keys or row != rows.get(key)}
            if not edits or self.table.swap({key: rows.get(key) for key in keys}, edits):
                return (result,)
            time.sleep(pause)
            return None

        for number in range(_SWAP_ATTEMPTS):
            if done := calls.retry(partial(attempt, random.uniform(0, 0.01 * number))):
                return done[0]
        raise BackendUnavailable("catalog", "too many writers at once", retryable=True)

    def update(self, key: str, edit: Callable[[Json], Json]) -> Json:
        """Change one row, which starts as `{}`, and return it."""

        def decide(rows: Mapping[str, Json]) -> tuple[Edits, Json]:
            row = edit(rows.get(key, {}))
            return {key: row or None}, row

        return self.change([key], decide)

    def ticket(self) -> int:
        """A number above that of every earlier ticket. Take it before reading what is to be written."""
        return int(self.update(TICKET, lambda row: {"last": row.get("last", 0) + 1})["last"])

    def work(self, revisions: Mapping[str, int], generation: int, *, pending: bool = False) -> Json:
        return {
            "revisions": dict(revisions),
            "generation": generation,
            "pending": pending,
            "at": self.clock(),
        }

    def retire(self, before: Mapping[str, int], after: Mapping[str, Row], layout: Json) -> Edits:
        """The edits that store these rows, and hand to collection each revision that they let go."""
        held = {revision for row in after.values() for revision in row.revisions()}
        edits: Edits = {key: row.to_json() for key, row in after.items()}
        if dead := {revision: chunks for revision, chunks in before.items() if revision not in held}:
            edits[work_key()] = self.work(dead, layout["generation"])
        return edits


def _live(row: Json) -> Live | None:
    """Every search does this for each candidate, so it does without a `Row`."""
    if not row["claims"]:
        return None
    _, _, _, revision, chunks, _ = row["claims"][-1]
    return Live(revision, chunks) if chunks else None
