"""A LangChain retriever. It needs the `langchain` extra."""

import warnings
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import run_in_executor
from pydantic import ConfigDict, Field

from twinrank.client import Client
from twinrank.contract import Hit, SearchReply


class TwinrankRetriever(BaseRetriever):
    """Hybrid search as LangChain documents, best first.

    As everywhere in LangChain, `k` is the number of results. The fusion constant of the same name
    goes in `options`, with any other field of a search request. `invoke` takes `k`, `filter` and
    `options` for one call; its filter narrows the retriever's own, and never replaces it.
    """

    model_config = ConfigDict(extra="forbid")  # a mistyped `filter` must not search everything

    client: Client
    k: int = 4
    filter: dict[str, Any] | None = None
    options: dict[str, Any] = Field(default_factory=dict)

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: CallbackManagerForRetrieverRun,
        k: int | None = None,
        filter: dict[str, Any] | None = None,
        options: dict[str, Any] | None = None,
        verbose: bool = False,  # LangChain reads this one itself, and passes it on as well
    ) -> list[Document]:
        request = {**self.options, **(options or {}), "query": query, "limit": self.k if k is None else k}
        given = (self.filter, self.options.get("filter"), filter, (options or {}).get("filter"))
        if filters := [part for part in given if part]:
            request["filter"] = filters[0] if len(filters) == 1 else {"$and": filters}
        reply = self.client.search(**request)
        if reply["degraded"]:
            warnings.warn("twinrank: a backend failed, so these results are degraded", stacklevel=2)
        return [_document(hit, reply) for hit in reply["hits"]]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **arguments: Any
    ) -> list[Document]:
        # The base class's version would drop the arguments.
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **arguments
        )


def _document(hit: Hit, reply: SearchReply) -> Document:
    """Our fields sit under one key, where the document's own metadata cannot collide with them."""
    ranks = {
        name: value for name, value in hit.items() if name not in ("text", "metadata", "source", "title")
    }
    return Document(
        id=hit["id"],
        page_content=hit["text"],
        metadata={
            "source": hit["source"],
            "title": hit["title"],
            **hit["metadata"],
            "twinrank": {**ranks, "query_id": reply["query_id"], "degraded": reply["degraded"]},
        },
    )
