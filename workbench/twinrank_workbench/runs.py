"""Judged queries, sent through the real search path, and the metrics of what came back."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from statistics import fmean

import ir_measures

from twinrank.errors import BackendUnavailable
from twinrank.models import LEGS, Candidate, Chunk, Json, Leg
from twinrank_workbench.judgments import JudgedQuery
from twinrank_workbench.targets import Target
from twinrank_workbench.terminal import progress

METRICS = {
    "ndcg@10": ir_measures.nDCG @ 10,
    "recall@10": ir_measures.R @ 10,
    "recall@50": ir_measures.R @ 50,
    "mrr@10": ir_measures.RR @ 10,
}
MAIN = "ndcg@10"
PAUSES = (0.25, 1.0)  # seconds before each further attempt at a query
AT_ONCE = 4  # searches on a remote target
GIVE_UP_AFTER = 10  # queries in a row that no attempt could answer

Run = dict[str, list[str]]  # judged units, best first, by query id
Scores = dict[str, dict[str, float]]  # by metric, then by query id


@dataclass(frozen=True, slots=True)
class Retrieval:
    """One healthy search. `units` maps each chunk id to the id under which it is judged."""

    query: JudgedQuery
    lists: dict[Leg, list[Candidate]]
    fused: list[Json]
    units: dict[str, str]
    settings: Json
    ms: dict[str, float]  # of each leg, "rerank" if it ran, and "total": the round trip

    def collapse(self, chunk_ids: Iterable[str]) -> list[str]:
        """Judged units in order. A document stands at its best chunk; chunks never add up."""
        return list(dict.fromkeys(self.units[id] for id in chunk_ids))

    def ranking(self, system: str) -> list[str]:
        """What "dense", "bm25" or "hybrid" returned."""
        if system in LEGS:
            return self.collapse(candidate.chunk.id for candidate in self.lists[system])
        return self.collapse(entry["id"] for entry in self.fused if entry["rank"] is not None)


@dataclass(frozen=True, slots=True)
class Inventory:
    """The judged documents' numbers of chunks, and the ids that the index lacks (None if it cannot say)."""

    documents: dict[str, int]
    missing: list[str] | None


@dataclass(frozen=True, slots=True)
class Batch:
    retrievals: list[Retrieval]
    left_out: dict[str, str]  # why, by query id
    inventory: Inventory

    def run(self, system: str) -> Run:
        return {retrieval.query.id: retrieval.ranking(system) for retrieval in self.retrievals}


def _call(target: Target, payload: Json) -> tuple[Json, float]:
    """A whole reply and its milliseconds. A degraded one says nothing of ranking, so it is a failure."""
    for pause in (*PAUSES, None):
        try:
            start = time.perf_counter()
            reply = target.call(payload, log=False)
            ms = (time.perf_counter() - start) * 1000
            for name, step in _steps(reply).items():
                if "reason" in step:
                    raise BackendUnavailable(f"degraded {name}", step["reason"])
            break
        except BackendUnavailable:
            if pause is None:
                raise
            time.sleep(pause)
    return reply, ms


def _steps(reply: Json) -> Json:
    return {**reply.get("legs", {}), **({"rerank": reply["rerank"]} if "rerank" in reply else {})}


def take_inventory(target: Target, queries: Sequence[JudgedQuery]) -> Inventory:
    judged = list(dict.fromkeys(id for query in queries for id in query.relevance))
    chunks = {id: parts for id in judged if (parts := id.rpartition("#"))[0] and parts[2].isdecimal()}
    # No document has a longer id, and the look-up would refuse one.
    ids = [id for id in dict.fromkeys([*judged, *(parts[0] for parts in chunks.values())]) if len(id) <= 1100]
    counts: dict[str, int] = {}
    for start in range(0, len(ids), 50):  # even the longest ids then fit in a request
        reply, _ = _call(target, {"operation": "documents", "ids": ids[start : start + 50]})
        if reply["documents"] is None:
            return Inventory({}, None)
        counts |= {id: found["count"] for id, found in reply["documents"].items()}
    present = {id for id, (document, _, place) in chunks.items() if int(place) < counts.get(document, 0)}
    return Inventory(counts, [id for id in judged if id not in counts and id not in present])


