"""What docs/consistency.md promises, on both columns, as a search sees it."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from tests.writes import MODES, Crash, Rig, doc, file, versions
from twinrank.collect import LONGEST_WRITE
from twinrank.errors import BackendUnavailable
from twinrank.ingest import Given
from twinrank.models import Document


@pytest.fixture
def rig(target):
    rig = Rig(target)
    rig.ingest().setup()
    return rig


def test_a_then_b_then_a_and_delete_then_recreate_end_at_the_newest(rig):
    revisions = set()
    for version, chunks in [("A", 3), ("B", 1), ("A", 3), (None, 0), ("A", 3)]:
        if version:
            rig.ingest().put([doc("d", version, chunks)])
            revisions.add(rig.catalog.live(["d"])["d"].revision)
        else:
            rig.ingest().delete(["d"])
        assert rig.served() == ({"d": version} if version else {})
    assert len(revisions) == 4
    rig.assert_collects_to(3)


def test_a_deleted_document_is_gone_at_once_although_bm25_still_holds_it(rig):
    rig.ingest().put([Document("door", "Door code 7731")])
    assert rig.search("bm25", "7731")
    rig.ingest().delete(["door"])
    assert [rig.search(mode, "7731") for mode in MODES] == [[], [], []]
    assert rig.bm25_count() == 1


def test_an_event_delivered_three_times_stores_and_embeds_once(rig):
    for _ in range(3):
        rig.ingest().sync([file("f", d="A")])
    assert rig.served() == {"d": "A"}
    assert (rig.bm25_count(), len(rig.embedded)) == (1, 1)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"a": "B", "b": "B"}, {"a": "C"}),
        ({"a": "B", "b": "B"}, {}),
        ({"a": "B"}, {"a": "A"}),  # the newer reading finds nothing changed
        ({}, {"a": "A", "b": "C"}),
    ],
)
def test_a_reading_overtaken_at_any_step_loses_to_the_newer_one(rig, older, newer):
    for step in count(2):  # the first write takes the ticket
        rig.ingest().sync([file("f", a="A")])
        stores = rig.interrupted(step, lambda: rig.ingest().sync([file("f", **newer)]))
        rig.ingest(stores).sync([file("f", **older)])
        if not rig.reached:
            break
        assert rig.served() == newer
        assert rig.ingest().sources() == ["f"] * bool(newer)
    assert step > 4
    rig.assert_collects_to(len(older))


@pytest.mark.parametrize("newer", ["C", "A", None])
def test_a_direct_write_overtaken_at_any_step_loses(rig, newer):
    def overtake():
        return rig.ingest().put([doc("d", newer)]) if newer else rig.ingest().delete(["d"])

    for step in count(2):
        rig.ingest().put([doc("d", "A")])
        report = rig.ingest(rig.interrupted(step, overtake)).put([doc("d", "B")])
        if not rig.reached:
            break
        assert (rig.served().get("d"), report.superseded) == (newer, 1)
    assert step > 4


def test_an_unchanged_write_is_redone_if_an_older_one_lands_after_its_check(rig):
    rig.ingest().put([doc("d", "A")])
    older = rig.catalog.ticket()
    stores = rig.interrupted(2, lambda: rig.ingest().sync([file("", d="B")], ticket=older))
    assert rig.ingest(stores).put([doc("d", "A")]).indexed == 1
    assert rig.served() == {"d": "A"}


def test_events_at_once_end_at_the_newest_and_no_reply_mixes_revisions(rig):
    class Changing:
        name, version = "f", 0

        def read(self):
            yield doc("d", self.version, 3)

    source = Changing()
    rig.ingest().sync([source])
    with ThreadPoolExecutor(4) as pool:
        events = []
        for source.version in range(1, 7):
            events += [pool.submit(rig.ingest().sync, [source]) for _ in range(2)]
            [found] = versions(rig.search("hybrid")).values()
            assert len(set(found)) == 1
    assert not any(event.result().problems for event in events)
    assert rig.served() == {"d": "6"}
    rig.assert_collects_to(3)


def test_a_crash_at_any_step_leaves_each_document_old_or_new_and_a_rerun_finishes(rig):
    old = Given("f", [doc("kept", "A"), doc("changed", "A", 2), doc("gone", "A")])
    new = Given("f", [doc("kept", "A"), doc("changed", "B", 3), doc("added", "B")])
    for step in count(1):
        rig.ingest().sync([old])
        with suppress(Crash):
            rig.ingest(rig.crashing(step)).sync([new])
        served = rig.served()
        assert served["kept"] == "A" and served["changed"] in ("A", "B")
        rig.ingest().sync([new])
        assert rig.served() == {"kept": "A", "changed": "B", "added": "B"}
        if not rig.reached:
            break
    assert step > 7
    rig.assert_collects_to(5)


def test_a_write_whose_every_confirmation_is_lost_once_keeps_its_chunks(rig):
    calls = count()

    def lose(call, *arguments):
        result = call(*arguments)
        if next(calls) % 2 == 0:
            raise BackendUnavailable("catalog", "timed out", retryable=True)
        return result

    for version in "ABC":
        rig.ingest(rig.wrap("table", lose, "swap")).sync([file("f", d=version)])
        assert rig.served() == {"d": version}
    rig.assert_collects_to(1)


def test_a_writer_that_stalls_until_it_is_collected_starts_again(rig):
    def collect():
        rig.clock.ahead += LONGEST_WRITE + 1
        rig.finish("collect")

    for step in count(1):
        rig.ingest(rig.interrupted(step, collect)).put([doc("d", step, 2)])
        assert rig.served() == {"d": str(step)}
        if not rig.reached:
            break
    rig.assert_collects_to(2)


def test_a_document_updated_200_times_crowds_out_no_other(rig):
    # Each BM25 commit is slow on a real server, so the 200 writes' copies go in as one.
    adds = []
    stores = rig.wrap("lexical", lambda _, *arguments: adds.append(arguments), "add")
    for version in range(200):
        rig.ingest(stores).put([Document("busy", f"common common common version={version}")])
    rig.stores.lexical.add(adds[0][0], [add[1][0] for add in adds], [add[2][0] for add in adds])
    rig.ingest().put([Document(f"other{n}", f"common words of version=A number {n}") for n in range(9)])
    for mode in MODES:
        found = versions(rig.search(mode, depth=10, limit=10))
        assert found == {"busy": ["199"], **{f"other{n}": ["A"] for n in range(9)}}


@pytest.mark.parametrize("seed", range(2))
def test_random_writes_crashes_and_upkeep_agree_with_a_dictionary(rig, seed):
    dice = random.Random(seed)
    model = {}
    groups = {"f": ["f1", "f2", "f3"], "g": ["g1", "g2"], "": ["d1", "d2"]}
    for _ in range(30):
        holder = dice.choice(list(groups))
        chosen = {name: dice.choice("ABC") for name in groups[holder] if dice.random() < 0.7}
        documents = [doc(name, version, 1 + (version == "B")) for name, version in chosen.items()]
        stores = rig.crashing(dice.randint(1, 8)) if dice.random() < 0.35 else rig.stores
        action = dice.choice(["write"] * 5 + ["delete", "delete", "collect", "reindex"])
        wanted = dict(model)
        try:
            if action == "write":
                wanted = {n: v for n, v in model.items() if not holder or n not in groups[holder]} | chosen
                rig.ingest(stores).sync([Given(holder, documents)])
            elif action == "delete":
                wanted = {name: version for name, version in model.items() if name not in chosen}
                rig.ingest(stores).delete(chosen)
            else:
                rig.clock.ahead += dice.choice([0, 60, LONGEST_WRITE + 1])
                rig.finish(action, stores)
        except Crash:
            served = rig.served()
            assert all(served.get(n) in (model.get(n), wanted.get(n)) for n in {*served, *model, *wanted})
            model = served
        else:
            model = wanted
            assert rig.served() == model
    chunks = sum(1 + (version == "B") for version in model.values())
    rig.finish("reindex")
    rig.assert_collects_to(chunks)
    assert (rig.served(), rig.bm25_count()) == (model, chunks)
