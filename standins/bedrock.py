"""Amazon Bedrock's embedding models and Rerank: the wire formats and documented limits."""

import json
import math
import re
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote

from standins.server import Refusal, Reply, require

Json = dict[str, Any]
Embed = Callable[[Sequence[str]], Sequence[Sequence[float]]]
RERANK_PAGE = 100


def bag_of_words(text: str, dimension: int) -> list[float]:
    """A unit vector that is close to those of texts with the same words."""
    counts = Counter(zlib.crc32(word.encode()) % dimension for word in _words(text) or [""])
    norm = math.hypot(*counts.values())
    vector = [0.0] * dimension
    for position, count in counts.items():
        vector[position] = count / norm
    return vector


class BedrockStandIn:
    """`embed` maps texts to vectors, whatever the model. `texts` counts those embedded, by purpose."""

    def __init__(self, embed: Embed | None = None) -> None:
        self.embed = embed
        self.texts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def handle(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply:
        if "/bedrock/aws4_request" not in headers.get("authorization", ""):
            raise Refusal("The request is not signed for bedrock", "AccessDeniedException", 403)
        require(len(body) <= 25_000_000, "Request body is too large")
        model = unquote(path).removeprefix("/model/").removesuffix("/invoke").rpartition("/")[2]
        answer = {
            "rerank": _rerank,
            "amazon.titan-embed-text-v1": self._titan_v1,
            "amazon.titan-embed-text-v2:0": self._titan_v2,
            "cohere.embed-english-v3": self._cohere_v3,
            "cohere.embed-multilingual-v3": self._cohere_v3,
            "cohere.embed-v4:0": self._cohere_v4,
            "amazon.nova-2-multimodal-embeddings-v1:0": self._nova,
        }.get(re.sub(r"^(us|eu|apac|global)\.", "", model))
        if answer is None:
            raise Refusal("The provided model identifier is invalid.")
        try:
            return 200, {}, json.dumps(answer(json.loads(body))).encode()
        except KeyError as error:
            raise Refusal(f"Malformed input request: required key {error} not found") from None

    def _titan_v1(self, request: Json) -> Json:
        _only(request, "inputText")
        return self._titan(request["inputText"], 1536)

    def _titan_v2(self, request: Json) -> Json:
        _only(request, "inputText dimensions normalize embeddingTypes")
        reply = self._titan(request["inputText"], _choice(request, "dimensions", 1024, 512, 256))
        return reply | {"embeddingsByType": {"float": reply["embedding"]}}

    def _titan(self, text: str, dimension: int) -> Json:
        # The real tokenizer is not public: four ASCII characters, or one of any other, make a token here.
        plain = len(text.encode("ascii", "ignore"))
        tokens = math.ceil(plain / 4) + len(text) - plain
        require(len(text) <= 50_000 and tokens <= 8192, f"Too many input tokens: {tokens}")
        return {"embedding": self._vectors([text], dimension, "text")[0], "inputTextTokenCount": tokens}

    def _cohere_v3(self, request: Json) -> Json:
        _only(request, "texts input_type truncate embedding_types")
        _choice(request, "truncate", "END", "START", "NONE")
        require(all(len(text) <= 2048 for text in request["texts"]), "expected maxLength: 2048")
        vectors = self._cohere(request, 1024)
        return {"embeddings": {"float": vectors} if "embedding_types" in request else vectors}

    def _cohere_v4(self, request: Json) -> Json:
        _only(request, "texts input_type truncate embedding_types output_dimension max_tokens")
        _choice(request, "truncate", "NONE", "LEFT", "RIGHT")
        dimension = _choice(request, "output_dimension", 1536, 1024, 512, 256)
        return {"embeddings": {"float": self._cohere(request, dimension)}}

    def _cohere(self, request: Json, dimension: int) -> list[list[float]]:
        require(1 <= len(request["texts"]) <= 96, "expected 1 to 96 texts")
        require(request["input_type"] in ("search_query", "search_document"), "invalid input_type")
        return self._vectors(request["texts"], dimension, request["input_type"])

    def _nova(self, request: Json) -> Json:
        require(request["taskType"] == "SINGLE_EMBEDDING", "invalid taskType")
        params = request["singleEmbeddingParams"]
        text, purpose = params["text"]["value"], params["embeddingPurpose"]
        require(purpose in ("GENERIC_INDEX", "GENERIC_RETRIEVAL", "TEXT_RETRIEVAL"), "invalid purpose")
        require(params["text"]["truncationMode"] in ("START", "END", "NONE"), "invalid truncationMode")
        require(len(text) <= 8192, "expected maxLength: 8192")
        (vector,) = self._vectors(
            [text], _choice(params, "embeddingDimension", 3072, 1024, 384, 256), purpose
        )
        return {"embeddings": [{"embeddingType": "TEXT", "embedding": vector}]}

    def _vectors(self, texts: Sequence[str], dimension: int, purpose: str) -> list[list[float]]:
        require(all(texts), "Malformed input request: expected minLength: 1")
        with self._lock:
            self.texts[purpose] += len(texts)
        if self.embed is None:
            return [bag_of_words(text, dimension) for text in texts]
        vectors = [list(map(float, vector)) for vector in self.embed(texts)]
        require(len(vectors[0]) == dimension, f"This stand-in serves {len(vectors[0])} dimensions")
        return vectors


def _rerank(request: Json) -> Json:
    """Relevance is the share of the query's words that a text holds."""
    queries, sources = request["queries"], request["sources"]
    require(len(queries) == 1 and 1 <= len(sources) <= 1000, "Give one query and 1 to 1000 sources")
    query = queries[0]["textQuery"]["text"]
    texts = [source["inlineDocumentSource"]["textDocument"]["text"] for source in sources]
    require(all(1 <= len(text) <= 32_000 for text in [query, *texts]), "A text takes 1 to 32000 characters")
    settings = request["rerankingConfiguration"]["bedrockRerankingConfiguration"]
    arn = settings["modelConfiguration"]["modelArn"]
    require(
        re.fullmatch(r"arn:aws:bedrock:[a-z0-9-]+::foundation-model/.*rerank.*", arn), "Invalid model ARN"
    )
    wanted = set(_words(query))
    scores = [len(wanted & set(_words(text))) / max(len(wanted), 1) for text in texts]
    best = sorted(range(len(texts)), key=lambda position: -scores[position])[
        : settings.get("numberOfResults")
    ]
    start = int(request.get("nextToken", 0))
    results = [{"index": at, "relevanceScore": scores[at]} for at in best[start : start + RERANK_PAGE]]
    more = {"nextToken": str(start + RERANK_PAGE)} if start + RERANK_PAGE < len(best) else {}
    return {"results": results} | more


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _only(request: Json, keys: str) -> None:
    extra = request.keys() - set(keys.split())
    require(not extra, f"Malformed input request: extraneous key {extra} is not permitted")


def _choice(request: Json, key: str, default: Any, *others: Any) -> Any:
    value = request.get(key, default)
    require(value in (default, *others), f"Malformed input request: {value} is not a valid {key}")
    return value
