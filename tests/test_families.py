"""Each family of visible unit, and a mix of them, against sums over a grid of every visible and hidden state."""

import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from helpers import all_states
from scipy.special import logsumexp

from rbm_jax import Batch, DataSummary, likelihood, rbm
from rbm_jax.maths import families
from rbm_jax.maths.layout import Layout
from rbm_jax.models import density, generative
from rbm_jax.models.rbm import RBM
from rbm_jax.training.streams import stream_key

KEY = stream_key(0, 0)
WIDTH, STEP = 3, 0.25
LAYOUTS = {
    "bernoulli": Layout(4),
    "categorical": Layout(levels=(3, 3)),
    "gaussian": Layout(gaussian=2),
    "mixed": Layout(1, 1, (2, 4)),
}
# Each layout compiles afresh, and the mixed one has every family in it.
every_family = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "mixed")) for name in LAYOUTS]
)


@dataclasses.dataclass
class Grid:
    """Gaussian columns take evenly spaced values, on which the trapezium rule is exact to rounding."""

    layout: Layout
    params: rbm.RBMParams
    states: np.ndarray

    def log_weights(self, params):
        w, a, b = (np.asarray(leaf, np.float64) for leaf in jax.tree.leaves(params)[:3])
        v, h = self.states, all_states(len(b))
        squares = (v[:, self.layout.gaussians] / np.exp(np.float64(getattr(params, "log_scale", 0)))) ** 2
        return v @ a - squares.sum(1) / 2 + logsumexp(h @ b + v @ w @ h.T, axis=1)

    def log_z(self, params):
        return logsumexp(self.log_weights(params)) + self.layout.gaussian * np.log(STEP)

    def matches(self, row):
        return ((self.states == row) | np.isnan(row)).all(1)

    def log_prob(self, params, rows):
        summed = np.isnan(rows[:, self.layout.gaussians]).sum(1) * np.log(STEP)
        weights = self.log_weights(params)
        return np.array([logsumexp(weights[self.matches(row)]) for row in rows]) + summed - self.log_z(params)

    @property
    def probs(self):
        return np.exp(self.log_weights(self.params) - logsumexp(self.log_weights(self.params)))

    def draw(self, count, holes=0.0):
        rng = np.random.default_rng(1)
        rows = self.states[rng.choice(len(self.states), count, p=self.probs)].astype(np.float32)
        hidden = rng.random((count, len(self.layout.starts))) < holes
        rows[np.repeat(hidden, np.diff([*self.layout.starts, self.layout.size]), 1)] = np.nan
        return rows


@functools.cache
def grid(name, width=WIDTH):
    layout, rng = LAYOUTS[name], np.random.default_rng(0)
    shapes = (layout.size, width), layout.size, width
    arrays = [rng.normal(0, 1.5 / width**0.5, shape).astype(np.float32) for shape in shapes]
    log_scale = rng.uniform(-0.7, -0.2, layout.gaussian).astype(np.float32)
    params = rbm.RBMParams(*arrays) if name == "bernoulli" else rbm.MixedParams(*arrays, log_scale, layout)
    cells = [np.c_[[0.0, 1.0]]] * layout.bernoulli + [np.c_[np.arange(-8, 8, STEP)]] * layout.gaussian
    states = itertools.product(*cells, *map(np.eye, layout.levels))
    return Grid(layout, params, np.array([np.concatenate(state) for state in states]))


@every_family
def test_probabilities_sum_to_one_and_holes_are_summed_out(name):
    model = grid(name)
    found, warnings = generative.log_prob(model.params, generative.Survey(), model.states.astype(np.float32))
    assert np.exp(found).sum() * STEP**model.layout.gaussian == pytest.approx(1, abs=1e-4) and not warnings
    rows = model.draw(20, holes=0.4)
    found, _ = generative.log_prob(model.params, generative.Survey(), rows)
    np.testing.assert_allclose(found, model.log_prob(model.params, rows), atol=1e-4)


@pytest.mark.slow
def test_annealing_sums_out_the_holes_of_a_wide_model():
    model = grid("mixed", 13)
    rows = model.draw(20, holes=0.4)
    found, _ = generative.log_prob(model.params, generative.Survey(), rows)
    assert np.abs(found - model.log_prob(model.params, rows)).max() < 0.15


