"""Vector indexes that another tool fills, searched end to end."""

import json
import uuid

import pytest
from langchain_aws import BedrockEmbeddings
from langchain_aws.vectorstores import AmazonS3Vectors

from standins.bedrock import bag_of_words
from tests.quickwit_recording import fill_team_index
from tests.support import LoggedTarget
from twinrank.aws.clients import Client
from twinrank.aws.layouts import attached_layout
from twinrank.errors import InvalidRequest, Misconfigured, TwinrankError
from twinrank.settings import Settings
from twinrank.wiring import aws_stores

MODES = ("hybrid", "dense", "bm25")
QUICKWIT_LAYOUT = '{"key": "id", "text": "content"}'
ROWS = [  # key, source, text, metadata
    ("k1", "s3://docs/keys.md", "Rotate keys monthly", {"team": "ops", "year": 2024}),
    ("k2", "s3://docs/keys.md", "Revoke leaked keys at once", {"team": "ops", "year": 2026}),
    ("k3", "s3://docs/door.md", "Door keys and code 7731", {"team": "office", "notes": "bulky"}),
]


@pytest.fixture
def names(aws_env, aws_stores):
    _, _, _, index = aws_env["TWINRANK_VECTOR_INDEX_ARN"].split("/")
    bucket = uuid.uuid4().hex
    Client("s3vectors").call("create_vector_bucket", vectorBucketName=bucket)
    return {"vectorBucketName": bucket, "indexName": index}


@pytest.fixture
def attach(aws_env, names, tmp_path):
    def attach(layout, fill=True, **settings):
        arn = aws_env["TWINRANK_VECTOR_INDEX_ARN"].replace("/twinrank/", f"/{names['vectorBucketName']}/")
        environment = (
            aws_env | {"TWINRANK_VECTOR_INDEX_ARN": arn, "TWINRANK_VECTOR_LAYOUT": layout} | settings
        )
        target = LoggedTarget(aws_stores(Settings.from_environment(environment)), tmp_path)
        if fill:
            target.call({"operation": "maintain"})  # all that it leaves for later is to drop the old index
        return target

    return attach


def by_langchain(names, rows=ROWS):
    store = AmazonS3Vectors(
        vector_bucket_name=names["vectorBucketName"],
        index_name=names["indexName"],
        embedding=BedrockEmbeddings(model_id="amazon.titan-embed-text-v2:0"),
        non_filterable_metadata_keys=["_page_content", "notes"],
    )
    metadata = [{"source": source, **own} for _, source, _, own in rows]
    store.add_texts([row[2] for row in rows], metadata, ids=[row[0] for row in rows])
    return store


def writer(metadata, non_filterable):
    def write(names, rows=ROWS):
        client = Client("s3vectors")
        client.call(
            "create_index",
            **names,
            dataType="float32",
            dimension=1024,
            distanceMetric="euclidean",
            metadataConfiguration={"nonFilterableMetadataKeys": [*non_filterable, "notes"]},
        )
        vectors = [
            {
                "key": key,
                "data": {"float32": bag_of_words(text, 1024)},
                "metadata": metadata(source, text) | own,
            }
            for key, source, text, own in rows
        ]
        client.call("put_vectors", **names, vectors=vectors)

    return write


WRITERS = {
    "langchain-aws": by_langchain,
    "bedrock-knowledge-bases": writer(
        lambda source, text: {
            "AMAZON_BEDROCK_TEXT": text,
            "AMAZON_BEDROCK_METADATA": json.dumps({"text": None, "source": {"sourceLocation": source}}),
        },
        ["AMAZON_BEDROCK_TEXT", "AMAZON_BEDROCK_METADATA"],
    ),
    "s3vectors-embed-cli": writer(
        lambda source, text: {"S3VECTORS-EMBED-SRC-CONTENT": text, "S3VECTORS-EMBED-SRC-LOCATION": source},
        ["S3VECTORS-EMBED-SRC-CONTENT"],
    ),
    '{"text": "body", "source": "url"}': writer(lambda source, text: {"body": text, "url": source}, []),
}


def hits(target, query="keys", **fields):
    reply = target.call({"query": query, **fields})
    assert not reply["degraded"]
    return reply["hits"]


@pytest.mark.parametrize("layout", WRITERS)
def test_both_legs_find_the_same_chunks_and_filter_alike(names, attach, layout):
    WRITERS[layout](names)
    target = attach(layout)
    best = hits(target, "code 7731")[0]
    assert (best["id"], best["dense_rank"], best["bm25_rank"]) == ("k3", 1, 1)
    assert (best["text"], best["source"], best["document_id"]) == (ROWS[2][2], ROWS[2][1], ROWS[2][1])
    assert best["metadata"].items() - {("source", ROWS[2][1])} >= ROWS[2][3].items()
    for filter, expected in [
        ({"team": "ops", "year": {"$gt": 2025}}, {"k2"}),
        ({"source": "s3://docs/door.md"}, {"k3"}),
        ({"document_id": {"$in": ["s3://docs/keys.md"]}}, {"k1", "k2"}),
        ({"$or": [{"source": {"$ne": "s3://docs/keys.md"}}, {"year": 2024}]}, {"k1", "k3"}),
        ({"notes": "bulky"}, {"k3"}),  # the index cannot filter on it
        ({"body": {"$exists": True}}, set()),  # the text is not metadata
    ]:
        for mode in ("dense", "bm25"):
            found = hits(target, filter=filter, mode=mode, depth=max(len(expected), 1))
            assert {hit["id"] for hit in found} == expected, (filter, mode)


