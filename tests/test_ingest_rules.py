"""Files, ids, failures and deadlines, as `Ingest` treats them."""

from dataclasses import replace
from itertools import count

import pytest

from tests.support import LoggedTarget, ToyEmbedder
from tests.writes import Rig, doc, file
from twinrank import calls, chunking
from twinrank.catalog import LAYOUT
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.ingest import Given
from twinrank.models import Document, Problem


@pytest.fixture
def rig(target):
    return Rig(target)


@pytest.fixture
def local(embedded_stores, tmp_path):
    return Rig(LoggedTarget(embedded_stores, tmp_path))


@pytest.fixture
def hurried(monkeypatch):
    """Every invocation is out of time at once, and has batches of the least size."""
    monkeypatch.setattr("twinrank.ingest.lateness", lambda: lambda: True)
    monkeypatch.setattr("twinrank.staging.batch_size", lambda: 2)
    monkeypatch.setattr("twinrank.pipeline.batch_size", lambda: 2)


def resume(rig, source, cursor=None):
    """Sync to the end, and count the invocations."""
    for invocations in count(1):
        report = rig.ingest().sync([source], {source.name: cursor})
        assert not report.problems
        if not (cursor := report.unfinished.get(source.name)):
            return invocations


@pytest.mark.parametrize(
    "change", [{"text": "new"}, {"title": "new"}, {"source": "new"}, {"metadata": {"a": True, "b": 2}}]
)
def test_any_change_to_a_document_writes_it_again(local, change):
    document = Document("d", "common", metadata={"a": 1, "b": 2})
    local.ingest().put([document])
    assert local.ingest().put([replace(document, metadata={"b": 2, "a": 1})]).unchanged == 1
    assert len(local.embedded) == 1
    assert local.ingest().put([replace(document, **change)]).indexed == 1


def test_other_chunking_or_force_writes_an_unchanged_document_again(local, monkeypatch):
    documents = [doc("d", "A", 2)]
    assert local.ingest(split=False).put(documents).chunks == 1
    assert local.ingest().put(documents).chunks == 2
    assert local.ingest(force=True).put(documents).indexed == 1
    monkeypatch.setattr(chunking, "VERSION", chunking.VERSION + 1)
    assert local.ingest().put(documents).indexed == 1


@pytest.mark.parametrize(("removed", "left"), [("f", "B"), ("g", "A")])
def test_one_id_in_two_files_is_reported_and_outlives_either_file(rig, removed, left):
    report = rig.ingest().sync([file("f", d="A"), file("g", d="B")])
    assert [(problem.source, problem.document_id) for problem in report.problems] == [("g", "d")]
    assert "with f; only the copy in g is served" in report.problems[0].message
    assert rig.served() == {"d": "B"}
    rig.finish("reindex")
    assert rig.ingest().sync([Given(removed)]).deleted == 0
    assert rig.served() == {"d": left}
    assert rig.ingest().sync([Given("f"), Given("g")]).deleted == 1
    assert (rig.served(), rig.ingest().sources(), len(rig.embedded)) == ({}, [], 2)
    rig.assert_collects_to(0)


def test_the_file_read_last_is_served_and_a_rename_embeds_nothing(local):
    for name, version in [("f", "A"), ("g", "B"), ("f", "A")]:
        report = local.ingest().sync([file(name, d=version)])
        assert local.served() == {"d": version}
    assert (report.problems, [warning.source for warning in report.warnings]) == ([], ["f"])
    report = local.ingest().sync([file("renamed", d="A"), Given("f"), Given("g")])
    assert (report.problems, report.warnings) == ([], [])
    local.assert_collects_to(1)
    assert (local.served(), len(local.embedded)) == ({"d": "A"}, 2)


def test_an_id_in_many_files_keeps_four_copies(local):
    local.ingest().sync([file(f"f{n}", d=n) for n in range(7)])
    local.assert_collects_to(4)
    assert local.served() == {"d": "6"}


def test_a_direct_write_takes_a_document_over_from_its_file(local):
    local.ingest().sync([file("f", d="A")])
    local.ingest().put([doc("d", "B")])
    local.ingest().sync([Given("f")])
    assert local.served() == {"d": "B"}


@pytest.mark.parametrize("between", [0, 40, 1000])
def test_a_repeated_id_is_reported_and_the_first_is_kept(local, between):
    local.ingest().sync([file("f", d="B")])
    rows = [
        doc("d", "A"),
        *(Document(f"n{n}", "other") for n in range(between)),
        doc("d", "B"),
        doc("d", "A"),
    ]
    for _ in range(2):
        report = local.ingest().sync([Given("f", rows)])
        assert [(problem.source, problem.document_id) for problem in report.problems] == [("f", "d")]
        assert [hit["text"] for hit in local.search("bm25")] == ["common version=A"]


