"""The ingest function, with moto for S3 and SQS and the stand-ins for the stores."""

import gzip
import json
import os
from itertools import count
from pathlib import Path
from urllib.parse import quote_plus

import boto3
import pytest

from functions.ingest import app
from tests.s3_and_sqs import BUCKET, s3_and_sqs  # noqa: F401
from tests.support import Context, LoggedTarget
from twinrank import collect
from twinrank.aws.queue import QUEUE_VARIABLE
from twinrank.errors import InvalidRequest


def notification(key, bucket=BUCKET, name="ObjectCreated:Put"):
    s3 = {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, "/")}}
    return json.dumps({"Records": [{"eventName": name, "s3": s3}]})


class Function:
    def __init__(self, target):
        self.target = target
        self.s3, self.sqs = boto3.client("s3"), boto3.client("sqs")

    def upload(self, key, text):
        self.s3.put_object(Bucket=BUCKET, Key=key, Body=text.encode())
        return notification(key)

    def deliver(self, *bodies):
        """The positions of the messages that failed."""
        records = [{"messageId": str(n), "body": body} for n, body in enumerate(bodies)]
        reply = app.handler({"Records": records}, Context())
        return sorted(int(failure["itemIdentifier"]) for failure in reply["batchItemFailures"])

    def queued(self):
        url = os.environ[QUEUE_VARIABLE]
        messages = self.sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
        return [message["Body"] for message in messages]

    def held(self, field="text"):
        hits = self.target.call({"query": "x", "mode": "dense", "limit": 50})["hits"]
        return {hit["document_id"]: hit[field] for hit in hits}


@pytest.fixture
def function(s3_and_sqs, aws_stores, tmp_path):  # noqa: F811
    app.worker.cache_clear()
    return Function(LoggedTarget(aws_stores, tmp_path))


def test_an_event_is_only_a_hint(function, monkeypatch):
    monkeypatch.setattr("twinrank.aws.s3.RANGE_BYTES", 16)
    key, text = "guides/café + 100%.md", "Long enough to need three ranges."
    created, removed = function.upload(key, text), notification(key, name="ObjectRemoved:Delete")
    assert function.deliver(removed, removed) == []
    assert function.held() == {key: text}
    assert function.held("source") == {key: f"s3://{BUCKET}/{key}"}
    function.s3.delete_object(Bucket=BUCKET, Key=key)
    assert function.deliver(created) == []
    assert function.held() == {}


def test_eventbridge_and_sidecar_events_read_the_document(function):
    function.upload("a b.md", "one")
    function.upload("c+d.md", "two")
    details = [{"bucket": {"name": BUCKET}, "object": {"key": key}} for key in ("a+b.md", "c+d.md")]
    assert function.deliver(*(json.dumps({"source": "aws.s3", "detail": detail}) for detail in details)) == []
    sidecar = function.upload("a b.md.metadata.json", '{"metadataAttributes": {"team": "ops"}}')
    function.deliver(sidecar)
    assert function.held("metadata") == {"a b.md": {"team": "ops"}, "c+d.md": {}}
    function.s3.delete_object(Bucket=BUCKET, Key="a b.md.metadata.json")
    function.deliver(sidecar, function.upload("c+d.md", ""))
    assert function.held("metadata") == {"a b.md": {}}


def test_only_what_may_work_later_is_retried_and_bad_files_are_counted(function, capsys, caplog):
    failed = function.deliver(
        function.upload("good.md", "good"),
        function.upload("scan.pdf", "private words"),
        notification("a.md", bucket="absent"),
        '{"Service": "Amazon S3", "Event": "s3:TestEvent"}',
        "not json",
        '{"twinrank_version": 2}',
        function.upload(".git/notes.md", "hidden"),
        function.upload("photo.png", "x"),
    )
    assert failed == [2, 4, 5]
    assert function.held() == {"good.md": "good"}
    logged = [record.problem["source"] for record in caplog.records if record.msg == "problem"]
    assert "s3://documents/scan.pdf" in logged
    metrics = [json.loads(line) for line in capsys.readouterr().out.splitlines() if '"_aws"' in line]
    assert (metrics[0]["IngestProblems"], metrics[1]["IngestRetries"]) == ([1], [3])


