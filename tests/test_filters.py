import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinrank import filters
from twinrank.errors import InvalidRequest

FIELDS = {"year": 2026, "tags": ["a", "b"], "draft": False, "code": "5", "sizes": [1, 9]}


def passes(raw, fields=FIELDS):
    return filters.matches(filters.parse(raw), fields)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({}, True),
        ({"year": 2026.0}, True),
        ({"year": "2026"}, False),
        ({"code": 5}, False),
        ({"draft": 0}, False),
        ({"draft": False}, True),
        ({"draft": {"$lt": 1}}, False),
        ({"tags": "a"}, True),
        ({"tags": "A"}, False),
        ({"tags": {"$ne": "a"}}, False),
        ({"absent": {"$ne": "a"}}, True),
        ({"absent": {"$gt": 0}}, False),
        ({"absent": {"$exists": False}}, True),
        ({"tags": {"$in": []}}, False),
        ({"tags": {"$nin": []}}, True),
        ({"sizes": {"$gt": 8}}, True),
        ({"year": 2026, "tags": "z"}, False),
        ({"$or": [{"tags": {"$in": []}}, {"year": {"$gte": 2026, "$lt": 2027}}]}, True),
    ],
)
def test_meaning(raw, expected):
    assert passes(raw) is expected


def nested(levels):
    return {"a": 1} if levels == 0 else {"$and": [nested(levels - 1)]}


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ({"year": {"$gtee": 1}}, "$gtee"),
        ({"$not": {"a": 1}}, "$not"),
        ({"year": {"$gt": "secret"}}, "takes a number"),
        ({"year": {"$gt": float("nan")}}, "finite"),
        ({"year": 2**60}, "2^53"),
        ({"year": None}, "strings, numbers or booleans"),
        ({"year": ["secret"]}, "strings, numbers or booleans"),
        ({"year": {"$in": "secret"}}, "takes a list"),
        ({"year": {"$exists": "secret"}}, "true or false"),
        ({"year": {}}, "no operator"),
        ({"$or": []}, "non-empty"),
        ({"$or": [{}, {"a": "secret"}]}, "non-empty"),
        ({"a": "\ud800"}, "surrogate"),
        ({"a": {"$in": list(range(91))}}, "90 constraints"),
        ({"a": "secret" * 2000}, "8192 bytes"),
        (nested(9), "nested"),
    ],
)
def test_a_bad_filter_is_refused_by_cause_without_its_values(raw, cause):
    with pytest.raises(InvalidRequest, match=r"^filter: ") as refusal:
        filters.parse(raw)
    assert cause in str(refusal.value)
    assert "secret" not in str(refusal.value)


keys = st.sampled_from("abc")
numbers = st.sampled_from([-1, 0, 1, 1.0, 1.5])
scalars = numbers | st.sampled_from(["1", "x", True, False])
records = st.dictionaries(keys, scalars | st.lists(numbers, min_size=1, max_size=3))
conditions = st.one_of(
    st.tuples(st.sampled_from(["$eq", "$ne"]), scalars),
    st.tuples(st.sampled_from(["$in", "$nin"]), st.lists(scalars, max_size=3)),
    st.tuples(st.sampled_from(["$gt", "$gte", "$lt", "$lte"]), numbers),
    st.tuples(st.just("$exists"), st.booleans()),
)
raw_filters = st.recursive(
    st.builds(lambda key, condition: {key: dict([condition])}, keys, conditions),
    lambda inner: st.builds(
        lambda name, parts: {name: parts},
        st.sampled_from(["$and", "$or"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=6,
)


def literally(raw, record):
    """The meaning, read straight off the JSON with no simplifying."""
    ((key, operand),) = raw.items()
    if key in ("$and", "$or"):
        return (all if key == "$and" else any)(literally(part, record) for part in operand)
    ((name, value),) = operand.items()
    held = record.get(key, [])
    held = held if isinstance(held, list) else [held]
    if name == "$exists":
        return bool(held) == value
    if name in ("$eq", "$ne", "$in", "$nin"):
        wanted = value if isinstance(value, list) else [value]
        shared = {(type(v) is bool, v) for v in held} & {(type(v) is bool, v) for v in wanted}
        return bool(shared) == (name in ("$eq", "$in"))
    compare = getattr(operator, name[1:].replace("te", "e"))
    return any(type(v) in (int, float) and compare(v, value) for v in held)


@given(raw_filters, records)
def test_parsing_keeps_the_meaning(raw, record):
    assert passes(raw, record) == literally(raw, record)
