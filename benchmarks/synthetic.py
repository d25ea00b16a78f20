"""A made-up corpus of any size: words by Zipf's law, and vectors in clusters, as real ones lie."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import islice, product

import numpy as np

from twinrank.models import Document

DIMENSION = 384
WORDS_IN_A_CHUNK = 150  # about 1 KB
_COMMON = "the of and to a in is for that with on as by are it be this from or at"
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]


class Corpus:
    def __init__(self, size: int) -> None:
        self._random = np.random.default_rng(size)
        made_up = ("".join(parts) * (1 + n % 2) for n, parts in enumerate(product(_SYLLABLES, repeat=3)))
        self._words = np.array([*_COMMON.split(), *islice(made_up, 0, None, 3)], object)
        shares = 1 / np.arange(1, len(self._words) + 1)
        self._shares = np.cumsum(shares / shares.sum())
        self._centres = self._random.standard_normal((100, DIMENSION), np.float32)
        self.documents = [
            Document(
                f"doc{n}", self._text(WORDS_IN_A_CHUNK), self._text(4), "synthetic", {"tenant": f"t{n % 10}"}
            )
            for n in range(size)
        ]

    def vectors(self, count: int) -> np.ndarray:
        vectors = self._random.standard_normal((count, DIMENSION), np.float32)
        vectors += self._centres[self._random.integers(len(self._centres), size=count)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def queries(self, count: int, words: int) -> list[str]:
        """Each is a run of words from some chunk."""
        chosen = self._random.integers(len(self.documents), size=count)
        return [" ".join(self.documents[n].text.split()[:words]) for n in chosen]

    def _text(self, words: int) -> str:
        return " ".join(self._words[np.searchsorted(self._shares[:-1], self._random.random(words))])


def percentiles(search: Callable[..., object], inputs: Sequence[tuple]) -> tuple[float, float]:
    """Milliseconds at p50 and p95. Each input is used once, and the first tenth only warms up."""
    times = []
    for arguments in inputs:
        start = time.perf_counter()
        search(*arguments)
        times.append((time.perf_counter() - start) * 1000)
    cuts = statistics.quantiles(times[len(times) // 10 :], n=20)
    return cuts[9], cuts[18]
