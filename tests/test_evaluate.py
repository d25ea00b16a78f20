"""Evaluation on lists that a test dictates. Search itself, and all after it, is the real code."""

import math
from dataclasses import replace

import ir_measures
import pytest

from tests.support import LoggedTarget
from twinrank.errors import BackendUnavailable
from twinrank.models import Candidate
from twinrank_workbench import evaluate_baseline, report, runs, runs_trec
from twinrank_workbench.evaluate import evaluate
from twinrank_workbench.judgments import JudgedQuery


class Dictated:
    """A store that answers with the chunks that `lists` names for the query under way."""

    def __init__(self, store, leg, bench):
        self.store, self.leg, self.bench = store, leg, bench

    def __getattr__(self, name):
        return getattr(self.store, name)

    def search(self, *arguments):
        bench = self.bench
        if not bench.searches:  # ingest checks that the store answers
            return self.store.search(*arguments)
        if bench.failures.get((bench.query, self.leg), 0):
            bench.failures[bench.query, self.leg] -= 1
            raise BackendUnavailable(self.leg, "HTTP 500")
        ids = bench.lists[bench.query][self.leg][: arguments[-1]]
        return [Candidate(bench.chunks[id if "#" in id else f"{id}#0"], 1 / n) for n, id in enumerate(ids, 1)]


class Reverser:
    model = "reverser"
    broken = False

    def rerank(self, query, texts):
        if self.broken:
            raise BackendUnavailable("bedrock", "HTTP 500")
        return list(range(len(texts)))


class Bench(LoggedTarget):
    def __init__(self, stores, folder):
        dense, bm25 = Dictated(stores.dense, 0, self), Dictated(stores.lexical, 1, self)
        super().__init__(replace(stores, dense=dense, lexical=bm25, reranker=Reverser()), folder)
        self.folder, self.lists, self.failures, self.searches = folder, {}, {}, []
        names = [*"abcdefghijklmnop", "my notes", "my%20notes"]
        documents = [{"id": name, "text": f"text {name}", "metadata": {"name": name}} for name in names]
        self.finish({"operation": "index", "documents": [*documents, {"id": "long", "text": "word " * 2000}]})
        self.chunks = {chunk.id: chunk for chunk in stores.dense.page(None)[0]}

    def call(self, payload, *, log=True):
        if "query" in payload:
            self.query = payload["query"]
            self.searches.append((payload["query"], payload.get("depth")))
        return super().call(payload, log=log)

    def query_for(self, relevant, dense, bm25, label=""):
        text = f"query {len(self.lists)}"
        self.lists[text] = (list(dense), list(bm25))
        grades = relevant if isinstance(relevant, dict) else dict.fromkeys(relevant, 1)
        return JudgedQuery(text, text, grades, label)


@pytest.fixture
def bench(embedded_stores, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "PAUSES", (0, 0))
    return Bench(embedded_stores, tmp_path)


def column(result, metric):
    return {name: pytest.approx(row[metric]) for name, row in result["systems"].items()}


def test_one_search_scores_every_system_and_stays_out_of_the_log(bench):
    result, _ = evaluate(bench, [bench.query_for({"b": 2, "c": 1}, "abc", "db")], {})
    ideal = 2 + 1 / math.log2(3)
    assert result["systems"]["dense"]["ndcg@10"] == pytest.approx((2 / math.log2(3) + 1 / 2) / ideal)
    assert column(result, "mrr@10") == {"dense": 1 / 2, "bm25": 1 / 2, "minmax": 1 / 3, "hybrid": 1}
    assert column(result, "recall@10") == {"dense": 1, "bm25": 1 / 2, "minmax": 1, "hybrid": 1}
    assert (len(bench.searches), bench.events) == (1, [])


def test_a_query_with_no_hits_scores_zero(bench):
    result, _ = evaluate(bench, [bench.query_for("a", "a", "a"), bench.query_for("a", "", "")], {})
    assert column(result, "ndcg@10") == dict.fromkeys(("dense", "bm25", "minmax", "hybrid"), 0.5)


