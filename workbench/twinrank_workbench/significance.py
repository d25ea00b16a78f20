"""Whether one system beats another on the same queries, or the difference is noise."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from statistics import fmean

from twinrank.models import Json

ALPHA = 0.05
TIE = 1e-9


@dataclass(frozen=True, slots=True)
class Difference:
    """The mean of (ours - theirs), its 95% interval, and the two-sided p-value."""

    mean: float
    low: float
    high: float
    p: float
    wins: int
    losses: int
    ties: int

    @property
    def significant(self) -> bool:
        return self.p < ALPHA

    def to_json(self) -> Json:
        return {**asdict(self), "significant": self.significant}


def compare(ours: Mapping[str, float], theirs: Mapping[str, float]) -> Difference:
    """Student's paired t-test over the queries that both scored, for a metric from 0 to 1."""
    gaps = [value - theirs[query] for query, value in ours.items() if query in theirs]
    wins, losses = sum(gap > TIE for gap in gaps), sum(gap < -TIE for gap in gaps)
    counts = wins, losses, len(gaps) - wins - losses
    mean = fmean(gaps) if gaps else 0.0
    if len(gaps) < 2:
        return Difference(mean, -1.0, 1.0, 1.0, *counts)
    if max(gaps) - min(gaps) <= TIE:
        # With no variance t is undefined. The sign test still applies: all gaps fell on one side.
        p = min(1.0, 2 * 0.5 ** (wins + losses))
        low, high = (mean, mean) if p < ALPHA or not wins + losses else (-1.0, 1.0)
        return Difference(mean, low, high, p, *counts)
    from scipy.stats import ttest_1samp

    test = ttest_1samp(gaps, 0)
    low, high = map(float, test.confidence_interval(1 - ALPHA))
    return Difference(mean, max(low, -1.0), min(high, 1.0), float(test.pvalue), *counts)
