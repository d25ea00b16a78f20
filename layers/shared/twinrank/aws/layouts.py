"""How a chunk lies in a vector's metadata: in an index of ours, or in one that a team fills itself."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from twinrank.errors import Misconfigured
from twinrank.filters import EVERYTHING, NOTHING, Compare, Exists, Filter, OneOf, Or, is_number, join, matches
from twinrank.models import Chunk, Json, document_token
from twinrank.settings import variable

VERSION = 1
TEXT, RECORD = NON_FILTERABLE = ("_twinrank_text", "_twinrank_record")
DOCUMENT, REVISION = "_twinrank_document", "_twinrank_revision"

Leaf = OneOf | Compare | Exists
Path = tuple[str, ...]  # a metadata key, then the way into the JSON string that it holds


class OwnLayout:
    """Filters read the plain keys. A chunk is read from the record, where 1.0 cannot turn into 1."""

    def metadata(self, chunk: Chunk) -> Json:
        record = [VERSION, chunk.id, chunk.document_id, chunk.title, chunk.source, chunk.metadata]
        return chunk.filterable() | {
            TEXT: chunk.text,
            RECORD: json.dumps(record, ensure_ascii=False, separators=(",", ":")),
            DOCUMENT: document_token(chunk.document_id),
            REVISION: chunk.revision,
        }

    def chunk(self, key: str, metadata: Json) -> Chunk:
        if RECORD not in metadata:
            raise Misconfigured(
                "the vector index holds vectors that twinrank did not write; "
                f"to attach it, set {variable('vector_layout')}"
            )
        version, *fields = json.loads(metadata[RECORD])
        if version != VERSION:
            raise Misconfigured(
                f"the vector index holds chunk format version {version}; this twinrank reads {VERSION}"
            )
        id, document_id, title, source, own = fields
        return Chunk(key, id, document_id, metadata[REVISION], title, source, metadata.get(TEXT, ""), own)

    def stored(self, leaf: Leaf) -> Filter:
        """The condition, on the stored keys. Our own are invisible to filters."""
        return _on_missing_key(leaf) if leaf.key.startswith("_twinrank") else leaf


@dataclass(frozen=True, slots=True)
class AttachedLayout:
    """A document's id falls back on its source, and then on the vector's key."""

    text: Path
    title: Path = ()
    source: Path = ()
    document_id: Path = ()

    def chunk(self, key: str, metadata: Json) -> Chunk:
        source = _read(metadata, self.source)
        document_id = _read(metadata, self.document_id) or source or key
        own = {name: value for name, value in metadata.items() if not self._consumes(name)}
        title, text = _read(metadata, self.title), _read(metadata, self.text)
        return Chunk(key, key, document_id, "", title, source, text, own)

    def stored(self, leaf: Leaf, non_filterable: Collection[str]) -> Filter:
        """A condition on the stored keys that passes at least the vectors whose chunks pass `leaf`."""
        if leaf.key not in ("source", "document_id"):
            if self._consumes(leaf.key):
                return _on_missing_key(leaf)
            return EVERYTHING if leaf.key in non_filterable else leaf
        path = self.source if leaf.key == "source" else self.document_id or self.source
        if len(path) != 1 or not isinstance(leaf, OneOf) or leaf.negated or "" in leaf.values:
            return EVERYTHING
        if leaf.key in non_filterable or path[0] in non_filterable:
            return EVERYTHING
        # Metadata of the same name hides the built-in field, and a stored 42 is read as "42".
        numbers = [int(v) for v in leaf.values if isinstance(v, str) and v.isdecimal() and len(v) < 16]
        parts: list[Filter] = [replace(leaf, key=path[0], values=(*leaf.values, *numbers))]
        if path[0] != leaf.key:
            parts.append(leaf)
        if leaf.key == "document_id":
            parts.append(Exists(path[0], present=False))
        return join(Or, parts)

    def _consumes(self, key: str) -> bool:
        """The text and the JSON strings are too bulky to repeat in a chunk's metadata."""
        paths = (self.title, self.source, self.document_id)
        return key == self.text[0] or any(len(path) > 1 and path[0] == key for path in paths)


PRESETS = {
    "bedrock-knowledge-bases": AttachedLayout(
        text=("AMAZON_BEDROCK_TEXT",), source=("AMAZON_BEDROCK_METADATA", "source", "sourceLocation")
    ),
    "langchain-aws": AttachedLayout(text=("_page_content",), title=("title",), source=("source",)),
    "s3vectors-embed-cli": AttachedLayout(
        text=("S3VECTORS-EMBED-SRC-CONTENT",), source=("S3VECTORS-EMBED-SRC-LOCATION",)
    ),
}


def attached_layout(setting: str) -> AttachedLayout:
    """A preset's name, or JSON such as {"text": "body", "source": ["json_key", "path", "inside"]}."""
    if setting.lower() in PRESETS:
        return PRESETS[setting.lower()]
    name, parts = variable("vector_layout"), ", ".join(AttachedLayout.__slots__)
    try:
        named = json.loads(setting)
    except ValueError:
        named = None
    if not isinstance(named, dict) or "text" not in named:
        raise Misconfigured(
            f'{name} must be one of {", ".join(PRESETS)}, or JSON like {{"text": "body"}} that names {parts}'
        )
    paths = {}
    for part, where in named.items():
        if part not in AttachedLayout.__slots__:
            raise Misconfigured(f"{name} names {part!r}; it takes {parts}")
        steps = where if isinstance(where, list) else [where]
        if not steps or not all(isinstance(step, str) and step for step in steps):
            raise Misconfigured(f"{name}: {part} must be a metadata key, or a list: the key, then JSON names")
        paths[part] = tuple(steps)
    return AttachedLayout(**paths)


def _on_missing_key(leaf: Leaf) -> Filter:
    return EVERYTHING if matches(leaf, {}) else NOTHING


def _read(metadata: Json, path: Path) -> str:
    """The text at a path, or "": one odd vector must not fail every search that meets it."""
    try:
        value: Any = metadata[path[0]]
        if len(path) > 1:
            value = json.loads(value)
        for step in path[1:]:
            value = value[step]
    except (LookupError, TypeError, ValueError):
        return ""
    if is_number(value):
        return str(value).removesuffix(".0")
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""
