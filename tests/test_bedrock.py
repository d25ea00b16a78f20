"""Bedrock's adapters, against the stand-in."""

import json

import pytest

from standins.bedrock import BedrockStandIn, bag_of_words
from standins.server import Server
from twinrank.aws.bedrock import MODELS, BedrockEmbedder, BedrockReranker
from twinrank.errors import BackendUnavailable, Misconfigured
from twinrank.settings import Settings

TITAN, NOVA = "amazon.titan-embed-text-v2:0", "amazon.nova-2-multimodal-embeddings-v1:0"


@pytest.fixture
def server(monkeypatch):
    with Server(BedrockStandIn()) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        yield started


def embedder(model=TITAN, dimension=0):
    return BedrockEmbedder(Settings(embedding_model=model, embedding_dimension=dimension))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_gives_each_text_its_vector_at_every_size(server, model):
    for dimension in MODELS[model].dimensions:
        subject = embedder(model, dimension)
        expected = [bag_of_words(text, dimension) for text in ("tea", "ココア")]
        assert subject.embed_documents(["tea", "ココア"]) == expected
        assert subject.embed_query("tea") == expected[0]


@pytest.mark.parametrize(
    ("model", "purposes"),
    [("cohere.embed-v4:0", ("search_query", "search_document")), (NOVA, ("TEXT_RETRIEVAL", "GENERIC_INDEX"))],
)
def test_queries_and_documents_are_told_apart(server, model, purposes):
    embedder(model).embed_query("tea")
    embedder(model).embed_documents(["tea", "cocoa"])
    assert server.service.texts == dict(zip(purposes, (1, 2), strict=True))


def test_cohere_takes_96_texts_a_call(server):
    assert len(embedder("cohere.embed-english-v3").embed_documents(["tea"] * 100)) == 100
    assert server.calls == 2


@pytest.mark.parametrize("model", [TITAN, "cohere.embed-multilingual-v3", NOVA])
@pytest.mark.parametrize("text", ["語" * 20_000, "a b " * 20_000, "a" + " " * 60_000 + "b"], ids=list("abc"))
def test_long_input_is_cut_to_the_longest_start_that_fits(server, model, text):
    subject, sent = embedder(model), []
    server.service.embed = lambda texts: sent.extend(texts) or [[1.0] * subject.dimension]
    subject.embed_query(text)
    assert text.startswith(sent[0])
    assert subject.measure(sent[0]) <= subject.window < subject.measure(text[: len(sent[0]) + 1])


def test_an_empty_text_is_not_refused(server):
    assert len(embedder().embed_documents([""])[0]) == 1024


@pytest.mark.parametrize(
    "name",
    ["us.cohere.embed-v4:0", "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.cohere.embed-v4:0"],
)
def test_an_inference_profile_is_the_same_model(server, name):
    assert embedder(name).model == "cohere.embed-v4:0"
    assert len(embedder(name).embed_query("tea")) == 1536


def test_unknown_models_and_sizes_are_refused_by_name():
    with pytest.raises(Misconfigured, match=r"TWINRANK_EMBEDDING_MODEL is 'ada'.*titan"):
        embedder("ada")
    with pytest.raises(Misconfigured, match=r"DIMENSION is 384.*256, 512, 1024"):
        embedder(dimension=384)


@pytest.mark.parametrize("vector", [None, [], [1.0], ["x"] * 1024, [float("nan")] * 1024])
def test_a_wrong_vector_is_a_failure(server, vector):
    server.fail(lambda reply: (200, {}, json.dumps({"embedding": vector}).encode()))
    with pytest.raises(BackendUnavailable, match="malformed"):
        embedder().embed_query("tea")


def test_rerank_scores_come_back_in_the_order_given_across_pages(server):
    reranker = BedrockReranker(Settings(rerank_model="cohere.rerank-v3-5:0"))
    texts = ["", "green " * 9000, "green tea"] * 50
    assert reranker.rerank("green tea", texts) == [0.0, 0.5, 1.0] * 50
    assert (reranker.rerank("tea", []), server.calls) == ([], 2)
    server.fail(lambda reply: (200, {}, b'{"results": [{"index": 0, "relevanceScore": 1}]}'))
    with pytest.raises(BackendUnavailable, match="malformed"):
        reranker.rerank("tea", ["a", "b"])
