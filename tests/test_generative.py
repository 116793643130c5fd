"""Runs that are scored by likelihood, and samples from models with several modes. Rows have 12 columns throughout."""

import dataclasses
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import all_states, patterns, planted, random_rbm, visible_distribution
from scipy import stats
from scipy.spatial.distance import cdist

import rbm_jax
from rbm_jax import rbm
from rbm_jax.maths import fidelity, independent
from rbm_jax.maths.layout import Layout
from rbm_jax.maths.rows import Rows
from rbm_jax.maths.scores import Likelihood
from rbm_jax.models import density, generative
from rbm_jax.search.question import Question
from rbm_jax.training.streams import stream_key

KEY = stream_key(0, 0)


def two_modes(strength, tilt):
    """All on, or all off, with nothing in between. `tilt` is the log-odds of the first."""
    weights = np.full((12, 3), strength, np.float32)
    return rbm.RBMParams(weights, -weights.sum(1) / 2, tilt / 3 - weights.sum(0) / 2)


def test_samples_get_the_shares_of_modes_that_gibbs_chains_cannot_cross():
    params, known = two_modes(6.0, 1.5), generative.Survey(landmarks=np.float32([[0, 0, 0]] * 9 + [[1, 1, 1]]))
    samples, warnings = generative.sample(params, known, 4000, seed=0, steps=400)
    np.testing.assert_allclose(samples.mean(0), visible_distribution(params) @ all_states(12), atol=0.025)
    assert not warnings


def test_the_mixing_check_fires_on_chains_that_are_stuck():
    """Every landmark is in the wrong mode, and there are too few steps to jump out of it."""
    params, known = two_modes(6.0, 3.0), generative.Survey(landmarks=np.zeros((1, 3), np.float32))
    _, (warning,) = generative.sample(params, known, 1000, seed=0, steps=40)
    assert "have not mixed" in warning and "--gibbs_steps" in warning


def test_the_mixing_check_fires_on_populations_that_agree_but_never_move():
    chains = np.float32(np.arange(200)[:, None] % 2 * np.ones(12))
    mixing = generative.sampling.check(two_modes(6.0, 0.0), [chains[:, :3]] * 2, chains, chains)
    assert mixing.agrees and "stay where they began" in generative.mixing_warnings(mixing)[0]


@pytest.mark.slow
def test_a_bridge_from_a_narrower_model_gives_the_wider_ones_log_z():
    wide, data = random_rbm(12, 8), np.resize(patterns()[0], (1000, 12))
    narrow = wide.replace(weights=0.9 * wide.weights[:, :6], hidden_bias=wide.hidden_bias[:6])
    found = density.bridged_log_z(narrow, density.exact_log_z(narrow), wide, KEY, data, 200)
    exact = float(rbm_jax.likelihood.exact_log_z(wide))
    assert abs(found["log_z"] - exact) < found["error"] < 0.2
    assert abs(found["reverse_log_z"] - exact) < found["reverse_error"] < 0.2


def test_a_survey_comes_back_from_its_arrays():
    estimate = {"log_z": 1.5, "error": 0.1, "reverse_log_z": 2.5, "reverse_error": 0.2}
    known = generative.survey(random_rbm(12, 3), Rows(patterns()[0], np.arange(300)), estimate)
    arrays = known.to_arrays()
    back = generative.Survey.from_arrays(lambda name, *shape: arrays[name], arrays, 3)
    assert back.log_z == estimate and (back.landmarks == known.landmarks).all()
    assert "disagree" in generative.log_prob(random_rbm(12, 3), back, patterns()[0])[1][0]


def test_independent_columns_match_scipy_with_weights_and_holes():
    table = np.float32([[1, 0.5, 1, 0, 0], [0, -1, 0, 1, 0], [1, np.nan, 1, 0, 0], [np.nan, 2, *[np.nan] * 3]])
    rows = Rows(table, np.arange(4), weights=np.float32([2, 1, 1, 4]), layout=Layout(1, 1, (3,), True))
    mean = np.average([0.5, -1, 2], weights=[2, 1, 4])
    normal = stats.norm(mean, np.average((np.array([0.5, -1, 2]) - mean) ** 2, weights=[2, 1, 4]) ** 0.5)
    # With a mean weight of 1, the known rows count 1, 0.5 and 0.5, and each state has one more.
    expected = np.log([2.5 / 4 * 2.5 / 5, 1.5 / 4 * 1.5 / 5, 2.5 / 4 * 2.5 / 5, 1])
    expected += np.nan_to_num(normal.logpdf(table[:, 1]))
    np.testing.assert_allclose(independent.log_likelihood(rows, rows), expected, atol=1e-5)


