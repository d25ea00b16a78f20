"""Amazon S3 Vectors: its wire format and documented limits, over an exact search in memory."""

import json
import re
import threading
import time
from bisect import bisect_right
from itertools import islice
from typing import Any

import numpy as np

from standins.s3vectors_rules import check_metadata, compile_filter
from standins.server import Refusal, Reply, require

Json = dict[str, Any]
ARN_PREFIX = "arn:aws:s3vectors:us-east-1:123456789012:bucket/"
PAGE = 100


class Index:
    """`metadata` maps each key to its metadata."""

    def __init__(self, description: Json) -> None:
        self.description = description
        self.non_filterable = description.get("metadataConfiguration", {}).get(
            "nonFilterableMetadataKeys", []
        )
        self.cosine = description["distanceMetric"] == "cosine"
        self.metadata: dict[str, Json] = {}
        self.vectors: dict[str, Any] = {}
        self.changed()

    def changed(self) -> None:
        self._keys: list[str] | None = None
        self._matrix: Any = None

    def sorted_keys(self) -> list[str]:
        if self._keys is None:
            self._keys = sorted(self.metadata)
        return self._keys

    def read_vector(self, data: Json) -> Any:
        values, dimension = data.get("float32", []), self.description["dimension"]
        require(len(values) == dimension, f"Vector must have length {dimension}, but has {len(values)}")
        vector = np.array(values, dtype=np.float32)
        require(np.isfinite(vector).all(), "Vector must not hold NaN or Infinity")
        require(vector.any() or not self.cosine, "A zero vector has no cosine distance")
        return vector

    def distances(self, query: Any) -> Any:
        if self._matrix is None:
            self._matrix = np.array([self.vectors[key] for key in self.sorted_keys()]).reshape(-1, len(query))
            self._norms = np.linalg.norm(self._matrix, axis=1)
        if self.cosine:
            return 1 - self._matrix @ query / (self._norms * np.linalg.norm(query))
        return ((self._matrix - query) ** 2).sum(axis=1)

    def item(self, key: str, request: Json) -> Json:
        item: Json = {"key": key}
        if request.get("returnMetadata"):
            item["metadata"] = self.metadata[key]
        if request.get("returnData"):
            item["data"] = {"float32": self.vectors[key].tolist()}
        return item


