import pytest

from twinrank import filters
from twinrank.errors import BackendUnavailable
from twinrank.liveness import Revisions, fill
from twinrank.models import Candidate, Chunk, Live


def stored(document, revision="live", score=1.0, **metadata):
    return Candidate(
        Chunk(f"{document}{revision}", f"{document}#0", document, revision, "", "", "", metadata), score
    )


class Leg:
    """A store that honours pins, unless told not to, over a catalog where `gone*` is deleted."""

    def __init__(self, candidates, pins=True):
        self.candidates, self.pins, self.asked = candidates, pins, []
        self.revisions = Revisions(lambda ids: {i: Live("live", 1) for i in ids if not i.startswith("gone")})

    def ask(self, scope, limit):
        self.asked.append(limit)
        pins = scope.pins if self.pins else {}
        return [
            c for c in self.candidates if pins.get(c.chunk.document_id, c.chunk.revision) == c.chunk.revision
        ][:limit]

    def fill(self, depth, filter=filters.EVERYTHING):
        return fill(self.ask, self.revisions.keep_live, self.revisions.known, filter, depth)


def ids(filled):
    return [chunk.document_id for chunk, _ in filled.candidates]


def test_repeats_are_dropped_and_equal_scores_sort_by_id():
    assert ids(Leg([stored("b"), stored("b"), stored("a")]).fill(5)) == ["a", "b"]


def test_a_few_dead_candidates_cost_no_second_call():
    leg = Leg([stored("gone", "old"), *(stored(f"d{n}") for n in range(20))])
    assert len(ids(leg.fill(10))) == 10
    assert len(leg.asked) == 1


def test_many_dead_revisions_of_one_document_do_not_crowd_out_the_rest():
    leg = Leg([*(stored("a", f"old{n}", 2) for n in range(500)), stored("a"), stored("b")])
    assert ids(leg.fill(5)) == ["a", "b"]
    assert len(leg.asked) == 2


def test_a_document_updated_during_the_search_is_not_lost():
    others = [stored(f"d{n}") for n in range(20)]
    leg = Leg([stored("a", "old", 2), *others])
    ask = leg.ask

    def ask_then_update(scope, limit):
        found = ask(scope, limit)
        leg.candidates = [stored("a", "old", 2), stored("a", "live", 2), *others]
        return found

    leg.ask = ask_then_update
    assert ids(leg.fill(5))[0] == "a"


def test_asking_again_is_bounded_and_a_crowded_leg_says_so():
    leg = Leg([*(stored(f"gone{n}", "old") for n in range(5000)), stored("a")], pins=False)
    assert "crowd" in leg.fill(5).shortfall
    assert len(leg.asked) == 4


def test_a_short_list_with_nothing_dropped_is_taken_as_it_came():
    filled = Leg([stored(f"d{n}") for n in range(31)]).fill(50)
    assert (len(filled.candidates), filled.returned, filled.shortfall) == (31, 31, "")


def test_a_store_that_ignores_the_filter_leaks_nothing():
    leg = Leg([stored("a", tenant="a"), stored("b", tenant="b")])
    assert ids(leg.fill(5, filters.parse({"tenant": "a"}))) == ["a"]


def test_the_first_answer_for_a_document_stands():
    answers = iter(["one", "two"])
    revisions = Revisions(lambda ids: {i: Live(next(answers), 1) for i in ids})
    both = [stored("a", "one"), stored("a", "two")]
    assert revisions.keep_live(both) == revisions.keep_live(both) == both[:1]


def test_an_unreadable_catalog_is_never_guessed_at():
    def fail(_ids):
        raise BackendUnavailable("dynamodb", "down")

    leg = Leg([stored("a")])
    leg.revisions = Revisions(fail)
    with pytest.raises(BackendUnavailable):
        leg.fill(5)
