"""Other hybrid searches, with their default settings, on twinrank's chunks and vectors."""

import tempfile

from benchmarks.quality_data import DEPTH, best


def lancedb(texts, vectors, queries):
    """`queries` holds each text and its vector. Returns each one's chunk numbers, best first."""
    import lancedb
    import pyarrow as pa
    from lancedb.index import FTS

    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    with tempfile.TemporaryDirectory() as folder:
        data = pa.table({"number": range(len(texts)), "text": texts, "vector": column})
        table = lancedb.connect(folder).create_table("chunks", data)
        table.create_index("text", config=FTS())
        searches = (table.search(query_type="hybrid").vector(vector).text(text) for text, vector in queries)
        return [search.limit(DEPTH).to_arrow()["number"].to_pylist() for search in searches]


def langchain(texts, vectors, queries):
    from langchain_classic.retrievers import EnsembleRetriever
    from langchain_community.retrievers import BM25Retriever
    from langchain_core.documents import Document
    from langchain_core.runnables import RunnableLambda

    documents = [Document(text, metadata={"number": number}) for number, text in enumerate(texts)]
    embedded = dict(queries)
    dense = RunnableLambda(lambda text: [documents[number] for number in best(vectors @ embedded[text])])
    bm25 = BM25Retriever.from_documents(documents, k=DEPTH)
    ensemble = EnsembleRetriever(retrievers=[bm25, dense], id_key="number")
    return [[found.metadata["number"] for found in ensemble.invoke(text)] for text, _ in queries]


PEERS = {"LanceDB hybrid": lancedb, "LangChain EnsembleRetriever": langchain}
