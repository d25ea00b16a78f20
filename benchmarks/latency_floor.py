"""The floor: the three calls by bare boto3, overlapped, with no checks, catalog or log."""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import boto3
import urllib3

DEPTH = 50
SEARCH_URL = f"{os.environ['TWINRANK_QUICKWIT_URL']}/api/v1/_elastic/peer/_search"
bedrock, s3vectors = boto3.client("bedrock-runtime"), boto3.client("s3vectors")
threads = ThreadPoolExecutor(1)


def dense(query):
    reply = bedrock.invoke_model(
        modelId="amazon.titan-embed-text-v2:0", body=json.dumps({"inputText": query})
    )
    found = s3vectors.query_vectors(
        vectorBucketName="twinrank",
        indexName="peer",
        queryVector={"float32": json.load(reply["body"])["embedding"]},
        topK=DEPTH,
        returnMetadata=True,
    )
    return [vector["metadata"] for vector in found["vectors"]]


def bm25(query):
    body = {
        "query": {"match": {"text": {"query": query}}},
        "size": DEPTH,
        "sort": [{"_score": {"order": "desc"}}],
    }
    return [hit["_source"] for hit in urllib3.request("POST", SEARCH_URL, json=body).json()["hits"]["hits"]]


def handler(event, context):
    other = threads.submit(bm25, event["query"])
    scores, chunks = Counter(), {}
    for ranking in (dense(event["query"]), other.result()):
        for rank, chunk in enumerate(ranking, start=1):
            scores[chunk["id"]] += 1 / (60 + rank)
            chunks[chunk["id"]] = chunk
    return {"hits": [chunks[id] for id, _ in scores.most_common(10)]}
