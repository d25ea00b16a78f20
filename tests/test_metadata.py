"""The one rule for metadata, and what a row means."""

from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twinrank import metadata
from twinrank.errors import InvalidRequest
from twinrank.metadata import clean
from twinrank.models import Document
from twinrank.readers import rows


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        (
            {"loc": {"page": 2}, "owner": None, "tags": [], "ids": [1, "a"]},
            {"loc.page": 2, "ids": ["1", "a"]},
        ),
        ({"by": [{"name": "Ada"}, {"name": "Bo", "age": 3}]}, {"by.name": ["Ada", "Bo"], "by.age": [3]}),
        (
            {"flags": [True, False], "grid": [[1], [2.5, None]]},
            {"flags": ["true", "false"], "grid": [1, 2.5]},
        ),
        ({"a": {"b": 1}, "a.b": 2}, {"a.b": [1, 2]}),
        ({"day": date(1970, 1, 2), "text": "1970-01-02"}, {"day": 86400, "text": "1970-01-02"}),
        (
            {"naive": datetime(1970, 1, 1, 1), "utc": datetime(1970, 1, 1, 1, tzinfo=UTC)},
            {"naive": 3600, "utc": 3600},
        ),
        ({"fits": 2**53, "huge": 2**53 + 1}, {"fits": 2**53, "huge": "9007199254740993"}),
        ({"gap": float("nan"), "none": {}, "zero": 0, "no": False, "": None}, {"zero": 0, "no": False}),
    ],
)
def test_metadata_takes_the_shapes_that_every_store_holds(raw, cleaned):
    assert clean(raw) == cleaned


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ({"title": "語" * 700}, "'title' is 2100 bytes"),
        ({"tags": ["a", "b" * 2001]}, "'tags' is 2001 bytes"),
        ({"small": 1, "vector": [0.123456789] * 1500}, "largest key is 'vector'"),
        ({f"k{n}": n for n in range(41)}, "41 keys"),
        ({"k" * 129: 1}, "129 bytes"),
        ({"_twinrank_text": "x"}, "'_twinrank_text' is reserved"),
        ({"$or": "x"}, "is reserved"),
        ({" ": 1}, "blank key"),
        ({"far": float("inf")}, "'far' is infinite"),
        ({"half": "\ud83d"}, "'half' holds an unpaired surrogate"),
        ({"deep": [[[[[[[[1]]]]]]]]}, "'deep' is nested"),
        ({"raw": b"x"}, "'raw' is a bytes"),
        (["a"], "must be an object"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_name(raw, message):
    with pytest.raises(InvalidRequest, match=message):
        clean(raw)


keys = st.text("abc.", min_size=1, max_size=2)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_infinity=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=30)
@given(st.dictionaries(keys, values, max_size=3))
def test_a_document_survives_being_sent_as_a_row(raw):
    document = rows.document({"id": "a", "text": "b", "metadata": raw})
    assert rows.document(rows.row(document)) == document


def test_metadata_at_every_limit_is_stored_and_returned(target):
    full = {f"key{n}": 'é"' * 97 for n in range(metadata.MAX_KEYS)}
    row = {"id": "i" * 1024, "text": "語" * 1900, "title": "語" * 666, "source": "s" * 2000, "metadata": full}
    assert target.call({"operation": "index", "documents": [row]})["problems"] == []
    assert target.call({"query": "語語", "filter": {"key39": full["key39"]}})["hits"][0]["metadata"] == full


def test_other_fields_are_metadata_and_the_most_explicit_wins():
    row = {"_ID": 7.0, "Text": "a\r\nb", "year": 1, "team": "row", "metadata": {"year": 2}}
    assert rows.document(row, "f.jsonl", {"team": "sidecar", "site": "x"}) == Document(
        "7", "a\nb", "", "f.jsonl", {"year": 2, "team": "row", "site": "x"}
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "a"}, '"id"'),
        ({"id": " ", "text": "a"}, '"id"'),
        ({"id": True, "text": "a"}, '"id" must be a string'),
        ({"id": "a", "title": "t", "body": "a"}, '"text" is missing'),
        ({"id": "a", "text": ["a"]}, '"text" must be a string'),
        ({"id": "a", "text": "a", "title": "語" * 700}, '"title" is 2100 bytes'),
        ("a", "must be an object"),
    ],
)
def test_a_bad_row_names_its_field(row, message):
    with pytest.raises(InvalidRequest, match=message):
        rows.document(row)
