"""The writing operations, as JSON payloads.

A reply that holds `resume` is unfinished: send that payload next, after `wait` seconds if given.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from twinrank import collect, payloads, reindex
from twinrank.catalog import LAYOUT, REINDEX, Catalog, Clock, read_layout
from twinrank.claims import DIRECT
from twinrank.contract import parse
from twinrank.errors import InvalidRequest, Misconfigured
from twinrank.ingest import Given, Ingest, Item, language_code, lateness
from twinrank.models import Json, Layout, Problem
from twinrank.outcome import COUNTS, Report
from twinrank.ports import Stores
from twinrank.profiles import Strict
from twinrank.readers import rows

MOST_LISTED = 100  # problems, and warnings, in a reply: Step Functions takes only 256 KiB
MOST_DELETES = 2000  # in one invocation


def run(stores: Stores, payload: object, *, language: str = "", clock: Clock = time.time) -> Json:
    """`language` is the setting: it holds where the payload names none."""
    if not isinstance(payload, Mapping):
        raise InvalidRequest(
            'request: must be a JSON object, such as {"operation": "index", "documents": []}'
        )
    fields = dict(payload)
    name = fields.pop("operation", "index" if {"documents", "delete"} & fields.keys() else None)
    operations = _Operations(stores, language, clock, name).by_name()
    if not isinstance(name, str) or name not in operations:
        raise InvalidRequest(f"operation: must be one of {', '.join(operations)}")
    return operations[name](fields)


class _Operations:
    def __init__(self, stores: Stores, language: str, clock: Clock, name: object) -> None:
        self._stores = stores
        self._catalog = Catalog(stores.table, clock)
        self._language = language
        self._name = name

    def by_name(self) -> dict[str, Callable[[Json], Json]]:
        return {
            "setup": lambda fields: _describe(self._ingest(parse(payloads.Setup, fields)).setup()),
            "index": self._index,
            "delete": self._delete,
            "sync": self._sync,
            "sources": self._sources,
            "folders": self._folders,
            **dict.fromkeys(("reindex", "collect", "maintain"), self._upkeep),
            "doctor": self._doctor,
        }

    def _ingest(self, request: payloads.Setup, **options: Any) -> Ingest:
        language = request.language or self._language
        return Ingest(self._stores, language=language, clock=self._catalog.clock, **options)

    def _resume(self, request: Strict, **progress: object) -> Json:
        return {"resume": {"operation": self._name, **request.model_dump(exclude_defaults=True), **progress}}

    def _index(self, fields: Json) -> Json:
        request = parse(payloads.Index, fields)
        if not {"documents", "delete"} & fields.keys():
            raise InvalidRequest("documents: is required")
        ingest = self._ingest(request, split=request.split, force=request.force)
        items, ids = list(_items(request.documents, DIRECT)), _ids(request.delete)
        if both := {item.id for item in items if not isinstance(item, Problem)} & set(ids):
            raise InvalidRequest(f"delete: {min(both)!r} is also in documents")
        report = ingest.put(items, request.cursor)
        totals = _add(request.totals.model_dump(), report)
        if report.unfinished:
            return totals | self._resume(request, cursor=report.unfinished[DIRECT], totals=totals)
        return self._delete({"ids": ids, "totals": totals}) if ids else totals

    def _delete(self, fields: Json) -> Json:
        request = parse(payloads.Delete, fields)
        ids = _ids(request.ids)
        totals = _add(request.totals.model_dump(), Ingest(self._stores).delete(ids[:MOST_DELETES]))
        if rest := ids[MOST_DELETES:]:
            return {**totals, "resume": {"operation": "delete", "ids": rest, "totals": totals}}
        return totals

    def _sync(self, fields: Json) -> Json:
        request = parse(payloads.Sync, fields)
        sources = [
            Given(file.name, [*_items(file.documents, file.name), *_problems(file.problems)])
            for file in request.files
        ]
        report = self._ingest(request, split=request.split, force=request.force).sync(
            sources,
            {file.name: file.cursor for file in request.files},
            ticket=request.ticket,
            complete=request.complete,
        )
        totals = _add(request.totals.model_dump(), report)
        left = [
            file.model_dump() | {"cursor": report.unfinished[file.name]}
            for file in request.files
            if file.name in report.unfinished
        ]
        resume = self._resume(request, files=left, ticket=report.ticket, totals=totals) if left else {}
        return {**totals, "ticket": report.ticket, **resume}

    def _sources(self, fields: Json) -> Json:
        request = parse(payloads.Sources, fields)
        names, cursor = self._catalog.files(request.prefix, request.cursor)
        return {"sources": names, **(self._resume(request, cursor=cursor) if cursor else {})}

    def _folders(self, fields: Json) -> Json:
        from twinrank import folders

        return folders.register(self._stores.table, fields)

    def _doctor(self, fields: Json) -> Json:
        from twinrank import doctor

        parse(payloads.Nothing, fields)
        findings = doctor.examine(self._stores)
        return {"ok": all(finding.ok for finding in findings), "findings": [asdict(f) for f in findings]}

    def _upkeep(self, fields: Json) -> Json:
        """`reindex`, `collect` and `maintain` share their steps, and differ in which they take."""
        state = parse(payloads.Upkeep, fields).model_dump()
        stores, catalog, late = self._stores, self._catalog, lateness()

        def reply(wait: float | None = None) -> Json:
            facts = {name: state[name] for name in ("reason", "copied", "collected")}
            if wait is not None:
                return {**facts, "resume": {"operation": self._name, **state}, "wait": round(wait + 0.05, 2)}
            found = catalog.get([LAYOUT, REINDEX])
            return {**facts, **_describe(read_layout(found[LAYOUT])), "reindexing": REINDEX in found}

        if not state["begun"]:
            state |= {"begun": True, **self._begin(state["language"])}
        if state["reason"] and not state["waited"]:
            copied, done = reindex.copy(stores, catalog, state["generation"], late)
            state["copied"] += copied
            if not done:
                return reply(0)
        drop_wait = reindex.drop_old(stores, catalog)
        collected, collect_wait = collect.collect(stores, catalog, late)
        state["collected"] += collected
        if collect_wait == 0:
            return reply(0)
        # Wait once only, or steady writes would keep this going. `maintain` can leave it to its next run.
        wait = max(drop_wait or 0, collect_wait or 0)
        if wait and not state["waited"] and (state["reason"] or self._name == "collect"):
            state["waited"] = True
            return reply(wait)
        return reply()

    def _begin(self, language: str) -> Json:
        """Begin a reindex if this operation calls for one, and say why."""
        language, setting = language_code(language), language_code(self._language)
        asked = self._name == "reindex"
        if language and not asked:
            raise InvalidRequest("language: only reindex can change it")
        if language and setting and language != setting:
            raise Misconfigured(f"TWINRANK_LANGUAGE is {setting}; set it to {language}, then reindex")
        Ingest(self._stores, language=language or setting).setup(check_language=False)
        if self._name == "collect":
            return {}
        if not (reason := "it was asked for" if asked else reindex.reason(self._stores, self._catalog)):
            return {}
        generation = reindex.begin(self._stores, self._catalog, language or setting if asked else "")
        return {"reason": reason, "generation": generation}


def _describe(layout: Layout) -> Json:
    index = layout.read_index
    return {
        "model": layout.model,
        "dimension": layout.dimension,
        "index": index.name,
        "language": index.language,
    }


def _items(given: Sequence[object], source: str) -> Iterator[Item]:
    for line, row in enumerate(given, start=1):
        try:
            yield rows.document(row, source)
        except InvalidRequest as error:
            yield Problem(source, str(error), line)


def _problems(faults: Iterable[payloads.Fault]) -> Iterator[Problem]:
    return (Problem(**fault.model_dump()) for fault in faults)


def _ids(given: Iterable[str | int]) -> list[str]:
    return [rows.document({"id": name, "text": ""}).id for name in given]


def _add(totals: Json, report: Report) -> Json:
    new = report.to_json()
    result: Json = {name: totals[name] + new[name] for name in COUNTS}
    result["failed"] = sorted({*totals["failed"], *new["failed"]})
    result["unlisted"] = totals["unlisted"] + max(0, len(totals["problems"] + new["problems"]) - MOST_LISTED)
    return result | {name: (totals[name] + new[name])[:MOST_LISTED] for name in ("problems", "warnings")}
