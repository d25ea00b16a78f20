"""Bytes to text, and the formats that are text already: Markdown, plain text and source code."""

import io
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import IO, Any, NamedTuple

from twinrank.errors import InvalidRequest

MAX_FRONT_MATTER = 64 * 1024
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")
_FRONT_MATTER = re.compile(r"\s*^(---|\+\+\+)[ \t]*\n(?!\n\n)(.*?)^(?:\1|\.\.\.)[ \t]*$", re.S | re.M)


class Page(NamedTuple):
    """A file that is one document. Its text marks headings and paragraphs as Markdown does."""

    text: str
    title: str = ""
    metadata: Mapping[str, Any] = {}


class Unreadable(InvalidRequest):
    """A file, or a line of it, that is not what its name promises."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@contextmanager
def decoded(file: IO[bytes]) -> Iterator[IO[str]]:
    """The file from its start, as Unicode with plain newlines. Bad bytes are kept for `checked` to find."""
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    stream = io.TextIOWrapper(file, encoding, "surrogateescape")
    try:
        yield stream
    finally:
        if not file.closed:
            stream.detach()  # or it would close the file


def checked(text: str, line: int = 1) -> str:
    if bad := _NOT_TEXT.search(text):
        cause = "holds a NUL byte, as binary files do" if bad[0] == "\0" else "is not UTF-8"
        raise Unreadable(f"the text {cause}; save it as UTF-8 text", line + text.count("\n", 0, bad.start()))
    return text


def whole(file: IO[bytes]) -> str:
    with decoded(file) as stream:
        return checked(stream.read())


def plain(file: IO[bytes]) -> Page:
    return Page(whole(file))


def markdown(file: IO[bytes]) -> Page:
    text, fields = _front_matter(whole(file))
    named = next((key for key in fields if str(key).lower() == "title"), None)
    title = fields.pop(named, None)
    return Page(text, _heading(text) if title is None else str(title), fields)


def _front_matter(text: str) -> tuple[str, dict[Any, Any]]:
    import yaml

    if not (block := _FRONT_MATTER.match(text)):
        return text, {}
    fence, inside = block.groups()
    if not re.match(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*(?:[\w\"'][^\n:=]{0,60}[:=]|[\[{]|\Z)", inside):
        return text, {}  # prose between two horizontal rules
    first = text.count("\n", 0, block.start(2)) + 1
    if len(inside) > MAX_FRONT_MATTER:
        raise Unreadable(f"the front matter is over {MAX_FRONT_MATTER} characters", first)
    try:
        fields = tomllib.loads(inside) if fence == "+++" else yaml.load(inside, _yaml_loader())
    except yaml.MarkedYAMLError as error:
        line = first + (error.problem_mark.line if error.problem_mark else 0)
        message = f"the front matter is not valid YAML ({error.problem}); quote values that hold a colon"
        raise Unreadable(message, line) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last two for a bad tag
        raise Unreadable(f"the front matter is not valid: {error}", first) from None
    if not isinstance(fields, dict) and inside.strip():
        return text, {}
    return text[block.end() :], fields or {}


@cache
def _yaml_loader() -> Any:
    """A safe loader with YAML 1.2's plain values: 1.1 reads NO as false, 010 as 8 and 1:30 as 90."""
    import yaml

    loader: Any = type("Loader", (yaml.SafeLoader,), {"yaml_implicit_resolvers": {}})
    for tag, pattern in {
        "null": "~|null|Null|NULL|",
        "bool": "true|True|TRUE|false|False|FALSE",
        "int": "-?(0|[1-9][0-9]*)",
        "float": r"-?(0|[1-9][0-9]*)\.[0-9]+",
        "timestamp": r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)? ?(Z|[-+]\d\d(:\d\d)?)?)?",
    }.items():
        loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(rf"({pattern})\Z"), None)
    return loader


def _heading(text: str) -> str:
    """The first heading near the top, if it is of the first level or opens the text."""
    tokens = _markdown_parser().parse(text[:2000])
    for position, token in enumerate(tokens):
        if token.type == "heading_open" and (token.tag == "h1" or position == 0):
            inline = _markdown_parser().parseInline(tokens[position + 1].content)[0]
            return "".join(part.content for part in inline.children if part.type in ("text", "code_inline"))
    return ""


@cache
def _markdown_parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt()
