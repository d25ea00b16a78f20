"""Finds a profile by cross-validation, measures it on unseen queries, and confirms it with real searches."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from twinrank import analysis, ranking
from twinrank.contract import SearchRequest
from twinrank.errors import BackendUnavailable, InvalidRequest
from twinrank.models import LEGS, Json
from twinrank.profiles import Profile
from twinrank_workbench import runs, tune_methods
from twinrank_workbench.judgments import JudgedQuery
from twinrank_workbench.runs import MAIN, Batch, Retrieval, Run
from twinrank_workbench.significance import ALPHA, Difference, compare
from twinrank_workbench.targets import Target
from twinrank_workbench.terminal import progress
from twinrank_workbench.tune_examples import DEPTHS, Example, example
from twinrank_workbench.tune_methods import METHODS, Fit

VERSION = 1
FOLDS = 5
MIN_QUERIES = 2 * FOLDS
FEW_QUERIES = 50  # below this, folds share so much that noise passes a t-test several times too often
MIN_SCORED = 0.95
SIMPLER_WITHIN = 0.002  # of nDCG@10: a more elaborate method must gain more than this
CONFIRM_WITHIN = 0.01  # an approximate vector index answers a little differently at another depth


@dataclass(frozen=True, slots=True)
class Choice:
    method: str
    fit: Fit
    gains: dict[str, Difference]  # each method's, over the default, on queries that it had not seen


def tune(
    target: Target, queries: Sequence[JudgedQuery], name: str, methods: Sequence[str], fields: Json
) -> Json:
    """The result. Its "profile" is None if the default should stay. `fields` go with every search."""
    if len({query.text.casefold() for query in queries}) < MIN_QUERIES:
        raise InvalidRequest(
            f"tuning needs at least {MIN_QUERIES} different judged queries, and does well from 100"
        )
    model = target.call({"operation": "documents"}, log=False)["model"]
    plain = Profile(name=name, model=model)  # sent whole, so that the target's own default profile stays out
    batch = _retrieve(target, queries, {**fields, "depth": max(DEPTHS)}, plain)
    settings = batch.retrievals[0].settings
    analyser = analysis.analyser(settings["language"], settings["analyser_version"])
    found = {each.query.id: each for each in batch.retrievals}
    # A repeated query is learned from and tested on as one, or its copy would give the answer away.
    keys = {id: hashlib.sha256(each.query.text.casefold().encode()).digest() for id, each in found.items()}

    def replay(profile: Profile, ids: Sequence[str], mode: str = "hybrid") -> Run:
        return {id: _replay(found[id], profile, mode, analyser) for id in ids}

    def profile_of(choice: Choice) -> Profile:
        return Profile.model_validate({"name": name, "model": model, **choice.fit.settings})

    unseen: Run = {}
    with progress("Tuning", FOLDS + 1) as advance:
        examples = [example(each, analyser) for each in batch.retrievals]
        if not any(each.grid.any() or each.judged.gains.any() for each in examples):
            raise InvalidRequest("no search found a relevant document; check the judged ids and any filter")
        # The whole choice is made again without each fold, so the figure owes nothing to its own queries.
        for learn, test in _folds(examples, keys):
            unseen |= replay(profile_of(_choose(learn, methods, keys)), [each.id for each in test])
            advance(1)
        choice = _choose(examples, methods, keys)

    rankings = {mode: replay(plain, list(found), mode) for mode in (*LEGS, "hybrid")} | {"tuned": unseen}
    scores = {system: runs.score(queries, run) for system, run in rankings.items()}
    gain = compare(scores["tuned"][MAIN], scores["hybrid"][MAIN])
    if gain.mean <= 0:  # the best of several methods can pass the test by luck
        choice = replace(choice, method="default", fit=tune_methods.default(examples))
    profile, confirmation = profile_of(choice), None
    if choice.fit.settings:
        real = _retrieve(target, [each.query for each in found.values()], fields, profile, batch).run(
            "hybrid"
        )
        expected, measured = (_mean(queries, run) for run in (replay(profile, list(real)), real))
        passed = measured >= expected - CONFIRM_WITHIN
        confirmation = {"expected": expected, "measured": measured, "passed": passed}
    return {
        "version": VERSION,
        "judged": len(queries),
        "scored": len(found),
        "left_out": batch.left_out,
        "missing_ids": batch.inventory.missing,
        "folds": FOLDS,
        "systems": {system: runs.means(values) for system, values in scores.items()},
        "gain": gain.to_json(),
        "methods": {method: each.to_json() for method, each in choice.gains.items()},
        "method": choice.method,
        "confirmation": confirmation,
        "profile": {"version": profile.version, **profile.model_dump(exclude_unset=True)}
        if confirmation and confirmation["passed"]
        else None,
    }


def _retrieve(
    target: Target,
    queries: Sequence[JudgedQuery],
    fields: Json,
    profile: Profile,
    earlier: Batch | None = None,
) -> Batch:
    request = {**fields, "profile": profile.model_dump(exclude_unset=True)}
    batch = runs.retrieve(
        target, queries, request, earlier.inventory if earlier else None, need_text=not earlier
    )
    if len(batch.retrievals) < MIN_SCORED * len(queries):
        reason = next(iter(batch.left_out.values()))
        raise BackendUnavailable(
            f"only {len(batch.retrievals)} of {len(queries)} queries were answered", reason
        )
    return batch


def _replay(retrieval: Retrieval, profile: Profile, mode: str, analyser: analysis.Analyser) -> list[str]:
    """What a search with this profile would return, by search's own ranking."""
    plan = ranking.resolve(SearchRequest(query=retrieval.query.text), profile)
    dense, bm25 = (retrieval.lists[leg][: plan.depth] if mode in (leg, "hybrid") else [] for leg in LEGS)
    ranked = ranking.rank(retrieval.query.text, dense, bm25, plan, analyser, now=0)
    return retrieval.collapse(hit.chunk.id for hit in ranked)


def _mean(queries: Sequence[JudgedQuery], run: Run) -> float:
    return fmean(runs.score(queries, run, [MAIN])[MAIN].values())


def _folds(
    examples: Sequence[Example], keys: Mapping[str, bytes]
) -> Iterator[tuple[list[Example], list[Example]]]:
    """The queries to learn from and to test on. The split depends on their text, not on their order."""
    fold = {key: place % FOLDS for place, key in enumerate(sorted({keys[each.id] for each in examples}))}
    for held_out in range(FOLDS):
        yield (
            [each for each in examples if fold[keys[each.id]] != held_out],
            [each for each in examples if fold[keys[each.id]] == held_out],
        )


def _choose(examples: Sequence[Example], methods: Sequence[str], keys: Mapping[str, bytes]) -> Choice:
    """The method that does best on unseen queries, among those whose gain is more than noise."""
    chosen, bar = "default", 0.0
    alpha = ALPHA if len(examples) >= FEW_QUERIES else ALPHA / 10
    default = tune_methods.default(examples)
    baseline = {each.id: default.ndcg(each) for each in examples}
    gains = {}
    for method in filter(methods.__contains__, METHODS):
        fits = [(METHODS[method](learn), test) for learn, test in _folds(examples, keys)]
        gain = gains[method] = compare(
            {each.id: fit.ndcg(each) for fit, test in fits for each in test}, baseline
        )
        if gain.mean > bar + SIMPLER_WITHIN and gain.p / 2 < alpha:  # one-sided: only a gain is of use
            chosen, bar = method, gain.mean
    return Choice(chosen, METHODS[chosen](examples) if chosen in METHODS else default, gains)
