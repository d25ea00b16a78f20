"""Turns text into BM25 terms, for chunks and queries alike. Both engines index them as they are."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

import Stemmer  # type: ignore[import-not-found]

from twinrank import words
from twinrank.errors import InvalidRequest, Misconfigured
from twinrank.models import Analysed, Term

VERSION = 1

# Weights apply to queries alone, so they can change without a new version.
PAIR_WEIGHT = 0.2
TITLE_WEIGHT = 0.3
PHRASE_WEIGHT = 2.0
VARIANT_WEIGHT = 0.5
SHORT_QUERY = 4  # words; a longer one has enough others to match
MAX_TERMS = 256

NO_LANGUAGE = "none"
_UNSTEMMED = ("zh", "chinese", "ja", "japanese", "ko", "korean", "th", "thai", NO_LANGUAGE)
_LONGEST_CACHED = 60
_PHRASE = re.compile(r'(?<![0-9A-Za-z])["“„«「]([^"“”„«»「」]+)["”“»」]|[»『”]([^"“”«»『』]+)[«』”]')
_AS_WRITTEN = re.compile("[ぁ-ゖァ-ヺー一-鿿가-힣]+")  # nothing to fold or stem
# Before the article, where Snowball leaves both.
_ARABIC_AND = re.compile("^[\u0648\u0641](?=\u0627\u0644...)")

Split = tuple[Sequence[str], Sequence[str]]


@cache
def languages() -> dict[str, list[str]]:
    """Each language's stemmer and then its stop words, by code."""
    lines = Path(__file__).with_name("stopwords.txt").read_text(encoding="utf-8").splitlines()
    return {code: rest for code, *rest in (line.split() for line in lines if not line.startswith("#"))}


def _code(language: str) -> str:
    name = re.split("[-_]", language.strip().lower())[0] or "en"
    if name in _UNSTEMMED:
        return NO_LANGUAGE
    for code, (stemmer, *_) in languages().items():
        if name in (code, stemmer):
            return code
    known = " ".join(sorted([*languages(), *_UNSTEMMED[::2]]))
    raise InvalidRequest(f"language: {language[:40]!r} is unknown; use one of {known}")


class Analyser:
    """Safe to share between threads."""

    def __init__(self, language: str = "en", version: int = VERSION) -> None:
        if version != VERSION:
            raise Misconfigured(
                f"the BM25 index was built by analyser version {version}, and this twinrank has only "
                f"version {VERSION}; upgrade twinrank, or run `twinrank reindex`"
            )
        self.language = _code(language)
        self.version = version
        stemmer, *stop_words = languages().get(self.language, [""])
        self._stemmer = Stemmer.Stemmer(stemmer, 0) if stemmer else None
        self._stemming = threading.Lock()
        self._stop_words = frozenset(map(words.normal, stop_words))
        self._cached = lru_cache(maxsize=50_000)(self._split_run)

    def analyse(self, title: str, text: str) -> Analysed:
        title_words, title_variants = self.split(title)
        text_words, text_variants = self.split(text)
        return {
            "body": [*title_words, *title_variants, *text_words, *text_variants],
            "pairs": pairs(title_words) + pairs(text_words),
            "title": [*title_words, *title_variants],
        }

    def query(self, text: str) -> list[Term]:
        """Distinct weighted terms, any of which may match. The heaviest are kept if there are too many."""
        if text.isupper() and len(text.split()) > 3:
            text = text.lower()  # caps lock, not a row of acronyms
        plain, variants = self.split(text)
        weights: dict[tuple[str, str], float] = {}
        # A spelling with digits names one thing. Any other mostly repeats the words that it is made of.
        counted = {term: 1 if any(map(str.isdigit, term)) else VARIANT_WEIGHT for term in variants}
        for term, weight in (counted | {term: count**0.5 for term, count in Counter(plain).items()}).items():
            weights["body", term] = weight
            weights["title", term] = weight * TITLE_WEIGHT
        for pair in pairs(plain):
            weights["pairs", pair] = PAIR_WEIGHT
        if len(plain) <= SHORT_QUERY:
            # A pair is its two terms run together, so "note book" and "notebook" can find each other.
            for pair in pairs(plain):
                weights.setdefault(("body", pair), PAIR_WEIGHT)
            for term in (*plain, *variants):
                if len(term) > 4:
                    weights.setdefault(("pairs", term), PAIR_WEIGHT)
        for phrase in _PHRASE.findall(text):
            quoted = self.split("".join(phrase))[0]
            if len(quoted) == 1:
                weights["body", quoted[0]] = PHRASE_WEIGHT
            for pair in pairs(quoted):
                weights["pairs", pair] = PHRASE_WEIGHT
        terms = [Term(field, term, weight) for (field, term), weight in weights.items()]
        return sorted(terms, key=lambda term: -term.weight)[:MAX_TERMS]

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        """Where each term stands in the text, in order. An identifier's span covers those of its parts."""
        return sorted((word.start, word.end, word.text) for word in self._terms(text))

    def split(self, text: str) -> Split:
        """The terms of the words in order, and the terms of their other spellings."""
        plain: list[str] = []
        variants: list[str] = []
        for run in text.split():
            found = self._cached(run) if len(run) <= _LONGEST_CACHED else self._split_run(run)
            plain += found[0]
            variants += found[1]
        return plain, variants

    def _split_run(self, run: str) -> Split:
        terms = list(self._terms(run))
        return tuple(t.text for t in terms if not t.variant), tuple(t.text for t in terms if t.variant)

    def _terms(self, text: str) -> Iterator[words.Word]:
        for found in words.find(text, self._is_stop):
            start, end, written, variant = found
            if _AS_WRITTEN.fullmatch(written):
                yield found
                continue
            word = words.normal(written.replace("I", "ı") if self.language == "tr" else written)
            if term := words.unaccented(self._stem(word)):
                yield words.Word(start, end, term, variant)
            # Stemmers need the accents that people often leave out, so both stems are kept.
            if (bare := words.unaccented(word)) != word and (other := self._stem(bare)) not in (term, ""):
                yield words.Word(start, end, other, variant=True)

    def _is_stop(self, written: str) -> bool:
        acronym = len(written) > 1 and written.isupper()
        return not acronym and words.normal(written) in self._stop_words

    def _stem(self, word: str) -> str:
        if self._stemmer is None or word.isdigit():
            return word
        if self.language == "ar":
            word = _ARABIC_AND.sub("", word)
        with self._stemming:
            return str(self._stemmer.stemWord(word))


def pairs(terms: Sequence[str]) -> list[str]:
    return [first + second for first, second in pairwise(terms)]


@cache
def analyser(language: str = "en", version: int = VERSION) -> Analyser:
    """The shared analyser for a language, given by code (`de`, `pt-BR`) or English name."""
    return Analyser(language, version)
