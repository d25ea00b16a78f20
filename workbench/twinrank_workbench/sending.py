"""Makes a target hold what some sources hold: in this process, or by payloads to a stack's function."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict

from twinrank.ingest import Ingest
from twinrank.models import Document, Json, Problem
from twinrank.outcome import COUNTS
from twinrank.ports import Source
from twinrank.readers import rows
from twinrank_workbench.targets import Target

PART_BYTES = 2**20  # small enough for the progress bar to move
MAX_DOCUMENT_BYTES = 4 * 2**20  # with a part's other content, this stays under Lambda's 6 MB


def sync(target: Target, sources: Iterable[Source], options: Json, progress: Callable[[int], None]) -> Json:
    """Returns the counts, problems and warnings. `options` are those of `Ingest`."""
    if target.stores:
        replies: Iterable[Json] = [
            Ingest(target.stores, progress=progress, **options).sync(sources).to_json()
        ]
    else:
        replies = _send(target, sources, {"operation": "sync", **options}, progress)
    total: Json = {**dict.fromkeys(COUNTS, 0), "unlisted": 0, "problems": [], "warnings": []}
    for reply in replies:
        for key in total.keys() & reply.keys():
            total[key] += reply[key]
    return total


def _send(
    target: Target, sources: Iterable[Source], base: Json, progress: Callable[[int], None]
) -> Iterator[Json]:
    def send(files: list[Json], *, complete: bool = True) -> Json:
        reply = target.finish({**base, "files": files, "complete": complete})
        base["ticket"] = reply["ticket"]  # all parts are one reading
        progress(sum(len(file["documents"]) for file in files))
        return reply

    small: list[Json] = []
    waiting = 0
    for source in sources:
        known = True  # every id in the file so far; if not, nothing may be deleted for being absent
        for number, (part, size, last) in enumerate(_parts(source)):
            known = known and all(problem["document_id"] for problem in part["problems"])
            if last and not number:
                if small and waiting + size > PART_BYTES:
                    yield send(small)
                    small, waiting = [], 0
                small.append(part)
                waiting += size
            else:
                yield send([part], complete=last and known)
    if small:
        yield send(small)


def _parts(source: Source) -> Iterator[tuple[Json, int, bool]]:
    """A file in pieces, each with its size and whether it is the last."""

    def empty() -> tuple[Json, int]:
        part = {"name": source.name, "documents": [], "problems": []}
        return part, len(json.dumps(part))

    part, size = empty()
    for item in source.read():
        entry = rows.row(item) if isinstance(item, Document) else asdict(item)
        if (length := len(json.dumps(entry))) > MAX_DOCUMENT_BYTES and isinstance(item, Document):
            message = (
                f"{item.id!r} is over {MAX_DOCUMENT_BYTES // 2**20} MiB as JSON; upload it to the bucket"
            )
            item = Problem(source.name, message, document_id=item.id)
            length = len(json.dumps(entry := asdict(item)))
        if size + length > PART_BYTES and (part["documents"] or part["problems"]):
            yield part, size, False
            part, size = empty()
        part["documents" if isinstance(item, Document) else "problems"].append(entry)
        size += length + len(", ")
    yield part, size, True
