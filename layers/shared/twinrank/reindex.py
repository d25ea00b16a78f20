"""Rebuilds the BM25 index from the dense one, while searches and writes go on.

Progress is kept in the catalog, so any invocation can take the next step.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial

from twinrank import analysis, calls
from twinrank.catalog import LAYOUT, REINDEX, Catalog, Edits, index_name, new_revision
from twinrank.collect import LONGEST_WRITE, dead_chunks, grace
from twinrank.errors import BackendUnavailable, InvalidRequest
from twinrank.models import Chunk, Json, LexicalIndex
from twinrank.ports import Stores
from twinrank.staging import add_to_bm25, batch_size

DEAD_SHARE, DEAD_LEAST = 0.2, 50  # a reindex is worth its cost once dead copies pass both


def begin(stores: Stores, catalog: Catalog, language: str = "") -> int:
    """Add a fresh index to the write list, and return its generation. This supersedes earlier reindexes."""
    if stores.lexical_attached:
        raise InvalidRequest("the Quickwit index is attached, and twinrank never writes to it")

    def decide(rows: Mapping[str, Json]) -> tuple[Edits, int]:
        layout = rows[LAYOUT]
        generation = layout["generation"] + 1
        name = index_name(stores.lexical.prefix, generation, layout["log_key"])
        index = asdict(LexicalIndex(name, language or layout["read"]["language"], analysis.VERSION))
        stores.lexical.create(name)  # before any writer can hear of it
        # An index that an earlier reindex left half built was never read, so it can go at once.
        unread = {rows[REINDEX]["index"]["name"]: 0} if REINDEX in rows else {}
        write = [old for old in layout["write"] if old["name"] not in unread]
        job = {"index": index, "cursor": None, "at": catalog.clock()}
        changes = {"generation": generation, "write": [*write, index], "drop": layout["drop"] | unread}
        return {LAYOUT: layout | changes, REINDEX: job}, generation

    return catalog.change([LAYOUT, REINDEX], decide)


def copy(stores: Stores, catalog: Catalog, generation: int, late: Callable[[], bool]) -> tuple[int, bool]:
    """Go on with this reindex, and switch to its index at the end.

    Returns the chunks copied by this call, and whether the caller has no more to do.
    """
    copied = 0
    while True:
        rows = catalog.get([LAYOUT, REINDEX])
        if REINDEX not in rows or rows[LAYOUT]["generation"] != generation:
            return copied, True
        job = rows[REINDEX]
        chunks, cursor = _read(stores, catalog, job["cursor"], generation, late)
        try:
            if chunks:
                add_to_bm25(stores.lexical, LexicalIndex(**job["index"]), chunks)
        except BackendUnavailable:
            if catalog.get([REINDEX]).get(REINDEX) == job:
                raise
            return copied, True  # a later reindex dropped this one's index
        step = job | {"cursor": cursor, "at": catalog.clock(), "step": new_revision()}
        if not catalog.change([LAYOUT, REINDEX], partial(_advance, job, step)):
            return copied, True  # another runner took this step, or a later reindex began
        copied += len(chunks)
        if cursor is not None and late():
            return copied, False


def drop_old(stores: Stores, catalog: Catalog) -> float | None:
    """Drop the indexes that no search can be using. Returns the seconds until the rest can go."""
    retired: dict[str, float] = {} if stores.lexical_attached else catalog.get([LAYOUT])[LAYOUT]["drop"]
    waits = {name: at + grace(stores) - catalog.clock() for name, at in retired.items()}
    for name in (name for name, left in waits.items() if left <= 0):
        catalog.update(LAYOUT, partial(_stop_writing, name))
        calls.retry(partial(stores.lexical.drop, name))
        catalog.update(LAYOUT, partial(_forget, name))
    return max((left for left in waits.values() if left > 0), default=None)


def reason(stores: Stores, catalog: Catalog) -> str:
    """Why a reindex should begin now, or "" if none should."""
    rows = catalog.get([LAYOUT, REINDEX])
    read = rows[LAYOUT]["read"]
    if stores.lexical_attached:
        return ""
    if REINDEX in rows:
        return "the last reindex stalled" if catalog.clock() - rows[REINDEX]["at"] > LONGEST_WRITE else ""
    if stores.dense_attached:
        return "the vector index is attached"
    if read["analyser_version"] < analysis.VERSION:
        return "the analyser is newer than the index"
    dead = dead_chunks(catalog)
    if dead >= DEAD_LEAST and dead >= DEAD_SHARE * calls.retry(lambda: stores.lexical.count(read["name"])):
        return "dead copies have piled up"
    return ""


def _read(
    stores: Stores, catalog: Catalog, cursor: str | None, generation: int, late: Callable[[], bool]
) -> tuple[list[Chunk], str | None]:
    """Several pages, as each BM25 commit is slow."""
    chunks: list[Chunk] = []
    while True:
        page, cursor = calls.retry(partial(stores.dense.page, cursor))
        chunks += page if stores.dense_attached else _held(catalog, page, generation)
        if cursor is None or len(chunks) >= batch_size() or late():
            return chunks, cursor


def _held(catalog: Catalog, chunks: Sequence[Chunk], generation: int) -> list[Chunk]:
    """Those that a claim holds. Writes since the reindex began put theirs in the new index themselves."""
    rows = catalog.rows({chunk.document_id for chunk in chunks})
    wanted = {
        claim.revision for row in rows.values() for claim in row.claims if claim.generation < generation
    }
    return [chunk for chunk in chunks if chunk.revision in wanted]


def _advance(job: Json, step: Json, rows: Mapping[str, Json]) -> tuple[Edits, bool]:
    layout = rows[LAYOUT]
    if rows.get(REINDEX) != job:  # true if an earlier attempt succeeded, though it seemed to fail
        return {}, rows.get(REINDEX) == step or layout["read"] == job["index"]
    if step["cursor"] is not None:
        return {REINDEX: step}, True
    # Only an index that we write to is ours to drop. The one read so far may be a team's own.
    drop = {old["name"]: step["at"] for old in layout["write"] if old != job["index"]} | layout["drop"]
    return {LAYOUT: layout | {"read": job["index"], "drop": drop}, REINDEX: None}, True


def _stop_writing(name: str, layout: Json) -> Json:
    return layout | {"write": [index for index in layout["write"] if index["name"] != name]}


def _forget(name: str, layout: Json) -> Json:
    return layout | {"drop": {other: at for other, at in layout["drop"].items() if other != name}}
