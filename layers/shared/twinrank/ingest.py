"""Writes documents so that both stores stay true. docs/consistency.md gives the rules and the promises."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import islice

from twinrank import analysis, calls, chunking, commits
from twinrank.catalog import LAYOUT, VERSION, Catalog, Clock, check_model, file_key, index_name, read_layout
from twinrank.claims import DIRECT, Claim
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.models import Document, Json, Layout, LexicalIndex, Problem, Scope
from twinrank.outcome import Cursor, Report
from twinrank.pipeline import IN_FLIGHT, Pipeline
from twinrank.ports import Source, Stores
from twinrank.staging import Change, Stager

Item = Document | Problem
_SWEEPERS = 8  # threads that list what files used to hold


@dataclass(slots=True)
class Given:
    """A source whose content is already in hand."""

    name: str
    items: Iterable[Item] = ()

    def read(self) -> Iterator[Item]:
        return iter(self.items)


def lateness() -> Callable[[], bool]:
    """A test for whether to stop taking on work, so that what is under way ends before the deadline."""
    reserve = min(45.0, calls.time_left() / 3)
    return lambda: calls.time_left() <= reserve


def language_code(language: str) -> str:
    """The normal form of a language's code or name. Empty stays empty."""
    return language and analysis.analyser(language, analysis.VERSION).language


