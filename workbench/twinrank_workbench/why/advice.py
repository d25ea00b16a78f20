"""What to try, from the start of the pipeline to its end. Where a setting might help, it is tried."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from twinrank.chunking import MAX_CHARACTERS
from twinrank.filters import EVERYTHING
from twinrank.models import LEGS
from twinrank_workbench.why.evidence import Evidence, Prober
from twinrank_workbench.why.findings import listing


class Advice(NamedTuple):
    topic: str
    text: str
    ruled_out: bool = False


Variation = tuple[str, dict[str, Any]]  # as options, and as fields of a request

_INDEX = Advice("indexing", "Check the id and --target; then index the file, and read the problems reported.")
_DOCTOR = Advice("set-up", "Run `twinrank doctor`, and search again, before you change any ranking.")
_REINDEX = Advice(
    "set-up", "Run `twinrank reindex`. If you fill Quickwit yourself, check its fields and tokenizer."
)
_UNCAP = Advice("chunking", "Raise --per-document to see more chunks of one document.")
FIXED = {
    "found": [],
    "earlier_page": [],
    "not_indexed": [_INDEX],
    "not_seen": [_INDEX],
    "no_text": [_INDEX, _DOCTOR],
    "failed": [_DOCTOR],
    "degraded": [_DOCTOR],
    "not_in_bm25": [_REINDEX],
    "cut": [_UNCAP],
}


def advise(verdict: str, evidence: Evidence, prober: Prober) -> list[Advice]:
    if verdict in FIXED:
        return FIXED[verdict]
    if verdict == "filtered_out":
        text = "Mend the filter or the document's metadata; types and case count."
        return [Advice("filters", f"{text} With no filter, {_outcome(prober.trial(filter=None))}.")]
    return [
        _chunking(evidence, prober),
        _filters(evidence),
        _embedding_input(evidence),
        _sparse_fields(evidence),
        _depth(evidence, prober),
        _fusion(evidence, prober),
    ]


def _place(evidence: Evidence) -> float:
    entry = evidence.best(evidence.fused)
    return entry["rank"] if entry and entry["rank"] else math.inf


def _outcome(trial: Evidence | None) -> str:
    if trial is None:
        return "the search failed or was degraded"
    return f"it is rank {_place(trial)}" if _place(trial) < math.inf else "it is still not ranked"


def _tried(topic: str, evidence: Evidence, prober: Prober, variations: Iterable[Variation]) -> Advice:
    """Only a change that lifts the document is advice. One that could not be tried rules nothing out."""
    notes, useless = [], []
    for options, changes in variations:
        trial = prober.trial(**changes)
        if trial and _place(trial) >= _place(evidence):
            useless.append(options)
        else:
            notes.append(f"With {options}, {_outcome(trial)}.")
    if notes:
        return Advice(topic, " ".join(notes))
    return Advice(topic, f"It ranks no higher with {' or '.join(useless)}.", ruled_out=True)


def _chunking(evidence: Evidence, prober: Prober) -> Advice:
    notes = []
    if (longest := max(len(chunk.text) for chunk in evidence.chunks)) > MAX_CHARACTERS:
        notes.append(f"A chunk has {longest:,} characters, more than one vector describes well: split it.")
    shared = set(evidence.shared or ())
    if (together := max((len(shared.intersection(t)) for t in evidence.vocabulary), default=0)) < len(shared):
        notes.append(
            f"The {len(shared)} shared terms are spread over its chunks, at most {together} in one:"
            " keep the answer under one heading."
        )
    above = [entry["document_id"] for entry in evidence.fused if entry["rank"] in evidence.page]
    if repeats := len(above) - len(set(above)):
        capped = _tried("chunking", evidence, prober, [("--per-document 1", {"per_document": 1})])
        if not capped.ruled_out:
            notes.append(f"Results that repeat a document: {repeats}. {capped.text}")
        elif not notes:
            return capped
    if notes:
        return Advice("chunking", " ".join(notes))
    return Advice("chunking", "No chunk is too long, and no document crowds the results.", ruled_out=True)


def _filters(evidence: Evidence) -> Advice:
    if evidence.filter == EVERYTHING:
        return Advice("filters", "There is none. If the rivals are out of scope, add one.", ruled_out=True)
    if failing := len(evidence.chunks) - len(evidence.passing):
        return Advice("filters", f"{failing} of its {len(evidence.chunks)} chunks fail the filter.")
    return Advice("filters", "It passes the filter.", ruled_out=True)


def _embedding_input(evidence: Evidence) -> Advice:
    if evidence.reports["dense"]["status"] == "skipped":
        return Advice("embedding input", "The dense leg was not asked; try --mode hybrid.")
    rank = evidence.rank("dense")
    if rank and rank < evidence.page.stop:
        return Advice("embedding input", f"Dense already ranks it {rank}.", ruled_out=True)
    title = evidence.chunks[0].title
    advice = (
        f"Check that its title, {title[:80]!r}, names the subject as users would"
        if title
        else "Give it a title that names its subject"
    )
    return Advice(
        "embedding input", f"{advice}: a chunk is embedded as its title and text, with no metadata."
    )


def _sparse_fields(evidence: Evidence) -> Advice:
    if evidence.reports["bm25"]["status"] == "skipped":
        return Advice("sparse fields", "The BM25 leg was not asked; try --mode hybrid.")
    if not evidence.terms:
        return Advice(
            "sparse fields", "The query has only stop words or signs, so BM25 has nothing to match."
        )
    rank = evidence.rank("bm25")
    if rank and rank < evidence.page.stop:
        return Advice("sparse fields", f"BM25 already ranks it {rank}.", ruled_out=True)
    if lacking := [term for term in evidence.terms if term not in (evidence.shared or ())]:
        return Advice(
            "sparse fields",
            f"It lacks {listing(lacking)}. Put the users' words in its title or text, as BM25 reads no"
            f" metadata, and check the language ({evidence.settings['language']}).",
        )
    return Advice("sparse fields", "It holds every term, as do its rivals. Terms in a title count for more.")


def _depth(evidence: Evidence, prober: Prober) -> Advice:
    if ranks := [sighting.rank for sighting in evidence.deeper.values() if sighting.rank]:
        depth = max(*ranks, evidence.settings["depth"] + 1)
        return _tried("depth", evidence, prober, [(f"--depth {depth}", {"depth": depth})])
    return Advice("depth", "A greater depth brings it into no further list.", ruled_out=True)


def _fusion(evidence: Evidence, prober: Prober) -> Advice:
    if not evidence.own(evidence.fused):
        return Advice("fusion", "No fusion can recover what is in neither list.", ruled_out=True)
    if not (variations := list(_variations(evidence))):
        return Advice("fusion", "With one list, fusion changes nothing.", ruled_out=True)
    tried = _tried("fusion", evidence, prober, variations)
    caution = "One query proves little: judge some, and let `twinrank tune` choose."
    return tried if tried.ruled_out else Advice("fusion", f"{tried.text} {caution}")


def _variations(evidence: Evidence) -> Iterator[Variation]:
    settings = evidence.settings
    if settings["rerank"]:
        yield "--no-rerank", {"rerank": False}
    if settings["boosts"]:
        yield "no boosts", {"boosts": []}
    if not all(evidence.lists.values()):
        return
    entry = evidence.best(evidence.fused) or {}
    # Agreement between the legs gains from a large k, and a high rank in one from a small k.
    if (k := 60 if entry["dense_rank"] and entry["bm25_rank"] else 1) != settings["k"]:
        yield f"--k {k}", {"k": k}
    better = min(LEGS, key=lambda leg: entry[f"{leg}_rank"] or float("inf"))
    weights = {leg: 4 if leg == better else 1 for leg in LEGS}
    yield f"--weights {better}=4", {"weights": weights}
