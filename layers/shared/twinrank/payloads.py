"""The fields of each writing operation. A `resume` payload is one of these with its progress filled in."""

from typing import Any

from pydantic import Field

from twinrank.models import Json
from twinrank.profiles import Strict


class Fault(Strict):
    """A `Problem`, as JSON."""

    source: str
    message: str
    line: int | None = None
    document_id: str | None = None


class Totals(Strict):
    """What the earlier invocations of this write reported."""

    indexed: int = 0
    unchanged: int = 0
    deleted: int = 0
    superseded: int = 0
    chunks: int = 0
    problems: list[Fault] = Field(default_factory=list)
    warnings: list[Fault] = Field(default_factory=list)
    failed: list[str] = Field(default_factory=list)
    unlisted: int = 0


class Setup(Strict):
    language: str = ""


class Write(Setup):
    split: bool = True
    force: bool = False
    totals: Totals = Totals()


class Index(Write):
    documents: list[Any] = Field(default_factory=list)
    delete: list[str | int] = Field(default_factory=list)
    cursor: Json | None = None


class Delete(Strict):
    ids: list[str | int] = Field(min_length=1)
    totals: Totals = Totals()


class File(Strict):
    name: str = Field(min_length=1, max_length=4096)
    documents: list[Any]
    problems: list[Fault] = Field(default_factory=list)
    cursor: Json | None = None


class Sync(Write):
    files: list[File]
    ticket: int = Field(0, ge=0)
    complete: bool = True


class Sources(Strict):
    prefix: str = ""
    cursor: str | None = None


class Upkeep(Setup):
    begun: bool = False  # whether to reindex has been decided
    reason: str = ""
    generation: int = 0
    copied: int = 0
    collected: int = 0
    waited: bool = False


class Nothing(Strict):
    pass
