"""The writing operations as JSON payloads."""

import json

import pytest

from tests.support import LoggedTarget
from tests.writes import Rig, file
from twinrank.errors import InvalidRequest


@pytest.fixture
def rig(embedded_stores, tmp_path):
    return Rig(LoggedTarget(embedded_stores, tmp_path))


def rows(**versions):
    return [{"id": name, "text": f"common version={version}"} for name, version in versions.items()]


def test_one_payload_writes_and_deletes_and_a_bad_row_fails_alone(rig):
    rig.call({"documents": [{"_id": 7, "text": "common version=A"}]})
    reply = rig.call({"documents": [{"text": "no id"}, *rows(a="A")], "delete": [7, "absent"]})
    assert (reply["indexed"], reply["deleted"], rig.served()) == (1, 1, {"a": "A"})
    assert [problem["line"] for problem in reply["problems"]] == [1]
    assert [warning["document_id"] for warning in reply["warnings"]] == ["absent"]


@pytest.mark.parametrize(
    ("payload", "named"),
    [
        ([], "JSON object"),
        ({}, "operation"),
        ({"operation": ["index"]}, "operation"),
        ({"operation": "index"}, "documents"),
        ({"operation": "index", "docs": []}, "docs"),
        ({"operation": "index", "documents": "a"}, "documents"),
        ({"operation": "index", "documents": rows(a="A"), "delete": ["a"]}, "'a' is also in documents"),
        ({"operation": "index", "documents": [], "language": "klingon"}, "klingon"),
        ({"operation": "delete", "ids": "abc"}, "ids"),
        ({"operation": "delete", "ids": [" "]}, "blank"),
        ({"operation": "sync", "files": [{"name": "f"}]}, "documents"),
        ({"operation": "maintain", "language": "de"}, "only reindex"),
    ],
)
def test_a_bad_payload_is_refused_by_name_and_writes_nothing(rig, payload, named):
    with pytest.raises(InvalidRequest, match=named):
        rig.call(payload)
    assert rig.catalog.layout() is None


def test_a_ticket_that_was_never_issued_is_refused(rig):
    with pytest.raises(InvalidRequest, match="ticket"):
        rig.finish("sync", files=[{"name": "f", "documents": rows(a="A")}], ticket=10**9)
    assert rig.ingest().sync([file("f", a="B")]).indexed == 1


def test_a_file_sent_in_parts_loses_only_what_no_part_held(rig):
    rig.ingest().sync([file("f", a="A", b="A", gone="A")])
    first = rig.finish("sync", files=[{"name": "f", "documents": rows(a="B")}], complete=False)
    assert rig.served() == {"a": "B", "b": "A", "gone": "A"}
    rig.finish("sync", files=[{"name": "f", "documents": rows(b="B")}], ticket=first["ticket"])
    assert rig.served() == {"a": "B", "b": "B"}
    assert rig.finish("folders", ids=["a", "gone"])["holders"] == {"a": ["f"]}
    assert rig.finish("sources", prefix="f") == {"sources": ["f"]}


def test_resumed_operations_survive_json_and_end_with_totals(rig, monkeypatch):
    monkeypatch.setattr("twinrank.ingest.lateness", lambda: lambda: True)
    monkeypatch.setattr("twinrank.operations.MOST_DELETES", 2)
    files = [{"name": "f", "documents": rows(d="A", e="A")}, {"name": "g", "documents": rows(h="A")}]
    for payload, trips, counted in [
        ({"documents": rows(a="A", b="A", c="A")}, 3, "indexed"),
        ({"operation": "sync", "files": files}, 3, "indexed"),
        ({"operation": "delete", "ids": ["a", "b", "d"]}, 2, "deleted"),
    ]:
        for _ in range(trips):
            reply = json.loads(json.dumps(rig.call(payload)))
            payload = reply.get("resume")
        assert (payload, reply[counted]) == (None, 3)
    assert set(rig.served()) == {"c", "e", "h"}


def test_a_reply_lists_100_problems_and_counts_the_rest(rig):
    reply = rig.call({"documents": [{}] * 250})
    assert (len(reply["problems"]), reply["unlisted"]) == (100, 150)
