"""Slow calls here wait on events, so no result depends on the machine's speed."""

import threading

import pytest

from twinrank import calls, hedging
from twinrank.errors import BackendUnavailable


@pytest.fixture
def hang():
    released = threading.Event()
    yield lambda: released.wait(60)
    released.set()


def scripted(*steps):
    """A call that takes the next step each time, and a list of those left."""
    left = list(steps)

    def call():
        step = left.pop(0)
        if isinstance(step, Exception):
            raise step
        return step() if callable(step) else step

    return call, left


def warmed():
    read = hedging.Reader("service")
    for _ in range(10):
        read(lambda: None)
    return read


def test_a_passing_failure_is_retried_twice():
    reset = BackendUnavailable("service", "reset", retryable=True)
    assert hedging.Reader("service")(scripted(reset, reset, "answer")[0]) == "answer"
    call, left = scripted(reset, reset, reset, "answer")
    with pytest.raises(BackendUnavailable, match="reset"):
        hedging.Reader("service")(call)
    assert left == ["answer"]


def test_a_final_failure_is_not_retried():
    call, left = scripted(BackendUnavailable("service", "denied"), "answer")
    with pytest.raises(BackendUnavailable, match="denied"):
        hedging.Reader("service")(call)
    assert left == ["answer"]


def test_a_slow_read_is_sent_again_and_the_first_answer_wins(hang):
    assert warmed()(scripted(hang, "second")[0]) == "second"


def test_a_hung_read_ends_as_a_timeout(hang):
    with calls.deadline(0.05), pytest.raises(BackendUnavailable) as failure:
        hedging.Reader("service")(hang)
    assert failure.value.timeout


def test_no_call_is_made_once_the_deadline_has_passed():
    call, left = scripted("answer")
    with calls.deadline(-1), pytest.raises(BackendUnavailable):
        hedging.Reader("service")(call)
    assert left == ["answer"]


def test_hedges_stay_within_their_budget(hang):
    read, made = warmed(), []
    for _ in range(30):
        with calls.deadline(0.02), pytest.raises(BackendUnavailable):
            read(lambda: (made.append(1), hang()))
    assert len(made) <= 30 + hedging.HEDGE_BURST + 30 * hedging.HEDGE_SHARE


def test_a_dead_service_is_not_waited_for_and_counts_again_when_it_answers(hang):
    read = hedging.Reader("service")
    for _ in range(hedging.TIMEOUTS_TO_SUSPECT):
        with calls.deadline(0.01), pytest.raises(BackendUnavailable):
            read(hang)
    with calls.deadline(3600), pytest.raises(BackendUnavailable):
        read(hang)  # with its full time, this would return when the hang ends
    assert read(lambda: "back") == "back"


def test_a_deadline_reaches_the_attempt_and_can_only_be_shortened():
    with calls.deadline(30), calls.deadline(3600):
        assert hedging.Reader("service")(calls.time_left) <= 30