def _units(query: JudgedQuery, chunks: Sequence[Chunk], documents: Collection[str]) -> dict[str, str]:
    """Chunks count as their document, unless the query's judgments name chunks."""
    named = {
        chunk.id
        for chunk in chunks
        if chunk.id in query.relevance and chunk.id != chunk.document_id and chunk.id not in documents
    }
    return {
        chunk.id: chunk.id
        if chunk.id in named or (named and chunk.document_id not in query.relevance)
        else chunk.document_id
        for chunk in chunks
    }


def _candidate(entry: Json, seen: dict[str, Chunk]) -> Candidate:
    id = entry["id"]
    chunk = Chunk(
        id, id, entry["document_id"], "", entry["title"], entry["source"], entry["text"], entry["metadata"]
    )
    return Candidate(seen.setdefault(id, chunk), entry["score"])


def retrieve(
    target: Target,
    queries: Sequence[JudgedQuery],
    fields: Mapping[str, object] | None = None,
    inventory: Inventory | None = None,
    *,
    need_text: bool = True,
) -> Batch:
    """One explained search for each query, with these request fields. Failures are retried, then left out.

    A reply that had to drop its chunks' text to fit is of use only without `need_text`.
    """
    known = inventory or take_inventory(target, queries)
    seen: dict[str, Chunk] = {}  # one copy of each chunk's text, however many queries find it
    failures_in_a_row = 0

    def search(query: JudgedQuery) -> Retrieval | str:
        nonlocal failures_in_a_row
        if failures_in_a_row >= GIVE_UP_AFTER:
            return f"not tried, after {GIVE_UP_AFTER} queries failed in a row"
        try:
            reply, ms = _call(target, {**(fields or {}), "query": query.text, "explain": True, "limit": 1})
        except BackendUnavailable as error:
            failures_in_a_row += 1
            return str(error)
        failures_in_a_row = 0
        if "explain" not in reply or (need_text and reply.get("truncated")):
            return "the reply was too large to send whole; lower the depth"
        explain = reply["explain"]
        lists = {leg: [_candidate(entry, seen) for entry in explain[leg]] for leg in LEGS}
        units = _units(query, [candidate.chunk for candidate in chain(*lists.values())], known.documents)
        times = {name: step["ms"] for name, step in _steps(reply).items()} | {"total": ms}
        return Retrieval(query, lists, explain["fused"], units, explain["settings"], times)

    batch = Batch([], {}, known)
    # Searches on this machine would compete for its cores and spoil each other's timings.
    pool = ThreadPoolExecutor(1 if target.folder else AT_ONCE)
    try:
        with progress("Searching", len(queries)) as advance:
            for query, result in zip(queries, pool.map(search, queries), strict=True):
                if isinstance(result, str):
                    batch.left_out[query.id] = result
                else:
                    batch.retrievals.append(result)
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return batch


def score(queries: Iterable[JudgedQuery], run: Run, metrics: Iterable[str] = METRICS) -> Scores:
    """Each metric for each query in the run, by ir-measures. An empty ranking scores 0."""
    # trec_eval holds ids as C strings, which a NUL would cut short, so it is given numbers.
    numbers: dict[str, str] = {}

    def number(id: str) -> str:
        return numbers.setdefault(id, str(len(numbers)))

    asked = [query for query in queries if query.id in run]
    qrels = {str(n): {number(id): grade for id, grade in q.relevance.items()} for n, q in enumerate(asked)}
    ranked = {
        str(n): {number(id): float(-rank) for rank, id in enumerate(run[q.id][:50])}
        for n, q in enumerate(asked)
        if run[q.id]
    }
    names = {METRICS[name]: name for name in metrics}
    scores: Scores = {name: {query.id: 0.0 for query in asked} for name in names.values()}
    for result in ir_measures.iter_calc(list(names), qrels, ranked) if ranked else ():
        scores[names[result.measure]][asked[int(result.query_id)].id] = float(result.value)
    return scores


def means(scores: Scores) -> dict[str, float]:
    return {metric: fmean(values.values()) if values else 0.0 for metric, values in scores.items()}
