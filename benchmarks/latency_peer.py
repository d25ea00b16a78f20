"""The peer: hybrid search as a team on AWS would write it with LangChain."""

import asyncio
import os

import requests
from langchain_aws import BedrockEmbeddings
from langchain_aws.vectorstores import AmazonS3Vectors
from langchain_classic.retrievers import EnsembleRetriever
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

DEPTH = 50
SEARCH_URL = f"{os.environ['TWINRANK_QUICKWIT_URL']}/api/v1/_elastic/peer/_search"
session = requests.Session()


class QuickwitRetriever(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        body = {
            "query": {"match": {"text": {"query": query}}},
            "size": DEPTH,
            "sort": [{"_score": {"order": "desc"}}],
        }
        reply = session.post(SEARCH_URL, json=body, timeout=30)
        reply.raise_for_status()
        hits = [hit["_source"] for hit in reply.json()["hits"]["hits"]]
        return [Document(hit["text"], metadata={"id": hit["id"], "source": hit["source"]}) for hit in hits]


vectors = AmazonS3Vectors(
    vector_bucket_name="twinrank",
    index_name="peer",
    embedding=BedrockEmbeddings(model_id="amazon.titan-embed-text-v2:0"),
)
retriever = EnsembleRetriever(
    retrievers=[vectors.as_retriever(search_kwargs={"k": DEPTH}), QuickwitRetriever()], id_key="id"
)
loop = asyncio.new_event_loop()


def sync_handler(event, context):
    return reply(retriever.invoke(event["query"]))


def async_handler(event, context):
    return reply(loop.run_until_complete(retriever.ainvoke(event["query"])))


def reply(documents):
    return {"hits": [{**document.metadata, "text": document.page_content} for document in documents[:10]]}
