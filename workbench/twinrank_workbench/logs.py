"""Rank-log events, streamed from files or from CloudWatch Logs."""

import gzip
import json
import re
import sys
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from twinrank import calls
from twinrank.errors import BackendUnavailable, InvalidRequest
from twinrank.models import Json
from twinrank_workbench.targets import Target

LOG_VERSION = 1
MAX_EVENT_CHARACTERS = 4 * 2**20  # four times what CloudWatch takes
_ARRAY = re.compile(r'\[\s*(\{"|$)')
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@dataclass(slots=True)
class Tally:
    """What a reader has seen so far. Lambda's own lines, metrics and probes are among those skipped."""

    events: int = 0
    skipped: int = 0


def choose(
    target: Target | None,
    files: Sequence[str],
    group: str | None,
    since: str | None,
    tally: Tally | None = None,
    containing: str = "",
) -> tuple[str, Iterator[Json]]:
    """The log that a command names, or else the target's own: where it is, and its events."""
    if files and group:
        raise InvalidRequest("give log files or --log-group, not both")
    if not files and (group := group or (target.log_group() if target else None)):
        since = since or "7d"
        return f"{group} since {since}", cloudwatch_events(group, parse_since(since), containing, tally)
    if since:
        raise InvalidRequest("--since applies only to a log group; files are read whole")
    if files:
        return ", ".join(files), events(files, tally, containing)
    if target and (own := target.log_file):
        return str(own), events([own] if own.exists() else [], tally, containing)
    raise InvalidRequest("this target cannot say where its log is; give a log file or --log-group")


def events(paths: Iterable[str | Path], tally: Tally | None = None, containing: str = "") -> Iterator[Json]:
    """The searches and clicks in plain or `.gz` files; `-` is standard input.

    Whatever stands before an event's first brace is ignored, so the output of `aws logs tail` and
    `sam logs` can be read as it is. `containing` spares parsing the lines that lack that text.
    """
    for path in paths:
        try:
            with _open(path) as file:
                records = (text for text in _records(file, path) if containing in text)
                yield from _parse(records, str(path), tally)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidRequest(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def cloudwatch_events(
    group: str, since: float, containing: str = "", tally: Tally | None = None
) -> Iterator[Json]:
    """The searches and clicks in a log group from `since` (epoch seconds)."""
    return _parse(_messages(group, since, json.dumps(containing or "log_version")), group, tally)


def parse_since(text: str) -> float:
    """Epoch seconds for an age (`30m`, `12h`, `7d`, `2w`) or an ISO date or time, UTC unless it says."""
    if age := re.fullmatch(r"(\d{1,6})\s*([mhdw])", text.strip()):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InvalidRequest("--since: give an age such as 12h or 7d, or a date such as 2026-03-01") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _open(path: str | Path) -> IO[str]:
    if str(path) == "-":
        return open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)
    if Path(path).suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="replace")
    return Path(path).open(encoding="utf-8-sig", errors="replace")


def _records(file: IO[str], name: str | Path) -> Iterator[str]:
    """Each line, except that an indented event, as `sam logs` prints it, is one record."""
    held: list[str] = []
    size = 0
    for number, line in enumerate(iter(partial(file.readline, MAX_EVENT_CHARACTERS), "")):
        if number == 0 and _ARRAY.match(line):
            raise InvalidRequest(f"{name}: is a JSON array; write one event a line, as jq -c '.[]' does")
        if held and line.startswith((" ", "\t", "}")) and size < MAX_EVENT_CHARACTERS:
            held.append(line)
            size += len(line)
            if not line.startswith("}"):
                continue
            line = ""
        if held:
            yield "".join(held)
            held, size = [], 0
        if line.rstrip().endswith("{"):
            held.append(line)
        elif line.strip():
            yield line
    if held:
        yield "".join(held)


def _messages(group: str, since: float, pattern: str) -> Iterator[str]:
    from twinrank.aws.clients import Client

    client = Client("logs")
    request = {"logGroupName": group, "startTime": max(0, int(since * 1000)), "filterPattern": pattern}
    while True:
        try:
            page = calls.retry(partial(client.call, "filter_log_events", **request))
        except BackendUnavailable as error:
            if error.reason.startswith("ResourceNotFound"):
                raise InvalidRequest(f"there is no log group {group!r} in this account and region") from None
            raise
        yield from (event["message"] for event in page["events"])
        if not page.get("nextToken"):  # an empty page is not the end
            return
        request["nextToken"] = page["nextToken"]


def _parse(records: Iterable[str], origin: str, tally: Tally | None) -> Iterator[Json]:
    tally = tally or Tally()
    for record in records:
        event = _event(record)
        if event is None:
            tally.skipped += 1
        elif event["log_version"] == LOG_VERSION:
            tally.events += 1
            yield event
        else:
            raise InvalidRequest(
                f"{origin}: holds log_version {json.dumps(event['log_version'])[:20]},"
                f" and this twinrank reads version {LOG_VERSION}"
            )


def _event(record: str) -> Json | None:
    if '"log_version"' not in record or "{" not in record:
        return None
    try:
        event: Json = json.JSONDecoder().raw_decode(record, record.index("{"))[0]
    except (ValueError, RecursionError):
        return None
    ours = event.get("message") in ("search", "feedback") and isinstance(event.get("query_id"), str)
    return event if ours and "log_version" in event else None
