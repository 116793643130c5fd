import jax
import numpy as np
import pytest
from helpers import all_states, log_joint, random_rbm, visible_distribution
from scipy.special import logsumexp

from rbm_jax import Error, likelihood, rbm

KEY = jax.random.key(0)


@pytest.mark.parametrize(("visible", "hidden"), [(3, 7), (7, 3), (11, 11)])
def test_exact_log_z_matches_enumeration_of_both_layers(visible, hidden):
    params = random_rbm(visible, hidden)
    log_z = likelihood.exact_log_z(params)
    assert log_z == pytest.approx(logsumexp(log_joint(params)), abs=1e-4)
    probs = np.exp(likelihood.log_likelihood(params, all_states(visible), log_z))
    np.testing.assert_allclose(probs, visible_distribution(params), atol=1e-5)


def test_exact_log_z_refuses_two_large_layers():
    with pytest.raises(Error, match="annealed_log_z"):
        likelihood.exact_log_z(random_rbm(30, 21))


@pytest.mark.parametrize("seed", range(10))
def test_both_annealed_error_bars_cover_the_exact_value(seed):
    params = random_rbm(12, 8, seed)
    data = rbm.gibbs_chain(params, KEY, np.zeros((200, 12)), 100)
    estimate = likelihood.annealed_log_z(params, jax.random.key(seed), data, num_steps=300)
    exact = logsumexp(log_joint(params))
    assert abs(estimate.log_z - exact) < estimate.error < 0.2
    assert abs(estimate.reverse_log_z - exact) < estimate.reverse_error < 0.2


def test_pseudo_likelihood_averages_to_the_sum_of_conditionals():
    params, code = random_rbm(4, 3), 0b1010
    probs = visible_distribution(params)
    expected = sum(np.log(probs[code] / (probs[code] + probs[code ^ 1 << bit])) for bit in range(4))
    rows = np.tile(all_states(4)[code], (50_000, 1))
    assert likelihood.pseudo_log_likelihood(params, KEY, rows).mean() == pytest.approx(expected, rel=0.03)
