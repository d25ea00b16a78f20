"""The searches in a rank log that went badly, joined with their clicks.

Events go into a temporary SQLite file, so memory stays flat and a click may come before its search.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from twinrank import ranklog
from twinrank.models import LEGS, Json
from twinrank_workbench import judgments

# Each list's name, and the searches that belong in it. A degraded search says nothing of ranking.
LISTS = {
    "zero_result": "outcome = 'ok' AND zero_result",
    "bm25_empty": "outcome = 'ok' AND bm25_empty AND NOT zero_result",
    "no_click": "outcome = 'ok' AND first_page AND query_id NOT IN (SELECT query_id FROM clicks)",
    "deep_click": "query_id IN (SELECT query_id FROM found WHERE rank > :far)",
    "degraded": "outcome = 'degraded'",
    "failed": "outcome = 'failed'",
}
TO_JUDGE = ("zero_result", "bm25_empty", "deep_click", "no_click")

# Hits have a table of their own, so that the lists scan narrow rows.
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -32000;
    PRAGMA temp_store = FILE;
    CREATE TABLE searches (query_id TEXT PRIMARY KEY, hash TEXT, time TEXT, outcome TEXT, zero_result INT,
                           bm25_empty INT, first_page INT, both_legs INT, reason TEXT);
    CREATE TABLE details (search INTEGER PRIMARY KEY, query TEXT, about TEXT, hits TEXT);
    CREATE TABLE clicks (query_id TEXT, id TEXT, PRIMARY KEY (query_id, id)) WITHOUT ROWID;
"""
_JOIN = """
    CREATE INDEX repeats ON searches (hash);
    CREATE TABLE found AS
        SELECT query_id, hash, both_legs, clicks.id, json_extract(hit.value, '$[1]') AS rank,
               json_extract(hit.value, '$[2]') AS dense_rank, json_extract(hit.value, '$[3]') AS bm25_rank
        FROM clicks JOIN searches USING (query_id) JOIN details ON search = searches.rowid,
             json_each(hits) AS hit
        WHERE json_extract(hit.value, '$[0]') = clicks.id;
    CREATE INDEX clicked ON found (hash);
"""