class Ingest:
    """`force` embeds unchanged documents again. `progress` gets each increase in documents handled."""

    def __init__(
        self,
        stores: Stores,
        *,
        language: str = "",
        split: bool = True,
        force: bool = False,
        progress: Callable[[int], None] | None = None,
        clock: Clock = time.time,
    ) -> None:
        self._stores = stores
        self._catalog = Catalog(stores.table, clock)
        self._language = language_code(language)
        self._split = split
        self._force = force
        self._progress = progress or (lambda _: None)

    def setup(self, *, check_language: bool = True) -> Layout:
        """Make the table and the indexes on first use. After that, check that the settings match them."""
        calls.retry(self._stores.table.create)
        layout = read_layout(self._catalog.get([LAYOUT]).get(LAYOUT) or self._create())
        check_model(layout, self._stores.embedder)
        if self._stores.lexical_attached and layout.read_index.name != self._stores.lexical.prefix:
            attached = asdict(layout.read_index) | {"name": self._stores.lexical.prefix}
            layout = read_layout(self._catalog.update(LAYOUT, lambda row: row | {"read": attached}))
        languages = {index.language for index in (layout.read_index, *layout.write_indexes)}
        if check_language and self._language and self._language not in languages:
            raise Misconfigured(
                f"the index has the language {layout.read_index.language}, not {self._language}; "
                f"to change it, run: twinrank reindex --language {self._language}"
            )
        return layout

    def put(self, documents: Iterable[Item], cursor: Json | None = None) -> Report:
        """Write documents that belong to no file. The report knows them by the source name ""."""
        return self.sync([Given(DIRECT, documents)], {DIRECT: cursor})

    def delete(self, document_ids: Iterable[str]) -> Report:
        self._prepare()
        wanted = list(dict.fromkeys(document_ids))
        report = Report(self._catalog.ticket())
        deleted = commits.delete(self._catalog, wanted, report.ticket)
        report.deleted = len(deleted)
        missing = (name for name in wanted if name not in deleted)
        report.warnings = [Problem(DIRECT, f"there is no document {n!r}", document_id=n) for n in missing]
        return report

    def sync(
        self,
        sources: Iterable[Source],
        cursors: Mapping[str, Json | None] | None = None,
        *,
        ticket: int = 0,
        complete: bool = True,
    ) -> Report:
        """Make the index hold what these sources hold now.

        A caller that sends a file in parts passes the first report's `ticket` with the later ones,
        and `complete=False` with all but the last, so that nothing is deleted for being absent.
        """
        self._prepare()
        self._check_dense()
        newest = self._catalog.ticket()
        starts = {name: Cursor.read(cursor) for name, cursor in (cursors or {}).items() if cursor}
        if max([ticket, *(start.ticket for start in starts.values())]) > newest:  # it would bar later writes
            raise InvalidRequest("ticket: this catalog never issued it; start again without it")
        report = Report(ticket or newest)
        embedding = ThreadPoolExecutor(self._stores.embedder.concurrency)
        pool = ThreadPoolExecutor(IN_FLIGHT + _SWEEPERS)
        stager = Stager(
            self._stores,
            self._catalog,
            embedding,
            split=self._split,
            force=self._force,
            progress=self._progress,
        )
        late = lateness()
        pipeline = Pipeline(self._catalog, stager, pool, report, force=self._force, late=late)
        try:
            for number, source in enumerate(sources):
                if number and late():
                    report.unfinished[source.name] = (cursors or {}).get(source.name)
                    continue
                start = starts.get(source.name) or Cursor(ticket=report.ticket)
                if start.sweep or (self._read(source, start, pipeline, report, late) and complete):
                    pipeline.end(source.name, start)
            pipeline.finish()
        finally:
            embedding.shutdown(cancel_futures=True)
            pool.shutdown(cancel_futures=True)
        return report

    def sources(self, prefix: str = "") -> list[str]:
        """The names of the files that hold documents."""
        names, cursor = self._catalog.files(prefix, None)
        while cursor:
            more, cursor = self._catalog.files(prefix, cursor)
            names += more
        return sorted(names)

    def _prepare(self) -> None:
        if self._stores.dense_attached or self._stores.lexical_attached:
            raise InvalidRequest(
                "the index is attached, so twinrank never writes to it; use the tool that fills it"
            )
        self.setup()

    def _check_dense(self) -> None:
        """The catalog cannot know if the settings now name a lost index, or one that another tool fills."""
        dense, dimension = self._stores.dense, self._stores.embedder.dimension
        if self._force:  # this is how a lost one is filled again
            calls.retry(lambda: dense.create(dimension))
        calls.retry(lambda: dense.search([1.0] * dimension, Scope(), 1))

    def _create(self) -> Json:
        stores, embedder = self._stores, self._stores.embedder
        name, log_key = stores.lexical.prefix, secrets.token_hex(32)
        if not stores.dense_attached:
            calls.retry(lambda: stores.dense.create(embedder.dimension))
        if not stores.lexical_attached:
            calls.retry(lambda: stores.lexical.create(name))
            if calls.retry(lambda: stores.lexical.count(name)):  # another catalog filled it
                name = index_name(name, 0, log_key)
                calls.retry(lambda: stores.lexical.create(name))
        index = LexicalIndex(name, self._language or "en", analysis.VERSION)
        first = {
            "version": VERSION,
            "model": embedder.model,
            "dimension": embedder.dimension,
            "log_key": log_key,
            "generation": 0,
            "read": asdict(index),
            "write": [] if stores.lexical_attached else [asdict(index)],
            "drop": {},
        }
        return self._catalog.update(LAYOUT, lambda row: row or first)

    def _read(
        self, source: Source, cursor: Cursor, pipeline: Pipeline, report: Report, late: Callable[[], bool]
    ) -> bool:
        """Feed the pipeline from the cursor on, and say whether every id of a file is now known."""
        name, items, whole = source.name, _items(source, report), True
        trail = hashlib.blake2b(digest_size=16)
        for item in islice(items, cursor.position):
            whole = whole and _id(item) is not None
            trail.update(repr(_id(item)).encode())
        if cursor.position and trail.hexdigest() != cursor.trail:
            # The file changed since the cursor was made, so what it skips was never written.
            items.close()
            cursor.ticket, cursor.position, cursor.partial = self._catalog.ticket(), 0, None
            return self._read(source, cursor, pipeline, report, late)
        for position, item in enumerate(items, cursor.position):
            stop = position > cursor.position and late()
            begun = None
            if not stop and (change := self._change(item, name, cursor.ticket, report)):
                if cursor.partial and position == cursor.position:
                    change.resume(cursor.partial)
                begun = pipeline.add(change)
            if stop or begun:
                rest = Cursor(ticket=cursor.ticket, position=position, trail=trail.hexdigest(), partial=begun)
                report.unfinished[name] = rest.model_dump()
                return False
            whole = whole and _id(item) is not None
            trail.update(repr(_id(item)).encode())
        if not whole and "name" in self._catalog.get([file_key(name)]).get(file_key(name), {}):
            report.warnings.append(Problem(name, "nothing is deleted from this file until all of it loads"))
        return whole and name != DIRECT

    def _change(self, item: Item, holder: str, ticket: int, report: Report) -> Change | None:
        if isinstance(item, Document):
            content = [item.text, item.title, item.source, item.metadata, self._split, chunking.VERSION]
            digest = hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16)
            return Change(item.id, Claim(ticket, holder, digest.hexdigest()), item)
        report.problems.append(item)
        return None if item.document_id is None else Change(item.document_id, Claim(ticket, holder, ""))


def _id(item: Item) -> str | None:
    return item.id if isinstance(item, Document) else item.document_id


def _items(source: Source, report: Report) -> Generator[Item, None, None]:
    """A source that cannot be fetched does not fail its neighbours."""
    try:
        yield from source.read()
    except BackendUnavailable as error:
        report.failed.add(source.name)
        yield Problem(source.name, str(error))
