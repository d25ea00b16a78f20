"""Filling one leg's list with candidates that are live, distinct and pass the filter."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from twinrank.errors import BackendUnavailable
from twinrank.filters import EVERYTHING, Filter, matches
from twinrank.models import Candidate, Chunk, Live, Scope

GROWTH = (1, 2, 8, 32)  # what each round asks for, as a multiple of the first
MOST_ASKED = 4000
PAGE = 100  # S3 Vectors' page; spare candidates are not worth a second one
HEAD = 10


class Revisions:
    """One search's view of the catalog. Its first answer for a document stands, for both legs."""

    def __init__(self, read: Callable[[Collection[str]], Mapping[str, Live]]) -> None:
        self._read = read
        self.known: dict[str, str | None] = {}
        self.failure: BackendUnavailable | None = None

    def keep_live(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        known = self.known
        if unknown := {chunk.document_id for chunk, _ in candidates if chunk.document_id not in known}:
            try:
                live = self._read(unknown)
            except BackendUnavailable as error:
                self.failure = error
                raise
            for document_id in unknown:
                # The other leg may have answered meanwhile; setdefault is atomic.
                known.setdefault(document_id, live[document_id].revision if document_id in live else None)
        return [entry for entry in candidates if known[entry.chunk.document_id] == entry.chunk.revision]


def keep_held(
    candidates: Sequence[Candidate], get: Callable[[Collection[str]], Mapping[str, Chunk]]
) -> list[Candidate]:
    """For an attached vector index, which is the truth: keep what it holds, as it holds it."""
    held = get({chunk.key for chunk, _ in candidates}) if candidates else {}
    return [Candidate(held[chunk.key], score) for chunk, score in candidates if chunk.key in held]


@dataclass(slots=True)
class Filled:
    """A leg's list, with the counts of its last round. `shortfall` says why it may lack candidates."""

    candidates: list[Candidate] = field(default_factory=list)
    asked: int = 0
    returned: int = 0
    dropped: int = 0
    shortfall: str = ""


def fill(
    ask: Callable[[Scope, int], list[Candidate]],
    verify: Callable[[Sequence[Candidate]], list[Candidate]],
    revisions: Mapping[str, str | None],
    filter: Filter,
    depth: int,
) -> Filled:
    """Ask for a little more than `depth`, and ask again while dead candidates may hide live ones.

    Each further round allows an offending document only at its live revision. Equal scores sort by id.
    """
    first = min(depth + depth // 5 + 2, -(-depth // PAGE) * PAGE)
    offenders: Counter[str] = Counter()
    filled = Filled()
    for growth in GROWTH:
        asked = min(first * growth, MOST_ASKED)
        pins = {document_id: revisions[document_id] for document_id, _ in offenders.most_common()}
        try:
            found = ask(Scope(filter, pins), asked)
            kept = _distinct(verify(found), filter)
        except BackendUnavailable as error:
            if not filled.candidates:
                raise
            filled.shortfall = f"could not ask again after dropping dead candidates ({error})"
            return filled
        filled = Filled(kept[:depth], asked, len(found), len(found) - len(kept))
        if not filled.dropped:
            return filled
        dead = [
            chunk for chunk, _ in found if revisions.get(chunk.document_id, chunk.revision) != chunk.revision
        ]
        if len(kept) >= depth:
            settled = not _lost_to_an_update(found, kept, revisions, pins)
        else:
            settled = len(found) < asked and all(chunk.document_id in pins for chunk in dead)
        if settled:
            return filled
        offenders.update(chunk.document_id for chunk in dead)
    if len(filled.candidates) < depth and filled.returned >= filled.asked:
        filled.shortfall = "dead candidates crowd this leg; run `twinrank reindex`"
    return filled


def _distinct(candidates: Sequence[Candidate], filter: Filter) -> list[Candidate]:
    best: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: (-candidate.score, candidate.chunk.id)):
        best.setdefault(candidate.chunk.id, candidate)
    if filter == EVERYTHING:
        return list(best.values())
    # The stores have filtered already. Checking again means that no quirk of theirs can leak a chunk.
    return [candidate for candidate in best.values() if matches(filter, candidate.chunk.filterable())]


def _lost_to_an_update(
    found: Sequence[Candidate],
    kept: Sequence[Candidate],
    revisions: Mapping[str, str | None],
    pins: Collection[str],
) -> bool:
    """Whether a leading document came only as a dead revision: its update may have landed just now."""
    accounted = {chunk.document_id for chunk, _ in kept}.union(pins)
    return any(
        revisions.get(chunk.document_id) and chunk.document_id not in accounted for chunk, _ in found[:HEAD]
    )
