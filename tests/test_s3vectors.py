"""What is particular to S3 Vectors: its limits, its filter grammar and its failures."""

import json
import random

import pytest

from standins.s3vectors import ARN_PREFIX, S3VectorsStandIn
from standins.server import Server
from twinrank import filters
from twinrank.aws import s3vectors, s3vectors_filter
from twinrank.aws.clients import Client
from twinrank.aws.layouts import RECORD
from twinrank.aws.s3vectors import S3Vectors
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank.models import Chunk, Scope
from twinrank.settings import Settings

ARN = f"{ARN_PREFIX}bucket/index/chunks"
EAST = [1.0, 0.0]
VALUES = ["a", "A", "1", 1, 1.5, -2, True, False]


@pytest.fixture
def server(monkeypatch):
    with Server(S3VectorsStandIn()) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        yield started


@pytest.fixture
def index(server):
    return created()


def created(dimension=2):
    index = S3Vectors(Settings(vector_index_arn=ARN))
    index.create(dimension)
    return index


def chunk(number, text="text", **metadata):
    return Chunk(f"r{number}#0", f"d{number}#0", f"d{number}", f"r{number}", "Title", "a.md", text, metadata)


def fill(index, chunks):
    """Each chunk is further from EAST than the one before."""
    index.put(chunks, [[1.0, 0.1 + position / 50] for position in range(len(chunks))])
    return chunks


def found(index, filter=None, pins=None, limit=500):
    return [
        candidate.chunk for candidate in index.search(EAST, Scope(filters.parse(filter), pins or {}), limit)
    ]


def test_a_chunk_comes_back_exactly(index):
    stored = chunk(1, "語" * 3000, price=1.0, count=1, tags=["x"], source="mine", document_id=7, big=2**53)
    index.put([stored], [[3.0, 4.0]])
    ((back, score),) = index.search(EAST, Scope(), 5)
    assert (repr(back), score) == (repr(stored), pytest.approx(3 / 5))
    assert index.get([stored.key, stored.key, "absent"]) == {stored.key: stored}


def test_large_amounts_are_batched_and_paged(index, server):
    chunks = fill(index, [chunk(n) for n in range(600)])
    assert found(index, limit=250) == chunks[:250]
    assert len(index.get([each.key for each in chunks])) == 600
    first, cursor = index.page(None)
    rest, end = index.page(cursor)
    assert (sorted(first + rest), end) == (sorted(chunks), None)
    index.delete([each.key for each in chunks[1:] + chunks[1:]])
    assert found(index) == chunks[:1]


def test_batches_stay_under_the_request_size(index, server):
    fill(index, [chunk(n, "語" * 30_000) for n in range(240)])  # 21.6 MB
    assert server.operations["PutVectors"] == 2


