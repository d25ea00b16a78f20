"""What every dense index and every BM25 store promises, on both columns."""

import math
from random import Random

import pytest

from tests.chunks import add, chunk, names, random_filter, random_metadata, words
from twinrank import calls, filters, labels
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank.models import LexicalQuery, Scope, Term

AWKWARD = {"when": "2024-01-01T01:00:00+01:00", "code": "007", "a.b": 5.0, "n": [1, -2.5], "ok": True}


def at(angle):
    return [3 * math.cos(angle), 3 * math.sin(angle)] + [0.0] * 62


@pytest.fixture
def dense(stores):
    stores.dense.create(64)
    return stores.dense


class Lexical:
    """One BM25 index, with the shape of a dense one."""

    def __init__(self, store):
        self.store, self.name = store, store.prefix
        store.create(self.name)

    def put(self, chunks, vectors=None):
        add(self.store, self.name, chunks)

    def search(self, text, scope=Scope(), limit=100):  # noqa: B008 (frozen)
        return self.store.search(self.name, words(text), scope, limit)


@pytest.fixture
def lexical(stores):
    return Lexical(stores.lexical)


@pytest.fixture(params=["dense", "lexical"])
def filled(request, stores):
    """Fills one leg's store, earlier chunks ranking higher, and gives its search."""
    store = request.getfixturevalue(request.param)

    def fill(chunks):
        longer = [item._replace(text="tea" + " x" * min(n, 38)) for n, item in enumerate(chunks)]
        store.put(longer, [at(n / 50) for n in range(len(chunks))])
        return lambda scope, limit=100: store.search(
            at(0) if request.param == "dense" else "tea", scope, limit
        )

    return fill


def test_a_filter_means_what_matches_says(filled):
    random = Random(7)
    chunks = [chunk(f"d{n}")._replace(metadata=random_metadata(random)) for n in range(60)]
    search, sizes = filled(chunks), set()
    for _ in range(120):
        filter = random_filter(random)
        expected = {item.document_id for item in chunks if filters.matches(filter, item.filterable())}
        assert set(names(search(Scope(filter)))) == expected, filter
        sizes.add(len(expected))
    assert len(sizes) > 20


def test_a_fractional_bound_is_exact_among_integers(filled):
    search = filled([chunk(str(n), n=n) for n in (-2, -1, 1, 2)])
    for condition, expected in [
        ({"$gte": 1.5}, ["2"]),
        ({"$lte": -1.5}, ["-2"]),
        ({"$gt": -1.5, "$lt": 1.5}, ["-1", "1"]),
    ]:
        assert names(search(Scope(filters.parse({"n": condition})))) == expected


def test_the_filter_comes_before_the_top_k(filled):
    search = filled([chunk(f"d{n}", tenant="b" if n > 26 else "a") for n in range(30)])
    assert names(search(Scope(filters.parse({"tenant": "b"})), 2)) == ["d27", "d28"]


def test_pins_allow_one_revision_or_none(filled):
    old = [chunk("a", revision=f"old{n}") for n in range(5)]
    search = filled([*old, chunk("gone"), chunk("a", revision="new"), chunk("b", kind=1), chunk("c")])
    pins = {"a": "new", "gone": None}
    assert [hit.chunk.revision for hit in search(Scope(pins=pins), 2)] == ["new", "r-b"]
    assert names(search(Scope(filters.parse({"kind": {"$ne": 1}}), pins))) == ["a", "c"]
    assert names(search(Scope(pins={"a": None}))) == ["gone", "b", "c"]


def test_dense_scores_are_cosines(dense):
    dense.put([chunk("far"), chunk("near"), chunk("back")], [at(1), at(0.5), at(3)])
    found = dense.search(at(0), Scope(), 10)
    assert names(found) == ["near", "far", "back"]
    assert [hit.score for hit in found] == pytest.approx([math.cos(0.5), math.cos(1), math.cos(3)], abs=1e-6)


