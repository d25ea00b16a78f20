"""Search and its rank log, on both columns of backends."""

import json
from dataclasses import replace

import pytest

from tests.support import LoggedTarget
from twinrank import ranklog
from twinrank.catalog import Catalog
from twinrank.errors import BackendUnavailable, InternalError, InvalidRequest, Misconfigured
from twinrank.ingest import Ingest
from twinrank.models import Document

DOCUMENTS = [
    Document("eu.md", "Refunds take five days", "", "docs/eu.md", {"tenant": "a"}),
    Document("us.md", "Refunds take five days", "", "docs/us.md", {"tenant": "a"}),
    Document("zebra.md", "zebra invoice", "", "docs/zebra.md", {"tenant": "b"}),
    Document("keys.md", "Rotate keys monthly", "Keys", "docs/keys.md", {"tenant": "a"}),
    Document("label.md", "Print a label, then rm -rf the draft in /var/log/app", "", "docs/label.md"),
]


@pytest.fixture
def search(target):
    Ingest(target.stores).put(DOCUMENTS)
    return lambda query, **fields: target.call({"query": query, **fields})


def documents(reply):
    return [hit["document_id"] for hit in reply["hits"]]


def break_call(monkeypatch, port, method, error=None):
    def fail(*_args):
        raise error or BackendUnavailable("service", "HTTP 500")

    monkeypatch.setattr(port, method, fail)


def test_a_hit_carries_its_text_source_and_both_ranks(search):
    reply = search("rotate keys", k=60)
    assert reply["hits"][0] == {
        "id": "keys.md#0",
        "document_id": "keys.md",
        "source": "docs/keys.md",
        "title": "Keys",
        "text": "Rotate keys monthly",
        "metadata": {"tenant": "a"},
        "rank": 1,
        "score": 1 / 61 + 1 / 61,
        "dense_rank": 1,
        "bm25_rank": 1,
    }
    assert (reply["hits"][1]["score"], reply["hits"][1]["bm25_rank"]) == (1 / 62, None)
    assert [(leg["status"], leg["count"]) for leg in reply["legs"].values()] == [("ok", 5), ("ok", 1)]
    assert reply["degraded"] is False


def test_equal_text_in_two_documents_is_two_hits(search):
    assert [hit["source"] for hit in search("refunds", limit=2)["hits"]] == ["docs/eu.md", "docs/us.md"]


def test_pages_join_into_the_whole_list(target):
    Ingest(target.stores).put(Document(f"d{n}", f"match {'word ' * n}") for n in range(30))
    pages = [target.call({"query": "match", "limit": 5, "offset": n})["hits"] for n in range(0, 30, 5)]
    assert [hit for page in pages for hit in page] == target.call({"query": "match", "limit": 30})["hits"]
    assert pages[-1][-1]["rank"] == 30


def test_a_depth_past_one_page_is_filled(target):
    Ingest(target.stores).put(Document(f"d{n}", f"match number{n}") for n in range(300))
    lists = target.call({"query": "match", "depth": 250, "explain": True})["explain"]
    for leg in ("dense", "bm25"):
        assert [entry["rank"] for entry in lists[leg]] == list(range(1, 251))


def test_per_document_caps_chunks_without_adding_them_up(target):
    long = "\n\n".join(f"Part {n}. " + "walrus tusks grow long. " * 40 for n in range(6))
    Ingest(target.stores).put([Document("long", long), Document("short", "one walrus and much else")])
    plain = target.call({"query": "walrus"})["hits"]
    capped = target.call({"query": "walrus", "per_document": 1})["hits"]
    assert [(hit["document_id"], hit["rank"]) for hit in capped] == [("long", 1), ("short", 2)]
    assert capped[0]["score"] == plain[0]["score"]
    assert len(target.events[-1]["candidates"]) == len(plain)


def test_a_filter_holds_in_every_mode_and_when_degraded(search, target, monkeypatch):
    for mode in ("hybrid", "dense", "bm25"):
        assert "zebra.md" not in documents(search("zebra invoice", mode=mode, filter={"tenant": "a"}))
        assert documents(search("zebra", mode=mode, filter={"source": "docs/zebra.md"})) == ["zebra.md"]
    assert len(documents(search("zebra", filter={}))) == 5
    assert documents(search("zebra", filter={"tenant": {"$in": []}})) == []
    break_call(monkeypatch, target.stores.dense, "search")
    assert documents(search("zebra invoice keys", filter={"tenant": "a"})) == ["keys.md"]


