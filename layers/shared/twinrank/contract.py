"""The public contract: requests, which are checked, and replies, which are plain JSON."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import AfterValidator, Field, ValidationError
from typing_extensions import TypedDict

from twinrank.errors import InvalidRequest
from twinrank.profiles import (
    MAX_DEPTH,
    Boost,
    Depth,
    Name,
    Profile,
    RankConstant,
    Recency,
    Strict,
    Weights,
    explain_invalid,
)

MAX_QUERY_CHARACTERS = 8000
MAX_BODY_BYTES = 256 * 1024


def _not_blank(text: str) -> str:
    if all(each.isspace() or unicodedata.category(each) in ("Cc", "Cf") for each in text):
        raise ValueError("is blank")
    return text


Query = Annotated[str, Field(min_length=1, max_length=MAX_QUERY_CHARACTERS), AfterValidator(_not_blank)]
Id = Annotated[str, Field(min_length=1, max_length=1100)]
Count = Annotated[int, Field(ge=1, le=2 * MAX_DEPTH)]


class SearchRequest(Strict):
    """A setting left out comes from the profile, or else from the defaults."""

    query: Query = Field(description="Plain text, never parsed as syntax")
    limit: Count = Field(default=10, description="How many hits to return")
    offset: int = Field(
        default=0, ge=0, le=2 * MAX_DEPTH, description="How many to skip; it never changes the depth"
    )
    depth: Depth | None = Field(default=None, description="How many candidates each leg gives")
    k: RankConstant | None = Field(default=None, description="The constant in weight / (k + rank)")
    weights: Weights | None = Field(default=None, description="Multiplies each leg's contribution")
    mode: Literal["hybrid", "dense", "bm25"] = "hybrid"
    filter: dict[str, Any] | None = Field(default=None, description="A filter with S3 Vectors' operators")
    per_document: Count | None = Field(default=None, description="The most chunks from one document")
    vector: list[float] | None = Field(default=None, max_length=4096, description="A ready query embedding")
    explain: bool = Field(default=False, description="Also return both input lists and all that ranking used")
    profile: Name | Profile | None = Field(
        default=None, description="A deployed profile's name, or a whole profile"
    )
    boosts: list[Boost] | None = Field(
        default=None, max_length=10, description="Lift or lower hits that pass a filter"
    )
    recency: Recency | None = Field(default=None, description="Lift recent hits")
    rerank: bool | None = Field(default=None, description="Reorder the top hits with the reranking model")
    probe: bool = Field(
        default=False, description="Not a user's search: log it apart, and keep it out of the metrics"
    )


class FeedbackRequest(Strict):
    query_id: str = Field(pattern=r"^[A-Za-z0-9-]{1,64}$", description="From the search reply")
    id: Id = Field(description="The hit that was clicked")


class DocumentsRequest(Strict):
    ids: list[Id] = Field(default=[], max_length=1000, description="Documents to look up")
    chunks: bool = Field(default=False, description="Also return their chunks")


class Passage(TypedDict):
    id: str
    document_id: str
    source: str
    title: str
    text: str
    metadata: dict[str, Any]


class Listed(Passage):
    """An entry of one leg's list, with that leg's raw score."""

    rank: int
    score: float


class Ranks(TypedDict):
    """`score` is always the fused score. The last three appear when a later step reorders hits."""

    rank: int | None
    score: float
    dense_rank: int | None
    bm25_rank: int | None
    fused_rank: NotRequired[int]
    final_score: NotRequired[float]
    moves: NotRequired[dict[str, float]]


class Hit(Passage, Ranks):
    pass


class Fused(Ranks):
    id: str
    document_id: str
    source: str


class LegReport(TypedDict):
    status: Literal["ok", "timeout", "error", "skipped"]
    count: int
    ms: float
    asked: NotRequired[int]
    returned: NotRequired[int]
    dropped: NotRequired[int]
    reason: NotRequired[str]


class Explanation(TypedDict):
    settings: dict[str, Any]
    terms: list[dict[str, Any]]
    dense: list[Listed]
    bm25: list[Listed]
    fused: list[Fused]


class Notice(TypedDict):
    code: str
    message: str


class SearchReply(TypedDict):
    query_id: str
    degraded: bool
    hits: list[Hit]
    legs: dict[str, LegReport]
    rerank: NotRequired[LegReport]
    explain: NotRequired[Explanation]
    notices: NotRequired[list[Notice]]
    truncated: NotRequired[bool]


class FeedbackReply(TypedDict):
    recorded: bool


class Indexed(TypedDict):
    count: int
    chunks: NotRequired[list[Passage]]


class DocumentsReply(TypedDict):
    """`documents` holds those that are indexed; it is null for an attached index, which cannot say."""

    model: str
    dimension: int
    language: str
    analyser_version: int
    documents: dict[str, Indexed] | None
    truncated: NotRequired[bool]


Request = TypeVar("Request", bound=Strict)


def parse(model: type[Request], payload: Mapping[str, Any]) -> Request:
    try:
        return model.model_validate(payload)
    except ValidationError as error:
        raise InvalidRequest(explain_invalid(error)) from None
