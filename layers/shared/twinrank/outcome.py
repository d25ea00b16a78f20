"""What a write did, and how to go on with one that ran out of time."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from pydantic import BaseModel, ValidationError

from twinrank.errors import InvalidRequest
from twinrank.models import Json, Problem

COUNTS = ("indexed", "unchanged", "deleted", "superseded", "chunks")


@dataclass(slots=True)
class Report:
    """Counts are of documents, but for `chunks`: those of the documents that were indexed."""

    ticket: int = 0
    indexed: int = 0
    unchanged: int = 0
    deleted: int = 0
    superseded: int = 0  # a newer write came first
    chunks: int = 0
    problems: list[Problem] = field(default_factory=list)  # what was not loaded
    warnings: list[Problem] = field(default_factory=list)
    failed: set[str] = field(default_factory=set)  # sources that a backend failed: worth another try
    unfinished: dict[str, Json | None] = field(default_factory=dict)  # sources left, with their cursors

    def to_json(self) -> Json:
        return {**asdict(self), "failed": sorted(self.failed)}


class Partial(BaseModel):
    """A large document whose first `stored` chunks are in the stores, under a pending revision."""

    work: str
    revision: str
    digest: str
    generation: int
    stored: int


class Cursor(BaseModel):
    """How far the reading of a source came. `trail` hashes the ids before `position`."""

    version: Literal[1] = 1
    ticket: int
    position: int = 0
    trail: str = ""
    partial: Partial | None = None
    sweep: str | None = None  # set once all is written: where the removal of vanished ids stopped

    @classmethod
    def read(cls, cursor: Json) -> "Cursor":
        try:
            return cls.model_validate(cursor)
        except ValidationError as error:
            raise InvalidRequest(f"the cursor's {error.errors()[0]['loc']} is not of version 1") from None