def test_writes_are_paced(index, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(s3vectors, "time", clock := Clock())
    index.delete([str(n) for n in range(5500)])
    assert 2000 < 5000 / clock.now < 2500  # the first batch need not wait


def test_throttled_batches_are_retried_and_oversized_ones_halved(index, server):
    server.fail("429", times=2)
    fill(index, [chunk(0)])
    server.fail("503", times=1)
    chunks = fill(index, [chunk(n) for n in range(100)])
    assert (found(index), server.operations["PutVectors"]) == (chunks, 3 + 3)


def random_filter(dice, depth=2):
    if depth and dice.random() < 0.5:
        return {dice.choice(["$and", "$or"]): [random_filter(dice, depth - 1) for _ in range(2)]}
    tests = [
        {dice.choice(["$eq", "$ne"]): dice.choice(VALUES)},
        {dice.choice(["$in", "$nin"]): dice.sample(VALUES, dice.randint(1, 4))},
        {"$gte": dice.choice([-2, 1]), "$lt": 1.5},
        {"$exists": dice.random() < 0.5},
    ]
    keys = dice.sample(["x", "y", "source", "_twinrank_revision", "_twinrank_text"], dice.randint(1, 2))
    return {key: dice.choice(tests) for key in keys}


def test_filters_mean_what_they_are_defined_to_mean(index):
    dice, held = random.Random(1), [*VALUES, ["a", "1"], [1, -2]]
    fields = [{key: dice.choice(held) for key in "xy" if dice.random() < 0.8} for _ in range(40)]
    chunks = fill(index, [chunk(n, **metadata) for n, metadata in enumerate(fields)])
    for raw in (random_filter(dice) for _ in range(150)):
        expected = [each for each in chunks if filters.matches(filters.parse(raw), each.filterable())]
        assert found(index, raw, limit=5) == expected[:5], raw


def test_a_classic_index_is_also_filtered_before_the_top_k(server):
    server.service.mode = "CLASSIC"
    index = created()
    chunks = fill(index, [chunk(n, rare=n == 59) for n in range(60)])
    assert found(index, {"rare": True}, limit=2) == chunks[59:]
    assert [finding.check for finding in index.check(2) if not finding.ok] == ["vector index mode"]


def test_pins_allow_a_document_only_at_its_live_revision(index):
    _, live, _, other = fill(index, [chunk(1)._replace(document_id="d2"), chunk(2), chunk(3), chunk(4)])
    assert found(index, pins={"d2": "r2", "d3": None}) == [live, other]


@pytest.mark.parametrize("values", [[str(n) for n in range(89)], ["x" * 8000]], ids=["constraints", "bytes"])
def test_the_worst_pins_fit_beside_the_largest_filter(index, values):
    chunks = fill(index, [chunk(n, kind="kept") for n in range(120)])
    hits = found(
        index, {"kind": {"$in": ["kept", *values]}}, {each.document_id: "newer" * 6 for each in chunks}
    )
    assert 0 < len(hits) <= 115
    assert hits == chunks[-len(hits) :]


def test_the_stand_in_refuses_what_the_service_refuses(index):
    client = Client("s3vectors")
    query = {"indexArn": ARN, "topK": 1, "queryVector": {"float32": EAST}}
    many = {"a": {"$in": list(range(s3vectors_filter.MAX_CONSTRAINTS + 1))}}
    for filter in ({}, {"a": 1, "b": 2}, {"a": {"$in": []}}, {"a": {"$gt": "x"}}, {RECORD: "x"}, many):
        with pytest.raises(BackendUnavailable, match="ValidationException"):
            client.call("query_vectors", **query, filter=filter)
    for value in (None, [], [1, "a"], [True], {"page": 2}, "x" * 2049):
        with pytest.raises(BackendUnavailable, match="ValidationException"):
            fill(index, [chunk(1, bad=value)])


def test_another_dimension_is_refused_naming_both(index):
    with pytest.raises(Misconfigured, match="has 2 dimensions, and the model gives 512"):
        created(512)
    assert [finding.check for finding in index.check(512) if not finding.ok] == ["vector dimension"]


def test_vectors_of_another_writer_or_version_are_refused_by_name(index, server):
    fill(index, [chunk(1)])
    metadata = server.service.indexes["bucket", "chunks"].metadata["r1#0"]
    metadata[RECORD] = json.dumps([99, "new"])
    with pytest.raises(Misconfigured, match="version 99"):
        found(index)
    del metadata[RECORD]
    with pytest.raises(Misconfigured, match="TWINRANK_VECTOR_LAYOUT"):
        index.page(None)


def test_check_says_how_to_fix_a_missing_or_forbidden_index(server):
    index = S3Vectors(Settings(vector_index_arn=ARN))
    assert "twinrank index" in index.check(2)[0].fix
    index.create(2)
    assert all(finding.ok for finding in index.check(2))
    server.fail(lambda reply: (403, {"x-amzn-errortype": "AccessDeniedException"}, b"{}"))
    assert "s3vectors:GetIndex" in index.check(2)[0].fix


def test_the_region_is_the_index_s_own(server):
    index = S3Vectors(Settings(vector_index_arn=ARN.replace("us-east-1", "eu-west-2")))
    assert index._client.raw.meta.region_name == "eu-west-2"
