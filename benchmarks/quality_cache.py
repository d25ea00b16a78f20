"""The local embedder behind a disk cache, so that every system and every run shares one set of vectors."""

import hashlib
import sqlite3
import threading
from array import array
from pathlib import Path

from twinrank_workbench.embedded.embedder import LocalEmbedder


class CachedEmbedder(LocalEmbedder):
    def __init__(self, path, model=""):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._cache = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._cache.execute("PRAGMA journal_mode = WAL")
        self._cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        super().__init__(model)

    def embed_documents(self, texts):
        keys = {text: hashlib.sha256(f"{self.model}\n{text}".encode()).digest() for text in texts}
        with self._lock:
            query = "SELECT vector FROM vectors WHERE key = ?"
            held = {text: row[0] for text, key in keys.items() for row in self._cache.execute(query, [key])}
        if missing := [text for text in keys if text not in held]:
            vectors = super().embed_documents(missing)
            held |= {
                text: array("f", vector).tobytes() for text, vector in zip(missing, vectors, strict=True)
            }
            with self._lock, self._cache:
                rows = [(keys[text], held[text]) for text in missing]
                self._cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        return [array("f", held[text]).tolist() for text in texts]
