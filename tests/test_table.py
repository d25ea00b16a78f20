"""The Table port's contract, on SQLite, on the DynamoDB stand-in, and on moto's DynamoDB."""

import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from twinrank.aws import dynamodb
from twinrank.aws.dynamodb import DynamoTable
from twinrank.catalog import Catalog
from twinrank.errors import BackendUnavailable
from twinrank.settings import Settings
from twinrank_workbench.embedded import table as sqlite
from twinrank_workbench.embedded.table import SqliteTable


@pytest.fixture(scope="module")
def moto_url():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


def dynamo(url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", url)
    table = DynamoTable(Settings(catalog_table=f"table-{uuid.uuid4().hex}"))
    table.create()
    return table


@pytest.fixture(params=["sqlite", "stand-in", "moto"])
def table(request, tmp_path, monkeypatch):
    if request.param == "moto":
        return dynamo(request.getfixturevalue("moto_url"), monkeypatch)
    if request.param == "stand-in":
        return dynamo(request.getfixturevalue("backends").dynamodb.url, monkeypatch)
    table = SqliteTable(tmp_path)
    table.create()
    return table


def test_rows_come_back_as_written_and_survive_a_second_create(table):
    rows = {
        "a": {"n": 1, "at": 0.1 + 0.2, "list": [[1, "é"]]},
        "a/": {},
        "a/-": {"x": None},
        "a/b/c": {"n": 2},
    }
    assert table.swap({}, rows)
    table.create()
    assert table.get([*rows, "a", "absent"]) == rows
    assert table.swap(table.get(rows), dict.fromkeys(rows))
    assert table.get(rows) == table.get([]) == {}


@pytest.mark.parametrize(
    "expected", [{"a": None}, {"a": {"n": 2}}, {"b": {}}, {"a": {"n": 1}, "c": {"n": 1}}]
)
def test_a_swap_with_one_wrong_expectation_changes_nothing(table, expected):
    table.swap({}, {"a": {"n": 1}})
    assert not table.swap(expected, {"a": None, "b": {"n": 5}})
    assert table.get(["a", "b"]) == {"a": {"n": 1}}


def test_a_row_that_is_only_expected_stays_and_key_order_does_not_matter(table):
    table.swap({}, {"a": {"x": 1, "y": 2}})
    assert table.swap({"a": {"y": 2, "x": 1}, "b": None, "c": None}, {"b": {"n": 1}})
    assert table.get("abc") == {"a": {"x": 1, "y": 2}, "b": {"n": 1}}


def test_a_read_takes_more_keys_than_one_call_can(table):
    rows = {f"doc:{n}": {"n": n} for n in range(100)}
    table.swap({}, rows)
    assert table.get([f"doc:{n}" for n in range(250)]) == rows


@pytest.mark.parametrize("prefix", ["work/", "doc:"])
def test_pages_give_each_row_of_a_prefix_once_even_as_rows_are_removed(table, prefix, monkeypatch):
    monkeypatch.setattr(dynamodb, "PAGE", 3)
    monkeypatch.setattr(sqlite, "PAGE", 3)
    table.swap({}, {f"{kind}{n}": {"n": n} for kind in ("work/", "doc:", "works/", "dog") for n in range(6)})
    seen = []
    for key, _ in Catalog(table).scan(prefix):
        seen.append(key)
        if prefix == "work/":
            table.swap({}, {key: None})
    assert sorted(seen) == [f"{prefix}{n}" for n in range(6)]


def test_tickets_taken_at_once_are_distinct(stores):
    stores.table.create()
    with ThreadPoolExecutor(6) as pool:
        tickets = list(pool.map(lambda _: Catalog(stores.table).ticket(), range(30)))
    assert sorted(tickets) == list(range(1, 31))


def test_an_unprocessed_key_is_never_taken_for_an_absent_row(backends, monkeypatch):
    table, rows = dynamo(backends.dynamodb.url, monkeypatch), {f"k{n}": {"n": n} for n in range(10)}
    table.swap({}, rows)
    monkeypatch.setattr(backends.dynamodb.service, "keys_per_read", 3)
    assert table.get(rows) == rows
    monkeypatch.setattr(backends.dynamodb.service, "keys_per_read", 0)
    with pytest.raises(BackendUnavailable, match="no key was processed") as raised:
        table.get(rows)
    assert raised.value.retryable


@pytest.mark.parametrize("rows", [{f"k{n}": {} for n in range(101)}, {"k": {"text": "x" * 410_000}}])
def test_the_stand_in_enforces_dynamodbs_limits(backends, monkeypatch, rows):
    with pytest.raises(BackendUnavailable, match="ValidationException"):
        dynamo(backends.dynamodb.url, monkeypatch).swap({}, rows)


def test_sqlite_reads_go_on_while_a_writer_holds_the_lock(tmp_path):
    table = SqliteTable(tmp_path)
    table.create()
    table.swap({}, {"a": {"n": 1}})
    writer = sqlite3.connect(tmp_path / "catalog.sqlite", isolation_level=None)
    writer.execute("BEGIN EXCLUSIVE")
    writer.execute("DELETE FROM rows")
    assert SqliteTable(tmp_path).get(["a"]) == {"a": {"n": 1}}
    writer.close()


def test_reading_an_empty_folder_makes_no_file(tmp_path):
    assert Catalog(SqliteTable(tmp_path)).layout() is None
    assert not list(tmp_path.iterdir())


def test_a_damaged_sqlite_file_is_named(tmp_path):
    (tmp_path / "catalog.sqlite").write_text("not a database " * 100)
    with pytest.raises(BackendUnavailable, match=r"catalog\.sqlite: file is not a database"):
        SqliteTable(tmp_path).get(["a"])