@every_family
def test_annealing_a_padded_model_covers_the_exact_log_z(name):
    model = grid(name)
    found, exact = density.annealed_log_z(model.params, KEY, model.draw(1000), 200), model.log_z(model.params)
    assert abs(found["log_z"] - exact) < found["error"] < 0.1
    assert abs(found["reverse_log_z"] - exact) < found["reverse_error"] < 0.1


@every_family
def test_the_mean_gradient_is_that_of_the_weighted_likelihood_of_the_known_cells(name):
    """The model is padded with units that have weights, and is centred. Finite differences give the truth."""
    model, copies, trainer = grid(name), 4000, RBM(persistent=True, cd_steps=10)
    rows, weights = model.draw(5, holes=0.3), np.float32([0.4, 0.3, 0.2, 0.1, 0])
    layout = dataclasses.replace(model.layout, holes=True)
    data = DataSummary(model.draw(50).mean(0), np.ones(layout.size), 0.0, 1.0, 0, False, 5 * copies, layout)
    params = jax.tree.map(lambda leaf: leaf * 0.7, model.params)
    wide = params.replace(weights=np.tile(params.weights, 2), hidden_bias=np.tile(params.hidden_bias, 2))
    batch = Batch(np.tile(rows, (copies, 1)), None, np.tile(weights, copies) / copies, data)
    mask = np.float32(np.arange(2 * WIDTH) < WIDTH)
    found, _ = jax.jit(trainer.gradient)(wide, model.draw(5 * copies), batch, mask, KEY)
    assert not found.weights[:, WIDTH:].any() and not found.hidden_bias[WIDTH:].any()

    leaves, tree = jax.tree.flatten(params)
    for number, leaf in enumerate(leaves):
        for place in np.ndindex(leaf.shape):
            losses = []
            for change in (0.01, -0.01):
                moved = [one.astype(np.float64) for one in leaves]
                moved[number][place] += change
                losses.append(-weights @ model.log_prob(trainer.export(tree.unflatten(moved), data), rows))
            expected = (losses[0] - losses[1]) / 0.02
            assert np.asarray(jax.tree.leaves(found)[number])[place] == pytest.approx(expected, abs=0.03, rel=0.03)


@every_family
def test_samples_follow_the_distribution(name):
    model = grid(name)
    samples, warnings = generative.sample(
        density.padded(model.params, 4)[0], generative.Survey(), 20_000, seed=0, steps=40
    )
    mean = model.probs @ model.states
    covariance = (model.states - mean).T * model.probs @ (model.states - mean)
    np.testing.assert_allclose(samples.mean(0), mean, atol=0.025)
    np.testing.assert_allclose(np.cov(samples.T), covariance, atol=0.02, rtol=0.04)
    assert not warnings


def test_filling_in_gives_the_conditional_means():
    model = grid("mixed")
    rows = model.draw(12, holes=0.5)
    posteriors = np.array([model.probs * model.matches(row) for row in rows])
    known = generative.Survey(landmarks=all_states(WIDTH).astype(np.float32))
    filled = generative.fill_in(model.params, known, rows, seed=0, steps=2000)
    np.testing.assert_allclose(filled, posteriors @ model.states / posteriors.sum(1, keepdims=True), atol=0.04)
    np.testing.assert_array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])


def test_groups_of_very_different_sizes_are_sampled_in_their_proportions():
    levels = (2, 100, *[2] * 8, 1)
    layer, field = families.Layer(Layout(levels=levels)), np.random.default_rng(0).normal(size=sum(levels))
    assert len(layer.blocks) > 1
    expected = np.concatenate([np.exp(part - logsumexp(part)) for part in np.split(field, np.cumsum(levels)[:-1])])
    draw = jax.jit(lambda field: (layer.mean(field), layer.sample(KEY, field + np.zeros((20_000, 1))).mean(0)))
    mean, frequencies = draw(field)
    np.testing.assert_allclose(mean, expected, atol=1e-6)
    np.testing.assert_allclose(frequencies, expected, atol=0.012)


def test_the_public_exact_log_z_takes_any_family():
    model = grid("mixed")
    assert likelihood.exact_log_z(model.params) == pytest.approx(model.log_z(model.params), abs=1e-4)
