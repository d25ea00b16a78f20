"""Filters and pins in S3 Vectors' grammar, within its limits."""

import json
from collections.abc import Callable, Mapping

from twinrank.aws.layouts import DOCUMENT, REVISION, Leaf
from twinrank.filters import EVERYTHING, And, Compare, Exists, Filter, OneOf, Or, Scalar, constraints, join
from twinrank.models import Json, document_token

MAX_CONSTRAINTS = 100
MAX_BYTES = 10_240


def rewritten(filter: Filter, replace: Callable[[Leaf], Filter]) -> Filter:
    if isinstance(filter, And | Or):
        return join(type(filter), [rewritten(part, replace) for part in filter.parts])
    return replace(filter)


def fits(filter: Filter) -> bool:
    size = len(json.dumps(render(filter), ensure_ascii=False, separators=(",", ":")).encode())
    return constraints(filter) <= MAX_CONSTRAINTS and size <= MAX_BYTES


def pinned(filter: Filter, pins: Mapping[str, str | None]) -> Filter:
    """Add as many pins as fit. No two documents share a revision, so two lists say it all."""
    widest = filter
    documents: tuple[str, ...] = ()
    revisions: tuple[str, ...] = ()
    for document_id, revision in pins.items():
        documents += (document_token(document_id),)
        revisions += (revision,) if revision else ()
        allowed: list[Filter] = [OneOf(DOCUMENT, documents, negated=True)]
        if revisions:
            allowed.append(OneOf(REVISION, revisions))
        attempt = join(And, [filter, join(Or, allowed)])
        if not fits(attempt):
            break
        widest = attempt
    return widest


def render(filter: Filter) -> Json:
    """The service takes one key in each object. It has no way to write `EVERYTHING`, given here as {}."""
    match filter:
        case And(parts):
            return {} if filter == EVERYTHING else {"$and": [render(part) for part in parts]}
        case Or(parts):
            return {"$or": [render(part) for part in parts]}
        case Exists(key, present):
            return {key: {"$exists": present}}
        case Compare(key, operator, bound):
            return {key: {operator: bound}}
        case OneOf(key, values, negated):
            # The service refuses mixed lists in metadata, so none is risked in a filter.
            kinds: dict[tuple[bool, bool], list[Scalar]] = {}
            for value in values:
                kinds.setdefault((isinstance(value, str), isinstance(value, bool)), []).append(value)
            one, many = ("$ne", "$nin") if negated else ("$eq", "$in")
            tests = [{key: {many: kind} if len(kind) > 1 else {one: kind[0]}} for kind in kinds.values()]
            return tests[0] if len(tests) == 1 else {"$and" if negated else "$or": tests}
