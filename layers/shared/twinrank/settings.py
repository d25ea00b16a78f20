"""Settings. Each is read from the environment variable `TWINRANK_<NAME>`; empty means unset."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from twinrank.errors import Misconfigured

LONGEST_SEARCH_MS = 30_000  # collection and reindex wait this long for searches under way


@dataclass(frozen=True, slots=True)
class Settings:
    vector_index_arn: str = ""
    vector_layout: str = ""  # for an attached index: a preset's name, or field names as JSON
    catalog_table: str = ""
    quickwit_url: str = ""
    quickwit_ingest_url: str = ""  # where indexers have an address of their own
    quickwit_index: str = "twinrank"
    quickwit_layout: str = ""  # for a team's own index: field names as JSON
    quickwit_sigv4_service: str = ""
    quickwit_ca_bundle: str = ""
    embedding_model: str = "amazon.titan-embed-text-v2:0"
    embedding_dimension: int = 0  # 0 is the model's usual size
    embedding_concurrency: int = 16
    language: str = ""  # of a new index; English unless set
    rerank_model: str = ""
    profiles: str = ""  # the folder of profiles
    profile: str = ""  # the one for requests that name none
    deadline_ms: int = 3000
    log_query_text: bool = False

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> "Settings":
        values = {}
        for field in fields(cls):
            if text := environment.get(variable(field.name), "").strip():
                try:
                    values[field.name] = _READERS.get(field.name, str)(text)
                except ValueError as error:
                    raise Misconfigured(f"{variable(field.name)} {error}") from None
        return cls(**values)

    def require(self, *names: str) -> None:
        if missing := [variable(name) for name in names if not getattr(self, name)]:
            raise Misconfigured(f"missing setting: {', '.join(missing)}")


def variable(name: str) -> str:
    return f"TWINRANK_{name.upper()}"


def _whole(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(text)

    return read


def _shaped(pattern: str, description: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {description}")
        return text

    return read


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError("must be true or false")
    return text.lower() in ("true", "1")


_url = _shaped(r"https?://[^\s/?#]+[^\s?#]*", "an http:// or https:// address")
_READERS: dict[str, Callable[[str], Any]] = {
    "vector_index_arn": _shaped(
        r"arn:[a-z-]+:s3vectors:[a-z0-9-]+:\d{12}:bucket/[a-z0-9.-]+/index/[a-z0-9.-]+",
        "like arn:aws:s3vectors:REGION:ACCOUNT:bucket/BUCKET/index/INDEX",
    ),
    "quickwit_url": _url,
    "quickwit_ingest_url": _url,
    "quickwit_index": _shaped(
        r"[A-Za-z][A-Za-z0-9_.-]{2,200}", "a letter, then 2 or more of A-Z a-z 0-9 _ . -"
    ),
    "embedding_dimension": _whole(0, 4096),
    "embedding_concurrency": _whole(1, 64),
    "deadline_ms": _whole(1, LONGEST_SEARCH_MS),
    "log_query_text": _switch,
}