def test_chunks_collapse_only_where_judgments_name_documents(bench):
    chunks = ["long#0", "long#1", "long#2", "a"]
    queries = [bench.query_for(ids, chunks, []) for ids in (["a"], ["long#2"], ["long#1", "a"], ["long#99"])]
    result, rankings = evaluate(bench, queries, {})
    assert list(rankings["hybrid"].values())[:3] == [
        ["long", "a"],
        ["long#0", "long#1", "long#2", "a#0"],
        ["long#0", "long#1", "long#2", "a"],
    ]
    assert result["missing_ids"] == ["long#99"]


def test_a_degraded_search_is_retried_then_left_out_and_never_scored(bench):
    queries = [bench.query_for("a", "ba", "a") for _ in range(4)]
    bench.failures = {("query 1", 1): 1, ("query 2", 1): 99, ("query 3", 0): 99, ("query 3", 1): 99}
    result, _ = evaluate(bench, queries, {})
    assert (result["scored"], result["systems"]["bm25"]["ndcg@10"]) == (2, 1)
    assert [row["id"] for row in result["left_out"]] == ["query 2", "query 3"]
    assert "HTTP 500" in result["left_out"][0]["reason"]


def test_an_outage_ends_the_run_early_and_as_an_error(bench):
    bench.stores.reranker.broken = True
    with pytest.raises(BackendUnavailable, match="no query could be scored: degraded rerank"):
        evaluate(bench, [bench.query_for("a", "a", "a") for _ in range(50)], {"rerank": True})
    assert len(bench.searches) == 3 * runs.GIVE_UP_AFTER


def test_the_ceiling_is_told_apart_from_ranking_errors_and_probed_only_for_misses(bench):
    order = "abcdefghijklmnop"
    queries = [bench.query_for([id], order, "a") for id in ("a", "l", "p", "gone")]
    ceiling = evaluate(bench, queries, {"depth": 12})[0]["ceiling"]
    assert ceiling["relevant"] == {"top_10": 1, "outranked": 1, "not_retrieved": 1, "not_indexed": 1}
    assert (ceiling["lost_to_ranking"], ceiling["lost_to_retrieval"]) == (1 / 4, 2 / 4)
    assert [(row["depth"], row["either"]) for row in ceiling["by_depth"][3:]] == [
        (10, 1 / 4),
        (12, 2 / 4),
        (20, 3 / 4),
        (48, 3 / 4),
    ]
    assert bench.searches[4:] == [("query 2", 48)]


def test_each_step_that_moves_hits_has_a_row_and_is_compared_with_plain_fusion(bench):
    fields = {
        "weights": {"dense": 9, "bm25": 1},
        "boosts": [{"filter": {"name": "c"}, "factor": 10}],
        "rerank": True,
    }
    result, rankings = evaluate(bench, [bench.query_for("c", "abc", "ba")], fields)
    assert {name: "".join(run["query 0"]) for name, run in rankings.items() if name != "minmax"} == {
        "dense": "abc",
        "bm25": "ba",
        "rrf": "bac",
        "rrf+weights": "abc",
        "rrf+boost": "cab",
        "hybrid": "bac",
    }
    compared = [row["system"] for row in result["comparisons"] if row["against"] == "rrf"]
    assert compared == ["minmax", "rrf+weights", "rrf+boost", "hybrid"]


def test_kinds_and_wins_and_losses(bench):
    queries = [bench.query_for("a", "bca", "a", "code"), bench.query_for("a", "ab", "b", "paraphrase")]
    result, _ = evaluate(bench, queries, {})
    assert {kind: row["systems"]["dense"]["mrr@10"] for kind, row in result["kinds"].items()} == {
        "code": 1 / 3,
        "paraphrase": 1,
    }
    [row] = [row for row in result["comparisons"] if (row["system"], row["against"]) == ("hybrid", "dense")]
    assert ([win["id"] for win in row["wins"]], [loss["id"] for loss in row["losses"]]) == (
        ["query 0"],
        ["query 1"],
    )


def test_trec_runs_score_the_same_elsewhere_despite_ties_and_spaces(bench, tmp_path):
    queries = [
        bench.query_for(["my notes"], ["my%20notes", "my notes"], ["a"]),
        bench.query_for("a", "b", "a"),
    ]
    result, rankings = evaluate(bench, queries, {})
    runs_trec.write(tmp_path, queries, rankings)
    qrels = list(ir_measures.read_trec_qrels(str(tmp_path / "qrels.txt")))
    for name, row in result["systems"].items():
        run = ir_measures.read_trec_run(str(tmp_path / f"{name}.run"))
        assert (ir_measures.nDCG @ 10).calc_aggregate(qrels, run) == pytest.approx(row["ndcg@10"])


