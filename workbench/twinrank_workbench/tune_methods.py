"""The ways to tune. Each learns from some queries, and can then be scored on others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve
from scipy.optimize import minimize

from twinrank.features import FEATURES
from twinrank.models import Json
from twinrank.ranking import DEFAULT_DEPTH, DEFAULT_K
from twinrank_workbench.tune_examples import DEPTHS, HEAD, KS, WEIGHTS, Example, Floats

ROUTE_PRIOR = 30  # queries' worth of trust in the shared settings, which a kind must outweigh
PENALTY = 1.0  # on the squared distance of a model's weights from `START`
START = {"dense_top": 1.0, "dense_broad": 2.0, "bm25_top": 1.0, "bm25_broad": 2.0}  # close to plain fusion

Cell = tuple[int, ...]  # a place in an example's grid
_DEFAULT: Cell = (DEPTHS.index(DEFAULT_DEPTH), KS.index(DEFAULT_K), WEIGHTS.index((1, 1)))


@dataclass(frozen=True, slots=True)
class Fit:
    settings: Json  # fields of a profile
    ndcg: Callable[[Example], float]


def default(examples: Sequence[Example]) -> Fit:
    return Fit({}, lambda example: float(example.grid[_DEFAULT]))


def fusion(examples: Sequence[Example]) -> Fit:
    """The best k, weights and depth for all queries."""
    cell = _best(np.mean([example.grid for example in examples], axis=0))
    return Fit({"depth": DEPTHS[cell[0]], **_route(cell)}, lambda example: float(example.grid[cell]))


def routes(examples: Sequence[Example]) -> Fit:
    """As `fusion`, and then k and weights for each kind of query that does better with its own."""
    overall = np.mean([example.grid for example in examples], axis=0)
    shared = _best(overall)
    cells = {}
    for kind in sorted({example.kind for example in examples}):
        own = np.sum([example.grid for example in examples if example.kind == kind], axis=0)
        cells[kind] = _best(own + ROUTE_PRIOR * overall, depth=shared[0])
    routed = {kind: _route(cell) for kind, cell in cells.items() if cell != shared}
    return Fit(
        {"depth": DEPTHS[shared[0]], **_route(shared), "routes": routed},
        lambda example: float(example.grid[cells.get(example.kind, shared)]),
    )


def linear(examples: Sequence[Example]) -> Fit:
    """Weights for the features, by a softmax loss over each query's fused head."""
    weights = np.array([START.get(name, 0) for name in FEATURES])
    if useful := [each for each in examples if each.judged.gains[each.judged.units[:HEAD]].any()]:
        weights = minimize(_loss(useful, weights), weights, jac=True, method="L-BFGS-B", tol=1e-6).x.round(3)

    def ndcg(example: Example) -> float:
        scores = np.full(len(example.judged.units), -np.inf)
        scores[:HEAD] = example.features @ weights
        return float(example.judged.ndcg(scores[None])[0])

    model = {"depth": HEAD, "weights": dict(zip(FEATURES, weights.tolist(), strict=True))}
    # The model learned on these, so they must not follow a later change of the defaults.
    return Fit({"depth": DEFAULT_DEPTH, **_route(_DEFAULT), "linear": model}, ndcg)


Method = Callable[[Sequence[Example]], Fit]
METHODS: dict[str, Method] = {"fusion": fusion, "routes": routes, "linear": linear}  # simplest first


def _route(cell: Cell) -> Json:
    dense, bm25 = WEIGHTS[cell[2]]
    return {"k": KS[cell[1]], "weights": {"dense": dense, "bm25": bm25}}


def _best(grid: Floats, depth: int | None = None) -> Cell:
    """A cell is judged with its neighbours, as a lone peak is luck. Ties go to the nearest to the default."""
    kernel = np.outer([1, 2, 1], [1, 4, 1])[None]
    merit = convolve(grid, kernel / kernel.sum(), mode="nearest").round(9)
    cells = [cell for cell in np.ndindex(grid.shape) if depth in (None, cell[0])]
    return max(
        cells, key=lambda cell: (merit[cell], -sum(abs(a - b) for a, b in zip(cell, _DEFAULT, strict=True)))
    )


def _loss(examples: Sequence[Example], start: Floats) -> Callable[[Floats], tuple[float, Floats]]:
    """A judgment names a document, not the chunk that answers, so a document's chance sums its chunks'."""
    table = np.concatenate([each.features for each in examples])
    query = np.repeat(np.arange(len(examples)), [len(each.features) for each in examples])
    unit = np.concatenate([each.judged.units[:HEAD] for each in examples]) + query * HEAD
    gain = np.concatenate([each.judged.gains[each.judged.units[:HEAD]] for each in examples])
    chunk_gain = gain / np.bincount(unit)[unit]
    share = chunk_gain / np.bincount(query, chunk_gain)[query]
    unit_share = np.bincount(unit, share)[unit]

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = np.exp(np.clip(table @ weights, -300, 300))
        of_query, of_unit = np.bincount(query, odds)[query], np.bincount(unit, odds)[unit]
        drift = weights - start
        value = share @ np.log(of_query / of_unit) + PENALTY * drift @ drift / 2
        return float(value), (odds / of_query - unit_share * odds / of_unit) @ table + PENALTY * drift

    return loss
