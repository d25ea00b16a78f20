"""The candidate ceiling: relevant documents in neither list, which no fusion can recover."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean

from twinrank.models import LEGS, Json, Leg
from twinrank.profiles import MAX_DEPTH
from twinrank_workbench import runs
from twinrank_workbench.runs import MAIN, Batch, Retrieval
from twinrank_workbench.targets import Target

DEPTHS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
FATES = ("top_10", "outranked", "not_retrieved", "not_indexed")


def _found(retrieval: Retrieval, depth: int = MAX_DEPTH, legs: Iterable[Leg] = LEGS) -> set[str]:
    """The relevant units among the first `depth` chunks of these lists."""
    units = {retrieval.units[chunk.id] for leg in legs for chunk, _ in retrieval.lists[leg][:depth]}
    return units.intersection(retrieval.query.relevant)


def _fates(retrieval: Retrieval, missing: set[str]) -> dict[str, str]:
    found, top = _found(retrieval), retrieval.ranking("hybrid")[:10]
    holders = {"top_10": top, "outranked": found, "not_indexed": missing}
    return {
        id: next((fate for fate, ids in holders.items() if id in ids), "not_retrieved")
        for id in retrieval.query.relevant
    }


def _at_depth(batch: Batch, found: dict[str, set[str]]) -> Json:
    """Recall of the candidates, and the score that their best possible order would get."""
    queries = [each.query for each in batch.retrievals]
    best = {query.id: sorted(found[query.id], key=query.relevance.__getitem__)[::-1] for query in queries}
    return {
        "either": fmean(len(found[query.id]) / len(query.relevant) for query in queries),
        f"best_{MAIN}": runs.means(runs.score(queries, best, [MAIN]))[MAIN],
    }


def ceiling(target: Target, batch: Batch, fields: Json, reached: float, probe_depth: int | None) -> Json:
    """`reached` is the hybrid's score. Only queries that missed something are searched again, deeper."""
    found, missing = batch.retrievals, set(batch.inventory.missing or ())
    depth = found[0].settings["depth"]
    fates = {each.query.id: _fates(each, missing) for each in found}
    curve = []
    for cut in (*(cut for cut in DEPTHS if cut < depth), depth):
        recall: Json = {
            leg: fmean(len(_found(each, cut, [leg])) / len(each.query.relevant) for each in found)
            for leg in LEGS
        }
        curve.append(
            {"depth": cut, **recall, **_at_depth(batch, {e.query.id: _found(e, cut) for e in found})}
        )
    best = curve[-1][f"best_{MAIN}"]

    short = [each.query for each in found if "not_retrieved" in fates[each.query.id].values()]
    deepest = min(MAX_DEPTH, 4 * depth if probe_depth is None else probe_depth)
    unprobed = 0
    if short and deepest > depth:
        deeper = {**fields, "depth": deepest, "rerank": False}
        probe = runs.retrieve(target, short, deeper, batch.inventory, need_text=False)
        unprobed = len(probe.left_out)
        for cut in (*(cut for cut in DEPTHS if depth < cut < deepest), deepest):
            within = {each.query.id: _found(each) for each in found}
            for each in probe.retrievals:
                within[each.query.id] |= _found(each, cut)
            curve.append({"depth": cut, "dense": None, "bm25": None, **_at_depth(batch, within)})

    counts = Counter(fate for by_id in fates.values() for fate in by_id.values())
    return {
        "depth": depth,
        f"best_{MAIN}": best,
        "lost_to_retrieval": 1 - best,
        "lost_to_ranking": max(0.0, best - reached),
        "relevant": {fate: counts[fate] for fate in FATES},
        "by_depth": curve,
        "failed_probes": unprobed,
        "not_retrieved": [
            {
                "query": query.text,
                "ids": [id for id, fate in fates[query.id].items() if fate == "not_retrieved"],
            }
            for query in short
        ],
    }
