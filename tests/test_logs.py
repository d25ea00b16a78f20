"""Reading rank logs, in the forms that AWS and its tools give them."""

import gzip
import json
import time
import tracemalloc

import pytest
from moto.server import ThreadedMotoServer

from tests.support import LoggedTarget
from twinrank.aws.clients import Client
from twinrank.errors import InvalidRequest
from twinrank.ingest import Ingest
from twinrank.models import Document
from twinrank_workbench import cli, logs

SEARCH = {"message": "search", "log_version": 1, "query_id": "a", "query": "{naïve}\u2028"}
CLICK = {"message": "feedback", "log_version": 1, "query_id": "a", "id": "d#0"}
STAMP = "2026-03-01T10:00:00.000000+00:00"
FORMS = {
    "plain": "{line}\n",
    "windows": "{line}\r\n\r\n",
    "lambda": "2026-03-01T10:00:00.000Z\t8f5c\tINFO\t{line}\n",
    "tail": f"{STAMP} 2026/03/01/[$LATEST]0a1b {{line}}\n",
    "sam logs": f"2026/03/01/[$LATEST]0a1b {STAMP} {{indented}}\n",
}


def written(form):
    return "".join(
        form.format(line=json.dumps(event, ensure_ascii=False), indented=json.dumps(event, indent=2))
        for event in (SEARCH, CLICK)
    )


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_events(name, tmp_path):
    data = written(FORMS[name]).encode("utf-8-sig")
    (tmp_path / "a.log").write_bytes(data)
    (tmp_path / "b.gz").write_bytes(gzip.compress(data))
    assert list(logs.events([tmp_path / "a.log", tmp_path / "b.gz"])) == [SEARCH, CLICK] * 2


def test_other_lines_are_counted_and_standard_input_is_read(tmp_path, monkeypatch):
    noise = ["START RequestId: 1", '{"_aws": {}}', "{", json.dumps(SEARCH)[:-9], '{"log_version": 1}']
    (tmp_path / "log").write_bytes("\n".join([*noise, json.dumps(CLICK), ""]).encode() + b"\xff\xfe")
    tally = logs.Tally()
    with (tmp_path / "log").open() as file:
        monkeypatch.setattr("sys.stdin", file)
        assert list(logs.events(["-"], tally)) == [CLICK]
    assert tally == logs.Tally(events=1, skipped=6)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("new.log", json.dumps({**SEARCH, "log_version": 2}).encode(), "log_version 2"),
        ("cut.gz", gzip.compress(written(FORMS["plain"]).encode())[:-12], "ended before"),
        ("array", json.dumps([SEARCH, CLICK]).encode(), "JSON array"),
        ("indented", json.dumps([SEARCH, CLICK], indent=2).encode(), "JSON array"),
        ("plain.gz", b"text", "Not a gzipped"),
        ("absent", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name, data, cause):
    if data:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidRequest, match=f"{name}: .*{cause}"):
        list(logs.events([tmp_path / name]))


def test_an_endless_line_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_EVENT_CHARACTERS", 10_000)
    (tmp_path / "log").write_text("x" * 5_000_000 + "\n" + json.dumps(CLICK))
    tracemalloc.start()
    found, (_, peak) = list(logs.events([tmp_path / "log"])), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found, peak < 2_000_000) == ([CLICK], True)


def test_since_takes_an_age_or_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 10_000.0)
    assert [logs.parse_since(text) for text in ("2h", "1970-01-02", "1970-01-01T02:00+01:00")] == [
        2800,
        86400,
        3600,
    ]
    with pytest.raises(InvalidRequest, match="--since"):
        logs.parse_since("01/02/2026")


@pytest.fixture
def publish(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL_CLOUDWATCH_LOGS", "http://{}:{}".format(*server.get_host_and_port()))

    def publish(group, aged_messages):
        client, place = Client("logs"), {"logGroupName": group, "logStreamName": "stream"}
        client.call("create_log_group", logGroupName=group)
        client.call("create_log_stream", **place)
        events = [
            {"timestamp": int((time.time() - age) * 1000), "message": text} for age, text in aged_messages
        ]
        client.call("put_log_events", **place, logEvents=events)

    yield publish
    server.stop()


def test_a_log_group_is_read_from_a_time_through_every_page(publish, monkeypatch):
    publish("paged", [(7200, json.dumps(SEARCH)), (9, "START"), *[(5, json.dumps(CLICK))] * 5])
    call = Client.call
    monkeypatch.setattr(Client, "call", lambda self, name, **request: call(self, name, **request, limit=2))
    assert list(logs.cloudwatch_events("paged", logs.parse_since("1h"))) == [CLICK] * 5
    with pytest.raises(InvalidRequest, match="no log group 'absent'"):
        list(logs.cloudwatch_events("absent", 0))


def test_why_finds_a_search_in_a_log_group(publish, embedded_stores, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Ingest(embedded_stores).put([Document("keys.md", "Rotate keys")])
    target = LoggedTarget(embedded_stores, tmp_path)
    query_id = target.call({"query": "keys"})["query_id"]
    publish("ranks", [(5, target.log_path.read_text())])
    assert cli.main(["why", "--query-id", query_id, "keys.md", "--log-group", "ranks"]) == 0
    assert "keys.md is in the results, at rank 1." in capsys.readouterr().out
