"""Finds the words in text, in any script, and the other ways in which each may be written."""

import unicodedata
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import regex

MAX_WORD_BYTES = 96  # so that a pair of words stays under the engines' limit on a term
MAX_JOINED = 48  # characters; nobody types a longer path or address without its punctuation

_UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{M}]]"
)
_INVISIBLE = "\u00ad\u200c\u200d\u2060"
_SIGN = rf"(?:[+＋]{{2}}|[#＃♯](?![\p{{L}}--{_UNSPACED}]))"  # of C++ and C#, but not of a#b
_LETTERS = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{N}}\p{{M}}{_INVISIBLE}]--{_UNSPACED}]*+"
_CLITIC = r"['’](?i:s|t|d|m|re|ve|ll)\b"
_JOINER = r"(?:[-‐‑–－.．/／\\:@&'’]|::|[_＿]++)"
_TOKEN = regex.compile(
    rf"(?P<unspaced>(?:{_UNSPACED}[\p{{M}}ﾞﾟ]*+)++)"
    rf"|(?P<signed>\p{{Latin}}{_SIGN})"
    rf"|(?P<segment>{_LETTERS})(?:(?!{_CLITIC}|.\p{{Latin}}{_SIGN}){_JOINER}(?P<segment>{_LETTERS}))*+"
    rf"(?:{_CLITIC})?",
    regex.V1,
)
# Splits at digits and changes of case, but leaves the plural of an acronym (URLs) whole.
_PART = regex.compile(
    r"\p{N}+|(?:\p{Lu}\p{M}*)++s(?!\p{Ll})|(?:\p{Lu}\p{M}*(?![\p{Ll}\p{M}]))+|\p{Lu}?[^\p{Lu}\p{N}]+"
)
_DOTTED = regex.compile(r"\d++(?:\.\d++)*+")
_CHARACTER = regex.compile(r"\X")
# An ideograph or a whole syllable. In Thai and its neighbours that is a letter with its marks.
_MEANINGFUL_ALONE = regex.compile(r"[\p{Han}\p{Hangul}]|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}].")
_ACCENTS = regex.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0655\u0670\u093c]")
_DECORATION = regex.compile(r"[\p{Variation_Selector}\u0640]")  # the second stretches an Arabic word
_OTHER_DIGIT = regex.compile(r"(?![0-9])\p{Nd}")
_VISIBLE = str.maketrans("♯", "#", _INVISIBLE)
_PLAIN = str.maketrans(
    {"ı": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"}
    | {"\u0649": "\u064a", "\u0901": "\u0902"}  # Arabic's dotless yeh and Hindi's moon dot
)


class Word(NamedTuple):
    """`variant` marks another spelling of text that plain words already cover."""

    start: int
    end: int
    text: str
    variant: bool = False


def normal(text: str) -> str:
    """One form for text that differs only in case, width, ligatures, numerals or how accents are encoded."""
    if text.isascii():
        return text.lower()[:MAX_WORD_BYTES]
    folded = unicodedata.normalize("NFKC", text[:MAX_WORD_BYTES]).casefold().translate(_VISIBLE)
    folded = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), folded)
    folded = _DECORATION.sub("", folded)
    cut = "".join(folded.replace("i\u0307", "i").split()).encode()[:MAX_WORD_BYTES]
    return cut.decode(errors="ignore")


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text))).translate(
        _PLAIN
    )


def find(text: str, is_stop: Callable[[str], bool]) -> Iterator[Word]:
    """The words, as written, less the stop words. `KX-TG1032` is KX, TG and 1032, and two variants."""
    for token in _TOKEN.finditer(text):
        if token["unspaced"]:
            yield from _bigrams(text, *token.span())
        elif token["signed"]:
            yield _word(token)
        else:
            yield from _compound(text, token.spans("segment"), is_stop)


def _word(found: "regex.Match[str]", variant: bool = False) -> Word:
    return Word(found.start(), found.end(), found[0], variant)


def _bigrams(text: str, start: int, end: int) -> Iterator[Word]:
    """Without spaces or a dictionary, overlapping pairs of characters stand for words."""
    characters = [_word(found) for found in _CHARACTER.finditer(text, start, end)]
    if len(characters) == 1:
        yield characters[0]
        return
    for first, second in pairwise(characters):
        yield Word(first.start, second.end, first.text + second.text)
    yield from (one._replace(variant=True) for one in characters if _MEANINGFUL_ALONE.match(one.text))


def _compound(text: str, segments: list[tuple[int, int]], is_stop: Callable[[str], bool]) -> Iterator[Word]:
    start, end = segments[0]
    if len(segments) > 1 and text[end] in "'’" and is_stop(text[start:end].lower()):
        segments = segments[1:]  # an elided article, as in l'avion
    for start, end in segments:
        parts = [_word(part) for part in _PART.finditer(text, start, end)]
        yield from (part for part in parts if not is_stop(part.text))
        if len(parts) > 1:
            yield Word(start, end, text[start:end], variant=True)
    if len(segments) > 1:
        start, end = segments[0][0], segments[-1][1]
        joined = "".join(text[a:b] for a, b in segments)
        if len(joined) <= MAX_JOINED and not _DOTTED.fullmatch(text, start, end):
            yield Word(start, end, joined, variant=True)
        for number in _DOTTED.finditer(text, start, end):
            if "." in number[0]:  # a number keeps its dots, or 2.31 would be 23.1
                yield _word(number, variant=True)
