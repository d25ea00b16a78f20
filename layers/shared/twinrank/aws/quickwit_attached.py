"""A team's own Quickwit index: searched with its own fields and tokenizers, and never written to.

A hit gives only the key of a vector. Search takes the chunk from the vector index and applies the
filter to it, so the filter sent here has one duty: never to exclude a chunk that would pass.
Such chunks have no revisions, and so no pins.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from twinrank.aws.quickwit_http import Connection, all_of, any_of, ranks_by_bm25, understood, without
from twinrank.errors import Misconfigured
from twinrank.filters import And, Compare, Exists, Filter, OneOf, Or, Scalar
from twinrank.models import Analysed, Candidate, Chunk, Finding, Json, LexicalQuery, Scope
from twinrank.settings import Settings

_SHAPE = '{"key": FIELD, "text": [FIELD, ...], "filters": {METADATA_KEY: FIELD, ...}}'
# Quickwit also reads a query's string as a number, boolean or date if it can, and drops long ones.
_ONLY_TEXT = re.compile(r"(?!(true|false|nan|inf|infinity)$)[a-z_/][ -~]{0,200}", re.IGNORECASE)
_TYPED = {"bool": "true|false", "u64": "[0-9]{1,18}", "i64": "-?[0-9]{1,18}", "f64": r"-?[0-9]+(\.[0-9]+)?"}


@dataclass(frozen=True, slots=True)
class Fields:
    key: str
    text: list[str]
    filters: dict[str, str]

    @classmethod
    def parse(cls, layout: str) -> "Fields":
        try:
            raw: Json = {"filters": {}, **json.loads(layout)}
            raw["text"] = [raw["text"]] if isinstance(raw["text"], str) else raw["text"]
            fields = cls(**raw)
            if (
                isinstance(fields.text, list)
                and fields.text
                and all(isinstance(n, str) for n in fields.names())
            ):
                return fields
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise Misconfigured(f"TWINRANK_QUICKWIT_LAYOUT must be JSON like {_SHAPE}; filters is optional")

    def names(self) -> list[str]:
        return [self.key, *self.text, *self.filters.values()]


class AttachedQuickwit:
    """A `LexicalStore` that can only be read."""

    def __init__(self, settings: Settings) -> None:
        self.prefix = settings.quickwit_index
        self._fields = Fields.parse(settings.quickwit_layout)
        self._server = Connection(settings)
        self._known: dict[str, Json] | None = None

    def create(self, index: str) -> None:
        if wrong := next((found for found in self._check_fields(index) if not found.ok), None):
            raise Misconfigured(f"{wrong.message}. {wrong.fix}")

    def search(self, index: str, query: LexicalQuery, scope: Scope, limit: int) -> list[Candidate]:
        should = [_match(name, self._mapping(index)[name], query.text) for name in self._fields.text]
        hits = self._server.search(index, should, self._passing(index, scope.filter), limit)
        keyed = [(_stored(source, self._fields.key), score) for source, score in hits]
        if any(not isinstance(key, str | int) for key, _ in keyed):
            raise Misconfigured(f"a hit in Quickwit index {index} has no stored {self._fields.key!r}")
        return [
            Candidate(Chunk(str(key), str(key), str(key), "", "", "", "", {}), score) for key, score in keyed
        ]

    def add(self, index: str, chunks: Sequence[Chunk], analysed: Sequence[Analysed]) -> None:
        _refuse(index)

    def drop(self, index: str) -> None:
        _refuse(index)

    def count(self, index: str) -> int:
        return self._server.describe(index)[0]

    def check(self, index: str) -> list[Finding]:
        if not (server := self._server.check()).ok:
            return [server]
        findings = [server, *self._check_fields(index)]
        if findings[-1].ok:
            flat = [name for name in self._fields.text if not ranks_by_bm25(self._mapping(index)[name])]
            message = f"{', '.join(flat)}: frequency or length is ignored" if flat else "fields rank by BM25"
            fix = "Map them as text with `record: freq` and `fieldnorms: true`, and ingest again."
            findings.append(Finding("Quickwit scoring", not flat, message, fix if flat else ""))
        return findings

    def _check_fields(self, index: str) -> list[Finding]:
        self._known = None
        try:
            mapping = self._mapping(index)
        except Misconfigured as error:
            return [Finding("Quickwit index", False, str(error), "Check TWINRANK_QUICKWIT_INDEX.")]
        wrong = [f"has no field {name!r}" for name in mapping if not mapping[name]] or [
            f"field {name!r} is not {needed}"
            for needed, names in (("stored", [self._fields.key]), ("indexed", self._fields.text))
            for name in names
            if not mapping[name].get(needed, True)
        ]
        if wrong:
            message = f"Quickwit index {index}: {'; '.join(wrong)}"
            return [Finding("Quickwit index", False, message, "Correct TWINRANK_QUICKWIT_LAYOUT.")]
        return [Finding("Quickwit index", True, f"{index} has the fields of the layout")]

    def _mapping(self, index: str) -> dict[str, Json]:
        """How each field of the layout is indexed; empty for one that the index lacks."""
        if (known := self._known) is None:
            if (config := self._server.config(index)) is None:
                raise Misconfigured(f"Quickwit index {index} does not exist")
            with understood():
                known = {name: _mapped(config["doc_mapping"], name) for name in self._fields.names()}
            self._known = known
        return known

    def _passing(self, index: str, filter: Filter) -> Json | None:
        """A clause that holds every chunk that passes, or None if Quickwit can rule out none."""
        if not isinstance(filter, And | Or):
            name = self._fields.filters.get(filter.key)
            return _clause(filter, name, self._mapping(index)[name]) if name else None
        parts = [self._passing(index, part) for part in filter.parts]
        known = [part for part in parts if part]
        if isinstance(filter, And):
            return all_of(known) if known else None
        return any_of(known) if all(parts) else None


def _clause(condition: OneOf | Compare | Exists, name: str, field: Json) -> Json | None:
    kind = field.get("type", "").removeprefix("array<").removesuffix(">")
    searchable = field.get("indexed", True) and kind in ("text", "json", *_TYPED)
    match condition:
        case Exists(_, present) if field.get("fast") and (kind in _TYPED or not present):
            exists = {"exists": {"field": name}}  # it overlooks long strings
            return exists if present else without(exists)
        case OneOf(_, values, negated=False):
            if not searchable or not all(_parses_as(kind, _text(value)) for value in values):
                return None  # Quickwit would refuse the whole query
            options = {"operator": "AND", "zero_terms_query": "all"}
            return any_of([_match(name, field, _text(value), **options) for value in values])
        case OneOf(_, values) if searchable and field.get("tokenizer") == "raw":
            exact = [v for v in values if isinstance(v, str) and (kind == "text" or _ONLY_TEXT.fullmatch(v))]
            exact = [value for value in exact if 0 < len(value.encode()) < 255]
            return without({"terms": {name: exact}}) if exact else None
        case Compare(_, operator, bound) if field.get("fast") and kind in ("json", "i64", "u64", "f64"):
            # Quickwit cuts the fraction off a bound where a split holds only integers, so round outwards.
            side, whole = (
                ("gte", math.floor(bound)) if operator.startswith("$g") else ("lte", math.ceil(bound))
            )
            limit = {operator[1:]: whole} if whole == bound else {side: whole}
            if limit == {"gte": 0} and kind != "u64":
                limit = {"gt": -1}  # it sorts -0.0 below 0
            return None if kind == "u64" and whole < 0 else {"range": {name: limit}}
    return None


def _parses_as(kind: str, text: str) -> bool:
    return kind not in _TYPED or bool(re.fullmatch(_TYPED[kind], text))


def _match(name: str, field: Json, text: str, **options: object) -> Json:
    clause = {"match": {name: {"query": text, **options}}}
    if field.get("record") != "position":
        return clause
    # When it scores several words in such a field, Quickwit 0.9.0 reads positions that it has not fetched,
    # and fails. A phrase makes it fetch them. As a filter it adds no score, and it matches nothing new.
    return any_of([clause, all_of([{"match_phrase": {name: {"query": text}}}])])


def _text(value: Scalar) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value)


def _mapped(doc_mapping: Json, name: str) -> Json:
    fields, rest = doc_mapping["field_mappings"], name
    while field := next((f for f in fields if f"{rest}.".startswith(f"{f['name']}.")), None):
        if field["type"] != "object":
            return dict(field) if rest == field["name"] or "json" in field["type"] else {}
        fields, rest = field["field_mappings"], rest[len(field["name"]) + 1 :]
    return {"type": "json", **doc_mapping["dynamic_mapping"]} if doc_mapping["mode"] == "dynamic" else {}


def _stored(source: Any, name: str) -> Any:
    if name in source:
        return source[name]
    head, _, rest = name.partition(".")
    return _stored(source[head], rest) if isinstance(source.get(head), dict) else None


def _refuse(index: str) -> NoReturn:
    raise Misconfigured(f"Quickwit index {index} is attached, so twinrank never writes to it")
