import math

import numpy as np
import pytest

from noctule.edge.inference._guard import Guard
from noctule.edge.inference.guard import Fallback, GuardHealth


def make_guard(**keywords):
    return Guard([0, -1], [1, 8], **keywords)


def trust_over(guard, model_sigma, count, seed=0):
    """Both estimates miss each measurement by its noise and by their own error."""
    noise, model, classical = np.random.default_rng(seed).normal(size=(3, count))
    trust = []
    for model_error, classical_error in zip(noise + model_sigma * model, noise + classical, strict=True):
        guard.compare(model_error**2, classical_error**2)
        trust.append(guard.trusted)
    return np.array(trust)


@pytest.mark.parametrize(
    ("row", "inside"),
    [([1.19, -1.9], True), ([1.21, 0], False), ([0, -2.1], False), ([math.nan, 0], False), ([0, math.inf], False)],
)
def test_every_row_must_lie_within_the_training_range_and_its_margin(row, inside):
    assert make_guard().in_range(np.array([[0, 0], row], np.float32)) == inside


def test_shapes_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="2 features"):
        make_guard().in_range(np.zeros((1, 3), np.float32))
    with pytest.raises(ValueError, match="each feature"):
        Guard([0], [1, 2])


def test_a_model_loses_trust_while_it_is_worse_and_regains_it():
    guard = make_guard()
    assert not trust_over(guard, 3.0, 500)[50:].any()
    assert trust_over(guard, 0.2, 1500)[800:].all()


def test_an_untrusted_model_must_first_prove_itself():
    guard = make_guard(trusted=False)
    guard.compare(0.9, 1.0)
    assert not guard.trusted
    assert trust_over(guard, 0.2, 500)[300:].all()


def test_trust_in_a_model_that_is_no_different_does_not_flicker():
    assert np.count_nonzero(np.diff(trust_over(make_guard(), 1.0, 10_000))) < 40


def test_one_outlier_does_not_decide_but_a_broken_model_falls_back():
    guard = make_guard()
    trust_over(guard, 0.2, 300)
    for errors in [(1e30, 1), (0, 0), (1, math.nan)]:
        guard.compare(*errors)
    assert guard.trusted
    for _ in range(100):
        guard.compare(math.nan, 1)
    assert not guard.trusted


def test_its_health_counts_each_output_and_says_why_the_latest_fell_back():
    guard = make_guard()
    assert guard.health == GuardHealth()
    assert guard.accept(True) and not guard.accept(False)
    assert guard.health == GuardHealth(1, 1, 0, Fallback.OUT_OF_DISTRIBUTION)
    trust_over(guard, 3.0, 100)
    assert not guard.accept(True)
    assert guard.health == GuardHealth(1, 1, 1, Fallback.LESS_ACCURATE)
