"""The values that pass between modules. Nothing changes them once they are made."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from twinrank.filters import EVERYTHING, Filter, Scalar

Json = dict[str, Any]
Metadata = dict[str, Scalar | list[str] | list[float]]
Vector = Sequence[float]
Leg = Literal["dense", "bm25"]
LEGS: tuple[Leg, Leg] = ("dense", "bm25")


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    text: str
    title: str = ""
    source: str = ""
    metadata: Metadata = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Problem:
    """A file, row or document that could not be loaded."""

    source: str
    message: str
    line: int | None = None
    document_id: str | None = None


class Chunk(NamedTuple):
    """A piece of one revision of a document.

    `id` is the public name, `DOCUMENT#N`, which outlives revisions. `key` names it in both stores.
    In an attached index, both are the vector's key and `revision` is empty.
    """

    key: str
    id: str
    document_id: str
    revision: str
    title: str
    source: str
    text: str
    metadata: Metadata

    def filterable(self) -> Metadata:
        """What a filter sees. Metadata of the same name hides the two built-in fields."""
        return {"document_id": self.document_id, "source": self.source, **self.metadata}


class Candidate(NamedTuple):
    """One entry in a leg's list. Higher scores are better: cosine similarity, or BM25."""

    chunk: Chunk
    score: float


class Live(NamedTuple):
    """A document's live revision: a token that no other write, of any document, ever has."""

    revision: str
    chunks: int


def chunk_key(revision: str, position: int) -> str:
    return f"{revision}#{position}"


def chunk_id(document_id: str, position: int) -> str:
    return f"{document_id}#{position}"


def document_token(document_id: str) -> str:
    """A short name for a document, for store filters that limit the size of a value."""
    return hashlib.blake2b(document_id.encode(), digest_size=10).hexdigest()


@dataclass(frozen=True, slots=True)
class Scope:
    """What a store may return, applied before its top K. The filter is never `NOTHING`.

    `pins` allows a document only at the given revision, or not at all for None. The worst
    offenders come first, and a store with a limit on filter size may ignore the tail.
    """

    filter: Filter = EVERYTHING
    pins: Mapping[str, str | None] = field(default_factory=dict)


# The BM25 fields, and an analysed chunk: its terms for each field. A term holds no white space
# and is under 200 bytes, so that both engines index it as it is.
FIELDS = ("body", "pairs", "title")
Analysed = Mapping[str, Sequence[str]]


class Term(NamedTuple):
    field: str
    text: str
    weight: float


@dataclass(frozen=True, slots=True)
class LexicalQuery:
    """Distinct terms, any of which may match. `text` serves a team's own Quickwit index."""

    text: str
    terms: Sequence[Term]


@dataclass(frozen=True, slots=True)
class LexicalIndex:
    """A BM25 index, and the analyser that built it, which its queries must use too."""

    name: str
    language: str
    analyser_version: int


@dataclass(frozen=True, slots=True)
class Layout:
    """The catalog's record of the stores. `log_key` keys the hash of queries in the rank log."""

    model: str
    dimension: int
    read_index: LexicalIndex
    write_indexes: tuple[LexicalIndex, ...]
    log_key: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Finding:
    """One check by `doctor`. A failed one says how to fix it."""

    check: str
    ok: bool
    message: str
    fix: str = ""
