import pytest

from twinrank_workbench.significance import compare


def gaps(*values):
    return compare(dict(enumerate(values)), dict.fromkeys(range(len(values)), 0.0))


def test_the_interval_and_p_value_are_those_of_a_paired_t_test():
    # Mean 0.3, standard error sqrt(0.025 / 5), and t = 2.776 for 95% with 4 degrees of freedom.
    found = gaps(0.1, 0.2, 0.3, 0.4, 0.5)
    margin = 2.776 * (0.025 / 5) ** 0.5
    assert (found.low, found.mean, found.high) == pytest.approx((0.3 - margin, 0.3, 0.3 + margin), abs=1e-3)
    assert found.p == pytest.approx(0.0132, abs=1e-4)
    assert found.significant


def test_only_queries_that_both_scored_are_paired():
    found = compare({"a": 1, "b": 0, "c": 0.5, "d": 1}, {"a": 0, "b": 1, "c": 0.5, "e": 0})
    assert (found.mean, found.wins, found.losses, found.ties, found.significant) == (0, 1, 1, 1, False)


@pytest.mark.parametrize(
    ("values", "p"), [((), 1), ((1,), 1), ((0,) * 20, 1), ((-1, -1), 2 / 2**2), ((-1,) * 10, 2 / 2**10)]
)
def test_without_variance_the_sign_test_decides(values, p):
    found = gaps(*values)
    assert found.p == p
    assert found.significant == (not found.low <= 0 <= found.high)