def test_dense_chunks_are_replaced_read_and_deleted_by_key(dense):
    a, b = chunk("a", 'naïve "text"\n\u2028東京 \x00', **AWKWARD), chunk("b")
    dense.put([chunk("a", "first"), b], [at(1), at(2)])
    dense.put([a], [at(3)])
    assert dense.get([a.key, b.key, "absent"]) == {a.key: a, b.key: b}
    assert [hit.chunk for hit in dense.search(at(0), Scope(), 10)] == [b, a]
    dense.delete([b.key, "absent"])
    assert dense.get([b.key]) == {}
    assert names(dense.search(at(0), Scope(), 10)) == ["a"]


def test_dense_pages_hold_every_chunk_once(dense):
    chunks = [chunk(f"d{n}") for n in range(1100)]
    dense.put(chunks, [at(0)] * len(chunks))
    seen, cursor = dense.page(None)
    while cursor:
        more, cursor = dense.page(cursor)
        seen += more
    assert sorted(seen) == sorted(chunks)


def test_dense_refuses_another_dimension(dense):
    dense.create(64)
    with pytest.raises(Misconfigured, match=r"64.*32|32.*64"):
        dense.create(32)
    assert all(finding.ok for finding in dense.check(64))
    assert not all(finding.ok for finding in dense.check(32))


def test_bm25_gives_the_scores_in_quickwits_own_tests(lexical):
    lexical.put([chunk("a", "one pad"), chunk("b", "one"), chunk("c", "one one")])
    found = lexical.search("one")
    assert names(found) == ["c", "b", "a"]
    assert [hit.score for hit in found] == pytest.approx([0.1738279, 0.15965714, 0.12343242])
    assert lexical.search("one", Scope(filters.parse({"source": "s1"}), {"x": None})) == found


def test_bm25_adds_up_weighted_terms_of_each_field(lexical):
    lexical.store.add(
        lexical.name, [chunk("a"), chunk("b")], [{"body": ["x"], "title": ["x"]}, {"body": ["y"]}]
    )
    query = LexicalQuery("", [Term("body", "x", 2), Term("title", "x", 0.3), Term("pairs", "x_y", 0.2)])
    [hit] = lexical.store.search(lexical.name, query, Scope(), 10)
    idf = math.log(1 + 1.5 / 1.5)
    assert hit.score == pytest.approx(2 * idf + 0.3 * idf * 2.2 / (1 + 1.2 * (0.25 + 0.75 / 0.5)))


def test_bm25_takes_terms_as_they_are(lexical):
    terms = ["Tea", "tea", "c++", "a:b", '"', "*", "-rf", "東京", "\\", "5", "5.0", "é" * 99]
    lexical.put([chunk(f"d{n}", term) for n, term in enumerate(terms)])
    assert [names(lexical.search(term)) for term in terms] == [[f"d{n}"] for n in range(len(terms))]
    assert lexical.search("") == lexical.search("absent") == []
    assert len(lexical.search(" ".join(["tea", *(f"w{n}" for n in range(6000))]))) == 1


def test_bm25_returns_the_chunk_exactly(lexical):
    stored = chunk("a", 'tea "text"\n\u2028東京 \x00', **AWKWARD)
    lexical.put([stored])
    assert repr(lexical.search("tea")[0].chunk) == repr(stored)


def test_bm25_cuts_equal_scores_by_one_rule(lexical):
    chunks = [chunk(f"d{n}") for n in range(300)]
    lexical.put(chunks)
    assert [hit.chunk for hit in lexical.search("tea", limit=5)] == sorted(chunks, key=labels.tiebreak)[:5]


def test_a_bm25_index_only_grows_until_it_is_dropped(lexical):
    store, name = lexical.store, lexical.name
    assert lexical.search("tea") == []
    for chunks in ([chunk("a")], [], [chunk("a")]):
        lexical.put(chunks)
    store.create(name)
    assert (store.count(name), names(lexical.search("tea"))) == (2, ["a", "a"])
    assert all(finding.ok for finding in store.check(name))
    store.drop(name)
    store.drop(name)
    assert [finding.fix for finding in store.check(name) if not finding.ok]
    with pytest.raises(BackendUnavailable):
        lexical.search("tea")
    store.create(name)
    calls.retry(lambda: lexical.put([chunk("b")]), attempts=12)  # Quickwit still routes to the old one
    assert names(lexical.search("tea")) == ["b"]
