"""The second half of a write: one swap makes revisions live, or removes claims."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from twinrank import claims
from twinrank.catalog import (
    DOCUMENTS,
    GROUP,
    LAYOUT,
    Catalog,
    Edits,
    document_key,
    file_key,
    members_prefix,
    token,
)
from twinrank.claims import DIRECT, Claim, Outcome, Row
from twinrank.models import Json
from twinrank.staging import Change


def commit(catalog: Catalog, changes: Sequence[Change], *, reuse: bool) -> list[tuple[Outcome, Row]]:
    """Apply up to `GROUP` changes, staged under at most one work row. Returns each one's outcome and row."""
    documents = {document_key(change.id) for change in changes}
    files = {file_key(change.claim.holder) for change in changes if change.claim.holder != DIRECT}
    works = {change.work for change in changes if change.work}

    def decide(found: Mapping[str, Json]) -> tuple[Edits, list[tuple[Outcome, Row]]]:
        rows = {key: Row.from_json(found.get(key)) for key in documents}
        owned = _revisions(rows) | {c.claim.revision: c.claim.chunks for c in changes if c.claim.chunks}
        edits: Edits = {key: None for key in works if found.get(key, {}).get("pending")}
        outcomes: list[tuple[Outcome, Row]] = []
        for change in changes:
            key, claim = document_key(change.id), change.claim
            row, file = rows[key]._replace(id=change.id), found.get(file_key(claim.holder), {})
            if claim in row.claims:  # an earlier attempt succeeded, though it seemed to fail
                outcomes.append(("indexed", row))
                continue
            if change.error:
                claim = Claim(claim.ticket, claim.holder, "")
            elif change.work not in edits or claim.generation != found[LAYOUT]["generation"]:
                claim = Claim(*claim[:3])  # collection may have taken it, or a new BM25 index lacks it
            outcome, rows[key] = claims.write(row, claim, closed=file.get("closed", 0), reuse=reuse)
            if claim.holder != DIRECT and rows[key].claim_of(claim.holder) and not row.claim_of(claim.holder):
                edits[members_prefix(claim.holder) + token(change.id)] = {}
                file = edits.get(file_key(claim.holder)) or file
                only = key if file.get("only", key) == key else ""
                edits[file_key(claim.holder)] = {**file, "name": claim.holder, "only": only}
            outcomes.append((outcome, rows[key]))
        return edits | catalog.retire(owned, rows, found[LAYOUT]), outcomes

    return catalog.change({LAYOUT, *documents, *files, *works}, decide)


def delete(catalog: Catalog, document_ids: Sequence[str], ticket: int) -> set[str]:
    """Remove documents, whoever holds them, and return the ids of those that were there."""
    keys = [document_key(name) for name in document_ids]
    edit = partial(claims.delete, ticket=ticket)
    return {name for part in _parts(keys) for name in _remove(catalog, part, edit, members="")}


def close(catalog: Catalog, tickets: Mapping[str, int]) -> dict[str, int]:
    """Record that these files were read in full, which bars older readings.

    Returns those that need a sweep, each with its newest ticket. Most files have only ever held one
    document, and checking these together saves two calls for each.
    """

    def decide(names: Sequence[str], found: Mapping[str, Json]) -> tuple[Edits, list[Json]]:
        files = [{"closed": 0, **found.get(file_key(name), {}), "name": name} for name in names]
        files = [file | {"closed": max(file["closed"], tickets[file["name"]])} for file in files]
        return {file_key(file["name"]): file for file in files}, files

    files: list[Json] = []
    for names in _parts(list(tickets), 3 * GROUP):
        files += catalog.change([file_key(name) for name in names], partial(decide, names))
    found = catalog.get({file["only"] for file in files if file.get("only")})
    return {
        file["name"]: file["closed"]
        for file in files
        if not _renewed(found.get(file.get("only", "")), file["name"], file["closed"])
    }


def sweep(catalog: Catalog, name: str, ticket: int, cursor: str | None) -> tuple[int, int, str | None]:
    """Withdraw, for one page of a closed file's documents, the claims that its last reading did not renew.

    Returns how many documents are gone, how many claims remain, and the cursor of the next page.
    """
    prefix = members_prefix(name)
    members, cursor = catalog.page(prefix, cursor)
    keys = [DOCUMENTS + member.removeprefix(prefix) for member in members]
    found = catalog.get(keys)
    edit = partial(claims.withdraw, holder=name, ticket=ticket)
    stale = [key for key in keys if not _renewed(found.get(key), name, ticket)]
    gone = sum(len(_remove(catalog, part, edit, members=name)) for part in _parts(stale))
    return gone, len(keys) - len(stale), cursor


def forget(catalog: Catalog, name: str, ticket: int) -> None:
    """Stop listing a file, if it holds nothing. Its ticket stays, to bar older readings."""

    def unname(row: Json) -> Json:
        return {key: value for key, value in row.items() if key != "name" or row["closed"] != ticket}

    if not catalog.page(members_prefix(name), None)[0]:
        catalog.update(file_key(name), unname)


def _renewed(row: Json | None, holder: str, ticket: int) -> bool:
    claim = Row.from_json(row).claim_of(holder)
    return claim is not None and claim.ticket >= ticket


def _remove(catalog: Catalog, keys: Sequence[str], edit: Callable[[Row], Row], *, members: str) -> list[str]:
    """Edit these rows, unlist them from the file `members`, and return the ids left with no claim."""

    def decide(found: Mapping[str, Json]) -> tuple[Edits, list[str]]:
        before = {key: Row.from_json(found.get(key)) for key in keys}
        after = {key: edit(row) for key, row in before.items()}
        edits = catalog.retire(_revisions(before), after, found[LAYOUT])
        for key, row in after.items():
            if members and not row.claim_of(members):
                edits[members_prefix(members) + key.removeprefix(DOCUMENTS)] = None
        return edits, [row.id for key, row in before.items() if row.claims and not after[key].claims]

    return catalog.change({LAYOUT, *keys}, decide)


def _revisions(rows: Mapping[str, Row]) -> dict[str, int]:
    return {revision: chunks for row in rows.values() for revision, chunks in row.revisions().items()}


def _parts(items: Sequence[str], size: int = GROUP) -> list[Sequence[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
