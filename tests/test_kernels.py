"""The pure kernels under a caller's own transformations, and the planner that stacks them."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import patterns

import rbm_jax
from rbm_jax import kernels
from rbm_jax.maths.padding import capacity_for
from rbm_jax.training.planner import LAUNCH_COST, plan

INPUTS, LABELS = patterns()
ROWS = kernels.minibatches(INPUTS, LABELS, epochs=2)


@dataclasses.dataclass(frozen=True)
class Autoencoder(rbm_jax.Model):
    """All that a model must supply."""

    def init(self, key, capacity, data):
        return 0.1 * jax.random.normal(key, (capacity, data.num_features))

    def outputs(self, params, inputs):
        return jnp.tanh(inputs @ params.T)

    def loss(self, params, batch, mask, key):
        return batch.weights @ (((mask * self.outputs(params, batch.inputs)) @ params - batch.inputs) ** 2).sum(1)


@pytest.mark.parametrize("model", [rbm_jax.RBM(), Autoencoder()], ids=["rbm", "own"])
def test_traced_widths_seeds_numbers_and_steps_give_what_single_steps_do(model):
    def fit_one(width, seed, rate, decay, steps):
        member = kernels.init(model, seed, 16, 2, ROWS.data)
        return kernels.fit(
            model, kernels.widen(model, member, width, ROWS.data), ROWS, kernels.Hyper(rate, decay), steps
        )

    cases = [(3, 0, 0.01, 0.0, 4), (16, 7, 0.05, 0.1, 9)]
    stack, info = jax.jit(jax.vmap(fit_one))(*map(np.array, zip(*cases, strict=True)))
    step = jax.jit(kernels.step, static_argnums=0)
    assert info.sound.all() and stack.step.tolist() == [4, 9]
    for number, (width, seed, rate, decay, steps) in enumerate(cases):
        member = kernels.widen(model, kernels.init(model, seed, 16, 2, ROWS.data), width, ROWS.data)
        for count in range(steps):
            member, _ = step(model, member, ROWS.batch(count), kernels.Hyper(rate, decay, steps))
        for ours, theirs in zip(*map(jax.tree.leaves, (stack.params, member.params)), strict=True):
            np.testing.assert_allclose(ours[number], theirs, atol=1e-5)


def test_the_kernels_name_a_mistake():
    with pytest.raises(rbm_jax.Error, match="capacity of 16, not 17"):
        kernels.init(rbm_jax.RBM(), 0, 16, 17, ROWS.data)
    with pytest.raises(rbm_jax.Error, match="class number from 0"):
        kernels.minibatches(INPUTS, LABELS - 1, epochs=1)


def planned(widths, devices):
    return plan([capacity_for(width) for width in widths], LAUNCH_COST, devices)


def test_the_default_widths_make_one_stack_and_the_gpu_preset_a_handful_that_fill_the_devices():
    assert len(planned([8, 16, 24, 32, 48, 64, 96, 128], 1)) == 1
    preset = [16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024] * 8
    assert 2 <= len(planned(preset, 1)) <= 5
    stacks = planned(preset, 8)
    assert len(stacks) <= 12 and {stack.device for stack in stacks} == set(range(8))


@pytest.mark.parametrize("seed", range(10))
def test_a_plan_holds_every_model_once_and_no_cut_of_the_sorted_widths_is_cheaper(seed):
    rng = np.random.default_rng(seed)
    widths = np.sort(np.exp(rng.uniform(0, 8, 8)).astype(int))
    for devices in (1, 3):
        stacks = planned(widths, devices)
        assert sorted(number for stack in stacks for number in stack.numbers) == list(range(8))
        assert all(stack.capacity >= widths[list(stack.numbers)].max() for stack in stacks)

    def cost(groups):
        return sum(LAUNCH_COST + len(group) * capacity_for(max(group)) for group in groups)

    cuts = (np.flatnonzero(marks) + 1 for marks in itertools.product((0, 1), repeat=7))
    assert cost(widths[list(s.numbers)] for s in planned(widths, 1)) == min(cost(np.split(widths, c)) for c in cuts)
