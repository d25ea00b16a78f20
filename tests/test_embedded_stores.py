"""The embedded stores as files: other processes, crashes and erasure."""

import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.chunks import add, chunk, names, words
from twinrank import calls, filters, labels
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.models import Scope
from twinrank_workbench.embedded import disk, rows, vectors
from twinrank_workbench.embedded.bm25 import TantivyStore
from twinrank_workbench.embedded.vectors import VectorFile

WRITER = """
import itertools, pathlib, sys
from tests.chunks import add, chunk
from twinrank_workbench.embedded.bm25 import TantivyStore
from twinrank_workbench.embedded.vectors import VectorFile
dense, lexical = VectorFile(pathlib.Path(sys.argv[1])), TantivyStore(pathlib.Path(sys.argv[1]))
for n in itertools.count():
    pair = [chunk(f"d{n}", position=position) for position in (0, 1)]
    dense.put(pair, [[1, n]] * 2)
    add(lexical, "index", pair)
    print(n, flush=True)
"""


@pytest.fixture
def dense(tmp_path):
    store = VectorFile(tmp_path)
    store.create(2)
    return store


@pytest.fixture
def lexical(tmp_path):
    store = TantivyStore(tmp_path)
    store.create("index")
    return store


def put(dense, *documents):
    dense.put([chunk(name, f"text of {name}") for name in documents], [[1, 0]] * len(documents))


def held(dense):
    return names(dense.search([1, 0], Scope(), 10_000))


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_another_process_is_seen_at_once_and_may_be_killed(tmp_path, dense, lexical):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parent.parent) as writer:
        try:
            for n in range(12):
                assert int(writer.stdout.readline()) == n
                assert held(dense).count(f"d{n}") == 2
                assert names(lexical.search("index", words("tea"), Scope(), 10_000)).count(f"d{n}") == 2
        finally:
            writer.kill()
    put(dense, "after")
    add(lexical, "index", [chunk("after")])
    for found in held(dense), names(lexical.search("index", words("tea"), Scope(), 10_000)):
        assert {name for name in found if found.count(name) != 2} == {"after"}


class Crash(BaseException):
    pass


def test_a_crash_at_any_write_leaves_the_old_or_the_new_and_a_rerun_erases(tmp_path, monkeypatch):
    for step in itertools.count():
        folder, left = tmp_path / str(step), itertools.count(step, -1)
        dense = VectorFile(folder)
        dense.create(2)
        put(dense, "a", "secret1", "secret2", "secret3")
        doomed = [chunk(f"secret{n}").key for n in (1, 2, 3)]

        def fsync(descriptor, left=left):
            if next(left) == 0:
                raise Crash

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                put(dense, "a")
                dense.delete(doomed)
                break
            except Crash:
                pass
        again = VectorFile(folder)
        assert sorted(held(again)) in (["a"], ["a", "secret1", "secret2", "secret3"])
        again.delete(doomed)
        assert held(again) == ["a"]
        assert b"secret" not in on_disk(folder)
    assert step > 15


def test_a_deleted_chunk_leaves_no_text_vector_or_label(tmp_path, dense):
    secret = chunk("payroll", "door code 7731", salary=1234.5)
    put(dense, "a", "b", "c")
    dense.put([secret], [[0.6, 0.8]])
    traces = [b"7731", b"payroll", np.float32([0.6, 0.8]).tobytes()]
    traces.append(np.array(labels.numbers_of(secret), rows.LABEL).tobytes())
    assert all(trace in on_disk(tmp_path) for trace in traces)
    dense.delete([secret.key])
    assert not any(trace in on_disk(tmp_path) for trace in traces)


def test_a_dropped_index_leaves_no_text(tmp_path, lexical):
    add(lexical, "index", [chunk("a", "door code 7731")])
    assert b"7731" in on_disk(tmp_path)
    lexical.drop("index")
    assert b"7731" not in on_disk(tmp_path)


