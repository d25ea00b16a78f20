"""Removes dead revisions from the dense index. It reads only the work rows, so it is cheap at any size."""

from collections.abc import Callable, Mapping
from functools import partial

from twinrank import calls
from twinrank.catalog import DEAD, GROUP, LAYOUT, WORK, Catalog, Edits
from twinrank.models import Json, chunk_key
from twinrank.ports import Stores
from twinrank.settings import LONGEST_SEARCH_MS

LONGEST_WRITE = 20 * 60  # seconds that a writer can stay silent: more than Lambda's 15 minutes
_CLOCK_SKEW = 5
_LOCAL_SEARCH = 3  # the default deadline of a search; a local one takes milliseconds


def grace(stores: Stores) -> float:
    """Seconds after which no search can still be using what was just retired."""
    return LONGEST_SEARCH_MS / 1000 + _CLOCK_SKEW if stores.remote else _LOCAL_SEARCH


def collect(stores: Stores, catalog: Catalog, late: Callable[[], bool]) -> tuple[int, float | None]:
    """Returns the chunks removed, and the seconds until more are due: 0 if time ran out, None if none are."""
    generation = catalog.get([LAYOUT])[LAYOUT]["generation"]
    removed, wait = 0, None
    due: dict[str, Json] = {}
    for key, work in catalog.scan(WORK):
        now = catalog.clock()
        # A write begun before the last reindex can never commit, so it need not be waited for.
        if work["pending"] and (now - work["at"] > LONGEST_WRITE or work["generation"] < generation):
            work = catalog.update(key, partial(_abandon, work, now))
        if not work or work["pending"]:
            continue
        if (left := work["at"] + grace(stores) - now) <= 0:
            due[key] = work
        elif not work.get("swept"):
            wait = max(wait or 0, left)
        if len(due) == GROUP:
            removed, due = removed + _remove(stores, catalog, due), {}
            if late():
                return removed, 0
    return removed + _remove(stores, catalog, due), wait


def dead_chunks(catalog: Catalog) -> int:
    """About how many dead copies the BM25 index holds. Only a reindex removes them."""
    rows = catalog.get([LAYOUT, DEAD])
    generation = rows[LAYOUT]["generation"]
    waiting = (work for _, work in catalog.scan(WORK) if not work["pending"])
    return _counted(rows, generation) + sum(_size(work, generation) for work in waiting)


def _abandon(seen: Json, now: float, work: Json) -> Json:
    return {**work, "pending": False, "at": now, "abandoned": True} if work == seen else work


def _remove(stores: Stores, catalog: Catalog, due: Mapping[str, Json]) -> int:
    revisions = {revision: n for work in due.values() for revision, n in work["revisions"].items()}
    keys = [chunk_key(revision, position) for revision, n in revisions.items() for position in range(n)]
    if keys:
        calls.retry(lambda: stores.dense.delete(keys))

    def decide(rows: Mapping[str, Json]) -> tuple[Edits, None]:
        generation = rows[LAYOUT]["generation"]
        edits: Edits = {}
        count = _counted(rows, generation)
        for key, work in due.items():
            if rows.get(key) != work:
                continue
            if work.get("abandoned") and not work.get("swept"):
                # Its writer may be alive and still storing chunks: look again once it must have ended.
                edits[key] = {**work, "swept": True, "at": catalog.clock() + LONGEST_WRITE}
            else:
                edits[key] = None
                count += _size(work, generation)
        return edits and {**edits, DEAD: {"generation": generation, "chunks": count}}, None

    catalog.change({LAYOUT, DEAD, *due}, decide)
    return len(keys)


def _counted(rows: Mapping[str, Json], generation: int) -> int:
    return int(rows[DEAD]["chunks"]) if DEAD in rows and rows[DEAD]["generation"] == generation else 0


def _size(work: Json, generation: int) -> int:
    return sum(work["revisions"].values()) if work["generation"] == generation else 0