def test_the_index_is_the_truth_and_is_never_written_to(names, attach, backends):
    store = by_langchain(names)
    target = attach("langchain-aws")
    store.delete(["k3"])
    store.add_texts(["Rotate keys weekly", "Spare keys by the zebra"], ids=["k1", "k4"])
    writes = [backends.s3vectors.operations[name] for name in ("PutVectors", "DeleteVectors", "CreateIndex")]
    for mode in MODES:
        texts = {hit["id"]: hit["text"] for hit in hits(target, "keys 7731", mode=mode)}
        assert ("k3" in texts, texts["k1"]) == (False, "Rotate keys weekly")

    assert hits(target, "zebra", mode="bm25") == []
    target.call({"operation": "reindex"})
    assert [hit["document_id"] for hit in hits(target, "zebra", mode="bm25")] == ["k4"]

    for payload in (
        {"documents": [{"id": "a", "text": "b"}], "operation": "index"},
        {"operation": "delete", "ids": ["k1"]},
    ):
        with pytest.raises(TwinrankError, match="attached"):
            target.call(payload)
    with pytest.raises(InvalidRequest, match="attached"):
        target.stores.dense.delete(["k1"])
    assert writes == [
        backends.s3vectors.operations[name] for name in ("PutVectors", "DeleteVectors", "CreateIndex")
    ]


def test_a_teams_own_quickwit_index_is_fused_with_its_vectors_and_never_written_to(names, attach, aws_env):
    store = by_langchain(names)
    documents = [{"id": key, "content": text} for key, _, text, _ in ROWS]
    fill_team_index(Settings.from_environment(aws_env), documents)
    target = attach("langchain-aws", TWINRANK_QUICKWIT_LAYOUT=QUICKWIT_LAYOUT)
    best = hits(target, "code 7731")[0]
    assert (best["id"], best["dense_rank"], best["bm25_rank"], best["text"]) == ("k3", 1, 1, ROWS[2][2])
    assert {hit["id"] for hit in hits(target, mode="bm25", filter={"team": "ops"})} == {"k1", "k2"}
    store.delete(["k3"])
    for mode in MODES:
        assert {hit["id"] for hit in hits(target, "keys 7731", mode=mode)} == {"k1", "k2"}
    with pytest.raises(InvalidRequest, match="attached"):
        target.call({"operation": "reindex"})
    assert [found for found in target.call({"operation": "doctor"})["findings"] if not found["ok"]] == []
    assert target.stores.lexical.count(aws_env["TWINRANK_QUICKWIT_INDEX"]) == 3


def test_a_layout_left_out_of_the_settings_harms_neither_attached_index(names, attach, aws_env, monkeypatch):
    monkeypatch.setattr("twinrank.reindex.grace", lambda stores: 0)
    by_langchain(names)
    fill_team_index(Settings.from_environment(aws_env), [{"id": "k3", "content": "7731"}])
    both = attach("langchain-aws", TWINRANK_QUICKWIT_LAYOUT=QUICKWIT_LAYOUT)
    assert len(hits(attach("langchain-aws"), mode="bm25")) == 3  # from an index of ours, by now
    assert both.stores.lexical.count(aws_env["TWINRANK_QUICKWIT_INDEX"]) == 1
    with pytest.raises(Misconfigured, match="TWINRANK_VECTOR_LAYOUT"):
        attach("", fill=False).call({"operation": "index", "documents": [{"id": "a", "text": "b"}]})
    assert len(both.stores.dense.page(None)[0]) == 3
    again = attach("langchain-aws", TWINRANK_QUICKWIT_LAYOUT=QUICKWIT_LAYOUT)
    assert [hit["id"] for hit in hits(again, "keys 7731", mode="bm25")] == ["k3"]


def test_a_source_inside_json_is_found_past_the_first_page(names, attach):
    rows = [(f"n{n}", "s3://docs/near.md", "keys", {}) for n in range(250)]
    WRITERS["bedrock-knowledge-bases"](names, [*rows, ROWS[2]])
    found = hits(attach("bedrock-knowledge-bases"), mode="dense", filter={"source": ROWS[2][1]})
    assert [hit["id"] for hit in found] == ["k3"]


def test_a_missing_index_is_not_created_and_a_wrong_preset_is_diagnosed(names, attach):
    dense = attach("s3vectors-embed-cli", fill=False).stores.dense
    with pytest.raises(Misconfigured, match="does not exist"):
        dense.create(1024)
    by_langchain(names)
    (wrong,) = (finding for finding in dense.check(1024) if not finding.ok)
    assert "_page_content" in wrong.message


def test_named_fields_reach_into_json_and_survive_odd_values():
    layout = attached_layout('{"text": "t", "title": ["j", "a", "b"], "document_id": "n"}')
    chunk = layout.chunk("key", {"t": "text", "j": '{"a": {"b": "Title"}}', "n": 42.0})
    assert (chunk.title, chunk.document_id, chunk.metadata) == ("Title", "42", {"n": 42.0})
    for odd in ("not json", "[]", '{"a": null}', 7, ["x"]):
        assert layout.chunk("key", {"j": odd})[:7] == ("key", "key", "key", "", "", "", "")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("langchain", "one of bedrock-knowledge-bases"),
        ('{"source": "url"}', "names text"),
        ('{"text": "t", "id": "i"}', "names 'id'"),
        ('{"text": 3}', "text must be"),
    ],
)
def test_a_bad_layout_says_what_is_wrong(setting, message):
    with pytest.raises(Misconfigured, match=message):
        attached_layout(setting)
