"""The catalog's rows in SQLite. With a write-ahead log, a reader never waits for a writer."""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pydantic_core import from_json

from twinrank.errors import BackendUnavailable
from twinrank.models import Json

PAGE = 1000


class SqliteTable:
    def __init__(self, folder: Path) -> None:
        self._path = Path(folder) / "catalog.sqlite"
        self._idle: list[sqlite3.Connection] = []
        self._lock = threading.Lock()

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()

    def create(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._connection() as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            # Every write begins here. Emptying the log wipes the ids of documents deleted before it.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def get(self, keys: Collection[str]) -> dict[str, Json]:
        return self._select(_BY_KEY, json.dumps(list(keys)))

    def swap(self, expected: Mapping[str, Json | None], new: Mapping[str, Json | None]) -> bool:
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            found = _rows(connection, _BY_KEY, json.dumps(list(expected)))
            if any(found.get(key) != row for key, row in expected.items()):
                return False
            puts = [(key, json.dumps(row)) for key, row in new.items() if row is not None]
            connection.executemany("REPLACE INTO rows VALUES (?, ?)", puts)
            gone = [(key,) for key, row in new.items() if row is None]
            connection.executemany("DELETE FROM rows WHERE key = ?", gone)
            return True

    def page(self, prefix: str, cursor: str | None) -> tuple[dict[str, Json], str | None]:
        query = f"SELECT key, row FROM rows WHERE key > ? AND key < ? ORDER BY key LIMIT {PAGE}"
        rows = self._select(query, cursor or prefix, prefix + "\U0010ffff")
        return rows, max(rows) if len(rows) == PAGE else None

    def _select(self, query: str, *values: str) -> dict[str, Json]:
        if not self._idle and not self._path.exists():
            return {}
        with self._connection() as connection:
            return _rows(connection, query, *values)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Lend out a connection that no other thread is using."""
        try:
            with self._lock:
                connection = self._idle.pop() if self._idle else self._connect()
            try:
                yield connection
            finally:
                self._idle.append(connection)
        except sqlite3.Error as error:
            busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
            raise BackendUnavailable("catalog", f"{self._path.name}: {error}", retryable=busy) from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=10, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA secure_delete = ON")
        # Here and not in `create`, so that a reader who comes between its two steps finds the table.
        connection.execute("CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, row TEXT) WITHOUT ROWID")
        return connection


_BY_KEY = "SELECT rows.key, row FROM json_each(?) CROSS JOIN rows ON rows.key = value"


def _rows(connection: sqlite3.Connection, query: str, *values: str) -> dict[str, Json]:
    """SQLite joins the rows into one JSON text, as each row fetched alone would give up the GIL."""
    joined = f"SELECT group_concat(json_quote(key) || ':' || row) FROM ({query})"
    [(members,)] = connection.execute(joined, values)
    rows: dict[str, Json] = from_json(f"{{{members or ''}}}")
    return rows
