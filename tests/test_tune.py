import json
import random

import numpy as np
import pytest

from tests.support import LoggedTarget
from tests.test_fusion import hit
from twinrank.analysis import analyser
from twinrank.errors import InvalidRequest
from twinrank.fusion import fuse
from twinrank_workbench import cli, runs, tune
from twinrank_workbench.judgments import JudgedQuery
from twinrank_workbench.tune_examples import DEPTHS, KS, WEIGHTS, example
from twinrank_workbench.tune_methods import METHODS, linear, routes


def retrieval(query, dense, bm25):
    lists = {"dense": [hit(id) for id in dense], "bm25": [hit(id) for id in bm25]}
    return runs.Retrieval(query, lists, [], {id: id.partition("#")[0] for id in dense + bm25}, {}, {})


@pytest.mark.parametrize("seed", range(4))
def test_the_grid_agrees_with_fusion_and_trec_eval(seed):
    chance = random.Random(seed)
    chunks = [f"d{n}#{place}" for n in range(30) for place in range(3)]
    query = JudgedQuery("q", "refunds", {f"d{n}": chance.randrange(4) for n in range(0, 40, 3)})
    found = retrieval(query, chance.sample(chunks, 70), chance.sample(chunks, 20 * seed))
    grid = example(found, analyser()).grid
    for cell in chance.sample(list(np.ndindex(grid.shape)), 20):
        dense, bm25 = (each[: DEPTHS[cell[0]]] for each in found.lists.values())
        run = found.collapse(each.chunk.id for each in fuse(dense, bm25, KS[cell[1]], *WEIGHTS[cell[2]]))
        assert grid[cell] == pytest.approx(runs.score([query], {"q": run})[runs.MAIN]["q"])


def test_routes_follow_the_leg_that_serves_each_kind():
    good, bad = ["right", *"abcdefgh"], [*"abcdefgh"]
    found = [retrieval(JudgedQuery("c", "ERR_CONN_RESET", {"right": 1}), bad, good)] * 40
    found += [retrieval(JudgedQuery("q", "why so slow", {"right": 1}), good, bad)] * 50
    examples = [example(each, analyser()) for each in found]
    fit = routes(examples)
    assert fit.ndcg(examples[0]) == fit.ndcg(examples[-1]) == 1
    assert fit.settings["routes"]["code"]["weights"]["dense"] < 0.5


def test_a_query_that_found_nothing_scores_zero():
    nothing = example(retrieval(JudgedQuery("q", "refunds", {"right": 1}), [], []), analyser())
    assert linear([nothing]).ndcg(nothing) == nothing.grid.max() == 0


# The toy embedder knows no stems, so only BM25 can tell which document these queries mean.
VERBS = "walk jump paint cook clean print mount start load build test lock park fold wash boil".split()  # noqa: SIM905
DOCUMENTS = [{"id": verb, "text": f"{verb}ed guide"} for verb in VERBS] + [
    {"id": f"noise{n}", "text": "the of guide" + " the" * n} for n in range(1, 5)
]
QUERIES = [JudgedQuery(verb, f"the {verb}ing of the guide", {verb: 1}) for verb in VERBS]


@pytest.fixture
def dataset(tmp_path, folder):
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, DOCUMENTS)))
    rows = "".join(f"{query.text},{query.id}\n" for query in QUERIES)
    (tmp_path / "judged.csv").write_text(f"query,document_id\n{rows}")
    assert cli.main(["index", str(tmp_path / "corpus.jsonl"), "--target", str(folder)]) == 0
    return [str(tmp_path / "judged.csv"), "--target", str(folder)]


@pytest.fixture
def indexed(embedded_stores, tmp_path):
    target = LoggedTarget(embedded_stores, tmp_path)
    target.finish({"operation": "index", "documents": DOCUMENTS})
    return target


