"""Embedding and reranking by Amazon Bedrock."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from twinrank.aws.clients import Client, default_region, malformed
from twinrank.errors import Misconfigured
from twinrank.models import Json, Vector
from twinrank.settings import Settings, variable

RERANK_CHARACTERS = 32_000
_PIECE = re.compile(r"[A-Z]?[a-z]{1,3}|\S")


def _bytes(text: str) -> int:
    """The models' tokenizers are not public, but no token is shorter than a byte."""
    return len(text.encode(errors="replace"))


def _pieces(text: str) -> int:
    """A high estimate of tokens, for a window too small to count in bytes. Four characters count too."""
    return max(len(_PIECE.findall(text)) + (_bytes(text) - len(text)) // 2, math.ceil(len(text) / 4))


def _titan_v1(texts: list[str], dimension: int, query: bool) -> Json:
    return {"inputText": texts[0]}


def _titan_v2(texts: list[str], dimension: int, query: bool) -> Json:
    return {"inputText": texts[0], "dimensions": dimension, "normalize": True}


def _cohere_v3(texts: list[str], dimension: int, query: bool) -> Json:
    return {"texts": texts, "input_type": "search_query" if query else "search_document", "truncate": "END"}


def _cohere_v4(texts: list[str], dimension: int, query: bool) -> Json:
    return _cohere_v3(texts, dimension, query) | {"truncate": "RIGHT", "output_dimension": dimension}


def _nova(texts: list[str], dimension: int, query: bool) -> Json:
    return {
        "taskType": "SINGLE_EMBEDDING",
        "singleEmbeddingParams": {
            "embeddingPurpose": "TEXT_RETRIEVAL" if query else "GENERIC_INDEX",
            "embeddingDimension": dimension,
            "text": {"truncationMode": "END", "value": texts[0]},
        },
    }


def _titan_vectors(reply: Any) -> Any:
    return [reply["embedding"]]


def _cohere_vectors(reply: Any) -> Any:
    found = reply["embeddings"]
    return found["float"] if isinstance(found, dict) else found


def _nova_vectors(reply: Any) -> Any:
    return [item["embedding"] for item in reply["embeddings"]]


@dataclass(frozen=True, slots=True)
class _Family:
    request: Callable[[list[str], int, bool], Json]
    vectors: Callable[[Any], Any]
    dimensions: tuple[int, ...]  # the usual one first
    batch_size: int = 1
    window: int = 8000
    measure: Callable[[str], int] = _bytes


_COHERE_V3 = _Family(_cohere_v3, _cohere_vectors, (1024,), 96, 500, _pieces)
MODELS = {
    "amazon.titan-embed-text-v2:0": _Family(_titan_v2, _titan_vectors, (1024, 512, 256)),
    "amazon.titan-embed-text-v1": _Family(_titan_v1, _titan_vectors, (1536,)),
    "cohere.embed-english-v3": _COHERE_V3,
    "cohere.embed-multilingual-v3": _COHERE_V3,
    "cohere.embed-v4:0": _Family(_cohere_v4, _cohere_vectors, (1536, 1024, 512, 256), 96, 32_000),
    "amazon.nova-2-multimodal-embeddings-v1:0": _Family(_nova, _nova_vectors, (3072, 1024, 384, 256)),
}


class BedrockEmbedder:
    def __init__(self, settings: Settings) -> None:
        self._id = settings.embedding_model
        # An inference profile or ARN names the same model, so moving to one keeps the index valid.
        self.model = next((name for name in MODELS if name in self._id), "")
        if not self.model:
            raise Misconfigured(
                f"{variable('embedding_model')} is {self._id!r}; use one of {', '.join(MODELS)}, "
                "or an inference profile or ARN that holds that name"
            )
        self._family = MODELS[self.model]
        self.dimension = settings.embedding_dimension or self._family.dimensions[0]
        if self.dimension not in self._family.dimensions:
            offered = ", ".join(map(str, sorted(self._family.dimensions)))
            raise Misconfigured(
                f"{variable('embedding_dimension')} is {self.dimension}, but {self.model} offers {offered}"
            )
        self.window = self._family.window
        self.batch_size = self._family.batch_size
        self.concurrency = settings.embedding_concurrency
        self._client = Client("bedrock-runtime", _region(self._id, settings))

    def measure(self, text: str) -> int:
        return self._family.measure(text)

    def embed_query(self, text: str) -> Vector:
        return self._embed([text], query=True)[0]

    def embed_documents(self, texts: Sequence[str]) -> list[Vector]:
        batches = (texts[start : start + self.batch_size] for start in range(0, len(texts), self.batch_size))
        return [vector for batch in batches for vector in self._embed(batch, query=False)]

    def _embed(self, texts: Sequence[str], *, query: bool) -> list[Vector]:
        request = self._family.request([self._fit(text) for text in texts], self.dimension, query)
        reply = self._client.call(
            "invoke_model",
            modelId=self._id,
            contentType="application/json",
            accept="application/json",
            body=json.dumps(request, ensure_ascii=False).encode(errors="replace"),
        )
        try:
            vectors: list[Vector] = self._family.vectors(from_json(reply["body"].read()))
            whole = all(len(vector) == self.dimension and math.isfinite(sum(vector)) for vector in vectors)
        except (ValueError, LookupError, TypeError):
            whole = False
        if not whole or len(vectors) != len(texts):
            raise malformed(self._client.service)
        return vectors

    def _fit(self, text: str) -> str:
        """The models refuse both an empty text and one that is too long."""
        if self.measure(text) > self.window:
            lengths = range(min(len(text), 4 * self.window) + 1)
            text = text[: bisect_right(lengths, self.window, key=lambda end: self.measure(text[:end])) - 1]
        return text if text.strip() else "."


class BedrockReranker:
    def __init__(self, settings: Settings) -> None:
        settings.require("rerank_model")
        self.model = settings.rerank_model
        self._client = Client("bedrock-agent-runtime", _region(self.model, settings))

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        documents = ({"type": "TEXT", "textDocument": _passage(text)} for text in texts)
        request: Json = {
            "queries": [{"type": "TEXT", "textQuery": _passage(query)}],
            "sources": [{"type": "INLINE", "inlineDocumentSource": document} for document in documents],
            "rerankingConfiguration": {
                "type": "BEDROCK_RERANKING_MODEL",
                "bedrockRerankingConfiguration": {
                    "modelConfiguration": {"modelArn": self._arn()},
                    "numberOfResults": len(texts),
                },
            },
        }
        scores: dict[int, float] = {}
        while True:
            reply = self._client.call("rerank", **request)
            scores |= {result.get("index"): result.get("relevanceScore") for result in reply["results"]}
            if not reply.get("nextToken"):
                break
            request["nextToken"] = reply["nextToken"]
        if any(scores.get(position) is None for position in range(len(texts))):
            raise malformed(self._client.service)
        return [scores[position] for position in range(len(texts))]

    def _arn(self) -> str:
        if self.model.startswith("arn:"):
            return self.model
        meta = self._client.raw.meta
        return f"arn:{meta.partition}:bedrock:{meta.region_name}::foundation-model/{self.model}"


def _passage(text: str) -> Json:
    return {"text": text[:RERANK_CHARACTERS] or "."}


def _region(model: str, settings: Settings) -> str | None:
    """A model's ARN says where it is. Otherwise it is here, or failing that beside the vectors."""
    if found := re.match(r"arn:[^:]+:bedrock:([^:]+):", model):
        return found[1]
    return default_region() or (
        settings.vector_index_arn.split(":")[3] if settings.vector_index_arn else None
    )
