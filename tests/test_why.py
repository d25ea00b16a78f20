"""`twinrank why`: one test for each place where a document can be lost."""

import json
from dataclasses import replace

import pytest

from tests.serving import break_leg, running
from tests.support import LoggedTarget
from twinrank.catalog import Catalog
from twinrank.errors import BackendUnavailable, InvalidRequest
from twinrank.ingest import Ingest
from twinrank.models import Document
from twinrank_workbench import cli
from twinrank_workbench.serve import Server
from twinrank_workbench.targets import open_target
from twinrank_workbench.why.diagnosis import diagnose, diagnose_logged

# For "alpha", both legs rank d1 to d4 in that order, and `other` is last in dense and absent from BM25.
DOCUMENTS = [
    *(Document(f"d{n}", "alpha" + " pad" * n, metadata={"n": n, "team": "a"}) for n in range(1, 5)),
    Document("help/other.md", "Running engines", "", "docs/help/other.md"),
]
ORDER = ["chunking", "filters", "embedding input", "sparse fields", "depth", "fusion"]


@pytest.fixture
def local(embedded_stores, tmp_path):
    Ingest(embedded_stores).put(DOCUMENTS)
    return LoggedTarget(embedded_stores, tmp_path)


def why(target, name, query="alpha", **fields):
    result = diagnose(target, {"query": query, "limit": 2, **fields}, name)
    return {**result, "text": " ".join(finding["text"] for finding in result["findings"])}


def advice(result, topic):
    return next(item for item in result["advice"] if item["topic"] == topic)


def test_a_hit_is_found_by_document_or_chunk_and_nothing_is_logged(local):
    for name in ("d2", "d2#0"):
        result = why(local, name)
        assert (result["verdict"], result["rank"], result["advice"]) == ("found", 2, [])
    assert [row["id"] for row in result["bm25"]] == ["d1#0", "d2#0", "d3#0", "d4#0"]
    assert why(local, "d2", offset=2)["verdict"] == "earlier_page"
    assert local.events == []


@pytest.mark.parametrize("name", ["other.md", "/home/me/docs/help/other.md", "Help/Other.md", "help/othr.md"])
def test_an_unknown_id_is_not_indexed_and_a_near_one_is_offered(local, name):
    result = why(local, name)
    assert result["verdict"] == "not_indexed"
    assert "Did you mean help/other.md?" in result["text"]


def test_a_deleted_document_and_a_chunk_past_the_last_are_not_indexed(local):
    Ingest(local.stores).delete(["d1"])
    assert [why(local, name)["verdict"] for name in ("d1", "d2#1")] == ["not_indexed"] * 2
    with pytest.raises(InvalidRequest, match="document_id"):
        why(local, " ")


@pytest.mark.parametrize(
    ("filter", "reason"),
    [
        ({"team": "a", "n": {"$gt": 1}}, "It fails n $gt 1 (its n is 1)."),
        ({"n": "1"}, 'It fails n $eq "1" (its n is 1).'),
        ({"Team": "a"}, 'Team $eq "a" (it has no Team; its keys are document_id, source, n, team)'),
        ({"n": {"$in": []}}, "an empty $in"),
        (
            {"$or": [{"n": {"$nin": [1, 2]}}, {"team": {"$exists": False}}]},
            '[n $nin [1, 2] (its n is 1); team $exists false (its team is "a")]',
        ),
    ],
)
def test_the_failed_condition_is_named(local, filter, reason):
    result = why(local, "d1", filter=filter)
    assert (result["verdict"], reason in result["text"]) == ("filtered_out", True)
    assert "With no filter, it is rank 1." in advice(result, "filters")["text"]


def test_no_shared_terms_shows_both_sides_analysed(local):
    result = why(local, "help/other.md", "the alphas pad", depth=2)
    assert (result["verdict"], result["shared_terms"]) == ("no_shared_terms", [])
    assert "The query's terms: alpha, pad. The document's commonest: run, engin." in result["text"]


def test_below_the_depth_gives_the_rank_and_tries_that_depth(target):
    Ingest(target.stores).put(DOCUMENTS)
    result = why(target, "d4", depth=2)
    assert (result["verdict"], result["dense_rank"], result["bm25_rank"]) == ("below_depth", 4, 4)
    assert [item["topic"] for item in result["advice"]] == ORDER
    assert advice(result, "depth")["text"] == "With --depth 4, it is rank 4."
    assert advice(result, "fusion")["ruled_out"]


