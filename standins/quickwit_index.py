"""One index of the Quickwit stand-in: its mapping, the clauses that twinrank sends, and tantivy's BM25."""

import json
import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]
Scores = dict[int, float]

K1, B = 1.2, 0.75
_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_TYPES: dict[str, Any] = {"text": str, "bool": bool, "i64": int, "u64": int, "f64": int | float}
_TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "raw": lambda text: [text] if len(text.encode()) < 255 else [],
    "whitespace": re.compile(r"[^ \t\n\f\r]+").findall,
    "default": lambda text: [
        word.lower() for word in re.findall(r"[^\W_]+", text) if len(word.encode()) < 255
    ],
}
_RAW = {"normalizer": "raw"}
_DYNAMIC = {"type": "json", "stored": True, "fast": _RAW, "tokenizer": "raw", "record": "basic"}


class Refused(Exception):
    """Its arguments are an HTTP status and a message."""


class Index:
    def __init__(self, config: Json) -> None:
        mapping = {"mode": "dynamic", **config["doc_mapping"]}
        mapping["field_mappings"] = [_with_defaults(field) for field in mapping["field_mappings"]]
        if mapping["mode"] == "dynamic":
            mapping["dynamic_mapping"] = {name: value for name, value in _DYNAMIC.items() if name != "type"}
        self.config = config | {"version": "0.9", "doc_mapping": mapping}
        self.stored: list[Json] = []
        self.fast: dict[str, dict[int, list[Any]]] = defaultdict(dict)
        self._fields = {field["name"]: field for field in mapping["field_mappings"]}
        self._postings: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        self._lengths: dict[str, dict[int, int]] = defaultdict(dict)
        self._tokens: Counter[str] = Counter()

    def add(self, document: Json) -> None:
        leaves = [(path, self._field(path), values) for path, values in _leaves(document)]
        for path, field, values in leaves:
            if not all(isinstance(value, _TYPES.get(_kind(field), object)) for value in values):
                raise Refused(400, f"the field `{path}` could not be parsed")
        number = len(self.stored)
        self.stored.append({name: value for name, value in document.items() if self._field(name)["stored"]})
        for path, field, values in leaves:
            if field["fast"] and values:
                self.fast[path][number] = values
            if field.get("indexed", True):
                tokens = [token for value in values for token in _tokens(field, value)]
                self._tokens[path] += len(tokens)
                self._lengths[path][number] = _rounded(len(tokens)) if field.get("fieldnorms") else 1
                for token, count in Counter(tokens).items():
                    self._postings[path, token][number] = (
                        1 if field.get("record", "basic") == "basic" else count
                    )

    def matching(self, query: Json) -> Scores:
        [(kind, body)] = query.items()
        if kind == "match_all":
            return dict.fromkeys(range(len(self.stored)), 1.0)
        if kind == "bool":
            return self._bool(**body)
        if kind == "exists":
            return dict.fromkeys(self.fast[body["field"]], 1.0)
        [(path, options)] = body.items()
        field = self._field(path)
        if kind == "range":
            return self._range(path, field, options)
        if not field.get("indexed", True):
            raise Refused(400, f"field `{path}` is not full-text searchable")
        if kind == "terms":
            return {number: 1.0 for value in options for number in self._postings.get((path, value), ())}
        if kind == "match_phrase":  # word order is not kept: twinrank sends a phrase only beside a `match`
            return self._match(path, **options, operator="AND")
        return {"term": self._term, "match": self._match}[kind](path, **options)

    def _bool(self, must: Any = (), should: Any = (), filter: Any = (), must_not: Any = ()) -> Scores:
        required = [self.matching(part) for part in must]
        required += [dict.fromkeys(self.matching(part), 0.0) for part in filter]
        optional = _union([self.matching(part) for part in should])
        if required:
            scores = _intersection(required)
            scores = {n: score + optional.get(n, 0) for n, score in scores.items()} if should else scores
        else:
            scores = optional if should else self.matching({"match_all": {}})
        for part in must_not:
            for number in self.matching(part):
                scores.pop(number, None)
        return scores

    def _term(self, path: str, value: str, boost: float = 1) -> Scores:
        if not (postings := self._postings.get((path, value))):
            return {}
        total, lengths = len(self.stored), self._lengths[path]
        weight = boost * (K1 + 1) * math.log(1 + (total - len(postings) + 0.5) / (len(postings) + 0.5))
        base, slope = K1 * (1 - B), K1 * B * total / self._tokens[path]
        return {n: weight * count / (count + base + slope * lengths[n]) for n, count in postings.items()}

    def _match(self, path: str, query: str, operator: str = "OR", zero_terms_query: str = "none") -> Scores:
        field = self._field(path)
        if _kind(field) == "u64" and not query.isdecimal():
            raise Refused(400, f"expected a `u64` search value for field `{path}`")
        terms = [self._term(path, token) for token in _tokens(field, query)]
        if not terms:
            return self.matching({"match_all": {}}) if zero_terms_query == "all" else {}
        return {"AND": _intersection, "OR": _union}[operator](terms)

    def _range(self, path: str, field: Json, bounds: Json) -> Scores:
        if not field["fast"]:
            raise Refused(
                400, f"range queries are only supported for fast fields. (`{path}` is not a fast field)"
            )

        def within(value: Any) -> bool:
            return not isinstance(value, bool) and all(
                isinstance(value, str) == isinstance(bound, str) and _BOUNDS[side](value, bound)
                for side, bound in bounds.items()
            )

        return {number: 1.0 for number, values in self.fast[path].items() if any(map(within, values))}

    def _field(self, path: str) -> Json:
        field = self._fields.get(path.partition(".")[0], _DYNAMIC)
        if field is _DYNAMIC and self.config["doc_mapping"]["mode"] != "dynamic":
            raise Refused(400, f"field does not exist: `{path}`")
        return field


def _with_defaults(field: Json) -> Json:
    filled = {"stored": True, "fast": False, **field}
    if _kind(field) in ("text", "json") and filled["fast"]:
        filled["fast"] = _RAW
    if _kind(field) in ("text", "json") and field.get("indexed", True):
        filled = {"tokenizer": "default" if _kind(field) == "text" else "raw", "record": "basic", **filled}
        if filled["tokenizer"] not in _TOKENIZERS:
            raise Refused(400, f"unknown tokenizer `{filled['tokenizer']}`")
    return filled


def _kind(field: Json) -> str:
    return str(field["type"]).removeprefix("array<").removesuffix(">")


def _leaves(document: Json, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value if isinstance(value, list) else [value]


def _tokens(field: Json, value: Any) -> list[str]:
    """Like Quickwit's equality, these do not tell 5 from "5"."""
    if isinstance(value, str):
        return _TOKENIZERS[field.get("tokenizer", "raw")](value)
    return [json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)]


def _rounded(length: int) -> int:
    """A length as tantivy keeps it in one byte: past 24, to four significant bits."""
    shift = max((length - 24).bit_length() - 4, 0)
    return length if length < 24 else 24 + ((length - 24) >> shift << shift)


def _union(parts: list[Scores]) -> Scores:
    total: Scores = {}
    for part in parts:
        for number, score in part.items():
            total[number] = total.get(number, 0.0) + score
    return total


def _intersection(parts: list[Scores]) -> Scores:
    total = parts[0]
    for part in parts[1:]:
        total = {number: score + part[number] for number, score in total.items() if number in part}
    return total