def test_an_outage_fails_its_messages_and_a_redelivery_finishes(function, backends, monkeypatch):
    monkeypatch.setattr("twinrank.calls.random.uniform", lambda low, high: 0)
    event = function.upload("a.md", "one")
    backends.bedrock.fail("503")
    try:
        assert function.deliver(event) == [0]
    finally:
        backends.heal()
    assert function.deliver(event) == []
    assert function.held() == {"a.md": "one"}


def test_an_object_too_large_to_finish_is_refused_packed_or_not(function, monkeypatch, caplog):
    monkeypatch.setattr("twinrank.aws.s3.RANGE_BYTES", 1)  # so that a download would never end
    monkeypatch.setattr("twinrank.aws.s3.MAX_BYTES", 2**20)
    rows = '{"id": "a", "text": "x"}\n' * 50_000
    assert function.deliver(function.upload("a.jsonl", rows)) == []
    monkeypatch.setattr("twinrank.aws.s3.RANGE_BYTES", 2**20)
    function.s3.put_object(Bucket=BUCKET, Key="a.jsonl.gz", Body=gzip.compress(rows.encode()))
    assert function.deliver(notification("a.jsonl.gz")) == []
    logged = [record.problem["message"] for record in caplog.records if record.msg == "problem"]
    assert logged == ["it holds over 1 MiB, the limit for its type; split it"] * 2
    assert function.held() == {}


def test_a_file_too_large_for_one_invocation_goes_on_through_the_queue(function, monkeypatch):
    def rows(names):
        return "".join(json.dumps({"id": name, "text": name}) + "\n" for name in names)

    function.deliver(function.upload("rows.jsonl", rows("z")))
    monkeypatch.setattr("twinrank.ingest.lateness", lambda: (checks := count(), lambda: next(checks) >= 2)[1])
    bodies, invocations = [function.upload("rows.jsonl", rows("abcdefg")), function.upload("b.md", "next")], 0
    while bodies:
        assert function.deliver(*bodies) == []
        bodies, invocations = function.queued(), invocations + 1
    assert invocations > 2
    assert sorted(function.held()) == sorted([*"abcdefg", "b.md"])


def test_the_schedule_queues_what_it_cannot_finish(function, monkeypatch):
    function.deliver(function.upload("a.md", "one"))
    function.deliver(function.upload("a.md", "two"))
    real = collect.collect
    monkeypatch.setattr(collect, "grace", lambda stores: 0)
    monkeypatch.setattr(collect, "collect", lambda *_: (0, 0))
    monkeypatch.setattr("twinrank.aws.queue.LONGEST_DELAY", 0)
    assert app.handler({"operation": "maintain"}, Context())["queued"]
    monkeypatch.setattr(collect, "collect", real)
    assert function.deliver(*function.queued()) == []
    assert [chunk.text for chunk in function.target.stores.dense.page(None)[0]] == ["two"]


def test_the_sample_events_run(function):
    def run(name):
        return app.handler(
            json.loads((Path(__file__).parent.parent / "events" / name).read_text()), Context()
        )

    function.upload("guides/refund policy.md", "five days")
    assert run("ingest-s3.json") == {"batchItemFailures": []}
    assert run("ingest-direct.json")["indexed"] == 1
    assert run("ingest-delete.json")["deleted"] == 1
    assert "resume" not in run("ingest-maintain.json")
    assert function.held() == {"guides/refund policy.md": "five days"}
    for bad in (None, {}, {"Records": [{"s3": {}}]}):
        with pytest.raises(InvalidRequest):
            app.handler(bad, Context())
