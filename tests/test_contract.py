"""What every model must do under the one trainer, sweep and growth loop."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from helpers import counting_compilations, patterns, trained, trainer_and_split

import rbm_jax
from rbm_jax.maths import padding
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.training import kernels
from rbm_jax.training.candidates import Candidate, pruned
from rbm_jax.training.population import fit_stack
from rbm_jax.training.shapes import hidden_axes

MODELS = {"rbm": RBM(), "persistent rbm": RBM(persistent=True), "mlp": MLP(), "deep mlp": MLP(2, (5,), "tanh")}
INPUTS, LABELS = patterns()


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(params=["rbm", "mlp"])
def kind(request):
    return request.param


def fit(model, widths, seeds, inputs=INPUTS, labels=LABELS, capacity_for=padding.capacity_for, **values):
    trainer, split = trainer_and_split(model, inputs, labels, **{"epochs": 2, "weight_decay": 0.01} | values)
    return trained(dataclasses.replace(trainer, capacity_for=capacity_for), split, widths, seeds)


def assert_close(one, other, atol):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=atol), one, other)


def test_widths_of_different_capacities_train_in_one_stack_as_they_do_alone_and_unpadded(model):
    trainer, split = trainer_and_split(model, INPUTS, LABELS, layout="vmap")
    assert [(stack.capacity, len(stack.numbers)) for stack in trainer.stacks(split, [40, 5, 5])] == [(48, 3)]
    # Counts of binary samples can cancel exactly, and Adam would blow up the rounding error that is left.
    rule = {"optimizer": "sgd", "learning_rate": 0.1} if getattr(model, "persistent", False) else {}
    stacked = fit(model, [40, 5, 5], [0, 0, 1], layout="vmap", **rule)
    assert_close(stacked[2], fit(model, [5], [1], capacity_for=None, **rule)[0], 1e-5)
    assert_close(stacked[1], fit(model, [5], [0], **rule)[0], 1e-5)


def test_the_seed_decides_the_result(model):
    first, again, other = fit(model, [5, 5, 5], [3, 3, 4])
    assert_close(first, again, 0)
    assert np.abs(jax.tree.leaves(first)[0] - jax.tree.leaves(other)[0]).max() > 1e-3


def test_streamed_rows_give_the_same_bits_as_resident_ones(kind):
    inputs = np.tile(INPUTS, (10, 1))[:2990].astype(np.uint8)
    labels = np.tile(LABELS, 10)[:2990]
    resident, streamed = (fit(MODELS[kind], [5], [0], inputs, labels, memory_gb=size) for size in (None, 3e-5))
    assert_close(resident, streamed, 0)


def test_growth_keeps_the_old_weights_and_the_new_units_learn(model):
    trainer, split = trainer_and_split(model, INPUTS, LABELS, epochs=2, weight_decay=0.01)
    (narrow,) = trainer.fit("narrow", split, [trainer.candidate(5, 0)])
    still, moved = trainer.fit("wide", split, [Candidate(7, 0, rate, 0.01, narrow) for rate in (0, 0.01)])
    assert_close(padding.resize(still.params, hidden_axes(model, split.data)[0], 5), narrow.params, 0)
    assert all((old != new).all() for old, new in zip(*map(jax.tree.leaves, (still.params, moved.params)), strict=True))
    if model.supervised:
        assert_close(*(model.outputs(model.export(one.params, split.data), INPUTS) for one in (narrow, still)), 1e-6)


def test_taking_units_reorders_them_and_clears_the_rest(model):
    data = trainer_and_split(model, INPUTS, LABELS)[1].data
    member = kernels.init(model, 0, 128, 6, data)
    taken, axes = kernels.take_units(model, member, [4, 0, 2, 1], 3, data), hidden_axes(model, data)[0]
    before, after = (jax.tree.leaves(one.params)[0] for one in (member, taken))
    np.testing.assert_array_equal(after[:, :3], before[:, [4, 0, 2]])
    assert_close(taken.params, padding.zero_padding(taken.params, axes, 3), 0)
    assert_close(jax.jit(kernels.take_units, static_argnums=0)(model, member, np.array([4, 0, 2]), 3, data), taken, 0)


@pytest.mark.parametrize("model", [MLP(), MODELS["deep mlp"]])
def test_pruning_a_dead_and_a_duplicate_unit_leaves_the_function_as_it_was(model):
    trainer, split = trainer_and_split(model, INPUTS, LABELS, epochs=20)
    (learnt,) = trainer.fit("run", split, [trainer.candidate(6, 0)])
    for layer in learnt.params[: model.depth]:
        layer.weights[:, 1], layer.weights[:, 4], layer.bias[4] = 0, layer.weights[:, 2], layer.bias[2]
    smaller = pruned(model, split.data, learnt, 4, INPUTS)
    assert smaller.params[0].weights.shape == (12, 4)
    assert_close(*(model.outputs(model.export(one.params, split.data), INPUTS) for one in (learnt, smaller)), 0.01)


def test_another_rate_decay_and_length_compile_nothing(kind):
    rbm_jax.train(INPUTS, LABELS, model=kind, width=8, epochs=2)
    with counting_compilations() as compiled:
        rbm_jax.train(INPUTS, LABELS, model=kind, width=8, epochs=3, learning_rate=0.0123, weight_decay=0)
    assert not compiled


def test_a_sweep_over_rates_and_decays_has_a_row_for_each_and_survives_one_that_diverges():
    lists = {"widths": [2, 20], "learning_rates": [1e-4, 0.05, 1e9], "weight_decays": [0, 1e-3]}
    result = rbm_jax.sweep(INPUTS, LABELS, model="mlp", epochs=20, layout="vmap", **lists)
    scores = {(row["width"], row["learning_rate"], row["weight_decay"]): row["score"] for row in result.rows}
    assert list(scores) == list(itertools.product([2, 20], [1e-4, 0.05], [0, 1e-3]))
    assert result.record["stacks"] == [[2] * 6 + [20] * 6] and "diverged at rate 1e+09" in str(result)
    (alone,) = rbm_jax.sweep(
        INPUTS, LABELS, model="mlp", epochs=20, widths=[2], learning_rate=0.05, weight_decay=0
    ).rows
    assert alone["score"] == scores[2, 0.05, 0] > scores[2, 1e-4, 0]
    assert [entry["learning_rate"] for entry in result.record["curve"]] == [0.05, 0.05] and "0.0001" in str(result)


def test_rows_that_fill_up_the_last_batch_have_no_effect(kind):
    model = MODELS[kind]
    _, split = trainer_and_split(model, INPUTS, LABELS)
    key, weights = jax.random.key(0), np.repeat(np.float32([0.25, 0]), 4)
    params = jax.jit(model.init, static_argnums=1)(key, 16, split.data)
    batches = (rbm_jax.Batch(INPUTS[rows], LABELS[rows], weights, split.data) for rows in (np.r_[:8], np.r_[:4, 20:24]))
    assert_close(*(jax.jit(model.gradient)(params, None, batch, np.ones(16), key)[0] for batch in batches), 1e-7)


def test_bfloat16_products_change_float32_parameters_only_a_little(kind):
    full, half = (fit(MODELS[kind], [5], [0], optimizer="sgd", precision=p)[0] for p in ("float32", "bfloat16"))
    assert jax.tree.leaves(half)[0].dtype == np.float32
    assert 0 < np.abs(jax.tree.leaves(full)[0] - jax.tree.leaves(half)[0]).max() < 1e-3


def test_a_sweep_reports_every_width_and_seed_and_wider_models_score_better(kind):
    result = rbm_jax.sweep(INPUTS, LABELS, model=kind, widths=[8, 1], num_seeds=2, updates=150)
    assert [(row["width"], row["seed"]) for row in result.rows] == [(1, 0), (1, 1), (8, 0), (8, 1)]
    narrow, wide = result.rows[0], result.rows[2]
    assert wide["num_params"] == {"rbm": 12 * 8 + 8, "mlp": 13 * 8 + 9 * 4}[kind]
    assert wide["score"] > 0.8 > narrow["score"]
    assert narrow["measure"] == pytest.approx((narrow["score"] - 0.25) / narrow["num_params"])
    assert wide["measure"] == pytest.approx(
        (wide["score"] - narrow["score"]) / (wide["num_params"] - narrow["num_params"])
    )
    assert result.selected_width == 8


@pytest.mark.slow
def test_growing_to_100_units_compiles_the_training_step_at_most_8_times():
    before = fit_stack._cache_size()
    result = rbm_jax.grow(INPUTS, LABELS, recipe="paper", epochs=1, check_every=100, retrain=True)
    assert result.selected_width == 100
    assert 0 < fit_stack._cache_size() - before <= 8


def test_a_saved_model_predicts_and_encodes_as_before(kind, tmp_path):
    words = np.array(["w", "x", "y", "z"])[LABELS]
    trained = rbm_jax.train(100 * INPUTS - 7, words, model=kind, width=8, updates=150, scale=True).model
    trained.save(tmp_path)
    loaded, new = rbm_jax.load(tmp_path), 100 * patterns(40, seed=1)[0] - 7
    assert np.mean(loaded.predict(new) == words[:40]) > 0.75
    np.testing.assert_array_equal(loaded.predict(new), trained.predict(new))
    np.testing.assert_array_equal(loaded.encode(new), trained.encode(new))


def test_divergence_stops_the_run(kind):
    with pytest.raises(rbm_jax.DivergedError, match="Lower the learning rate"):
        rbm_jax.sweep(INPUTS, LABELS, model=kind, widths=[4], optimizer="sgd", learning_rate=1e9, epochs=20)
