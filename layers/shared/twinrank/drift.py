"""Compares the catalog with both stores. Counts cover everything; chunks are looked up for a sample."""

import heapq
import random
from collections.abc import Iterator, Sequence
from functools import partial

from twinrank import analysis, calls, filters
from twinrank.catalog import WORK, Catalog
from twinrank.models import Chunk, Finding, Layout, LexicalQuery, Live, Scope, chunk_key
from twinrank.ports import Stores

SAMPLE = 1000  # documents whose first and last chunks are fetched from the dense index
PROBES = 20  # chunks that are searched for in the BM25 index
_REINDEX = "Run `twinrank reindex`, which fills a new BM25 index from the dense one."


def examine(stores: Stores, catalog: Catalog, layout: Layout) -> Iterator[Finding]:
    listed, more = calls.retry(partial(stores.dense.page, None))
    if stores.dense_attached:
        if not stores.lexical_attached:
            yield _bm25(stores, layout, 0 if more else sum(bool(chunk.text) for chunk in listed), listed)
        return
    documents, chunks, sample = _survey(catalog)
    keys = {chunk_key(live.revision, n): name for name, live in sample.items() for n in (0, live.chunks - 1)}
    found = calls.retry(partial(stores.dense.get, keys))
    absent = {name for key, name in keys.items() if key not in found}
    # One that was replaced while we looked is not lost.
    lost = sorted(
        name for name, live in calls.retry(partial(catalog.live, absent)).items() if live == sample[name]
    )
    if lost:
        message = f"{len(lost)} of {len(sample)} documents checked lack chunks, such as {lost[0]!r}"
        yield Finding("dense drift", False, message, "Index their files again with `twinrank index --force`.")
    else:
        yield Finding(
            "dense drift", True, f"{documents} documents; the {len(sample)} checked have their chunks"
        )
    yield _bm25(stores, layout, chunks, list(found.values()))
    if strays := _strays(stores, catalog, listed):
        message = f"{len(strays)} of {len(listed)} vectors checked are not in the catalog"
        fix = "They are never served. If the catalog was replaced or restored, index into a new vector index."
        yield Finding("stray vectors", False, message, fix)


def _survey(catalog: Catalog) -> tuple[int, int, dict[str, Live]]:
    """Live documents, their chunks, and a random sample. A huge catalog is read for half of the time left."""
    documents, chunks, reserve = 0, 0, calls.time_left() / 2
    sample: list[tuple[float, str, Live]] = []
    for name, live in catalog.documents():
        documents, chunks = documents + 1, chunks + live.chunks
        (heapq.heappush if len(sample) < SAMPLE else heapq.heappushpop)(sample, (random.random(), name, live))
        if calls.time_left() < reserve:
            break
    return documents, chunks, {name: live for _, name, live in sample}


def _bm25(stores: Stores, layout: Layout, wanted: int, chunks: Sequence[Chunk]) -> Finding:
    index = layout.read_index
    if (held := calls.retry(partial(stores.lexical.count, index.name))) < wanted:
        return Finding("BM25 drift", False, f"it holds {held} chunks, and should hold {wanted}", _REINDEX)
    # Dead copies can make up the count, so also ask for some chunks by their own words.
    analyser = analysis.analyser(index.language, index.analyser_version)
    for chunk in random.sample(chunks, min(PROBES, len(chunks))):
        query = LexicalQuery(chunk.text, analyser.query(chunk.text[:300]))
        own = filters.OneOf("document_id", (chunk.document_id,))
        if query.terms and filters.matches(own, chunk.filterable()):
            scope = Scope(own, {} if stores.dense_attached else {chunk.document_id: chunk.revision})
            if not calls.retry(partial(stores.lexical.search, index.name, query, scope, 1)):
                return Finding("BM25 drift", False, f"it lacks document {chunk.document_id!r}", _REINDEX)
    return Finding("BM25 drift", True, f"it holds {held} chunks, and every one probed was found")


def _strays(stores: Stores, catalog: Catalog, listed: Sequence[Chunk]) -> list[str]:
    """A revision goes from a work row to a claim to a work row, so reading in that order misses none."""

    def at_work() -> set[str]:
        return {revision for _, work in catalog.scan(WORK) for revision in work["revisions"]}

    known = at_work()
    known.update(*(row.revisions() for row in catalog.rows({chunk.document_id for chunk in listed}).values()))
    known |= at_work()
    unknown = [chunk.key for chunk in listed if chunk.revision not in known]
    return sorted(calls.retry(partial(stores.dense.get, unknown))) if unknown else []
