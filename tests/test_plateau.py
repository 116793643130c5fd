import numpy as np
import pytest

from rbm_jax.search.curve import paper_rule_fires, standard_error, trade_off
from rbm_jax.search.growth import ladder
from rbm_jax.search.plateau import judge

TOLERANCE = 0.005


SHORTFALLS = {
    "exponential": lambda widths, rng: np.exp(-((widths / rng.uniform(2, 20)) ** rng.uniform(0.8, 1.3))),
    "power law": lambda widths, rng: 1 / (1 + (widths / rng.uniform(2, 8)) ** rng.uniform(2, 3)),
}


def simulate(rng, num_rows, shortfall):
    """Runs the rule on a saturating curve. Returns the answer's true gap to the plateau, and two widths.

    As in real runs, models agree on most rows, a few percent of rows flip, and each seed has its own luck.
    """
    plateau, widths = rng.uniform(0.8, 0.98), ladder(512)
    truth = plateau - (plateau - 0.1) * shortfall(np.array(widths), rng)
    difficulty = rng.logistic(size=num_rows)
    seen = []
    for count, accuracy in enumerate(truth, 1):
        lucky = np.clip(accuracy + rng.normal(0, 0.001, (3, 1)), 0.01, 0.995)
        wobble = rng.normal(0, 0.15, num_rows) + rng.normal(0, 0.2, (3, num_rows))
        seen.append((difficulty + wobble < np.log(lucky / (1 - lucky))).astype(float))
        verdict = judge(widths[:count], seen, TOLERANCE, 2 / num_rows)
        if verdict.levelled:
            break
    ideal = widths[np.argmax(plateau - truth <= TOLERANCE)]
    return plateau - truth[widths.index(verdict.width)], verdict.width, ideal


@pytest.mark.parametrize("shape", SHORTFALLS)
@pytest.mark.parametrize("num_rows", [2000, 5000])
def test_the_answer_is_within_tolerance_nine_times_in_ten_and_is_not_wasteful(num_rows, shape):
    rng = np.random.default_rng(0)
    gaps, answers, ideals = np.array([simulate(rng, num_rows, SHORTFALLS[shape]) for _ in range(200)]).T
    print(f"within tolerance: {np.mean(gaps <= TOLERANCE)}, at most twice the ideal: {np.mean(answers <= 2 * ideals)}")
    assert np.mean(gaps <= TOLERANCE) >= 0.9
    assert np.mean(answers <= 2 * ideals) >= 0.9


def exact_curve(scores, num_rows=10_000):
    return [(np.arange(num_rows) < score * num_rows).astype(float)[None] for score in scores]


def test_a_clean_curve_gives_the_smallest_width_within_tolerance():
    verdict = judge([4, 8, 16, 32, 64], exact_curve([0.5, 0.89, 0.898, 0.9, 0.9]), TOLERANCE, 0)
    assert (verdict.width, verdict.levelled) == (16, True)
    assert verdict.plateau == pytest.approx(0.9)


def test_a_rising_curve_has_not_levelled():
    verdict = judge([4, 8, 16, 32], exact_curve([0.5, 0.6, 0.7, 0.8]), TOLERANCE, 0)
    assert (verdict.width, verdict.levelled) == (32, False)


def test_chance_at_the_first_few_widths_is_not_a_plateau():
    assert not judge([2, 4, 8], exact_curve([0.5, 0.5, 0.5]), TOLERANCE, 0).levelled


def test_a_curve_that_falls_again_is_judged_by_its_peak():
    verdict = judge([4, 8, 16, 32], exact_curve([0.7, 0.9, 0.85, 0.8]), TOLERANCE, 0)
    assert (verdict.width, verdict.levelled, verdict.alike) == (8, True, (8, 8))


def test_standard_error_matches_the_spread_of_repeated_experiments():
    rng = np.random.default_rng(0)
    runs = [rng.normal(0, 1, 400) + rng.normal(0, 0.1, (5, 1)) for _ in range(500)]
    assert np.mean([standard_error(run) for run in runs]) == pytest.approx(np.std([r.mean() for r in runs]), rel=0.1)


def test_m_starts_from_chance_with_no_parameters():
    assert trade_off([0.3, 0.5], [785, 1570], 0.1) == pytest.approx([0.2 / 785, 0.2 / 785])
    assert trade_off([-3.0, -2.0], [10, 20], None) == [None, 0.1]


def test_the_papers_rule_needs_a_gain_that_is_positive_and_small():
    assert [paper_rule_fires(m, 2.5e-6) for m in (None, -1e-6, 0.0, 1e-6, 2.5e-6)] == [False, False, False, True, False]


def test_the_ladder_ends_at_the_maximum_width():
    assert ladder(100) == [2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 100]
    assert ladder(1) == [1]