def test_a_query_is_words_and_never_syntax(search):
    for query, expected in {
        "std::io::Error in /var/log/app": ["label.md"],
        "tenant:b": [],
        'what is "cold start"?': [],
        '27" screen': [],
        "R&D - {draft}": ["label.md"],
        "rm -rf": ["label.md"],
        "how often should we rotate keys": ["keys.md"],
        "how to print a label": ["label.md"],
        "the of and": [],
        "\x00 * OR NOT": [],
    }.items():
        reply = search(query, mode="bm25")
        assert (documents(reply), reply["degraded"]) == (expected, False), query


def test_with_nothing_from_bm25_the_order_is_dense(search):
    for query in ("qqzzxx", "???"):
        reply = search(query)
        assert [hit["dense_rank"] for hit in reply["hits"]] == [1, 2, 3, 4, 5]
        assert (reply["legs"]["bm25"]["status"], reply["legs"]["bm25"]["count"]) == ("ok", 0)


def test_recency_on_a_key_that_holds_no_date_says_so(search):
    reply = search("refunds", recency={"key": "mistyped", "half_life_days": 30})
    assert [notice["code"] for notice in reply["notices"]] == ["NoRecentDate"]


def test_a_query_past_the_models_window_says_that_it_was_cut(search, target, monkeypatch):
    monkeypatch.setattr(target.stores.embedder, "window", 100)
    assert [notice["code"] for notice in search("語" * 500)["notices"]] == ["QueryCut"]


def test_a_ready_vector_or_a_repeat_needs_no_embedding(search, target, monkeypatch):
    vector, first = list(target.stores.embedder.embed_query("zebra invoice")), search("refunds")
    break_call(monkeypatch, target.stores.embedder, "embed_query")
    assert documents(search("anything", vector=vector, mode="dense"))[0] == "zebra.md"
    assert search("refunds")["hits"] == first["hits"]
    Ingest(target.stores).delete(["eu.md"])
    assert "eu.md" not in documents(search("refunds"))


