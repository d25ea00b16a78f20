"""Reindex, collection, the scheduled operation, and erasing."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from tests.support import LoggedTarget
from tests.writes import Crash, Rig, Wrapped, doc
from twinrank import analysis, reindex
from twinrank.catalog import LAYOUT, index_name
from twinrank.collect import LONGEST_WRITE, dead_chunks
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.ingest import Given
from twinrank.models import Document
from twinrank_workbench.embedded.engine import open_stores


@pytest.fixture
def rig(target):
    return Rig(target)


@pytest.fixture
def local(embedded_stores, tmp_path):
    return Rig(LoggedTarget(embedded_stores, tmp_path))


def assert_only_the_read_index_is_left(rig):
    layout, prefix = rig.catalog.layout(), rig.stores.lexical.prefix
    assert layout.write_indexes == (layout.read_index,)
    generation = rig.catalog.get([LAYOUT])[LAYOUT]["generation"]
    for name in [prefix, *(index_name(prefix, n, layout.log_key) for n in range(1, generation))]:
        with pytest.raises(BackendUnavailable):
            rig.stores.lexical.count(name)


def test_reindex_drops_dead_copies_and_the_old_index_only_after_a_wait(rig):
    rig.ingest().put([doc("a", "A"), doc("b", "A")])
    rig.ingest().put([doc("a", "B")])
    old = rig.catalog.layout().read_index.name
    reply = rig.call({"operation": "reindex"})
    assert reply["wait"] >= (30 if rig.stores.remote else 1) and reply["copied"] == 2
    rig.ingest().put([doc("c", "A")])  # a search under way may still read the old index
    assert (rig.stores.lexical.count(old), rig.bm25_count()) == (4, 3)
    rig.clock.ahead += reply["wait"]
    assert rig.call(reply["resume"])["collected"] == 1
    assert rig.served() == {"a": "B", "b": "A", "c": "A"}
    assert (len(rig.embedded), dead_chunks(rig.catalog)) == (4, 0)
    assert_only_the_read_index_is_left(rig)


def test_two_catalogs_with_one_index_name_keep_apart(local, tmp_path):
    (tmp_path / "other").mkdir()
    stores = replace(open_stores(tmp_path / "other", local.stores.embedder), lexical=local.stores.lexical)
    rigs = {"a": local, "b": Rig(LoggedTarget(stores, tmp_path / "other"))}
    for name, rig in rigs.items():
        rig.ingest().put([doc(name, "A")])
    for rig in [*rigs.values()] * 2:
        reply = rig.call({"operation": "reindex"})
        rig.clock.ahead += reply["wait"]
        rig.call(reply["resume"])
        for name, each in rigs.items():
            assert (each.served(), each.bm25_count()) == ({name: "A"}, 1)


def test_writes_and_searches_at_any_step_of_a_reindex_lose_nothing(rig):
    rig.ingest().put([doc("still", "A")])
    for step in count(1):

        def write(step=step):
            rig.ingest().put([doc("busy", step)])
            assert rig.served() == {"still": "A", "busy": str(step)}

        rig.finish("reindex", rig.interrupted(step, write))
        if not rig.reached:
            break
        assert rig.served() == {"still": "A", "busy": str(step)}
    assert step > 6


def test_a_write_during_the_copy_is_not_stored_twice(rig):
    rig.ingest().put([doc("a", "A")])
    generation = reindex.begin(rig.stores, rig.catalog)
    rig.ingest().put([doc("b", "A")])
    assert reindex.copy(rig.stores, rig.catalog, generation, lambda: False) == (1, True)
    assert rig.bm25_count() == 2


def test_a_whole_reindex_at_any_step_of_a_write_loses_nothing(rig):
    rig.ingest().setup()
    for step in count(1):
        report = rig.ingest(rig.interrupted(step, lambda: rig.finish("reindex"))).put([doc("d", step)])
        assert (rig.served(), report.problems) == ({"d": str(step)}, [])
        if not rig.reached:
            break
    rig.assert_collects_to(1)


def test_a_write_to_a_dropped_index_that_seems_only_busy_goes_to_the_new_one(local, monkeypatch):
    monkeypatch.setattr("twinrank.calls.random.uniform", lambda low, high: 0)
    old = local.ingest().setup().read_index.name

    def add(call, index, *arguments):
        if index != old:
            return call(index, *arguments)
        if local.catalog.layout().read_index.name == old:
            local.finish("reindex")
        raise BackendUnavailable("quickwit", "HTTP 503", retryable=True)

    assert local.ingest(local.wrap("lexical", add, "add")).put([doc("d", "A")]).indexed == 1
    assert local.served() == {"d": "A"}


@pytest.mark.parametrize("mishap", ["crash", "second reindex"])
def test_a_reindex_survives_a_mishap_at_any_step(rig, mishap):
    for step in count(1):
        rig.ingest().put([doc("d", step)])
        stores = (
            rig.crashing(step) if mishap == "crash" else rig.interrupted(step, lambda: rig.finish("reindex"))
        )
        with suppress(Crash):
            rig.finish("reindex", stores)
        assert rig.served() == {"d": str(step)}
        if not rig.reached:
            break
    assert rig.bm25_count() == 1
    rig.assert_collects_to(1)
    assert_only_the_read_index_is_left(rig)


def test_a_reindex_spans_invocations_and_a_second_runner_of_it_stops(local, monkeypatch):
    local.ingest().put([doc(f"d{n}", "A") for n in range(7)])
    monkeypatch.setattr("twinrank.operations.lateness", lambda: lambda: True)
    monkeypatch.setattr("twinrank_workbench.embedded.vectors.PAGE", 2)
    resume = local.call({"operation": "reindex"})["resume"]
    replies = []
    loser = local.call(resume, local.interrupted(1, lambda: replies.append(local.call(resume))))
    assert "resume" not in loser and loser["reindexing"]
    assert local.finish(**replies[0]["resume"])["copied"] == 7
    assert len(local.served()) == 7


def test_reindex_rebuilds_a_lost_bm25_index(rig):
    rig.ingest().put([doc("d", "A")])
    rig.stores.lexical.drop(rig.catalog.layout().read_index.name)
    rig.finish("reindex")
    assert rig.served() == {"d": "A"}


def test_reindex_changes_the_language(rig):
    rig.ingest().put([Document("d", "Die Häuser")])
    assert not rig.search("bm25", "Häusern")
    with pytest.raises(Misconfigured, match="TWINRANK_LANGUAGE is en"):
        rig.call({"operation": "reindex", "language": "de"}, language="en")
    assert rig.finish("reindex", language="German")["language"] == "de"
    assert rig.finish("reindex")["language"] == "de"
    assert rig.search("bm25", "Häusern")


def test_collection_waits_out_searches_and_spares_a_write_under_way(rig):
    rig.ingest().put([doc("d", "A")])
    rig.ingest().put([doc("d", "B")])
    assert rig.call({"operation": "maintain"})["collected"] == 0
    replies = []
    rig.ingest(rig.interrupted(5, lambda: replies.append(rig.finish("collect")))).put([doc("e", "A")])
    assert (replies[0]["collected"], len(rig.embedded), len(rig.dense_chunks())) == (1, 3, 2)


def test_chunks_that_a_stalled_writer_stores_after_their_collection_are_swept_again(rig):
    def stall_then_die(put, *arguments):
        rig.clock.ahead += LONGEST_WRITE + 1
        rig.finish("collect")
        put(*arguments)
        raise Crash

    with pytest.raises(Crash):
        rig.ingest(rig.wrap("dense", stall_then_die, "put")).put([doc("d", "A")])
    assert len(rig.dense_chunks()) == 1
    rig.assert_collects_to(0)


def test_maintain_reindexes_only_once_dead_copies_pile_up(rig):
    rig.ingest().put([doc(f"d{n}", "A") for n in range(60)])
    rig.ingest().delete([f"d{n}" for n in range(30)])
    rig.clock.ahead += 60
    read = []
    stores = rig.wrap("table", lambda call, *arguments: read.append(arguments[0]) or call(*arguments), "page")
    reply = rig.call({"operation": "maintain"}, stores)
    assert (reply["reason"], reply["collected"], dead_chunks(rig.catalog), set(read)) == (
        "",
        30,
        30,
        {"work/"},
    )
    rig.ingest().delete([f"d{n}" for n in range(30, 50)])
    assert "dead copies" in rig.finish("maintain")["reason"]
    assert (rig.bm25_count(), len(rig.dense_chunks()), dead_chunks(rig.catalog)) == (10, 10, 0)


def test_maintain_replaces_an_old_analyser_and_a_stalled_reindex(local):
    local.ingest().put([doc("d", "A")])
    old = {"analyser_version": analysis.VERSION - 1}
    local.catalog.update(LAYOUT, lambda layout: layout | {"read": layout["read"] | old})
    assert "analyser" in local.finish("maintain")["reason"]
    reindex.begin(local.stores, local.catalog)
    assert local.finish("maintain")["reindexing"]
    local.clock.ahead += LONGEST_WRITE + 1
    assert "stalled" in local.finish("maintain")["reason"]
    assert local.served() == {"d": "A"}
    assert_only_the_read_index_is_left(local)


def test_delete_then_reindex_leaves_no_trace(rig, backends, tmp_path):
    secret = Document("zanzibar-id", "common version=A quokka", "Wombat", "numbat.md", {"owner": "bilby"})
    rig.ingest().sync([Given("f", [doc("other", "A"), secret])])
    rig.ingest().put([replace(secret, text="quokka again")])
    with pytest.raises(Crash):  # leaves a third revision in both stores, pending
        rig.ingest(rig.crashing(5)).put([replace(secret, text="quokka once more")])

    def traces():
        if rig.stores.remote:
            stored = repr([rig.dense_chunks(), list(rig.catalog.scan(""))]).encode()
        else:
            files = [path for path in (tmp_path / "embedded").rglob("*") if path.is_file()]
            stored = b"".join(path.read_bytes() for path in files)
        return {word for word in (b"zanzibar", b"quokka", b"Wombat", b"numbat", b"bilby") if word in stored}

    assert len(traces()) == 5
    rig.finish("delete", ids=[secret.id])
    rig.finish("reindex")
    assert (traces(), rig.bm25_count(), rig.served()) == (set(), 1, {"other": "A"})
    assert_only_the_read_index_is_left(rig)


def test_maintain_fills_bm25_from_an_attached_vector_index_and_never_writes_to_it(local):
    def forbidden(*_):
        raise AssertionError("wrote to an attached store")

    local.ingest().put([doc("a", "A"), doc("b", "A")])
    local.stores.table.swap({}, {key: None for key, _ in local.catalog.scan("")})
    dense = Wrapped(local.stores.dense, forbidden, "create", "put", "delete")
    attached = replace(local.stores, dense=dense, dense_attached=True)
    assert local.finish("maintain", attached)["copied"] == local.bm25_count() == 2
    lexical = Wrapped(local.stores.lexical, forbidden, "create", "add", "drop")
    both = replace(attached, lexical=lexical, lexical_attached=True)
    assert local.finish("maintain", both)["reason"] == ""
    for stores, payload in [
        (attached, {"operation": "index", "documents": [{"id": "a", "text": "b"}]}),
        (attached, {"operation": "delete", "ids": ["a"]}),
        (both, {"operation": "reindex"}),
    ]:
        with pytest.raises(InvalidRequest, match="attached"):
            local.call(payload, stores)
