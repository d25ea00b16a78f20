"""`FILE.metadata.json` beside a file, in the forms that Bedrock Knowledge Bases read."""

from typing import IO

from twinrank.metadata import clean
from twinrank.models import Metadata
from twinrank.readers.records import parse
from twinrank.readers.text import Unreadable, whole

SUFFIX = ".metadata.json"
MAX_BYTES = 256 * 1024
_TYPED = {
    "STRING": "stringValue",
    "NUMBER": "numberValue",
    "BOOLEAN": "booleanValue",
    "STRING_LIST": "stringListValue",
}


def read(file: IO[bytes]) -> Metadata:
    """The attributes under `metadataAttributes`, simple or typed, or else the whole object."""
    if len(file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise Unreadable(f"it is over {MAX_BYTES // 1024} KiB")
    content = parse(whole(file).strip() or "{}")
    if isinstance(content, dict):
        content.pop("documentStructureConfiguration", None)
        content = next((v for key, v in content.items() if key.lower() == "metadataattributes"), content)
    if not isinstance(content, dict):
        raise Unreadable('it must be an object, like {"metadataAttributes": {"year": 2026}}')
    return clean({key: _value(key, attribute) for key, attribute in content.items()})


def _value(key: str, attribute: object) -> object:
    typed = attribute.get("value") if isinstance(attribute, dict) else None
    if not (isinstance(typed, dict) and typed.keys() & {"type", *_TYPED.values()}):
        return attribute
    if (field := _TYPED.get(str(typed.get("type")).upper())) not in typed:
        forms = ", ".join(f"{kind} with {field}" for kind, field in _TYPED.items())
        raise Unreadable(f"attribute {key[:80]!r} must be one of: {forms}")
    return typed[field]
