"""A whole diagnosis as JSON, of a search that is run now or of one in the rank log."""

import zlib
from collections.abc import Iterable, Sequence

from pydantic import TypeAdapter

from twinrank import contract, ranklog
from twinrank.catalog import Catalog
from twinrank.errors import BackendUnavailable, InvalidRequest, Misconfigured
from twinrank.models import LEGS, Json
from twinrank_workbench.targets import Target
from twinrank_workbench.why.advice import FIXED, Advice, advise
from twinrank_workbench.why.evidence import Evidence, Prober, look_up, reports
from twinrank_workbench.why.findings import VERDICTS, Finding, examine, held, listing, plain_rank

_SHOWN = ("id", "document_id", "title", "rank", "score")


def diagnose(target: Target, request: Json, name: str) -> Json:
    """Run the search, and say what became of the document or chunk called `name`."""
    prober = Prober(target, request, name)
    evidence = prober.gather()
    findings = list(examine(evidence))
    verdict = _verdict(findings)
    return _report(request["query"], evidence, findings, advise(verdict, evidence, prober))


def diagnose_logged(target: Target | None, event: Json, name: str, given: Json) -> Json:
    """Say what became of it then. If the text is logged or `given`, `replay` says what becomes of it now."""
    evidence = _logged(event, name)
    contract.parse(contract.SearchRequest, {"query": "?", **given})  # or a wrong option would be a mere note
    query, notes = given.get("query") or event.get("query"), []
    keys = event.get("filter_keys", [])
    replay = None
    try:
        if target is None:
            raise Misconfigured("there is no index here; name one with --target")
        look_up(target, evidence)
        if query:
            replay = diagnose(target, {**_request(evidence, query), **given}, name)
            notes += _differences(target, event, replay, given)
    except (BackendUnavailable, InvalidRequest, Misconfigured) as error:
        notes.append(f"Only the log was used, as asking the target failed: {error}.")
    if keys and not evidence.own(evidence.fused):
        values = "".join(f" Now, {held(chunk, key)}." for chunk in evidence.chunks[:1] for key in keys)
        notes.insert(0, f"The search had a filter on {listing(keys)}, whose values are not logged.{values}")
    if error_then := event.get("error"):
        findings = [Finding("failed", f"{error_then['code']}: {error_then['message']}")]
    else:
        findings = list(examine(evidence)) or [Finding("not_a_candidate", "Its filter could match nothing.")]
    advice = FIXED.get(_verdict(findings), [])
    if not query and _verdict(findings) not in FIXED:
        words = event.get("query_shape", {}).get("words", "some")
        text = f"The log holds only a hash of its {words} words. Give the text before the document's id,"
        advice = [Advice("the query", f"{text} to see its terms, look below the depth and try settings.")]
    findings += [Finding("note", note) for note in notes]
    logged = {key: event.get(key) for key in ("query_id", "timestamp", "query_hash")}
    return {**_report(query, evidence, findings, advice), "logged": logged, "replay": replay}


def find_search(events: Iterable[Json], query_id: str) -> Json | None:
    return next((e for e in events if e["message"] == "search" and e["query_id"] == query_id), None)


def _verdict(findings: Sequence[Finding]) -> str:
    codes = {finding.code for finding in findings}
    return next(code for code in VERDICTS if code in codes)


def _report(query: str | None, evidence: Evidence, findings: list[Finding], advice: list[Advice]) -> Json:
    verdict, own = _verdict(findings), evidence.own(evidence.fused)
    rank = next((e["rank"] for e in own if e["rank"] in evidence.page), own[0]["rank"] if own else None)
    lost = VERDICTS[verdict]
    if verdict == "no_shared_terms" and any(finding.code == "below_depth" for finding in findings):
        lost += ", and is below the depth in the dense leg"
    return {
        "query": query,
        "document_id": evidence.name,
        "verdict": verdict,
        "summary": f"{evidence.name} {lost}" + (f", at rank {rank}." if rank else "."),
        "rank": rank,
        "fused_rank": plain_rank(evidence),
        **{f"{leg}_rank": evidence.rank(leg) for leg in LEGS},
        "terms": evidence.terms,
        "shared_terms": evidence.shared,
        "findings": [finding._asdict() for finding in findings],
        "advice": [item._asdict() for item in advice],
        "settings": evidence.settings,
        **{leg: [{key: row.get(key) for key in _SHOWN} for row in evidence.lists[leg]] for leg in LEGS},
    }


def _logged(event: Json, name: str) -> Evidence:
    """Both input lists can be rebuilt from the log, as it holds every candidate with both its ranks."""
    try:
        fused = ranklog.candidates(event)
        TypeAdapter(list[contract.Fused]).validate_python(fused, strict=True)
        for leg in LEGS:
            TypeAdapter(contract.LegReport).validate_python(event["legs"][leg], strict=True)
        lists = {
            str(leg): sorted(
                ({**entry, "rank": rank, "score": None} for entry in fused if (rank := entry[f"{leg}_rank"])),
                key=lambda entry: entry["rank"],
            )
            for leg in LEGS
        }
        page = range(event["offset"] + 1, event["offset"] + event["limit"] + 1)
        evidence = Evidence(name, event["settings"], reports(event), lists, fused, page)
        _request(evidence, "")
    except (KeyError, TypeError, ValueError, zlib.error):
        raise InvalidRequest(f"the log event of {event['query_id']} is incomplete or damaged") from None
    return evidence


def _request(evidence: Evidence, query: str) -> Json:
    """The logged search, as far as the log can say. Naming k or weights would turn a route or model off."""
    settings, page = evidence.settings, evidence.page
    names = ["mode", "depth", "per_document", "profile", "recency", "rerank"]
    if not (settings["route"] or settings["linear"]):
        names += ["k", "weights"]
    fields = {name: settings[name] for name in names if settings[name] is not None}
    return {"query": query, "offset": page.start - 1, "limit": len(page), **fields}


def _differences(target: Target, event: Json, replay: Json, given: Json) -> list[str]:
    notes = []
    if event.get("filter_keys") and "filter" not in given:
        notes.append("The replay has no filter; give the one that was used with --filter.")
    if "query" in given and not _may_be_logged(target, event, given["query"]):
        notes.append("The text given is not the logged query.")
    if changed := [name for name, then in event["settings"].items() if replay["settings"].get(name) != then]:
        notes.append(f"The replay differs in these settings: {listing(changed)}.")
    return notes


def _may_be_logged(target: Target, event: Json, query: str) -> bool:
    """The hash's key never leaves the catalog, so on a remote target only the words can be counted."""
    if target.stores and event.get("query_hash") and (layout := Catalog(target.stores.table).layout()):
        return bool(ranklog.query_hash(layout.log_key, query) == event["query_hash"])
    return event.get("query_shape", {}).get("words") in (None, len(query.split()))
