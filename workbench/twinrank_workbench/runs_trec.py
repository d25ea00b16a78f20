"""Rankings as TREC run files, for trec_eval and the tools that read its format."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from twinrank_workbench.judgments import JudgedQuery
from twinrank_workbench.runs import Run

QRELS = "qrels.txt"


def write(folder: Path, queries: Sequence[JudgedQuery], rankings: Mapping[str, Run]) -> None:
    """A run for each system, and the qrels of the scored queries."""
    # trec_eval ignores the rank column and breaks ties by id, so scores count down to keep our order.
    files: dict[str, list[tuple[str, ...]]] = {
        f"{system}.run": [
            (query_id, "Q0", id, str(rank), str(len(ids) - rank + 1), f"twinrank-{system}")
            for query_id, ids in run.items()
            for rank, id in enumerate(ids, start=1)
        ]
        for system, run in rankings.items()
    }
    files[QRELS] = [
        (query.id, "0", id, str(grade))
        for query in queries
        if query.id in rankings["hybrid"]
        for id, grade in query.relevance.items()
    ]
    # White space parts the columns. Once it is percent-encoded, `%` must be too, or ids could collide.
    spaced = any(re.search(r"\s", row[0] + row[2]) for rows in files.values() for row in rows)
    unsafe = re.compile(r"[\s%]" if spaced else r"\s")
    for name, rows in files.items():
        lines = (" ".join(unsafe.sub(lambda found: quote(found[0]), cell) for cell in row) for row in rows)
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8", "backslashreplace")
