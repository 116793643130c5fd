import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    all_states,
    log_joint,
    random_rbm,
    total_variation,
    trained,
    trainer_and_split,
    untrained,
    visible_distribution,
)
from scipy.special import expit, logsumexp

from rbm_jax import rbm
from rbm_jax.maths.jumps import jumping_step
from rbm_jax.models.rbm import RBM
from rbm_jax.models.recipes import recipe_values
from rbm_jax.training.streams import UPDATES, stream_key

KEY = jax.random.key(0)
BATCH = np.random.default_rng(0).random((7, 4), np.float32)


def assert_close(one, other, atol=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol), one, other)


@pytest.mark.parametrize("seed", range(5))
def test_energies_and_conditionals_match_enumeration(seed):
    params, v, h = random_rbm(4, 3, seed), all_states(4), all_states(3)
    joint = log_joint(params)
    assert_close(-rbm.energy(params, v[:, None], h[None]), joint)
    assert_close(-rbm.free_energy(params, v), logsumexp(joint, axis=1))
    assert_close(rbm.hidden_probs(params, v), np.exp(joint - logsumexp(joint, 1, keepdims=True)) @ h)
    assert_close(rbm.visible_probs(params, h), np.exp(joint - logsumexp(joint, 0)).T @ v)


def test_gibbs_chains_reach_the_enumerated_distribution():
    params = random_rbm(4, 3)
    samples = rbm.gibbs_chain(params, KEY, np.zeros((20_000, 4)), 50)
    assert total_variation(samples, visible_distribution(params)) < 0.02


def test_jumps_reach_the_enumerated_distribution_where_gibbs_chains_stick():
    weights = np.full((5, 3), 6.0, np.float32)
    params = rbm.RBMParams(weights, 0.2 - weights.sum(1) / 2, -weights.sum(0) / 2)
    stuck, data = jnp.zeros((20_000, 5)), jnp.array(all_states(5)[[0, 0, 0, 5, 31]])
    step = jax.jit(lambda n, chains: jumping_step(params, jax.random.fold_in(KEY, n), chains, data, jnp.ones(3)))
    assert total_variation(jax.lax.fori_loop(0, 160, step, stuck), visible_distribution(params)) < 0.02
    assert total_variation(rbm.gibbs_chain(params, KEY, stuck, 160), visible_distribution(params)) > 0.5


@pytest.mark.parametrize("steps", [1, 3])
def test_cd_gradient_is_autodiff_of_the_free_energy_difference(steps):
    params = random_rbm(4, 3)
    negative = rbm.reconstruct(params, KEY, BATCH, steps)
    expected = jax.grad(lambda p: (rbm.free_energy(p, BATCH) - rbm.free_energy(p, negative)).mean())(params)
    assert_close(rbm.cd_gradient(params, KEY, BATCH, steps), expected)


def test_centred_weighted_gradient_is_autodiff_through_the_change_of_variables():
    centred, negative = random_rbm(4, 3), BATCH[::-1] ** 2
    offsets, weights = (BATCH.mean(0), np.full(3, 0.5)), np.array([0.2] * 5 + [0, 0])

    def gap(params):
        standard = rbm.uncentre(params, *offsets)
        return weights @ (rbm.free_energy(standard, BATCH) - rbm.free_energy(standard, negative))

    found = rbm.contrast_gradient(rbm.uncentre(centred, *offsets), BATCH, negative, None, weights, offsets)
    assert_close(found, jax.grad(gap)(centred))


def test_masked_units_act_as_if_absent_whatever_they_hold():
    padded, mask = random_rbm(4, 8), (np.arange(8) < 3).astype(np.float32)

    def cut(params):
        return rbm.RBMParams(params.weights[:, :3], params.visible_bias, params.hidden_bias[:3])

    assert_close(rbm.free_energy(padded, BATCH, mask), rbm.free_energy(cut(padded), BATCH))
    assert_close(rbm.gibbs_chain(padded, KEY, BATCH, 5, mask), rbm.gibbs_chain(cut(padded), KEY, BATCH, 5))
    gradient = rbm.cd_gradient(padded, KEY, BATCH, 2, mask)
    assert_close(cut(gradient), rbm.cd_gradient(cut(padded), KEY, BATCH, 2))
    assert not gradient.weights[:, 3:].any()


def test_functions_compose_with_jit_vmap_and_grad():
    models = [random_rbm(4, 3, seed) for seed in range(3)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *models)
    gradients = jax.jit(jax.vmap(lambda params: rbm.cd_gradient(params, KEY, BATCH)))(stacked)
    assert_close(jax.tree.map(lambda leaf: leaf[2], gradients), rbm.cd_gradient(models[2], KEY, BATCH))
    second_order = jax.grad(lambda params: rbm.cd_gradient(params, KEY, BATCH).weights.sum())(models[0])
    assert np.abs(second_order.weights).sum() > 0


def test_fill_in_gives_the_enumerated_conditional_mean():
    params, states = random_rbm(4, 3), all_states(4)
    posterior = visible_distribution(params) * (states[:, 0] == 1) * (states[:, 2] == 0)
    filled = rbm.fill_in(params, KEY, np.tile([1, np.nan, 0, np.nan], (500, 1)))
    assert_close(filled.mean(0), posterior @ states / posterior.sum(), atol=0.01)


def test_the_papers_recipe_is_hintons_update_rule():
    """A float64 loop with the trainer's own noise, past the change of momentum at epoch 5."""
    values = recipe_values("paper", "rbm", "accuracy", "train") | {"epochs": 8}
    model = RBM(centred=False, init_std=0.001, features_from="probabilities")
    inputs = np.tile(BATCH[:1], (7, 1))  # Equal rows make the order irrelevant.
    trainer, split = trainer_and_split(model, inputs, None, **values)
    start = untrained(model, split, 3)
    assert 0.0005 < start.weights.std() < 0.002 and not start.visible_bias.any()
    w, a, b = (leaf.astype(np.float64) for leaf in jax.tree.leaves(start))
    dw = da = db = 0
    for epoch in range(8):
        key = jax.random.fold_in(jax.random.fold_in(stream_key(0, UPDATES), 3), epoch)
        hidden = expit(inputs @ w + b)
        negative = expit((hidden > np.asarray(jax.random.uniform(jax.random.fold_in(key, 0), (3, 7))).T) @ w.T + a)
        hidden_again, momentum = expit(negative @ w + b), 0.5 if epoch < 5 else 0.9
        dw = momentum * dw + 0.1 * ((inputs.T @ hidden - negative.T @ hidden_again) / 7 - 2e-4 * w)
        da = momentum * da + 0.1 * (inputs - negative).mean(0)
        db = momentum * db + 0.1 * (hidden - hidden_again).mean(0)
        w, a, b = w + dw, a + da, b + db
    assert_close(trained(trainer, split, [3], [0])[0], rbm.RBMParams(w, a, b), atol=1e-6)
