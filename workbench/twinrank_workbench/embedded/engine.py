"""The embedded engine: every store as files in one folder."""

import os
from pathlib import Path

from twinrank.ports import Embedder, Stores
from twinrank_workbench.embedded.bm25 import TantivyStore
from twinrank_workbench.embedded.embedder import LocalEmbedder
from twinrank_workbench.embedded.table import SqliteTable
from twinrank_workbench.embedded.vectors import VectorFile


def open_stores(folder: Path, embedder: Embedder | None = None) -> Stores:
    return Stores(
        embedder=embedder or LocalEmbedder(os.environ.get("TWINRANK_LOCAL_MODEL", "")),
        dense=VectorFile(folder),
        lexical=TantivyStore(folder),
        table=SqliteTable(folder),
        remote=False,
    )
