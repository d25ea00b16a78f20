"""The rules for one document's row in the catalog. No I/O.

Whoever holds a document, a file or a direct write, has a claim on its id. The claim with the
highest ticket is live. The others stay stored, so that removing one file uncovers the other's copy.
"""

from typing import Literal, NamedTuple

from twinrank.models import Json

DIRECT = ""  # the holder of a document that came in a payload, not from a file
MOST_CLAIMS = 4  # bounds the row, and the hidden copies in both stores

Outcome = Literal["indexed", "unchanged", "superseded", "repeated", "kept", "unwritten"]


class Claim(NamedTuple):
    """Claims sort by ticket, then holder. `generation` counts the reindexes begun before the write."""

    ticket: int
    holder: str
    digest: str
    revision: str = ""
    chunks: int = 0
    generation: int = 0


class Row(NamedTuple):
    """`floor` is the ticket of the last direct write or delete. It alone is left as a tombstone."""

    id: str = ""
    floor: int = 0
    claims: tuple[Claim, ...] = ()

    @classmethod
    def from_json(cls, row: Json | None) -> "Row":
        if row is None:
            return cls()
        return cls(row["id"], row["floor"], tuple(Claim(*claim) for claim in row["claims"]))

    def to_json(self) -> Json | None:
        if not self.claims and not self.floor:
            return None
        claims = [list(claim) for claim in self.claims]
        return {"id": self.id if claims else "", "floor": self.floor, "claims": claims}

    def claim_of(self, holder: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.holder == holder), None)

    def revisions(self) -> dict[str, int]:
        """Every revision that the stores must keep, with its number of chunks."""
        return {claim.revision: claim.chunks for claim in self.claims if claim.chunks}


def write(row: Row, wanted: Claim, *, closed: int, reuse: bool) -> tuple[Outcome, Row]:
    """Apply a claim, unless a newer write stands in its way.

    `wanted` has no revision until its chunks are in both stores; "unwritten" asks for them. It has
    no digest if the new version could not be loaded, and the old one is then kept. `closed` is the
    ticket of the last complete reading of the holder's file.
    """
    own = row.claim_of(wanted.holder)
    rivals = [claim.ticket for claim in row.claims if wanted.holder in (DIRECT, claim.holder)]
    if max(row.floor, closed, *rivals) > wanted.ticket:
        return "superseded", row
    if own and own.ticket == wanted.ticket and own.digest and wanted.digest:
        return ("unchanged" if own.digest == wanted.digest else "repeated"), row
    if not wanted.digest:
        if own is None or own.ticket == wanted.ticket or wanted.holder == DIRECT:
            return "kept", row
        return "kept", _with(row, own._replace(ticket=wanted.ticket, digest=""))
    if wanted.revision:
        return "indexed", _with(row, wanted)
    for claim in row.claims:
        if reuse and claim.digest == wanted.digest:
            return "unchanged", _with(row, claim._replace(ticket=wanted.ticket, holder=wanted.holder))
    return "unwritten", row


def delete(row: Row, ticket: int) -> Row:
    """Remove every older claim, whoever holds it, and bar older writes that are still under way."""
    claims = tuple(claim for claim in row.claims if claim.ticket > ticket)
    return Row(row.id, max(row.floor, ticket), claims)


def withdraw(row: Row, holder: str, ticket: int) -> Row:
    """Remove a file's claim, if the reading with this ticket did not renew it."""
    return row._replace(claims=tuple(c for c in row.claims if c.holder != holder or c.ticket >= ticket))


def _with(row: Row, claim: Claim) -> Row:
    if claim.holder == DIRECT:
        return Row(row.id, claim.ticket, (claim,))
    others = [other for other in row.claims if other.holder not in (DIRECT, claim.holder)]
    return row._replace(claims=tuple(sorted([*others, claim])[-MOST_CLAIMS:]))