def test_outranked_shows_both_sums(local):
    result = why(local, "d3", k=60, weights={"bm25": 2})
    assert (result["verdict"], result["rank"]) == ("outranked", 3)
    assert f"d3#0 scores 1/(60 + 3) from dense + 2/(60 + 3) from BM25 = {3 / 63:.4f}" in result["text"]
    assert (
        f"rank 2, where d2#0 scores 1/(60 + 2) from dense + 2/(60 + 2) from BM25 = {3 / 62:.4f}"
        in result["text"]
    )


def test_a_setting_that_does_not_lift_the_document_is_no_advice(local):
    fusion = advice(why(local, "d3"), "fusion")
    assert fusion["text"] == "It ranks no higher with --k 60 or --weights dense=4."
    assert fusion["ruled_out"]
    boosted = why(local, "d1", boosts=[{"filter": {"n": {"$gt": 2}}, "factor": 10}])
    assert "--k" not in advice(boosted, "fusion")["text"]


def test_a_boost_of_others_is_shown_beside_the_fused_rank(local):
    result = why(local, "d1", boosts=[{"filter": {"n": {"$gt": 2}}, "factor": 10}])
    assert (result["verdict"], result["fused_rank"], result["rank"]) == ("moved", 1, 3)
    assert "From fused rank 1 to rank 3: a boost lifted 2 past it." in result["text"]
    assert "With no boosts, it is rank 1." in advice(result, "fusion")["text"]


def test_a_learned_model_and_a_reranking_model_are_named(local, tmp_path):
    class Longest:
        model = "longest"

        def rerank(self, _query, texts):
            return [float(len(text)) for text in texts]

    profile = {"name": "p", "model": "toy", "linear": {"weights": {"length": 1}}}
    result = why(local, "d1", profile=profile)
    assert (result["verdict"], "the learned reranker" in result["text"]) == ("moved", True)
    result = why(LoggedTarget(replace(local.stores, reranker=Longest()), tmp_path), "d1", rerank=True)
    assert (result["verdict"], "the reranking model" in result["text"]) == ("moved", True)
    assert "With --no-rerank, it is rank 1." in advice(result, "fusion")["text"]


def test_a_route_is_shown_beside_the_unrouted_rank(local):
    # Only BM25 stems, so only BM25 sees the match.
    route = {"other": {"weights": {"dense": 1, "bm25": 0}}}
    result = why(
        local,
        "help/other.md",
        "pad runs engine",
        limit=3,
        profile={"name": "p", "model": "toy", "routes": route},
    )
    assert (result["verdict"], result["rank"]) == ("moved", 5)
    assert (
        "weights dense 1, bm25 0. With the default k and equal weights, its fused rank is 3."
        in result["text"]
    )


def test_a_chunk_is_cut_by_per_document_and_a_long_document_crowds_others(local):
    Ingest(local.stores).put([Document("long", "\n\n".join(["alpha " * 300] * 2))])
    cut = why(local, "long#1", per_document=1), why(local, "long#0", per_document=1)
    assert sorted(result["verdict"] for result in cut) == ["cut", "found"]
    assert "With --per-document 1, it is rank 2." in advice(why(local, "d1"), "chunking")["text"]


def test_a_degraded_leg_is_not_blamed_on_ranking(local, monkeypatch):
    break_leg(monkeypatch, local.stores.lexical)
    result = why(local, "d4")
    assert (result["verdict"], [item["topic"] for item in result["advice"]]) == ("degraded", ["set-up"])
    assert "HTTP 500" in result["text"]


def test_a_bm25_index_that_lacks_it_calls_for_a_reindex(local):
    index = Catalog(local.stores.table).layout().read_index.name
    local.stores.lexical.drop(index)
    local.stores.lexical.create(index)
    result = why(local, "d4")
    assert (result["verdict"], "reindex" in result["advice"][0]["text"]) == ("not_in_bm25", True)


def test_an_attached_index_is_searched_for_the_document(local, tmp_path):
    attached = LoggedTarget(replace(local.stores, dense_attached=True), tmp_path)
    assert why(attached, "d4", depth=2)["verdict"] == "below_depth"
    assert why(attached, "d4", filter={"n": 1})["verdict"] == "filtered_out"
    assert why(attached, "absent")["verdict"] == "not_seen"


def test_a_chunk_past_what_a_look_up_returns_is_still_found(local, monkeypatch):
    monkeypatch.setattr("twinrank.api.MOST_CHUNKS", 1)
    Ingest(local.stores).put([Document("long", "beta " * 300 + "\n\n" + "gamma " * 300)])
    assert why(local, "long#1", depth=2)["verdict"] == "no_shared_terms"


