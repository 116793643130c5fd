"""What every model must do under the one trainer, sweep and growth loop."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import patterns, trainer_and_split

import rbm_jax
from rbm_jax.maths import padding
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.training import member
from rbm_jax.training.epoch import run_block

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
    members, _ = dataclasses.replace(trainer, capacity_for=capacity_for).fit("run", split, widths, seeds)
    return [member.exported(model, split.data, one) for one in members]


def assert_close(one, other, atol):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=atol), one, other)


def test_a_padded_model_and_a_swept_one_match_the_unpadded_one_trained_alone(model):
    alone = fit(model, [5], [1], capacity_for=int)[0]
    assert_close(fit(model, [5], [1])[0], alone, 1e-5)
    assert_close(fit(model, [9, 5, 5], [0, 0, 1], layout="vmap")[2], alone, 1e-5)


def test_the_seed_decides_the_result(model):
    first, again, other = fit(model, [5, 5, 5], [3, 3, 4])
    assert_close(first, again, 0)
    assert np.abs(jax.tree.leaves(first)[0] - jax.tree.leaves(other)[0]).max() > 1e-3


def test_streamed_rows_give_the_same_bits_as_resident_ones(kind):
    inputs = np.tile(INPUTS, (10, 1))[:2990].astype(np.uint8)
    labels = np.tile(LABELS, 10)[:2990]
    resident, streamed = (fit(MODELS[kind], [5], [0], inputs, labels, memory_gb=size) for size in (None, 3e-5))
    assert_close(resident, streamed, 0)


@pytest.mark.parametrize("width", [7, 20])
def test_growth_keeps_the_old_weights_and_the_new_units_learn(model, width):
    trainer, split = trainer_and_split(model, INPUTS, LABELS, epochs=2, weight_decay=0.01)
    (narrow,), _ = trainer.fit("narrow", split, [5], [0])
    wide = member.widen(model, split.data, narrow, trainer.spawn(split, width, 0))
    axes, _ = member.hidden_axes(model, split.data)
    assert_close(padding.resize(wide.params, axes, 5), padding.resize(narrow.params, axes, 5), 0)
    assert_close(wide.state, narrow.state, 0)
    if model.supervised:
        before, after = (model.outputs(member.exported(model, split.data, one), INPUTS) for one in (narrow, wide))
        assert_close(before, after, 1e-6)
    if width == 7:
        (trained,), _ = trainer.fit("wide", split, [width], [0], start=lambda _: wide)
        for old, new in zip(
            *(jax.tree.leaves(member.unpadded(model, split.data, m)) for m in (wide, trained)), strict=True
        ):
            assert (old != new).all()
        assert_close(trained.params, padding.zero_padding(trained.params, axes, width), 0)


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


def test_growing_to_100_units_compiles_the_training_step_at_most_8_times():
    before = run_block._cache_size()
    result = rbm_jax.grow(INPUTS, LABELS, recipe="paper", epochs=1, check_every=100, retrain=True)
    assert result.selected_width == 100
    assert 0 < run_block._cache_size() - before <= 8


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