class S3VectorsStandIn:
    """`indexes` is keyed by (bucket, index). New ones get `mode`."""

    def __init__(self, mode: str = "ENHANCED") -> None:
        self.mode = mode
        self.buckets: set[str] = set()
        self.indexes: dict[tuple[str, str], Index] = {}
        self._lock = threading.Lock()

    def handle(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply:
        operation = getattr(self, "_on" + re.sub("(?=[A-Z])", "_", path.lstrip("/")).lower(), None)
        if method != "POST" or operation is None:
            raise Refusal(f"The stand-in lacks {path}", "UnknownOperationException", 404)
        if "/s3vectors/aws4_request" not in headers.get("authorization", ""):
            raise Refusal("The request is not signed for s3vectors", "AccessDeniedException", 403)
        require(len(body) <= 20 * 2**20, "Request body is over 20 MiB")
        request = json.loads(body)
        with self._lock:
            reply = operation(request)
        return 200, {}, json.dumps(reply).encode()

    def _on_create_vector_bucket(self, request: Json) -> Json:
        name = _checked_name(request["vectorBucketName"])
        if name in self.buckets:
            raise Refusal("The vector bucket already exists", "ConflictException", 409)
        self.buckets.add(name)
        return {"vectorBucketArn": ARN_PREFIX + name}

    def _on_create_index(self, request: Json) -> Json:
        bucket, name = request["vectorBucketName"], _checked_name(request["indexName"])
        if bucket not in self.buckets:
            raise Refusal("The specified vector bucket could not be found", "NotFoundException", 404)
        if (bucket, name) in self.indexes:
            raise Refusal("The index already exists", "ConflictException", 409)
        require(1 <= request["dimension"] <= 4096 and request["dataType"] == "float32", "Invalid vector type")
        require(request["distanceMetric"] in ("cosine", "euclidean"), "Invalid distance metric")
        arn = f"{ARN_PREFIX}{bucket}/index/{name}"
        index = Index(request | {"indexArn": arn, "creationTime": time.time(), "indexMode": self.mode})
        keys = index.non_filterable
        require(len(keys) <= 10 and all(0 < len(key) <= 63 for key in keys), "Invalid non-filterable keys")
        self.indexes[bucket, name] = index
        return {"indexArn": arn}

    def _on_get_index(self, request: Json) -> Json:
        return {"index": self._index(request).description}

    def _on_delete_index(self, request: Json) -> Json:
        description = self._index(request).description
        del self.indexes[description["vectorBucketName"], description["indexName"]]
        return {}

    def _on_put_vectors(self, request: Json) -> Json:
        index, items = self._index(request), request["vectors"]
        keys = _checked_keys([item["key"] for item in items], 500)
        vectors = [index.read_vector(item["data"]) for item in items]
        metadata = [item.get("metadata", {}) for item in items]
        for each in metadata:
            check_metadata(each, index.non_filterable, index.description["indexMode"])
        index.vectors.update(zip(keys, vectors, strict=True))
        index.metadata.update(zip(keys, metadata, strict=True))
        index.changed()
        return {}

    def _on_delete_vectors(self, request: Json) -> Json:
        index = self._index(request)
        for key in _checked_keys(request["keys"], 500):
            index.vectors.pop(key, None)
            index.metadata.pop(key, None)
        index.changed()
        return {}

    def _on_get_vectors(self, request: Json) -> Json:
        index = self._index(request)
        require(1 <= len(request["keys"]) <= 100, "Give 1 to 100 keys")
        held = sorted(key for key in set(request["keys"]) if key in index.metadata)
        return {"vectors": [index.item(key, request) for key in held]}

    def _on_list_vectors(self, request: Json) -> Json:
        index, count = self._index(request), request.get("maxResults", 500)
        require(1 <= count <= 1000, "maxResults must be from 1 to 1000")
        keys = index.sorted_keys()
        start = bisect_right(keys, request.get("nextToken", ""))
        page = keys[start : start + count]
        more = {"nextToken": page[-1]} if start + count < len(keys) else {}
        return {"vectors": [index.item(key, request) for key in page]} | more

    def _on_query_vectors(self, request: Json) -> Json:
        index, top = self._index(request), request["topK"]
        require(1 <= top <= 10_000, "topK must be from 1 to 10000")
        mode = request.get("queryMode", index.description["indexMode"])
        require(mode in ("ENHANCED", index.description["indexMode"]), "Invalid query mode for this index")
        distances, keys = index.distances(index.read_vector(request["queryVector"])), index.sorted_keys()
        nearest = iter(np.argsort(distances, kind="stable"))
        if "filter" in request:
            passes = compile_filter(request["filter"], index.non_filterable)
            # Without pre-filtering, a narrow filter finds only the matches that the search comes across.
            seen = islice(nearest, 4 * top if mode == "CLASSIC" else None)
            nearest = (row for row in seen if passes(index.metadata[keys[row]]))
        start = int(request.get("nextToken", 0))
        rows = list(islice(nearest, start, min(top, start + PAGE + 1)))
        items = [index.item(keys[row], request) for row in rows[:PAGE]]
        if request.get("returnDistance"):
            for item, row in zip(items, rows, strict=False):
                item["distance"] = float(distances[row])
        more = {"nextToken": str(start + PAGE)} if len(rows) > PAGE else {}
        return {"vectors": items, "distanceMetric": index.description["distanceMetric"]} | more

    def _index(self, request: Json) -> Index:
        if "indexArn" in request:
            _, bucket, _, name = request["indexArn"].split("/")
        else:
            bucket, name = request["vectorBucketName"], request["indexName"]
        if (bucket, name) not in self.indexes:
            raise Refusal("The specified index could not be found", "NotFoundException", 404)
        return self.indexes[bucket, name]


def _checked_name(name: str) -> str:
    require(re.fullmatch("[a-z0-9.-]{3,63}", name), "Invalid name")
    return name


def _checked_keys(keys: list[str], most: int) -> list[str]:
    require(1 <= len(keys) <= most, f"Give 1 to {most} vectors")
    require(len(set(keys)) == len(keys), "Request must not contain duplicate keys")
    require(all(1 <= len(key.encode()) <= 1024 for key in keys), "A key must have 1 to 1024 bytes")
    return keys