def against(bench, before, after, fields, tolerance=0):
    saved = evaluate_baseline.Saved.model_validate(evaluate(bench, before, {})[0])
    result, _ = evaluate(bench, after, fields)
    result["baseline"] = evaluate_baseline.compare(result, after, saved)
    return result["baseline"], evaluate_baseline.gate(result, tolerance, 0.95)


DENSE_HEAVY = {"weights": {"dense": 9, "bm25": 1}}


def test_the_gate_fails_on_a_real_regression_and_not_on_noise(bench):
    hurt = [bench.query_for("a", "ba", "ab") for _ in range(12)]
    steady = [bench.query_for("a", "a", "a") for _ in range(12)]
    baseline, gate = against(bench, hurt, hurt[::-1], DENSE_HEAVY)
    assert (list(baseline["changed_settings"]), baseline["confounded"]) == (["weights"], False)
    assert (gate["passed"], len(baseline["losses"])) == (False, 12)
    assert against(bench, hurt, hurt, DENSE_HEAVY, tolerance=0.5)[1]["passed"]

    baseline, gate = against(bench, [hurt[0], *steady], [hurt[0], *steady], {**DENSE_HEAVY, "k": 60})
    assert (set(baseline["changed_settings"]), baseline["confounded"]) == ({"k", "weights"}, True)
    assert gate["passed"]


def test_the_gate_does_not_pass_on_too_little_evidence(bench):
    queries = [bench.query_for("a", "a", "a") for _ in range(12)]
    rejudged = [replace(query, relevance={"b": 1}) for query in queries]
    assert against(bench, queries[:3], queries[:3], {})[1] == {
        "passed": False,
        "reason": "a test needs 10 queries, and there are 3",
    }
    assert "only 0 of the baseline's 12" in against(bench, queries, rejudged, {})[1]["reason"]
    bench.failures = {("query 5", 0): 3}  # fails only while the baseline is saved
    assert "only 11 of the baseline's 12" in against(bench, queries, queries, {})[1]["reason"]
    bench.failures = {("query 5", 0): 99}
    assert against(bench, queries, queries, {})[1] == {
        "passed": False,
        "reason": "only 11 of 12 queries could be scored",
    }


def test_the_report_holds_users_text_as_text_and_loads_nothing(bench):
    markup = '"><img src=x>{{ 7 * 7 }}'
    bench.lists[markup] = ("bca", "a")
    queries = [JudgedQuery(markup, markup, {"a": 1, markup: 1}, markup)]
    page = report.page(
        evaluate(bench, queries, {"filter": {"name": {"$ne": markup}}})[0] | {"dataset": markup}
    )
    assert "&#34;&gt;&lt;img src=x&gt;{{ 7 * 7 }}" in page
    assert "<svg" in page
    assert not any(tag in page for tag in ("<img", "<script", "<link", "url(", "//"))


def test_a_cap_on_chunks_is_not_mistaken_for_other_weights(bench):
    query = bench.query_for(["long#1"], ["long#0", "long#1", "a"], [])
    _, rankings = evaluate(bench, [query], {"per_document": 1})
    assert list(rankings) == ["dense", "bm25", "minmax", "rrf", "hybrid"]
    assert rankings["hybrid"][query.id] == ["long#0", "a#0"]


def test_another_reranking_model_is_a_changed_setting(bench):
    queries = [bench.query_for("c", "abc", "ba")]

    def changes(before, after):
        saved = evaluate_baseline.Saved.model_validate(evaluate(bench, queries, before)[0])
        bench.stores.reranker.model += "2"
        compared = evaluate_baseline.compare(evaluate(bench, queries, after)[0], queries, saved)
        return compared["changed_settings"], compared["confounded"]

    named = {"rerank_model": {"before": "reverser", "after": "reverser2"}}
    assert changes({"rerank": True}, {"rerank": True}) == (named, False)
    settings, confounded = changes({}, {"rerank": True})
    assert (set(settings), confounded) == ({"rerank", "rerank_model"}, False)
