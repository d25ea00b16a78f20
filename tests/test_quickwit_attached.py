"""A team's own Quickwit index."""

import json
from dataclasses import replace
from random import Random

import pytest

from tests.chunks import NUMBERS, SCALARS, STRINGS, add, chunk, names, random_filter, words
from tests.quickwit_recording import fill_team_index
from twinrank import filters
from twinrank.aws.quickwit_attached import AttachedQuickwit
from twinrank.errors import Misconfigured
from twinrank.models import Scope
from twinrank.settings import Settings

MAPPED = {
    "tenant": "meta.tenant",
    "mixed": "meta.mixed",
    "n": "meta.n",
    "year": "year",
    "plain": "plain",
    "dyn": "dyn",
}
LAYOUT = {"key": "id", "text": ["heading", "content"], "filters": MAPPED}


@pytest.fixture
def settings(aws_stores, aws_env):
    return replace(Settings.from_environment(aws_env), quickwit_layout=json.dumps(LAYOUT))


def attach(settings, **changes):
    return AttachedQuickwit(replace(settings, quickwit_layout=json.dumps(LAYOUT | changes)))


def search(store, text="tea", filter=None, limit=100):
    return names(store.search(store.prefix, words(text), Scope(filters.parse(filter)), limit))


def test_text_goes_to_their_fields_as_plain_words(settings):
    documents = [
        {"id": "a", "content": "std::io::Error"},
        {"id": "b", "heading": "rm -rf", "content": "Error here"},
    ]
    fill_team_index(settings, documents)
    store = attach(settings)
    assert search(store, 'what is "std::io"?') == ["a"]
    assert search(store, "error -rf") == ["b", "a"]
    assert search(store, "???") == search(store, "id:a") == []
    assert store.count(store.prefix) == 2


def test_mapped_filters_come_before_the_top_k(settings):
    documents = [
        {
            "id": f"d{n}",
            "content": "tea" + " x" * n,
            "year": 2000 + n,
            "meta": {"tenant": "ab"[n > 7], "n": n - 9},
        }
        for n in range(10)
    ]
    fill_team_index(settings, documents)
    conditions = [{"tenant": "b"}, {"tenant": {"$nin": ["a"]}}, {"year": {"$gt": 2007}}, {"n": {"$gt": -2}}]
    for condition in [*conditions, {"year": {"$in": [2008.0, 2009]}, "unmapped": 1}]:
        assert search(attach(settings), filter=condition, limit=2) == ["d8", "d9"], condition


def test_a_filter_never_excludes_a_chunk_that_passes(settings):
    random = Random(3)
    pools = {
        "tenant": STRINGS,
        "mixed": SCALARS,
        "n": [-2, -1, 0, 1, 2, 5],
        "year": [0, 1, 5, 7],
        "plain": STRINGS,
    }
    pools |= {"dyn": NUMBERS, "unmapped": SCALARS}
    held = [
        {key: random.choice(pool) for key, pool in pools.items() if random.random() < 0.7} for _ in range(80)
    ]
    top = ("year", "plain", "dyn")
    documents = [
        {"id": str(n), "content": "tea", "meta": fields, **{key: fields[key] for key in top if key in fields}}
        for n, fields in enumerate(held)
    ]
    fill_team_index(settings, documents)
    store, narrowed = attach(settings), 0
    for _ in range(300):
        filter = random_filter(random, list(pools))
        found = set(names(store.search(store.prefix, words("tea"), Scope(filter), 100)))
        assert found >= {str(n) for n, fields in enumerate(held) if filters.matches(filter, fields)}, filter
        narrowed += len(found) < len(held)
    assert narrowed > 100


def test_nothing_writes_to_it_and_check_names_what_is_wrong(settings):
    store, index = attach(settings), settings.quickwit_index
    with pytest.raises(Misconfigured, match="does not exist"):
        store.create(index)
    fill_team_index(settings, [{"id": "a", "content": "tea"}])
    store.create(index)
    for write in lambda: add(store, index, [chunk("b")]), lambda: store.drop(index):
        with pytest.raises(Misconfigured, match="never writes"):
            write()
    assert search(store) == ["a"]
    assert all(finding.ok for finding in store.check(index))
    [flat] = [finding for finding in attach(settings, text="plain").check(index) if not finding.ok]
    assert "plain" in flat.message
    assert "fieldnorms" in flat.fix
    with pytest.raises(Misconfigured, match="no stored 'typo'"):
        search(attach(settings, key="typo"))


@pytest.mark.parametrize(
    "layout",
    [
        "id",
        "[]",
        '{"key": "id"}',
        '{"key": "id", "text": []}',
        '{"key": 1, "text": "a"}',
        '{"key": "a", "text": "b", "x": 1}',
    ],
)
def test_a_bad_layout_is_refused_by_name(layout):
    with pytest.raises(Misconfigured, match="TWINRANK_QUICKWIT_LAYOUT"):
        AttachedQuickwit(Settings(quickwit_url="http://127.0.0.1:9", quickwit_layout=layout))
