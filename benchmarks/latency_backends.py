"""The back ends of the latency benchmark. These functions run in a process of their own."""

import json
import os
import random
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import numpy as np

from standins import Backends
from standins.bedrock import bag_of_words
from twinrank.aws.clients import Client
from twinrank.aws.quickwit_http import Connection
from twinrank.ingest import Ingest
from twinrank.models import Document
from twinrank.settings import Settings
from twinrank.wiring import aws_stores

DELAYS = {"bedrock": 0.040, "s3vectors": 0.100, "quickwit": 0.060, "dynamodb": 0.005}
DIMENSION = 1024
_letters = random.Random(0)
WORDS = ["".join(_letters.choices("bcdfghklmnprtvaeiou", k=7)) for _ in range(20_000)]
# Zipf's law, less its head, where a real language has its stop words.
WEIGHTS = list(accumulate(1 / (rank + 50) for rank in range(len(WORDS))))


def texts(words: int, seed: int) -> Iterator[str]:
    dice = random.Random(seed)
    while True:
        yield " ".join(dice.choices(WORDS, cum_weights=WEIGHTS, k=words))


def embed(batch):
    """Every component gets all its digits, so that a vector is as long in JSON as a real one."""
    return np.array([bag_of_words(text, DIMENSION) for text in batch]) + np.linspace(0.001, 0.002, DIMENSION)


@cache
def backends() -> Backends:
    return Backends(embed=embed).__enter__()


def start(chunks: int) -> dict[str, str]:
    """Give twinrank and the peers the same chunks of about 1 KB, each in indexes of their own kind."""
    environment = backends().environment()
    os.environ.update(environment)
    settings = Settings.from_environment(environment)
    rows = [
        {"id": f"doc-{n}", "source": f"docs/doc-{n}.md", "text": text}
        for n, text in zip(range(chunks), texts(125, seed=1), strict=False)
    ]
    Ingest(aws_stores(settings), split=False).put(Document(**row) for row in rows)

    s3vectors, index = Client("s3vectors"), {"vectorBucketName": "twinrank", "indexName": "peer"}
    s3vectors.call("create_index", **index, dataType="float32", dimension=DIMENSION, distanceMetric="cosine")
    quickwit = Connection(settings)
    fields = [
        {"name": "text", "type": "text", "record": "freq", "fieldnorms": True},
        *({"name": name, "type": "text", "tokenizer": "raw"} for name in ("id", "source")),
    ]
    config = {"version": "0.8", "index_id": "peer", "doc_mapping": {"field_mappings": fields}}
    quickwit.call("POST", "indexes", json.dumps(config).encode())
    for first in range(0, chunks, 200):
        batch = rows[first : first + 200]
        quickwit.call("POST", "peer/ingest?commit=force", "\n".join(map(json.dumps, batch)).encode())
        vectors = [
            {
                "key": row["id"],
                "data": {"float32": vector.tolist()},
                "metadata": {"id": row["id"], "source": row["source"], "_page_content": row["text"]},
            }
            for row, vector in zip(batch, embed([row["text"] for row in batch]), strict=True)
        ]
        s3vectors.call("put_vectors", **index, vectors=vectors)
    return environment


def behave(delays: bool = False, slow_share: float = 0.0, fault: str = "", every: int = 1) -> None:
    backends().heal()
    for seed, (name, server) in enumerate(backends().servers.items()):
        server.delay = DELAYS[name] if delays else 0.0
        server.slow_tail(slow_share, factor=10, seed=seed)
        if fault:
            server.fail(fault, every=every)


def calls() -> int:
    return sum(server.calls for server in backends().servers.values())