def test_fidelity_finds_copies_and_leaves_out_pairs_within_a_column():
    rng = np.random.default_rng(0)
    codes, layout = rng.integers(3, size=(3, 40, 6)), Layout(levels=(3,) * 6)
    codes[0, :10] = codes[2, :10]
    samples, real, train = np.eye(3, dtype=np.float32)[codes].reshape(3, 40, 18)
    found = fidelity.compare(samples, real, None, train, layout)
    np.testing.assert_allclose(found.distances[1], 6 * cdist(codes[0], codes[2], "hamming").min(1), atol=1e-5)
    apart = np.arange(18)[:, None] // 3 < np.arange(18) // 3
    np.testing.assert_allclose(found.covariances[0], np.cov(real.T, ddof=0)[apart], atol=1e-6)
    assert (
        found.summary()["copies"]
        >= 0.25
        > fidelity.compare(samples, train, None, train, layout).summary()["real_copies"]
    )


def test_pruning_drops_idle_and_repeated_units_first():
    inputs, params = patterns()[0], random_rbm(12, 5)
    params.weights[:, 1], params.weights[:, 3], params.hidden_bias[3] = 0, params.weights[:, 0], params.hidden_bias[0]
    data = rbm_jax.DataSummary(inputs.mean(0), inputs.var(0), 0.0, 1.0, 0, False, 100)
    assert set(rbm_jax.RBM().prune(params, 3, inputs, data)[1]) in ({0, 2, 4}, {2, 3, 4})


def test_choose_finds_four_patterns_in_few_units_and_shows_independent_columns():
    rows = patterns(3000, noise=0.05)[0].astype(int)
    result = rbm_jax.choose(rows[:2500], test=rows[2500:], max_width=8, updates=500)
    on = (rows[:2500].sum(0) + 1) / 2502
    baseline = stats.bernoulli(on).logpmf(rows[2500:]).sum(1).mean()
    assert result.record["references"]["independent"] == pytest.approx(baseline, abs=1e-4)
    exact = np.log(visible_distribution(jax.device_get(result.model.params)))[rows[2500:] @ 2 ** np.arange(12)[::-1]]
    assert result.test_score == pytest.approx(exact.mean(), abs=1e-3) and result.test_score > baseline + 2
    assert 2 <= result.selected_width <= 4 and "Independent columns score" in str(result)


@pytest.mark.slow
def test_train_tunes_its_decay_and_warns_of_a_decay_that_over_fits():
    noise = np.random.default_rng(0).random((400, 12)) < 0.5
    rows = {"inputs": noise[:125], "test": noise[125:], "width": 32}
    careless = rbm_jax.train(**rows, weight_decay=0.0, updates=2000)
    assert "likelihood falls with training" in str(careless) and "worse than none" in " ".join(
        careless.record["warnings"]
    )
    tuned = rbm_jax.train(**rows)
    assert tuned.test_score > tuned.record["references"]["independent"] - 0.05 > careless.test_score + 1


@pytest.mark.slow
def test_annealing_that_is_too_short_is_never_shown_as_settled():
    rows = planted(16, 100, 1200)
    result = rbm_jax.train(rows[:1000], test=rows[1000:], width=24, updates=1000, ais_steps=10)
    assert "estimates of log Z disagree at 24 units" in result.record["warnings"][-1]
    assert "that figure is not settled" in " ".join(str(result).split()) and not result.record["log_z"]["settled"]


@pytest.mark.parametrize(("gain", "expected"), [(100, 0.5), (20, 0.2), (1, 0.1)])
def test_the_default_tolerance_narrows_to_a_hundredth_of_the_gain_over_independent_columns(gain, expected):
    question = Question(Likelihood(), 0.5, narrows=True, trivial=np.full(10, -100.0))
    rungs = [SimpleNamespace(score=-100.0), SimpleNamespace(score=gain - 100.0)]
    assert question.tolerance_for(rungs) == pytest.approx(expected)
    assert dataclasses.replace(question, narrows=False).tolerance_for(rungs) == 0.5