def test_tune_saves_a_profile_that_search_then_uses(dataset, folder, capsys):
    def run(*argv):
        capsys.readouterr()
        assert cli.main([*argv, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    result = run("tune", *dataset, "--name", "mine")
    scores = {system: metrics["ndcg@10"] for system, metrics in result["systems"].items()}
    assert scores["dense"] < scores["hybrid"] < scores["tuned"] == scores["bm25"] == 1
    saved = json.loads((folder / "profiles/mine.json").read_text())
    assert saved == result["profile"] and (saved["version"], saved["model"]) == (1, "toy")
    assert run("eval", *dataset, "--profile", "mine")["systems"]["hybrid"]["ndcg@10"] == 1


def test_tuning_again_keeps_what_a_person_added(dataset, folder, capsys):
    path = folder / "profiles/tuned.json"
    path.parent.mkdir(exist_ok=True)
    recency = {"key": "updated", "half_life_days": 30}
    path.write_text(json.dumps({"name": "tuned", "model": "toy", "k": 999, "recency": recency}))
    assert cli.main(["tune", *dataset, "--methods", "fusion"]) == 0
    saved = json.loads(path.read_text())
    assert saved["recency"] == recency and saved["k"] in KS
    assert "unseen queries" in capsys.readouterr().out


@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_confirmed_by_one_more_search_a_query(indexed, method, monkeypatch):
    searches, call = [], indexed.call
    monkeypatch.setattr(indexed, "call", lambda payload, log: searches.append(payload) or call(payload))
    result = tune.tune(indexed, QUERIES, "p", [method], {})
    assert result["method"] == method
    assert result["confirmation"] == {"expected": 1, "measured": 1, "passed": True}
    assert sum("query" in payload for payload in searches) == 2 * len(QUERIES)


def test_a_winner_that_real_searches_do_not_confirm_is_dropped(indexed, monkeypatch):
    call = indexed.call

    def ignoring_profiles(payload, log):
        return call({name: value for name, value in payload.items() if name != "profile"})

    monkeypatch.setattr(indexed, "call", ignoring_profiles)
    result = tune.tune(indexed, QUERIES, "p", ["fusion"], {})
    assert (result["confirmation"]["passed"], result["profile"]) == (False, None)


def test_the_default_stays_when_nothing_beats_it(indexed):
    queries = [JudgedQuery(verb, f"{verb}ed", {verb: 1}) for verb in VERBS]
    result = tune.tune(indexed, queries, "p", list(METHODS), {})
    assert (result["method"], result["profile"], result["gain"]["mean"]) == ("default", None, 0)


def test_a_few_random_judgments_seldom_pass_for_a_gain():
    chance, ids, passed = random.Random(0), [f"d{n}" for n in range(20)], 0
    for _ in range(40):
        queries = [JudgedQuery(str(n), "tea", {chance.choice(ids): 1}) for n in range(20)]
        found = [retrieval(query, chance.sample(ids, 20), chance.sample(ids, 20)) for query in queries]
        examples = [example(each, analyser()) for each in found]
        choice = tune._choose(examples, list(METHODS), {query.id: query.id.encode() for query in queries})
        passed += choice.method != "default"
    assert passed <= 40 * 0.05


def test_copies_of_a_query_share_a_fold_and_every_query_is_tested_once():
    queries = [JudgedQuery(str(n), f"query {n % 11}", {"a": 1}) for n in range(33)]
    examples = [example(retrieval(query, ["a"], []), analyser()) for query in queries]
    keys = {query.id: query.text.encode() for query in queries}
    folds = list(tune._folds(examples, keys))
    assert sorted(each.id for _, test in folds for each in test) == sorted(keys)
    assert all(
        {keys[each.id] for each in learn}.isdisjoint(keys[each.id] for each in test) for learn, test in folds
    )


def test_queries_that_differ_only_in_case_count_as_one(indexed):
    copies = [JudgedQuery(str(n), "WALKING GUIDE"[:n] + "walking guide"[n:], {"walk": 1}) for n in range(13)]
    with pytest.raises(InvalidRequest, match="at least 10 different"):
        tune.tune(indexed, copies, "tuned", list(METHODS), {})


def test_a_filter_that_leaves_nothing_relevant_is_refused(indexed):
    with pytest.raises(InvalidRequest, match="no search found a relevant document"):
        tune.tune(indexed, QUERIES, "tuned", list(METHODS), {"filter": {"topic": "absent"}})


def test_too_few_queries_and_wrong_names_are_refused(indexed, capsys):
    with pytest.raises(InvalidRequest, match="at least 10"):
        tune.tune(indexed, QUERIES[:9], "p", ["fusion"], {})
    assert cli.main(["tune", "any.csv", "--name", "../up"]) == 2
    assert "name" in capsys.readouterr().err