def test_a_fault_in_a_file_never_deletes_a_good_document(rig):
    rig.ingest().sync([file("f", a="A", b="A", c="A")])
    report = rig.ingest().sync([Given("f", [doc("a", "B"), Problem("f", "not JSON", 2)])])
    assert "nothing is deleted" in report.warnings[0].message
    assert rig.served() == {"a": "B", "b": "A", "c": "A"}
    report = rig.ingest().sync([Given("f", [doc("a", "B"), Problem("f", "bad metadata", 2, "b")])])
    assert (rig.served(), len(report.problems)) == ({"a": "B", "b": "A"}, 1)


def test_a_source_that_cannot_be_fetched_fails_alone(local):
    def broken():
        yield doc("a", "B")
        raise BackendUnavailable("s3", "HTTP 503")

    local.ingest().sync([file("f", a="A", b="A")])
    report = local.ingest().sync([Given("f", broken()), file("g", c="A")])
    assert (report.failed, local.served()) == ({"f"}, {"a": "B", "b": "A", "c": "A"})


def test_a_document_that_became_empty_is_no_longer_served(rig):
    rig.ingest().put([doc("d", "A")])
    report = rig.ingest().put([Document("d", " \n")])
    assert "no text" in report.warnings[0].message
    assert rig.served() == rig.catalog.live(["d"]) == {}
    rig.assert_collects_to(0)


@pytest.mark.parametrize(
    ("store", "method"), [("embedder", "embed_documents"), ("dense", "put"), ("lexical", "add")]
)
def test_a_refused_document_keeps_its_old_version_and_fails_no_neighbour(rig, store, method):
    def refuse(call, *arguments):
        if "version=bad" in repr(arguments):
            raise BackendUnavailable(store, "rejected", detail="too odd")
        return call(*arguments)

    rig.ingest().sync([file("f", b="A")])
    source = file("f", a="B", b="bad", c="B")
    report = rig.ingest(rig.wrap(store, refuse, method)).sync([source])
    assert report.problems == [
        Problem("f", f"'b' was not written: {store}: rejected: too odd", document_id="b")
    ]
    assert (report.failed, rig.served()) == ({"f"}, {"a": "B", "b": "A", "c": "B"})
    assert rig.ingest().sync([source], ticket=report.ticket).indexed == 1
    rig.assert_collects_to(3)


@pytest.mark.parametrize(("store", "method"), [("embedder", "embed_documents"), ("dense", "put")])
def test_a_backend_that_refuses_everything_ends_the_run_early(local, store, method, monkeypatch):
    monkeypatch.setattr("twinrank.staging.OUTAGE", 3)
    tries = count()

    def deny(*_):
        next(tries)
        raise BackendUnavailable(store, "AccessDeniedException")

    with pytest.raises(BackendUnavailable, match="AccessDenied"):
        local.ingest(local.wrap(store, deny, method)).put(doc(f"d{n}", "A") for n in range(40))
    assert next(tries) < 20


def test_throttling_of_every_third_call_is_retried(aws_stores, backends, tmp_path, monkeypatch):
    rig = Rig(LoggedTarget(aws_stores, tmp_path))
    monkeypatch.setattr("time.sleep", lambda _: None)
    documents = [doc(f"d{n}", "A") for n in range(320)]  # enough for a catalog read of four calls
    try:
        for server in backends.servers.values():
            server.fail("429", every=3)
        report = rig.ingest().put(documents)
    finally:
        backends.heal()
    assert report.indexed + len(report.problems) == 320
    assert rig.ingest().put(documents).indexed == len(report.problems)
    assert len(rig.dense_chunks()) >= len(list(rig.catalog.documents())) == 320


def test_many_small_files_share_one_bm25_commit_and_one_ticket(local):
    adds, progress = [], []
    stores = local.wrap("lexical", lambda call, *arguments: adds.append(call(*arguments)), "add")
    report = local.ingest(stores, progress=progress.append).sync(
        file(f"f{n}", **{f"d{n}": "A"}) for n in range(300)
    )
    assert (report.indexed, sum(progress), len(adds), local.catalog.ticket()) == (300, 300, 1, 2)
    assert local.ingest().sources("f29") == sorted(["f29", *(f"f29{n}" for n in range(10))])


def test_files_of_one_document_cost_no_catalog_call_each_and_still_lose_what_they_drop(local):
    pages = []
    stores = local.wrap("table", lambda call, *arguments: pages.append(1) or call(*arguments), "page")
    for version in "AAB":
        local.ingest(stores).sync([file("f", a=version), file("g", b=version)])
    assert not pages
    local.ingest().sync([file("f", c="A"), file("g", b="B", d="A")])
    local.ingest().sync([file("f", a="A"), file("g", b="B")])
    assert local.served() == {"a": "A", "b": "B"}


