"""What the evidence says, step by step along the search path. Nothing here does I/O."""

import difflib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from twinrank import filters
from twinrank.fusion import fuse
from twinrank.models import LEGS, Candidate, Chunk, Json
from twinrank.ranking import DEFAULT_K
from twinrank_workbench.render import LEG_NAMES
from twinrank_workbench.why.evidence import Evidence

# The verdict is the first of these that was found.
VERDICTS = {
    "found": "is in the results",
    "earlier_page": "is on an earlier page",
    "not_indexed": "is not indexed",
    "not_seen": "was not returned by any search",
    "no_text": "is indexed, but has no chunks to find",
    "filtered_out": "is filtered out",
    "failed": "was lost with the whole search, which failed",
    "degraded": "was missed by a degraded search",
    "not_in_bm25": "is missing from the BM25 index",
    "cut": "was cut by per_document",
    "moved": "was moved out of the results by a step that plain fusion lacks",
    "outranked": "was outranked in fusion",
    "no_shared_terms": "shares no terms with the query",
    "below_depth": "is below the depth",
    "not_a_candidate": "was in neither list",
}
_STEPS = {"boost": "a boost", "learned": "the learned reranker", "rerank": "the reranking model"}


class Finding(NamedTuple):
    code: str
    text: str


def listing(items: Iterable[object], most: int = 15) -> str:
    shown = [str(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "") or "none"


def plain_rank(evidence: Evidence) -> int | None:
    """Its best rank by fusion alone. A hit that no later step touched still stands at that place."""
    ranks = (e.get("fused_rank", place) for place, e in enumerate(evidence.fused, 1) if evidence.own([e]))
    return min(ranks, default=None)


def examine(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.own(evidence.fused) and (absence := _absence(evidence)):
        yield absence
        return
    for name, report in evidence.reports.items():
        if "reason" in report:
            what = f"The {LEG_NAMES[name]} leg" if name in LEGS else "The reranker"
            yield Finding("degraded", f"{what} was degraded ({report['reason']}).")
    for leg in LEGS:
        if evidence.reports[leg]["status"] == "ok":
            yield _in_leg(evidence, leg)
    yield from _in_fusion(evidence)


def _absence(evidence: Evidence) -> Finding | None:
    if evidence.indexed is False:
        return Finding("not_indexed", f"No document or chunk has this id now.{_lookalikes(evidence)}")
    if evidence.terms is None:
        return None
    if evidence.indexed is None:
        text = "It was sought by its id and with no filter. The target cannot say if it is indexed."
        return Finding("not_seen", text + _lookalikes(evidence))
    if not evidence.chunks:
        return Finding("no_text", "The catalog lists it, but the dense index holds no chunk of it.")
    if not evidence.passing:
        return Finding("filtered_out", f"It fails {_failed(evidence.filter, evidence.chunks[0])}.")
    return None


def _lookalikes(evidence: Evidence) -> str:
    name = evidence.name.casefold()
    ids = {entry["document_id"].casefold(): entry["document_id"] for entry in evidence.fused}
    paths = [
        entry["document_id"]
        for entry in evidence.fused
        if any(
            f"/{longer}".endswith(f"/{shorter}")
            for known in (entry["document_id"].casefold(), entry["source"].casefold() or "\0")
            for longer, shorter in ((known, name), (name, known))
        )
    ]
    close = paths or [ids[id] for id in difflib.get_close_matches(name, ids, cutoff=0.75)]
    return f" Did you mean {listing(dict.fromkeys(close), 3)}?" if close else ""


def _failed(filter: filters.Filter, chunk: Chunk) -> str:
    """The conditions that the chunk fails, each beside the value that it has."""
    fields = chunk.filterable()
    match filter:
        case filters.Or(()):
            return "an empty $in, which nothing passes"
        case filters.Or(parts):
            return f"every branch of an $or [{'; '.join(_failed(part, chunk) for part in parts)}]"
        case filters.And(parts):
            return " and ".join(_failed(part, chunk) for part in parts if not filters.matches(part, fields))
        case filters.OneOf(_, (value,), negated):
            condition = f"{'$ne' if negated else '$eq'} {_json(value)}"
        case filters.OneOf(_, values, negated):
            condition = f"{'$nin' if negated else '$in'} {_json(values)}"
        case filters.Compare(_, operator, bound):
            condition = f"{operator} {bound}"
        case filters.Exists(_, present):
            condition = f"$exists {_json(present)}"
    return f"{filter.key} {condition} ({held(chunk, filter.key)})"


def held(chunk: Chunk, key: str) -> str:
    fields = chunk.filterable()
    if key in fields:
        return f"its {key} is {_json(fields[key])}"
    return f"it has no {key}; its keys are {listing(fields)}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _in_leg(evidence: Evidence, leg: str) -> Finding:
    name, depth = "Dense" if leg == "dense" else "BM25", evidence.settings["depth"]
    shared = evidence.shared if leg == "bm25" else None
    terms = (
        f" It holds {len(shared)} of {len(evidence.terms or ())} terms: {listing(shared)}." if shared else ""
    )
    if entry := evidence.best(evidence.lists[leg]):
        return Finding("listed", f"{name}: rank {entry['rank']} of {len(evidence.lists[leg])}.{terms}")
    sighting = evidence.deeper.get(leg)
    if sighting and sighting.rank:
        place = "below the depth of" if sighting.rank > depth else "in a deeper search only, not at depth"
        return Finding("below_depth", f"{name}: rank {sighting.rank}, {place} {depth}.{terms}")
    if shared == []:
        commonest = Counter(term for terms in evidence.vocabulary for term in terms).most_common(15)
        return Finding(
            "no_shared_terms",
            f"{name}: no shared terms. The query's terms: {listing(evidence.terms or ())}."
            f" The document's commonest: {listing(term for term, _ in commonest)}.",
        )
    if sighting and sighting.exhausted:
        return Finding("not_in_bm25", f"{name}: not among its {sighting.searched} matches, and yet:{terms}")
    if sighting:
        return Finding("below_depth", f"{name}: not in the first {sighting.searched} (depth {depth}).{terms}")
    return Finding("not_a_candidate", f"{name}: not among its {len(evidence.lists[leg])} candidates.{terms}")


def _arithmetic(entry: Json, settings: Json) -> str:
    parts = [
        f"{settings['weights'][leg]:g}/({settings['k']:g} + {rank}) from {LEG_NAMES[leg]}"
        for leg in LEGS
        if (rank := entry[f"{leg}_rank"])
    ]
    return f"{entry['id']} scores {' + '.join(parts)} = {entry['score']:.4f}"


def _in_fusion(evidence: Evidence) -> Iterator[Finding]:
    own, page, settings = evidence.own(evidence.fused), evidence.page, evidence.settings
    if not own:
        return
    entry = next((entry for entry in own if entry["rank"] in page), own[0])
    rank, plain = entry["rank"], plain_rank(evidence) or 0
    yield Finding(
        "fused", f"Fusion: {_arithmetic(entry, settings)}, rank {entry.get('fused_rank', rank or plain)}."
    )
    if all(evidence.lists.values()) and (settings["k"], *settings["weights"].values()) != (DEFAULT_K, 1, 1):
        yield _weighted(evidence, plain)
    if rank is None:
        text = f"Better chunks of its document fill the {settings['per_document']} that per_document allows."
        yield Finding("cut", text)
        return
    if entry.get("fused_rank", rank) != rank or entry.get("moves"):
        yield Finding("moved" if plain < page.stop <= rank else "adjusted", _moves(evidence, entry))
    if rank in page:
        yield Finding("found", f"The results are ranks {page.start} to {page.stop - 1}.")
    elif rank < page.start:
        yield Finding("earlier_page", f"It is result {rank}, and this page starts at {page.start}.")
    elif plain >= page.stop:
        last = sorted(evidence.fused, key=lambda other: -other["score"])[page.stop - 2]
        tied = " Of equal scores, the better BM25 rank wins." if last["score"] == entry["score"] else ""
        results = "The results" if last["rank"] == page.stop - 1 else "By fusion alone, the results"
        text = f"{results} end at rank {page.stop - 1}, where {_arithmetic(last, settings)}.{tied}"
        yield Finding("outranked", text)


def _weighted(evidence: Evidence, fused_rank: int) -> Finding:
    """What k and the weights did, by fusing the same two lists without them."""
    settings, route = evidence.settings, evidence.settings["route"]
    dense, bm25 = (
        [
            Candidate(Chunk("", row["id"], row["document_id"], "", "", "", "", {}), 0)
            for row in evidence.lists[leg]
        ]
        for leg in LEGS
    )
    hits = fuse(dense, bm25, DEFAULT_K, 1, 1)
    rank = next(hit.fused_rank for hit in hits if evidence.name in (hit.chunk.id, hit.chunk.document_id))
    weights = ", ".join(f"{leg} {weight:g}" for leg, weight in settings["weights"].items())
    chooser = f"The route for {route} queries chose" if route else "This search has"
    return Finding(
        "moved" if route and rank < evidence.page.stop <= fused_rank else "adjusted",
        f"{chooser} k {settings['k']:g} and weights {weights}."
        f" With the default k and equal weights, its fused rank is {rank}.",
    )


def _moves(evidence: Evidence, entry: Json) -> str:
    """A hit also falls when others are lifted past it, with no move of its own."""
    start = entry["fused_rank"]
    causes = [
        f"{_STEPS.get(step, step)} gave it {amount:+.4f}" for step, amount in entry.get("moves", {}).items()
    ]
    passed = [
        other for other in evidence.fused[: evidence.fused.index(entry)] if other.get("fused_rank", 0) > start
    ]
    if steps := {_STEPS.get(step, step): None for other in passed for step in other.get("moves", {})}:
        causes.append(f"{' and '.join(steps)} lifted {len(passed)} past it")
    if cut := sum(other["rank"] is None for other in evidence.fused[: evidence.fused.index(entry)]):
        causes.append(f"per_document cut {cut} above it")
    return f"From fused rank {start} to rank {entry['rank']}: {'; '.join(causes) or 'others fell below it'}."