class Review:
    """`far` is the last rank at which a click is not far down the list."""

    def __init__(self, database: sqlite3.Connection, events: Iterable[Json], far: int) -> None:
        self._database = database
        self._far = far
        self.malformed = 0
        database.row_factory = sqlite3.Row
        database.executescript(_TABLES)
        for event in events:
            try:
                self._add(event)
            except (LookupError, TypeError, ValueError, AttributeError, zlib.error):
                self.malformed += 1
        database.executescript(_JOIN)

    def _add(self, event: Json) -> None:
        """An event seen twice, as in overlapping exports, counts once. So does a double click."""
        insert = self._database.execute
        if event["message"] == "feedback":
            insert("INSERT OR IGNORE INTO clicks VALUES (?, ?)", (event["query_id"], str(event["id"])))
            return
        legs, offset, returned = event.get("legs", {}), event.get("offset", 0), event.get("returned", 0)
        working = [leg for leg in LEGS if legs.get(leg, {}).get("status") == "ok"]
        steps = {**legs, "rerank": event["rerank"]} if event.get("rerank") else legs
        reasons = [
            f"{name} ({step.get('reason', step['status'])})"
            for name, step in steps.items()
            if "reason" in step or step["status"] in ("timeout", "error")
        ]
        hits = [
            (hit["id"], hit["rank"], hit["dense_rank"], hit["bm25_rank"])
            for hit in (ranklog.candidates(event) if returned else ())
            if hit["rank"] and offset < hit["rank"] <= offset + returned
        ]
        text = event["query"].strip() if event.get("query") else None
        about = {
            "shape": dict(event.get("query_shape", {})),
            "filter_keys": list(event.get("filter_keys", [])),
        }
        details = (text and json.dumps(text), json.dumps(about), json.dumps(hits))
        search = (
            event["query_id"],
            str(event.get("query_hash") or details[0] or ""),  # a search that failed early has no hash
            str(event.get("timestamp", "")),
            str(event["outcome"]),
            bool(event.get("zero_result")),
            "bm25" in working and legs["bm25"]["count"] == 0,
            returned > 0 and offset == 0,
            len(working) == len(LEGS),
            str(event["error"]["message"]) if event.get("error") else "; ".join(reasons),
        )
        added = insert("INSERT OR IGNORE INTO searches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", search)
        if added.rowcount:
            insert("INSERT INTO details VALUES (?, ?, ?, ?)", (added.lastrowid, *details))

    def _rows(self, sql: str, **values: object) -> list[Json]:
        return [dict(row) for row in self._database.execute(sql, {"far": self._far, **values})]

    def summary(self, top: int) -> Json:
        [searches] = self._rows(
            "SELECT count(*) AS searches, count(DISTINCT hash) AS queries,"
            " min(time) AS first, max(time) AS last FROM searches"
        )
        [clicks] = self._rows(
            "SELECT count(*) AS total, count(*) - (SELECT count(*) FROM found) AS unmatched FROM clicks"
        )
        # Where one leg ran alone it found everything, which would flatter it.
        [legs] = self._rows(
            """SELECT count(dense_rank + bm25_rank) AS both,
                      count(*) FILTER (WHERE bm25_rank IS NULL) AS dense_only,
                      count(*) FILTER (WHERE dense_rank IS NULL) AS bm25_only,
                      count(*) FILTER (WHERE dense_rank < bm25_rank) AS dense_higher,
                      count(*) FILTER (WHERE bm25_rank < dense_rank) AS bm25_higher
               FROM found WHERE both_legs"""
        )
        lists = {name: self._list(name, top) for name in LISTS}
        return {**searches, "far": self._far, "clicks": {**clicks, "found_by": legs}, "lists": lists}

    def _list(self, name: str, top: int) -> Json:
        """The most repeated queries first, each with its latest search for `why --query-id`."""
        groups = self._rows(
            f"""SELECT hash, count(*) AS searches, max(time) AS last, query_id, reason, rowid AS search,
                       count(*) OVER () AS queries, sum(count(*)) OVER () AS total
                FROM searches NOT INDEXED WHERE {LISTS[name]}
                GROUP BY hash ORDER BY searches DESC, last DESC, hash LIMIT :top""",
            top=top,
        )
        return {
            "searches": groups[0]["total"] if groups else 0,
            "queries": groups[0]["queries"] if groups else 0,
            "top": [self._describe(group, name) for group in groups],
        }

    def _describe(self, group: Json, name: str) -> Json:
        [repeats] = self._rows(
            """SELECT count(*) AS count, max(query) AS query
               FROM searches JOIN details ON search = searches.rowid WHERE hash = :hash""",
            **group,
        )
        [latest] = self._rows("SELECT query, about FROM details WHERE search = :search", **group)
        entry = {
            "query": json.loads(latest["query"] or repeats["query"] or "null"),
            "query_hash": group["hash"],
            **json.loads(latest["about"]),
            "searches": group["searches"],
            "all_searches": repeats["count"],
            "last": group["last"],
            "query_id": group["query_id"],
        }
        if name == "deep_click":
            entry["clicks"] = self._rows(
                """SELECT id, count(*) AS count, max(rank) AS rank, dense_rank, bm25_rank FROM found
                   WHERE hash = :hash AND rank > :far GROUP BY id ORDER BY count DESC, rank DESC LIMIT 3""",
                **group,
            )
        return entry | ({"reason": group["reason"]} if group["reason"] else {})

    def to_judge(self, limit: int) -> list[dict[str, str]]:
        """Rows for a judgments file, most repeated first. A click is a hint, so it judges nothing."""
        counts = ", ".join(f"sum({LISTS[name]}) AS {name}" for name in TO_JUDGE)
        groups = self._rows(
            f"""SELECT hash, max(query) AS query, count(*) AS searches, {counts}
                FROM searches JOIN details ON search = searches.rowid
                WHERE {" OR ".join(f"({LISTS[name]})" for name in TO_JUDGE)}
                GROUP BY hash HAVING max(query) IS NOT NULL ORDER BY searches DESC, hash LIMIT :limit""",
            limit=limit,
        )
        rows = []
        for group in groups:
            clicked = self._rows(
                "SELECT id FROM found WHERE hash = :hash GROUP BY id ORDER BY count(*) DESC, id LIMIT 3",
                **group,
            )
            with suppress(ValueError):  # text that search would refuse cannot be evaluated either
                rows.append(
                    {
                        "query": judgments.query_text(json.loads(group["query"])),
                        "searches": str(group["searches"]),
                        "listed_as": " ".join(name for name in TO_JUDGE if group[name]),
                        "clicked": " | ".join(click["id"] for click in clicked),
                    }
                )
        return rows


@contextmanager
def reviewing(events: Iterable[Json], far: int) -> Iterator[Review]:
    # With no name, SQLite makes a private file and removes it on closing.
    with closing(sqlite3.connect("")) as database:
        try:
            yield Review(database, events, far)
        except sqlite3.OperationalError as error:
            raise OSError(f"the temporary file failed ({error}); set TMPDIR to a disk with room") from None
