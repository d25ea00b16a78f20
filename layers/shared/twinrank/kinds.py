"""Tells the kind of a query from its text, for routing and for reports."""

import re
from typing import Literal, get_args

Kind = Literal["acronym", "question", "product", "code", "other"]
KINDS = (*get_args(Kind), "paraphrase")  # only a label can say that the wording differs

_CODE = re.compile(
    r"[^\W_]_+[^\W_]|::|\w\(\)|->|=>|==|`|(?:^|\s)--?[A-Za-z]|(?:^|\s)[~.]?/\w|\w\\\w|://|\b0x[0-9a-fA-F]"
    r"|\b[a-z]{2,}(?:[A-Z][a-z]|\.[a-z]{2})|[a-z](?:Error|Exception)\b|\bv?\d+\.\d+\.\d"
)
_ACRONYM = re.compile(r"[A-Z][A-Z&/]{1,5}\d?s?|[A-Z]\d")
_MODEL_NUMBER = re.compile(r"(?!\d+(?:st|nd|rd|th|s)$)(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d/.-]{4,}")
_ASKING = frozenset(
    "what how why when where which who whose can could does do did is are should will would".split()  # noqa: SIM905
)
_SENTENCE = 12  # words; a longer query is prose, whatever it mentions


def classify(query: str) -> Kind:
    """The first that fits: code-like, with a model number, a third acronyms, a question."""
    words = [word.strip("\"'.,;:!?()[]") for word in query.split()]
    if not words:
        return "other"
    short = len(words) <= _SENTENCE
    if short and _CODE.search(query):
        return "code"
    asking = words[0].lower() in _ASKING or query.rstrip().endswith(("?", "？", "؟"))
    stating = query.rstrip().endswith(".")  # a sentence about a gene or a library is no product's name
    if short and not (asking or stating) and _names_a_model(words):
        return "product"
    shouting = query.isupper() and any(len(word) > 6 for word in words)
    if not shouting and 3 * sum(bool(_ACRONYM.fullmatch(word)) for word in words) >= len(words):
        return "acronym"
    return "question" if asking else "other"


def _names_a_model(words: list[str]) -> bool:
    """Letters and digits in one word (KX-TG1032), or a name and then a short number (Pixel 8)."""
    return any(
        _MODEL_NUMBER.fullmatch(word) or (word.isdigit() and len(word) < 4 and before != before.lower())
        for before, word in zip(["", *words], words, strict=False)
    )
