"""The rows of an evaluation: every ranking that one explained search can give."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from twinrank.fusion import fuse
from twinrank.models import LEGS, Json
from twinrank.ranking import DEFAULT_K
from twinrank_workbench.runs import Batch, Retrieval, Run

# The keys of `moves`, in the order that search takes them. The reranking model, the last, gives "hybrid".
STEPS = ("learned", "boost", "recency")
PLAIN = {"k": DEFAULT_K, "weights": {"dense": 1, "bm25": 1}}
DESCRIPTIONS = {
    "dense": "the dense list alone",
    "bm25": "the BM25 list alone",
    "minmax": "raw scores scaled to 0..1, weighted and added; search never does this",
    "rrf": f"plain rank fusion: k = {DEFAULT_K}, equal weights, no later step",
    "rrf+weights": "rank fusion with the k and weights of the request, route or profile",
    "rrf+learned": "all steps up to the profile's learned model",
    "rrf+boost": "all steps up to the boosts",
    "rrf+recency": "all steps up to the lift for recency",
    "hybrid": "what search returns",
}


def runs(batch: Batch) -> dict[str, Run]:
    """Plain fusion gets a row if anything moved a hit, and so does each step on the way to "hybrid"."""
    found = batch.retrievals
    steps: dict[str, Callable[[Retrieval], list[str]]]
    steps = {"rrf": partial(_fused, settings=PLAIN), "rrf+weights": _fused}
    steps |= {
        f"rrf+{step}": partial(_after, steps=STEPS[:count])
        for count, step in enumerate(STEPS, start=1)
        if any(step in entry.get("moves", ()) for each in found for entry in each.fused)
    }
    ladder: dict[str, Run] = {}
    for name, order in steps.items():
        run = {each.query.id: order(each) for each in found}
        if run not in list(ladder.values())[-1:]:
            ladder[name] = run
    hybrid = batch.run("hybrid")
    if list(ladder.values())[-1] == hybrid:
        ladder.popitem()
    blended = {each.query.id: _minmax(each) for each in found}
    return {**{leg: batch.run(leg) for leg in LEGS}, "minmax": blended, **ladder, "hybrid": hybrid}


def milliseconds(retrieval: Retrieval, system: str) -> float:
    """A leg's own time, or the round trip, less the reranking model's for rows that do without it."""
    if system in LEGS:
        return retrieval.ms[system]
    return retrieval.ms["total"] - (0 if system == "hybrid" else retrieval.ms.get("rerank", 0))


def _fused(retrieval: Retrieval, settings: Json | None = None) -> list[str]:
    """Rank fusion alone, with these settings or else the search's own."""
    settings = settings or retrieval.settings
    lists, weights = retrieval.lists, settings["weights"]
    ranked = fuse(lists["dense"], lists["bm25"], settings["k"], weights["dense"], weights["bm25"])
    return retrieval.collapse(hit.chunk.id for hit in ranked)


def _after(retrieval: Retrieval, steps: Collection[str]) -> list[str]:
    """The order as it stood after these steps, from the change that each made to a score."""

    def place(entry: Json) -> tuple[float, int]:
        moves = entry.get("moves", {})
        score = round(float(entry["score"] + sum(moves.get(step, 0) for step in steps)), 12)
        # Equal scores keep their fused order, not a later step's, unless the learned model chose another.
        return -score, 0 if retrieval.settings["linear"] else entry.get("fused_rank", 0)

    return retrieval.collapse(entry["id"] for entry in sorted(retrieval.fused, key=place))


def _minmax(retrieval: Retrieval) -> list[str]:
    """A chunk gets nothing from a list that lacks it, and a list of equal scores gives each 1."""
    blend: defaultdict[str, float] = defaultdict(float)
    for leg, candidates in retrieval.lists.items():
        scores = [candidate.score for candidate in candidates]
        low, high = min(scores, default=0), max(scores, default=0)
        for chunk, score in candidates:
            scaled = (score - low) / (high - low) if high > low else 1
            blend[chunk.id] += retrieval.settings["weights"][leg] * scaled
    return retrieval.collapse(sorted(blend, key=blend.__getitem__, reverse=True))
