"""Profiles: named ranking settings, stamped with the embedding model that they were tuned on."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from twinrank import filters
from twinrank.errors import InvalidRequest, Misconfigured
from twinrank.features import Feature
from twinrank.kinds import Kind

MAX_DEPTH = 1000
MAX_RERANK_DEPTH = 100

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

    @model_validator(mode="after")
    def _not_both_zero(self) -> Self:
        if not (self.dense or self.bm25):
            raise ValueError("dense and bm25 cannot both be 0")
        return self


class Boost(Strict):
    """Multiplies the score of each hit that passes the filter."""

    filter: dict[str, Any]
    factor: Annotated[float, Field(gt=0, le=1000)]


class Recency(Strict):
    """Multiplies a score by 1 + weight * 0.5 ** (age / half life). The key holds epoch seconds or a date."""

    key: Annotated[str, Field(min_length=1, max_length=200)]
    half_life_days: Annotated[float, Field(gt=0)]
    weight: Weight = 1


class Route(Strict):
    k: RankConstant | None = None
    weights: Weights | None = None


class Linear(Strict):
    """A learned order for the first `depth` fused hits: by the weighted sum of their features."""

    depth: Annotated[int, Field(ge=1, le=MAX_RERANK_DEPTH)] = 40
    weights: dict[Feature, Annotated[float, Field(ge=-1e6, le=1e6)]]


class Profile(Strict):
    version: Literal[1] = 1
    name: Name
    model: str
    k: RankConstant | None = None
    weights: Weights | None = None
    depth: Depth | None = None
    routes: dict[Kind, Route] = {}
    linear: Linear | None = None
    boosts: Annotated[list[Boost], Field(max_length=10)] = []
    recency: Recency | None = None
    rerank: bool = False
    rerank_depth: Annotated[int, Field(ge=1, le=MAX_RERANK_DEPTH)] = 20


def load(folder: str, name: str) -> Profile:
    """Read `NAME.json`. The name must already have passed as a `Name`."""
    path = Path(folder, f"{name}.json")
    if not folder or not path.is_file():
        raise InvalidRequest(f"profile: there is none named {name!r}")
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig"), object_pairs_hook=no_repeats)
        if not isinstance(fields, dict):
            raise InvalidRequest("must be a JSON object")
        profile = Profile.model_validate(fields)
        parse_boosts(profile.boosts, "boosts")
    except ValidationError as error:
        raise Misconfigured(f"profile {name!r}: {explain_invalid(error)}") from None
    except InvalidRequest as error:
        raise Misconfigured(f"profile {name!r}: {error}") from None
    except UnicodeDecodeError:
        raise Misconfigured(f"profile {name!r}: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Misconfigured(f"profile {name!r}: is not JSON ({error})") from None
    if profile.name != name:  # a copied file would be logged under its original's name
        raise Misconfigured(f"profile {name!r}: its name is {profile.name!r}; make the two the same")
    return profile


def no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For `json.loads`, which would keep the last value of a repeated key and lose the others unseen."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InvalidRequest(f"{key[:80]!r} is given twice in one object")
    return dict(pairs)


def parse_boosts(boosts: list[Boost], field: str) -> tuple[tuple[filters.Filter, float], ...]:
    return tuple(
        (filters.parse(each.filter, f"{field}.{n}.filter"), each.factor) for n, each in enumerate(boosts)
    )
