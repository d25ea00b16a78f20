"""The embedded BM25 indexes, on tantivy: the engine inside Quickwit, so both give the same scores.

Chunks lie in a plain file beside each index, one to a line, because tantivy's own document store
unpacks a whole block for every hit, which takes longer than the search.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv6Address
from pathlib import Path
from typing import cast

import tantivy
from tantivy import Occur, Query

from twinrank import labels
from twinrank.errors import BackendUnavailable, TwinrankError
from twinrank.labels import Label
from twinrank.models import FIELDS, Analysed, Candidate, Chunk, Finding, LexicalQuery, Scope, Term
from twinrank_workbench.embedded import disk

BACKEND = "tantivy"
VERSION = 1
MOST_TIES = 4096  # past this many equal scores at the cut, their order in the index decides


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in FIELDS:
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("labels", tokenizer_name="whitespace", index_option="basic")
    builder.add_ip_addr_field("numbers", fast=True)
    builder.add_unsigned_field("tiebreak", fast=True)
    builder.add_unsigned_field("offset", fast=True)
    return builder.build()


SCHEMA = _schema()


@dataclass(frozen=True, slots=True)
class _Reader:
    commit: bytes
    searcher: tantivy.Searcher
    chunks: disk.Bytes


class TantivyStore:
    """A `LexicalStore` in a folder."""

    prefix = "twinrank"

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "bm25"
        self._lock = self._folder / ".lock"
        self._readers: dict[str, _Reader] = {}

    def create(self, index: str) -> None:
        path = self._folder / index
        if not (path / "meta.json").exists():
            with disk.writing(BACKEND, self._lock):
                if not (path / "meta.json").exists():
                    _remove(path)
                    path.mkdir()
                    (path / "chunks").touch()
                    disk.publish(path / "format.json", {"version": VERSION})
                    tantivy.Index(SCHEMA, str(path))
        self._reader(index)

    def search(self, index: str, query: LexicalQuery, scope: Scope, limit: int) -> list[Candidate]:
        reader = self._reader(index)
        if not query.terms:
            return []
        wanted = Query.boolean_query([(Occur.Should, _weighted(term)) for term in query.terms])
        if (allowed := labels.select(scope, _Queries())) is not None:
            wanted = _Queries().all_of([wanted, Query.const_score_query(allowed, 0)])
        hits = _top(reader.searcher, wanted, limit)
        starts, lines = _column(reader.searcher, "offset", hits), reader.chunks
        with _intact(index):
            chunks = labels.unpack([lines[start : lines.find(b"\n", start)] for start in starts])
            return [Candidate(chunk, score) for chunk, (score, _) in zip(chunks, hits, strict=True)]

    def add(self, index: str, chunks: Sequence[Chunk], analysed: Sequence[Analysed]) -> None:
        if not chunks:
            return
        path = self._folder / index
        lines = [labels.pack(chunk) + b"\n" for chunk in chunks]
        documents = [_document(chunk, terms) for chunk, terms in zip(chunks, analysed, strict=True)]
        with disk.writing(BACKEND, self._lock):
            self._reader(index)
            offset = (path / "chunks").stat().st_size
            disk.append(path / "chunks", b"".join(lines))
            try:
                writer = _open(path).writer(num_threads=1)
                try:
                    for document, line in zip(documents, lines, strict=True):
                        document.add_unsigned("offset", offset)
                        writer.add_document(document)
                        offset += len(line)
                    writer.commit()
                finally:
                    writer.wait_merging_threads()  # which also frees tantivy's own lock
            except ValueError as error:
                raise BackendUnavailable(BACKEND, "cannot write the index", detail=str(error)) from error

    def count(self, index: str) -> int:
        return self._reader(index).searcher.num_docs

    def drop(self, index: str) -> None:
        with disk.writing(BACKEND, self._lock):
            _remove(self._folder / index)
        self._readers.pop(index, None)

    def check(self, index: str) -> list[Finding]:
        try:
            return [Finding("BM25 index", True, f"{index} holds {self.count(index):,} chunks")]
        except TwinrankError as error:
            return [Finding("BM25 index", False, str(error), "Run `twinrank reindex`.")]

    def _reader(self, index: str) -> _Reader:
        """The latest commit. tantivy would notice it only after half a second, so look each time."""
        with _intact(index):
            commit = disk.read(f"{self._folder}/{index}/meta.json")
            reader = self._readers.get(index)
            if reader is None or reader.commit != commit:
                path = self._folder / index
                disk.versioned(path, (path / "format.json").read_bytes(), VERSION)
                # Chunks are written before their commit, so they are mapped after it is opened.
                reader = _Reader(commit, _open(path).searcher(), disk.mapped(path / "chunks"))
                self._readers = {index: reader}  # lets go of indexes that `reindex` has replaced
        return reader


class _Queries:
    """`labels.Sets` as tantivy queries."""

    def labelled(self, labels: Sequence[Label]) -> Query:
        return Query.term_set_query(SCHEMA, "labels", [label.token() for label in labels])

    def between(self, low: Label, high: Label) -> Query:
        return Query.range_query(SCHEMA, "numbers", tantivy.FieldType.IpAddr, _wide(low), _wide(high))

    def all_of(self, parts: Sequence[Query]) -> Query:
        return Query.boolean_query([(Occur.Must, part) for part in parts])

    def any_of(self, parts: Sequence[Query]) -> Query:
        return Query.boolean_query([(Occur.Should, part) for part in parts])

    def without(self, part: Query) -> Query:
        return Query.boolean_query([(Occur.Must, Query.all_query()), (Occur.MustNot, part)])


_Hits = list[tuple[float, tantivy.DocAddress]]


def _top(searcher: tantivy.Searcher, query: Query, limit: int) -> _Hits:
    """The best hits, reading past the cut for as long as scores equal the one there."""
    asked = limit + 16
    while True:
        hits = searcher.search(query, asked, count=False).hits
        if len(hits) < asked or hits[-1][0] < hits[limit - 1][0] or asked > MOST_TIES:
            break
        asked *= 8
    order = sorted(
        zip([-score for score, _ in hits], _column(searcher, "tiebreak", hits), range(len(hits)), strict=True)
    )
    return [hits[position] for _, _, position in order[:limit]]


def _column(searcher: tantivy.Searcher, name: str, hits: _Hits) -> list[int]:
    return cast(list[int], searcher.fast_field_values(name, [address for _, address in hits]))


def _weighted(term: Term) -> Query:
    return Query.boost_query(Query.term_query(SCHEMA, term.field, term.text, "freq"), term.weight)


def _document(chunk: Chunk, terms: Analysed) -> tantivy.Document:
    document = tantivy.Document()
    for name in FIELDS:
        document.add_text(name, " ".join(terms.get(name, ())))
    document.add_text("labels", " ".join(label.token() for label in labels.labels_of(chunk)))
    for number in labels.numbers_of(chunk):
        document.add_ip_addr("numbers", _wide(number))
    document.add_unsigned("tiebreak", labels.tiebreak(chunk))
    return document


def _wide(label: Label) -> str:
    """A label as an IPv6 address, the one 128-bit type that tantivy's bindings search by range."""
    return str(IPv6Address(label.name << 64 | label.value))


@contextmanager
def _intact(index: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        reason = f"index {index} is missing or damaged; run `twinrank reindex`"
        raise BackendUnavailable(BACKEND, reason, detail=str(error)) from error


def _open(path: Path) -> tantivy.Index:
    index = tantivy.Index.open(str(path))
    index.config_reader("manual")
    return index


def _remove(path: Path) -> None:
    if path.exists():
        (path / "meta.json").unlink(missing_ok=True)  # first, so that a crash leaves no half index
        shutil.rmtree(path)