def test_a_file_whose_ids_pass_400_kb_is_indexed_and_pruned(aws_stores, tmp_path):
    rig = Rig(LoggedTarget(aws_stores, tmp_path))
    documents = [Document(f"{n:01000}", "") for n in range(420)]
    assert rig.ingest().sync([Given("f", documents)]).indexed == 420
    assert rig.ingest().sync([Given("f", documents[:5])]).deleted == 415


def test_a_file_that_spans_invocations_finishes_and_embeds_each_chunk_once(rig, hurried):
    rig.ingest().sync([file("f", gone="A")])
    source = Given("f", [doc("a", "B"), doc("large", "B", 5), doc("c", "B")])
    assert resume(rig, source) == 5
    assert rig.served() == {"a": "B", "large": "B", "c": "B"}
    assert len(rig.embedded) == 1 + 7
    rig.assert_collects_to(7)


@pytest.mark.parametrize("meanwhile", ["reindex", "collection", "edit", "redelivery"])
def test_a_half_stored_document_is_not_served_and_ends_whole(local, hurried, meanwhile):
    source = Given("f", [doc("d", "A", 5)])
    cursor = local.ingest().sync([source]).unfinished["f"]
    assert local.served() == {}
    if meanwhile == "reindex":
        local.finish("reindex")
    elif meanwhile == "collection":
        local.assert_collects_to(0)
    elif meanwhile == "edit":
        source = Given("f", [doc("d", "B", 5)])
    else:
        resume(local, source, cursor)
    resume(local, source, cursor)
    local.assert_collects_to(5)
    assert local.served() == {"d": "B" if meanwhile == "edit" else "A"}


def test_a_file_that_changes_between_invocations_is_read_again_from_the_start(local, hurried):
    cursor = local.ingest().sync([file("f", a="A", b="A")]).unfinished["f"]
    resume(local, file("f", new="B", b="B"), cursor)
    assert local.served() == {"new": "B", "b": "B"}


def test_removing_a_large_file_spans_invocations(local, request, monkeypatch):
    local.ingest().sync([file("f", **{f"d{n}": "A" for n in range(7)})])
    request.getfixturevalue("hurried")
    monkeypatch.setattr("twinrank_workbench.embedded.table.PAGE", 2)
    assert resume(local, file("f", d3="A")) == 4
    assert (local.served(), local.ingest().sources()) == ({"d3": "A"}, ["f"])
    resume(local, Given("f"))
    assert (local.served(), local.ingest().sources()) == ({}, [])


def test_work_stops_before_the_deadline_and_names_what_is_left(local, monkeypatch):
    def slow():
        yield doc("a", "A")
        monkeypatch.setattr(calls, "time_left", lambda: 10)
        yield doc("b", "A")

    report = local.ingest().sync([Given("f", slow()), file("g", c="A")])
    assert (report.unfinished["f"]["position"], report.unfinished["g"]) == (1, None)
    assert local.served() == {"a": "A"}


def test_a_cursor_of_another_version_is_refused(local):
    with pytest.raises(InvalidRequest, match="version"):
        local.ingest().sync([file("f")], {"f": {"version": 2, "ticket": 1}})


@pytest.mark.parametrize("other", [{"dimension": 32}, {"model": "rival"}])
def test_another_model_or_dimension_is_refused_before_any_write(rig, other):
    rig.ingest().setup()
    built = rig.stores.embedder
    embedder = ToyEmbedder(**{"model": built.model, "dimension": built.dimension, **other})
    with pytest.raises(Misconfigured) as raised:
        rig.ingest(replace(rig.stores, embedder=embedder)).put([doc("d", "A")])
    for value in (built.model, built.dimension, *other.values()):
        assert str(value) in str(raised.value)
    assert (embedder.texts, rig.dense_chunks(), rig.catalog.ticket()) == ([], [], 1)


def test_another_language_is_refused_and_none_means_the_indexs_own(local):
    local.ingest(language="German").setup()
    with pytest.raises(Misconfigured, match="language de, not en"):
        local.ingest(language="en").put([doc("d", "A")])
    assert local.ingest().put([doc("d", "A")]).indexed == 1


def test_a_catalog_of_another_version_is_refused(local):
    local.ingest().setup()
    local.catalog.update(LAYOUT, lambda layout: layout | {"version": 7})
    for action in (local.catalog.layout, local.ingest().setup):
        with pytest.raises(Misconfigured, match="version 7"):
            action()


def test_a_long_text_without_spaces_is_split_and_searchable_to_its_end(rig):
    text = "東京都庁" * 4999 + "大阪城跡"
    assert rig.ingest().put([Document("d", text)]).chunks > 1
    assert rig.search("bm25", "大阪城")[0]["text"].endswith("大阪城跡")