def test_updates_do_not_grow_the_files_for_ever(tmp_path, dense):
    put(dense, "a", "b")
    size = len(on_disk(tmp_path))
    for _ in range(12):
        put(dense, "a", "b")
    assert len(on_disk(tmp_path)) < 2.5 * size


def test_a_cursor_outlives_compaction(dense, monkeypatch):
    monkeypatch.setattr(vectors, "PAGE", 3)
    put(dense, *"abcdefgh")
    first, cursor = dense.page(None)
    dense.delete([chunk(name).key for name in "abcdg"])
    rest, end = dense.page(cursor)
    assert ([item.document_id for item in first + rest], end) == (list("abcefh"), None)


def test_a_search_that_a_delete_overtakes_starts_again(tmp_path, dense, monkeypatch):
    put(dense, "a", "b", "c")
    best = vectors._best

    def overtaken(scores, limit):
        VectorFile(tmp_path).delete([chunk("a").key])
        return best(scores, limit)

    monkeypatch.setattr(vectors, "_best", overtaken)
    assert names(dense.search([1, 0], Scope(), 2)) == ["b", "c"]


def test_a_remembered_filter_sees_later_writes(tmp_path, dense):
    scope = Scope(filters.parse({"document_id": {"$in": ["a", "z"]}}))
    put(dense, *"abcdefghijklmnopq")
    assert names(dense.search([1, 0], scope, 5)) == ["a"]
    put(VectorFile(tmp_path), "z")
    assert names(dense.search([1, 0], scope, 5)) == ["a", "z"]


def test_writers_wait_for_each_other(tmp_path):
    def write(name):
        dense, lexical = VectorFile(tmp_path), TantivyStore(tmp_path)
        dense.create(2)
        lexical.create("index")
        put(dense, name)
        add(lexical, "index", [chunk(name)])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, "abcdef"))
    assert sorted(held(VectorFile(tmp_path))) == list("abcdef")
    assert sorted(names(TantivyStore(tmp_path).search("index", words("tea"), Scope(), 9))) == list("abcdef")


def test_a_busy_writer_delays_writers_until_their_deadline_and_readers_never(tmp_path, dense):
    put(dense, "a")
    with disk.writing("vectors", tmp_path / "vectors" / "lock"):
        assert held(VectorFile(tmp_path)) == ["a"]
        with calls.deadline(0.05), pytest.raises(BackendUnavailable, match="another writer"):
            put(dense, "b")


@pytest.mark.parametrize("vector", [[1, 2, 3], [float("nan"), 1], [float("inf"), 1]])
def test_a_bad_vector_is_refused_and_nothing_is_written(dense, vector):
    with pytest.raises(InvalidRequest, match="vector"):
        dense.put([chunk("a"), chunk("b")], [[1, 0], vector])
    with pytest.raises(InvalidRequest, match="vector"):
        dense.search(vector, Scope(), 1)
    assert held(dense) == []


def test_an_unknown_format_is_refused_by_name(tmp_path, dense, lexical):
    for path in tmp_path / "vectors/manifest.json", tmp_path / "bm25/index/format.json":
        path.write_text(json.dumps({"version": 9}))
    with pytest.raises(Misconfigured, match="version 9"):
        held(dense)
    with pytest.raises(Misconfigured, match="version 9"):
        TantivyStore(tmp_path).count("index")


def test_damaged_files_are_an_error_and_are_not_papered_over(tmp_path, dense, lexical):
    put(dense, "a")
    add(lexical, "index", [chunk("a")])
    for path in tmp_path / "vectors/vectors.0", tmp_path / "bm25/index/chunks":
        path.write_bytes(b"x")
    for action in held, lambda store: put(store, "b"):
        with pytest.raises(BackendUnavailable, match="damaged"):
            action(VectorFile(tmp_path))
    with pytest.raises(BackendUnavailable, match="damaged"):
        TantivyStore(tmp_path).search("index", words("tea"), Scope(), 1)