def test_a_remote_target_gives_the_same_answer(local, tmp_path):
    with running(Server(local, tmp_path / "judged.csv", 0)) as server:
        assert why(open_target(server.url), "d4", depth=2) == why(local, "d4", depth=2)


def test_a_hashed_search_is_explained_from_the_log_alone(local):
    local.call({"query": "alpha", "limit": 2, "k": 60, "filter": {"n": {"$gt": 1}}})
    [event] = local.events
    result = diagnose_logged(None, event, "d4", {})
    assert (result["verdict"], result["rank"], result["query"], result["replay"]) == (
        "outranked",
        3,
        None,
        None,
    )
    assert [row["id"] for row in result["dense"]] == ["d2#0", "d3#0", "d4#0"]
    result = diagnose_logged(local, event, "d1", {})
    assert result["verdict"] == "not_a_candidate"
    assert result["findings"][-1]["text"].endswith(
        "filter on n, whose values are not logged. Now, its n is 1."
    )


def test_a_logged_search_is_replayed_with_its_settings(local):
    local.call({"query": "alpha", "limit": 2, "k": 60, "depth": 3})
    Ingest(local.stores).delete(["d1"])
    result = diagnose_logged(local, local.events[0], "d3", {"query": "alpha"})
    assert (result["rank"], result["replay"]["rank"]) == (3, 2)
    assert result["replay"]["settings"] == result["settings"]
    result = diagnose_logged(local, local.events[0], "d3", {"query": "alpha pad", "depth": 9})
    assert [finding["text"] for finding in result["findings"][-2:]] == [
        "The text given is not the logged query.",
        "The replay differs in these settings: depth.",
    ]


def test_a_logged_profile_that_is_gone_still_leaves_the_log(local):
    local.call({"query": "alpha", "profile": {"name": "trial", "model": "toy"}})
    result = diagnose_logged(local, local.events[0], "d3", {"query": "alpha"})
    assert (result["verdict"], result["replay"]) == ("found", None)
    assert "there is none named 'trial'" in result["findings"][-1]["text"]


def test_a_logged_failure_and_a_damaged_event_are_named(local, monkeypatch):
    break_leg(monkeypatch, local.stores.lexical)
    with pytest.raises(BackendUnavailable):
        local.call({"query": "alpha", "mode": "bm25"})
    [event] = local.events
    assert diagnose_logged(local, event, "d1", {})["verdict"] == "failed"
    for damage in ({"candidates": [{"id": 1}]}, {"settings": {}}, {"legs": None}):
        with pytest.raises(InvalidRequest, match="damaged"):
            diagnose_logged(local, {**event, **damage}, "d1", {})


def test_the_command_from_a_query_and_from_a_query_id(folder, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("TWINRANK_LOG_QUERY_TEXT", "true")
    monkeypatch.chdir(tmp_path)
    target = open_target(str(folder), create=True)
    Ingest(target.stores).put([*DOCUMENTS, Document("[red]x", "alpha pad pad pad pad pad", "\x1b[2J")])
    query_id = target.call({"query": "alpha", "limit": 2})["query_id"]

    def run(*arguments, status=0):
        assert cli.main(["why", *arguments]) == status
        return "".join(capsys.readouterr())

    here = ("--target", str(folder))
    shown = run("alpha", "[red]x", "--limit", "2", *here)
    assert "[red]x was outranked in fusion, at rank 5." in shown
    assert "\x1b" not in shown
    assert "The same search, run now" in run("--query-id", query_id, "d3", *here)
    log = str(folder / "ranks.jsonl")
    assert json.loads(run("--query-id", query_id, "d3", "--log", log, "--json"))["rank"] == 3
    assert "no search with the id" in run("--query-id", "unknown", "d3", *here, status=2)
    assert "give a query" in run("d3", *here, status=2)


def test_a_logged_search_shows_what_its_weights_did(local):
    local.call({"query": "pad runs engine", "limit": 3, "weights": {"dense": 1, "bm25": 0}})
    result = diagnose_logged(None, local.events[0], "help/other.md", {})
    assert (result["verdict"], result["rank"]) == ("outranked", 5)
    assert any(finding["text"].endswith("its fused rank is 3.") for finding in result["findings"])


def test_two_words_run_together_are_shown_only_where_they_match(local):
    Ingest(local.stores).put([Document("n", "A notebook")])
    result = why(local, "n", "note book")
    assert (result["terms"], result["shared_terms"]) == (["note", "book"], ["notebook"])
