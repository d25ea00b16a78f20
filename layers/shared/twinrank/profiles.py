"""Profiles: named ranking settings, stamped with the embedding model that they were tuned on."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from twinrank.errors import InvalidRequest, Misconfigured

MAX_DEPTH = 1000

Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH)]
RankConstant = Annotated[float, Field(gt=0, le=1e6)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class Strict(BaseModel):
    """Input from outside: no unknown fields, no guessing at types, no NaN."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


def explain_invalid(error: ValidationError) -> str:
    """Name each wrong field and why, never quoting its value."""
    problems = error.errors(include_input=False, include_url=False)[:5]
    return "; ".join(
        f"{'.'.join(str(part)[:80] for part in problem['loc']) or 'request'}: "
        + (
            "unknown field"
            if problem["type"] == "extra_forbidden"
            else problem["msg"].removeprefix("Value error, ")
        )
        for problem in problems
    )


class Weights(Strict):
    dense: Weight = 1
    bm25: Weight = 1


class Boost(Strict):
    filter: dict[str, Any]
    factor: Annotated[float, Field(gt=0, le=1000)]


class Recency(Strict):
    key: str
    half_life_days: Annotated[float, Field(gt=0)]
    weight: Weight = 1


class Profile(Strict):
    version: Literal[1] = 1
    name: Name
    model: str
    k: RankConstant | None = None
    weights: Weights | None = None
    depth: Depth | None = None


def load(folder: str, name: str) -> Profile:
    """Read `NAME.json`. The name must already have passed as a `Name`."""
    path = Path(folder, f"{name}.json")
    if not folder or not path.is_file():
        raise InvalidRequest(f"profile: there is none named {name!r}")
    try:
        return Profile.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise Misconfigured(f"profile {name!r}: {explain_invalid(error)}") from None
