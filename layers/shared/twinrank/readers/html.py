"""HTML, as the text that a reader sees."""

import re
from typing import IO

from selectolax.lexbor import LexborHTMLParser, LexborNode

from twinrank.readers.text import Page, whole

_DECLARED = re.compile(rb"\A.{0,1024}?<meta[^>]{0,200}charset", re.I | re.S)
_UNSEEN = "script, style, noscript, template, svg, iframe, nav, select, [hidden]:not([hidden=until-found])"
_BLOCKS = "p div section article main aside header footer blockquote ul ol dl table figure form details hr"
# What goes before and after an element's text. NUL, which the parser removes from text, marks a new line.
_AROUND = {
    **dict.fromkeys(_BLOCKS.split(), ("\0\0", "\0\0")),
    **{f"h{level}": (f"\0\0{'#' * level} ", "\0\0") for level in range(1, 7)},
    **dict.fromkeys(("br", "tr", "dt", "dd", "caption", "figcaption", "summary", "address"), ("\0", "")),
    **dict.fromkeys(("td", "th"), ("", " | ")),
    "button": (" ", " "),
    "li": ("\0- ", ""),
}


def read(file: IO[bytes]) -> Page:
    content = file.read()
    # The parser honours a declared encoding. Without one, it would put U+FFFD for each bad byte, unasked.
    tree = (
        LexborHTMLParser(content, encoding=True)
        if _DECLARED.search(content)
        else LexborHTMLParser(whole(file))
    )
    title = tree.css_first("head > title") or tree.css_first("h1")
    name = title.text() if title else ""
    for node in tree.css(_UNSEEN):
        node.decompose(recursive=False)
    return Page(_text(tree.body) if tree.body else "", name)


def _text(body: LexborNode) -> str:
    parts: list[str] = []
    flow: list[str] = []
    ahead: list[LexborNode | str] = [body]  # a stack, as pages nest deeper than Python recurses
    while ahead:
        node = ahead.pop()
        if isinstance(node, str):
            flow.append(node)
        elif node.is_text_node:
            flow.append(node.text_content or "")
        elif node.tag == "pre":
            for mark in node.css("br"):
                mark.replace_with("\n")
            parts += [_tidy(flow), f"```\n{node.text().strip(chr(10))}\n```"]
            flow = []
        else:
            before, after = _AROUND.get(node.tag or "", ("", ""))
            ahead += [after, *reversed(list(node.iter(include_text=True))), before]
    return "\n\n".join(part for part in [*parts, _tidy(flow)] if part)


def _tidy(flow: list[str]) -> str:
    lines = (" ".join(line.split()).strip("| ") for line in "".join(flow).split("\0"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join("" if line == "-" else line for line in lines)).strip()
