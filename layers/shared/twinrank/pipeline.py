"""Gathers changes into batches, stages several at once, and commits them in the order they came."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from functools import partial

from twinrank import commits
from twinrank.catalog import GROUP, Catalog
from twinrank.claims import Claim, Outcome, Row
from twinrank.errors import BackendUnavailable
from twinrank.models import Problem
from twinrank.outcome import Cursor, Partial, Report
from twinrank.staging import Change, Stager, batch_size, submit

IN_FLIGHT = 3  # batches; this bounds memory
CHARACTERS_PER_CHUNK = 1000  # a guess that sizes batches before anything is split
_COMMIT_ATTEMPTS = 5


@dataclass(slots=True)
class _Batch:
    changes: list[Change] = field(default_factory=list)
    ended: dict[str, Cursor] = field(default_factory=dict)  # files whose last document is in or before it
    weight: int = 0


class Pipeline:
    def __init__(
        self,
        catalog: Catalog,
        stager: Stager,
        pool: Executor,
        report: Report,
        *,
        force: bool,
        late: Callable[[], bool],
    ) -> None:
        self._catalog = catalog
        self._stager = stager
        self._pool = pool
        self._report = report
        self._force = force
        self._late = late
        self._open = _Batch()
        self._staging: deque[tuple[_Batch, Future[None]]] = deque()
        self._clashes: set[tuple[str, str]] = set()
        self._hidden: dict[str, dict[str, Problem]] = {}  # by the file that was read earlier, then the later

    def add(self, change: Change) -> Partial | None:
        """Take a change. If it is a large document, and time runs out on it, say how far it came."""
        weight = 1 + len(change.document.text) // CHARACTERS_PER_CHUNK if change.document else 1
        if change.work or weight > batch_size():
            self._send(keep=0)
            self._stager.stage([change], self._late)
            if begun := change.partial():
                return begun
            self._commit([change])
            return None
        self._open.changes.append(change)
        self._grow(weight)
        return None

    def end(self, name: str, cursor: Cursor) -> None:
        """Once all that was added is committed, remove the documents that this file no longer holds."""
        self._open.ended[name] = cursor
        self._grow(0)

    def finish(self) -> None:
        self._send(keep=0)
        self._report.warnings += (warning for by in self._hidden.values() for warning in by.values())

    def _grow(self, weight: int) -> None:
        self._open.weight += weight
        if max(self._open.weight, len(self._open.ended)) >= batch_size():
            self._send(keep=IN_FLIGHT - 1)

    def _send(self, keep: int) -> None:
        batch, self._open = self._open, _Batch()
        self._staging.append((batch, submit(self._pool, partial(self._stager.stage, batch.changes))))
        while len(self._staging) > keep:
            batch, staged = self._staging.popleft()
            staged.result()
            self._commit(batch.changes)
            self._close(batch.ended)

    def _commit(self, changes: Sequence[Change]) -> None:
        for _ in range(_COMMIT_ATTEMPTS):
            again = []
            for group in _groups(changes):
                outcomes = commits.commit(self._catalog, group, reuse=not self._force)
                for change, (outcome, row) in zip(group, outcomes, strict=True):
                    if outcome == "unwritten":
                        change.restart()
                        again.append(change)
                    else:
                        self._record(change, outcome, row)
            if not again:
                return
            self._stager.stage(changes := again)
        raise BackendUnavailable("catalog", "other writers kept overtaking this one", retryable=True)

    def _record(self, change: Change, outcome: Outcome, row: Row) -> None:
        report, holder = self._report, change.claim.holder

        def note(message: str) -> Problem:
            return Problem(holder, message, document_id=change.id)

        if error := change.error:
            report.failed.add(holder)
            report.problems.append(
                note(f"{change.id!r} was not written: {error}: {error.detail}".removesuffix(": "))
            )
        elif outcome == "repeated":
            report.problems.append(
                note(f"the id {change.id!r} comes again with other content; the first is kept")
            )
        elif outcome == "superseded":
            report.superseded += 1
        elif outcome == "unchanged":
            report.unchanged += 1
        elif outcome == "indexed":
            report.indexed += 1
            report.chunks += change.claim.chunks
            if not change.claim.chunks:
                report.warnings.append(note(f"{change.id!r} has no text, so no search can find it"))
        if outcome in ("indexed", "unchanged"):
            self._note_clashes(change.claim, row)

    def _note_clashes(self, claim: Claim, row: Row) -> None:
        """Once for each pair of files, as two exports of one table share every id.

        Two files of one reading cannot both be served, which is an error. To replace what an earlier
        reading wrote may be an update.
        """
        holder = claim.holder
        for other in (other for other in row.claims if other.holder != holder):
            shares = f"shares ids, such as {row.id!r}, with {other.holder}"
            if other.ticket != claim.ticket:
                warning = Problem(holder, f"{shares}; the copy read last is served", document_id=row.id)
                self._hidden.setdefault(other.holder, {}).setdefault(holder, warning)
            elif (pair := (min(holder, other.holder), max(holder, other.holder))) not in self._clashes:
                self._clashes.add(pair)
                message = f"{shares}; only the copy in {row.claims[-1].holder} is served, so change the ids"
                self._report.problems.append(Problem(holder, message, document_id=row.id))

    def _close(self, ended: dict[str, Cursor]) -> None:
        for name in ended:  # read again, it has either let those ids go, or clashed over them
            self._hidden.pop(name, None)
        tickets = commits.close(self._catalog, {name: cursor.ticket for name, cursor in ended.items()})
        sweeps = {
            name: submit(self._pool, partial(self._sweep, name, ticket, ended[name].sweep))
            for name, ticket in tickets.items()
        }
        for name, sweep in sweeps.items():
            deleted, rest = sweep.result()
            self._report.deleted += deleted
            if rest:
                self._report.unfinished[name] = Cursor(ticket=ended[name].ticket, sweep=rest).model_dump()

    def _sweep(self, name: str, ticket: int, cursor: str | None) -> tuple[int, str | None]:
        deleted = 0
        while True:
            gone, kept, cursor = commits.sweep(self._catalog, name, ticket, cursor)
            deleted += gone
            if cursor is None and not kept:
                commits.forget(self._catalog, name, ticket)
            if cursor is None or self._late():
                return deleted, cursor


def _groups(changes: Sequence[Change]) -> Iterator[Sequence[Change]]:
    """Those of one work row commit together. The others follow, so that a repeated id meets its first."""
    by_work: dict[str, list[Change]] = {}
    for change in changes:
        by_work.setdefault(change.work, []).append(change)
    plain = by_work.pop("", [])
    yield from by_work.values()
    yield from (plain[start : start + GROUP] for start in range(0, len(plain), GROUP))
