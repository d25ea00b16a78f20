"""The ingest function's work: batches from its SQS queue, direct payloads, and what it leaves for later."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from twinrank import calls, operations
from twinrank.aws import s3
from twinrank.aws.clients import Client
from twinrank.errors import InvalidRequest, Misconfigured, TwinrankError
from twinrank.ingest import Ingest
from twinrank.models import Json
from twinrank.ports import Stores

QUEUE_VARIABLE = "TWINRANK_INGEST_QUEUE_URL"
VERSION = 1  # of the messages that we send ourselves
SENDING_SECONDS = 5  # kept back from the work, to queue what is left of it
LONGEST_DELAY = 900  # that SQS allows
MAX_LOGGED = 200  # problems for each invocation; the metric counts them all


@dataclass(frozen=True)
class Message:
    """Objects to read, from `cursor` on if there is one, or else an operation to go on with."""

    objects: list[str] = field(default_factory=list)
    cursor: Json | None = None
    payload: Json | None = None

    @classmethod
    def parse(cls, body: str) -> "Message":
        try:
            event = json.loads(body)
            if "twinrank_version" not in event:
                return cls(s3.hinted(event))
            if (version := event.pop("twinrank_version")) != VERSION:
                raise InvalidRequest(f"the message has format version {version}, and we read {VERSION}")
            return cls(**event)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InvalidRequest("the message is not an S3 event") from None


class Worker:
    def __init__(self, stores: Stores, queue_url: str, logger: Logger, language: str = "") -> None:
        self._stores = stores
        self._queue_url = queue_url
        self._logger = logger
        self._language = language
        self._s3 = Client("s3")
        self._sqs = Client("sqs")

    def handle(self, event: Any) -> Json:
        if isinstance(event, dict) and isinstance(event.get("Records"), list):
            if not all(isinstance(record, dict) and "messageId" in record for record in event["Records"]):
                raise InvalidRequest("Records: send S3's events through the SQS queue")
            return {"batchItemFailures": [{"itemIdentifier": name} for name in self._batch(event["Records"])]}
        # The schedule reads no reply, so the queue carries its work on. Other callers resume their own.
        return self._operate(event, queued=isinstance(event, dict) and event.get("operation") == "maintain")

    def _batch(self, records: list[Json]) -> list[str]:
        """The ids of the messages to deliver again. Those that keep failing reach the dead-letter queue."""
        failed: dict[str, TwinrankError] = {}
        messages: dict[str, Message] = {}
        for record in records:
            try:
                messages[record["messageId"]] = Message.parse(record.get("body", ""))
            except InvalidRequest as error:
                failed[record["messageId"]] = error
        undone = self._sync(list(messages.values()))
        for name, message in messages.items():
            if errors := [undone[source] for source in message.objects if source in undone]:
                failed[name] = errors[0]
            elif message.payload:
                try:
                    self._operate(message.payload, queued=True)
                except TwinrankError as error:
                    failed[name] = error
        for name, cause in failed.items():
            objects = messages[name].objects if name in messages else []
            self._logger.error("retry", extra={"message_id": name, "sources": objects, "error": str(cause)})
        self._count(IngestRetries=len(failed))
        return list(failed)

    def _sync(self, messages: list[Message]) -> dict[str, TwinrankError]:
        """Read each object once, however many messages name it. Returns why any must be tried again."""
        # A fresh event comes last, so it overrides a cursor: the object may have changed.
        ordered = sorted(messages, key=lambda message: message.cursor is None)
        hints = {name: message for message in ordered for name in message.objects}
        if skipped := [name for name in hints if not s3.wanted(name)]:
            self._logger.info("skipped", extra={"sources": skipped})
        if not (hints := {name: message for name, message in hints.items() if s3.wanted(name)}):
            return {}
        cursors = {name: message.cursor for name, message in hints.items() if message.cursor}
        try:
            with calls.deadline(calls.time_left() - SENDING_SECONDS):
                ingest = Ingest(self._stores, language=self._language)
                report = ingest.sync([s3.S3Object(self._s3, name) for name in hints], cursors=cursors)
        except TwinrankError as error:
            return dict.fromkeys(hints, error)
        self._record(report.to_json())
        undone = dict.fromkeys(report.failed, TwinrankError("a backend failed; see the problems logged"))
        for name, cursor in report.unfinished.items():
            try:
                if name not in undone:
                    self._send(Message([name], cursor))
            except TwinrankError as error:
                undone[name] = error
        return undone

    def _operate(self, payload: Any, *, queued: bool) -> Json:
        with calls.deadline(calls.time_left() - SENDING_SECONDS * queued):
            reply = operations.run(self._stores, payload, language=self._language)
        if "indexed" in reply and "problems" in reply:
            self._record(reply)
        if queued and "resume" in reply:
            self._send(Message(payload=reply.pop("resume")), reply.pop("wait", 0))
            reply["queued"] = True
        return reply

    def _send(self, message: Message, wait: float = 0) -> None:
        if not self._queue_url:
            raise Misconfigured(f"missing setting: {QUEUE_VARIABLE}")
        body = json.dumps({"twinrank_version": VERSION, **asdict(message)})
        delay = min(math.ceil(wait), LONGEST_DELAY)
        calls.retry(
            lambda: self._sqs.call(
                "send_message", QueueUrl=self._queue_url, MessageBody=body, DelaySeconds=delay
            )
        )

    def _record(self, report: Json) -> None:
        """A bad file is not retried, as that cannot help. This log and the metric are how it is noticed."""
        for problem in report["problems"][:MAX_LOGGED]:
            self._logger.error("problem", extra={"problem": problem})
        lasting = sum(problem["source"] not in report["failed"] for problem in report["problems"])
        lasting += report.get("unlisted", 0)
        for warning in report["warnings"][:MAX_LOGGED]:
            self._logger.warning("warning", extra={"problem": warning})
        counts = {name: report[name] for name in ("indexed", "unchanged", "deleted", "chunks")}
        self._logger.info("ingest", extra={**counts, "problems": lasting})
        self._count(IngestDocuments=report["indexed"], IngestProblems=lasting)

    def _count(self, **counts: int) -> None:
        metrics = EphemeralMetrics(namespace="twinrank", service=self._logger.service)
        for name, count in counts.items():
            metrics.add_metric(name, MetricUnit.Count, count)
        metrics.flush_metrics()
