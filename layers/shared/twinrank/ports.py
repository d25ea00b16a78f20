"""What search and ingest need from the outside. AWS and the embedded engine each provide it all.

Every method is safe to call from several threads. It makes one attempt, ends by the deadline in
force (`calls.time_left`), and reports failure as `BackendUnavailable`; the caller retries.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from twinrank.models import (
    Analysed,
    Candidate,
    Chunk,
    Document,
    Finding,
    Json,
    LexicalQuery,
    Problem,
    Scope,
    Vector,
)


class Embedder(Protocol):
    model: str
    dimension: int
    window: int  # the most that the model reads, in the units of `measure`; the rest is cut
    batch_size: int  # texts for one call of `embed_documents`
    concurrency: int  # such calls that ingest may have under way

    def measure(self, text: str) -> int: ...

    def embed_query(self, text: str) -> Vector: ...

    def embed_documents(self, texts: Sequence[str]) -> list[Vector]: ...


class DenseIndex(Protocol):
    """Vectors and chunk text. Methods take any amount, and batch and pace it themselves."""

    def create(self, dimension: int) -> None:
        """Make the index if it is absent. Raises `Misconfigured` if it has another dimension."""

    def search(self, vector: Vector, scope: Scope, limit: int) -> list[Candidate]: ...

    def put(self, chunks: Sequence[Chunk], vectors: Sequence[Vector]) -> None: ...

    def get(self, keys: Collection[str]) -> dict[str, Chunk]:
        """The chunks that exist, by key."""

    def delete(self, keys: Collection[str]) -> None: ...

    def page(self, cursor: str | None) -> tuple[list[Chunk], str | None]:
        """Some of the chunks, dead ones too, and the cursor of the next page if there is one."""

    def check(self, dimension: int) -> list[Finding]: ...


class LexicalStore(Protocol):
    """Named, append-only BM25 indexes. They hold a copy of each chunk, so a leg can answer alone."""

    prefix: str  # the name of the first index; `reindex` adds a suffix

    def create(self, index: str) -> None:
        """Make the index if it is absent."""

    def search(self, index: str, query: LexicalQuery, scope: Scope, limit: int) -> list[Candidate]: ...

    def add(self, index: str, chunks: Sequence[Chunk], analysed: Sequence[Analysed]) -> None:
        """Return once every chunk is searchable. Adding a chunk twice stores it twice."""

    def count(self, index: str) -> int: ...

    def drop(self, index: str) -> None:
        """Remove the index and its data, if it exists."""

    def check(self, index: str) -> list[Finding]: ...


class Reranker(Protocol):
    model: str

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        """The relevance of each text, in the order given."""


class Table(Protocol):
    """The catalog's storage: JSON rows by key, with strongly consistent reads and atomic swaps.

    A swap names at most 100 keys. Paging is cheap for a prefix that ends at a key's first slash;
    any other prefix may read the whole table.
    """

    def create(self) -> None:
        """Make the table if it is absent."""

    def get(self, keys: Collection[str]) -> dict[str, Json]:
        """The rows that exist, by key."""

    def swap(self, expected: Mapping[str, Json | None], new: Mapping[str, Json | None]) -> bool:
        """Write `new` (None removes) if all of `expected` (None is absent) still holds; all or nothing."""

    def page(self, prefix: str, cursor: str | None) -> tuple[dict[str, Json], str | None]:
        """Some of the rows whose key has this prefix, and the cursor of the next page if there is one."""


class Source(Protocol):
    """A file of documents. Ingest reads it only after taking a ticket, so it sees the newest."""

    @property
    def name(self) -> str: ...

    def read(self) -> Iterator[Document | Problem]:
        """Its content as it is now: nothing if it is gone, a `Problem` for what cannot be read."""


@dataclass(frozen=True, slots=True)
class Stores:
    """One set of backends. An attached store is filled by someone else, and never written to."""

    embedder: Embedder
    dense: DenseIndex
    lexical: LexicalStore
    table: Table
    reranker: Reranker | None = None
    remote: bool = True  # calls cross a network, so they are worth overlapping and hedging
    dense_attached: bool = False
    lexical_attached: bool = False