def test_bad_input_is_refused_by_name_before_any_call(target, monkeypatch):
    for port, method in ((target.stores.embedder, "embed_query"), (target.stores.table, "get")):
        break_call(monkeypatch, port, method, AssertionError("called"))
    for fields, cause in [
        ({"query": "   "}, "query: is blank"),
        ({"query": "語" * 20_000}, "query: .* at most 8000"),
        ({"query": 7}, "query: "),
        ({"query": "\ud800"}, "query: "),
        ({"top_k": 3}, "top_k: unknown field"),
        ({"limit": 0}, "limit: "),
        ({"limit": True}, "limit: "),
        ({"depth": 1001}, "depth: "),
        ({"k": 0}, "k: "),
        ({"k": float("nan")}, "k: "),
        ({"weights": {"dense": -1}}, "weights.dense: "),
        ({"weights": {"dense": 0, "bm25": 0}}, "weights"),
        ({"weights": {"sparse": 1}}, "weights.sparse: unknown field"),
        ({"mode": "both"}, "mode: "),
        ({"filter": {"year": {"$gtee": 1}}}, r"\$gtee"),
        ({"vector": [1.0, 2.0]}, "vector: has 2 dimensions"),
        ({"vector": [0] * target.stores.embedder.dimension}, "vector: is all zeros"),
        ({"profile": "../secrets"}, "profile"),
        ({"profile": "absent"}, "none named 'absent'"),
        ({"profile": {"name": "p", "model": "other"}}, "tuned on other"),
        ({"rerank": True}, "rerank: "),
        ({"operation": "search", "query": None}, "query: "),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            target.call({"query": "refunds", **fields})


def test_an_empty_or_mismatched_index_is_named(target, monkeypatch):
    with pytest.raises((Misconfigured, BackendUnavailable)):
        target.call({"query": "refunds"})
    Ingest(target.stores).put(DOCUMENTS)
    monkeypatch.setattr(target.stores.embedder, "model", "another-model")
    with pytest.raises(Misconfigured, match="another-model"):
        target.call({"query": "refunds", "mode": "bm25"})


def test_one_failed_leg_degrades_and_two_fail(search, target, monkeypatch):
    break_call(monkeypatch, target.stores.dense, "search")
    reply = search("refunds")
    assert (documents(reply), reply["degraded"]) == (["eu.md", "us.md"], True)
    assert (reply["legs"]["dense"]["status"], reply["legs"]["dense"]["reason"]) == (
        "error",
        "service: HTTP 500",
    )
    assert search("qqzzxx")["degraded"]
    with pytest.raises(BackendUnavailable):
        search("refunds", mode="dense")
    break_call(monkeypatch, target.stores.lexical, "search")
    with pytest.raises(BackendUnavailable):
        search("refunds")
    assert [(event["outcome"], event["zero_result"]) for event in target.events] == [
        ("degraded", False),
        ("degraded", False),
        ("failed", False),
        ("failed", False),
    ]


def test_an_unreadable_catalog_fails_the_search(search, monkeypatch):
    break_call(monkeypatch, Catalog, "live")
    for query in ("refunds", "qqzzxx"):
        with pytest.raises(BackendUnavailable):
            search(query)


class Backwards:
    model = "backwards"

    def rerank(self, query, texts):
        return [float(n) for n in range(len(texts))]


def test_a_reranker_moves_hits_beside_their_fused_rank_or_falls_back(search, target, tmp_path, monkeypatch):
    reranking = LoggedTarget(replace(target.stores, reranker=Backwards()), tmp_path)
    plain = documents(reranking.call({"query": "refunds"}))
    reply = reranking.call({"query": "refunds", "rerank": True})
    assert documents(reply) == plain[::-1]
    assert reply["hits"][0]["fused_rank"] == reranking.events[-1]["candidates"][0]["fused_rank"] == 5
    assert [event["settings"]["rerank_model"] for event in reranking.events] == [None, Backwards.model]
    break_call(monkeypatch, Backwards, "rerank")
    reply = reranking.call({"query": "refunds", "rerank": True})
    assert (documents(reply), reply["degraded"], reply["rerank"]["status"]) == (plain, True, "error")


def test_the_log_holds_every_candidate_and_the_settings(search, target):
    reply = search("rotate keys", k=60, limit=1)
    (event,) = target.events
    assert (event["query_id"], event["legs"]) == (reply["query_id"], reply["legs"])
    assert (event["settings"]["k"], event["settings"]["depth"], event["profile"]) == (60, 50, "default")
    assert len(event["candidates"]) == 5
    assert event["candidates"][0] == {
        "id": "keys.md#0",
        "document_id": "keys.md",
        "source": "docs/keys.md",
        "rank": 1,
        "score": 2 / 61,
        "dense_rank": 1,
        "bm25_rank": 1,
    }


def test_the_log_holds_no_users_text_even_in_an_error(search, target, monkeypatch):
    private = {"filter": {"tenant": {"$ne": "secret"}}, "boosts": [{"filter": {"a": "secret"}, "factor": 2}]}
    search("secret monthly", **private)
    search("  SECRET   monthly", **private)
    break_call(monkeypatch, target.stores.lexical, "search", ValueError("secret monthly"))
    with pytest.raises(InternalError) as failure:
        search("secret")
    logged = (target.log_path.read_text() + str(failure.value)).lower()
    assert "secret" not in logged
    assert "monthly" not in logged
    first, second, third = (event["query_hash"] for event in target.events)
    assert first == second != third
    assert ranklog.query_hash("one key", "secret") != ranklog.query_hash("another", "secret")


def test_a_setting_logs_the_query(search, target, tmp_path):
    LoggedTarget(target.stores, tmp_path, log_query_text=True).call({"query": "refunds"})
    assert target.events[-1]["query"] == "refunds"


def test_a_very_long_candidate_list_stays_one_line_and_whole(embedded_stores, tmp_path):
    Ingest(embedded_stores).put(
        Document(f"{'long/' * 40}{n}", f"match n{n}", source="long/" * 40) for n in range(500)
    )
    target = LoggedTarget(embedded_stores, tmp_path)
    reply = target.call({"query": "match", "depth": 500, "explain": True})
    (event,) = target.events
    assert len(json.dumps(event)) < 256_000
    assert ranklog.candidates(event) == reply["explain"]["fused"]


def test_documents_says_what_is_indexed(search, target):
    found = target.call({"operation": "documents", "ids": ["keys.md", "absent"], "chunks": True})["documents"]
    assert list(found) == ["keys.md"]
    assert [chunk["text"] for chunk in found["keys.md"]["chunks"]] == ["Rotate keys monthly"]
