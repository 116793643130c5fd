import jax
import numpy as np
import optax
import pytest
from helpers import patterns, random_rbm, trained, trainer_and_split, untrained
from scipy.special import expit, softmax
from sklearn.datasets import make_moons

import rbm_jax
from rbm_jax.maths.rows import Rows
from rbm_jax.maths.unit_health import idle_units
from rbm_jax.models.mlp import MLP
from rbm_jax.search.splits import validation_folds
from rbm_jax.training.batches import batch_positions
from rbm_jax.training.devices import balance
from rbm_jax.training.splits import Split, summarise

INPUTS, LABELS = patterns()


@pytest.mark.parametrize(("rows", "batch"), [(13, 10), (3, 3), (100, 1), (101, 50)])
def test_every_row_counts_once_an_epoch_wherever_the_blocks_are_cut(rows, batch):
    per_epoch = -(-rows // batch)
    whole = batch_positions(rows, batch, (0, 0), 0, 3 * per_epoch)
    for epoch in whole.reshape(3, -1):
        assert sorted(epoch[epoch >= 0]) == list(range(rows))
    np.testing.assert_array_equal(batch_positions(rows, batch, (0, 0), 1, per_epoch + 1), whole[1 : per_epoch + 2])


@pytest.mark.parametrize(("rows", "batch_size"), [(13, 10), (3, 10), (13, 1), (13, 0)])
def test_the_lectures_recipe_is_summed_gradient_descent_with_a_rate_a_layer(rows, batch_size):
    model = MLP(reduction="sum", standardise=False, layer_rates=(2.0, 0.5), bias_rates=(0.0, 3.0))
    values = {"optimizer": "sgd", "schedule": "constant", "learning_rate": 0.1, "batch_size": batch_size}
    trainer, split = trainer_and_split(model, INPUTS[:rows], LABELS[:rows], epochs=2, **values)
    w1, b1, w2, b2 = jax.tree.leaves(untrained(model, split, 3))
    for batch in batch_positions(rows, split.data.batch_size, (0, 0), 0, trainer.settings.num_steps(rows)):
        inputs, targets = INPUTS[batch[batch >= 0]].astype(float), np.eye(4)[LABELS[batch[batch >= 0]]]
        hidden = expit(inputs @ w1 + b1)
        delta = targets - softmax(hidden @ w2 + b2, axis=1)
        w1 = w1 + 0.2 * inputs.T @ (delta @ w2.T * hidden * (1 - hidden))
        w2, b2 = w2 + 0.05 * hidden.T @ delta, b2 + 0.3 * delta.sum(0)
    for found, expected in zip(jax.tree.leaves(trained(trainer, split, [3], [0])), (w1, b1, w2, b2), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_noisy_sine_is_fitted_to_the_noise_level():
    rng = np.random.default_rng(0)
    x = rng.uniform(-np.pi, np.pi, (3000, 1))
    y = 50 + np.sin(x[:, 0]) + rng.normal(0, 0.1, 3000)
    result = rbm_jax.train(x[:1000], y[:1000], test=(x[1000:], y[1000:]), model="mlp", task="regression", width=16)
    errors = result.model.predict(x[1000:]) - y[1000:]
    assert 0.095 < np.sqrt(np.mean(errors**2)) < 0.107
    assert result.test_score == pytest.approx(1 - np.mean(errors**2) / y[1000:].var(), abs=1e-4)


@pytest.mark.slow
def test_a_curved_boundary_in_two_features_needs_only_a_few_units():
    inputs, labels = make_moons(400, noise=0.2, random_state=0)
    result = rbm_jax.choose(inputs, labels, model="mlp", scale=True, max_width=8, num_seeds=1, tolerance=0.02)
    fresh = make_moons(2000, noise=0.2, random_state=1)
    assert result.selected_width <= 4 and (result.model.predict(fresh[0]) == fresh[1]).mean() > 0.95


def test_an_mlp_learns_the_same_from_inputs_in_any_small_unit():
    tables = INPUTS, 3 + INPUTS / 50
    outputs = [rbm_jax.train(x, LABELS, model="mlp", width=8, epochs=10).model.predict_proba(x) for x in tables]
    np.testing.assert_allclose(*outputs, atol=1e-3)


def test_training_stops_when_the_error_is_small_enough():
    history = rbm_jax.train(INPUTS, LABELS, model="mlp", width=8, target_error=0.5).rows[0]["history"]
    assert history[-1]["train_loss"] <= 0.5 < history[-2]["train_loss"]


def test_early_stopping_keeps_the_best_epoch():
    model, shuffled = MLP(), np.random.default_rng(0).permutation(LABELS)
    trainer, _ = trainer_and_split(model, INPUTS, shuffled, patience=5, epochs=500)
    train, held = validation_folds(Rows(INPUTS, np.arange(300), shuffled), 0, 100)[0]
    split = Split(train, held, "validation", summarise(train, 4, trainer.settings))
    (kept,) = trainer.fit("run", split, [trainer.candidate(16, 0)])
    losses = [entry["validation_loss"] for entry in kept.history]
    assert len(losses) == np.argmin(losses) + 6 < 500
    probs = model.outputs(model.export(kept.params, split.data), split.held_out.inputs())
    assert -np.log(probs[np.arange(60), split.held_out.targets]).mean() == pytest.approx(min(losses), abs=1e-5)


def test_any_optax_optimizer_trains():
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adagrad(0.5))
    assert rbm_jax.train(INPUTS, LABELS, model="mlp", width=8, epochs=30, optimizer=optimizer).rows[0]["score"] > 0.85


def test_lion_has_no_decay_of_its_own():
    lion = rbm_jax.kernels.Rule("lion").transformation(rbm_jax.kernels.Hyper(0.1, 0.0), 1)
    weights = np.ones((2, 2), np.float32)
    assert not lion.update(0 * weights, lion.init(weights), weights)[0].any()


def test_a_weight_of_two_counts_as_two_rows_in_the_cost():
    counts = np.arange(100) % 3
    given = (
        (INPUTS[:100], LABELS[:100], np.float32(counts)),
        (INPUTS[:100].repeat(counts, 0), LABELS[:100].repeat(counts)),
    )
    weighted, repeated = (trained(*trainer_and_split(MLP(), *rows, epochs=20), [5], [0]) for rows in given)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), weighted, repeated)


def test_two_classes_share_one_sigmoid_output():
    result = rbm_jax.train(INPUTS, 2 * (LABELS > 1) - 1, model="mlp", width=8, epochs=50, output_activation="sigmoid")
    assert result.model.params[-1].weights.shape == (8, 1)
    assert np.mean(result.model.predict(INPUTS) == 2 * (LABELS > 1) - 1) > 0.85


def test_evolution_rescues_a_learning_rate_that_is_far_too_low():
    slow = {"model": "mlp", "width": 8, "epochs": 10, "learning_rate": 0.003}
    evolved = rbm_jax.train(INPUTS, LABELS, generations=8, population=12, **slow)
    losses = evolved.record["evolution"]["losses"]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 0.5 * losses[0]
    assert evolved.rows[0]["score"] > rbm_jax.train(INPUTS, LABELS, **slow).rows[0]["score"] + 0.05


def test_an_mlp_starts_with_the_rbms_hidden_probabilities():
    lower, upper = random_rbm(12, 6), random_rbm(6, 6)
    frozen = {"model": "mlp", "depth": 2, "epochs": 1, "layer_rates": (0, 0, 1), "bias_rates": (0, 0, 1)}
    model = rbm_jax.train(INPUTS, LABELS, width=6, from_rbms=[lower, upper], **frozen).model
    expected = expit(expit(INPUTS @ lower.weights + lower.hidden_bias) @ upper.weights + upper.hidden_bias)
    np.testing.assert_allclose(model.encode(INPUTS), expected, atol=1e-5)
    with pytest.raises(rbm_jax.Error, match=r"sizes \[12, 6\]"):
        rbm_jax.train(INPUTS, LABELS, width=6, from_rbms=[lower], **frozen)


def test_a_greedy_stack_gives_features_that_a_fixed_random_start_does_not():
    frozen = {"model": "mlp", "width": 8, "depth": 2, "epochs": 30, "layer_rates": (0, 0, 1)}
    scores = [rbm_jax.train(INPUTS, LABELS, pretrain=on, **frozen).rows[0]["score"] for on in (False, True)]
    assert scores[1] > max(0.8, scores[0] + 0.1)


@pytest.mark.parametrize("seed", range(10))
def test_validation_folds_partition_the_rows_by_class_or_by_group(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(20, 400))
    labels, groups = np.sort(rng.integers(3, size=count)), rng.integers(count // 3, size=count) if seed % 2 else None
    folds = validation_folds(Rows(np.zeros((count, 1)), np.arange(count), labels, groups), seed, 5000, 2000)
    assert sorted(np.concatenate([held.index for _, held in folds])) == list(range(count))
    for train, held in folds:
        assert sorted([*train.index, *held.index]) == list(range(count))
        if groups is None:
            assert np.abs(np.bincount(held.targets, minlength=3) - np.bincount(labels) / 5).max() < 1
        else:
            assert not set(train.groups) & set(held.groups)


@pytest.mark.parametrize("devices", [2, 3, 5])
def test_work_is_balanced_by_cost(devices):
    costs = np.random.default_rng(devices).integers(32, 150, 24)
    assert np.bincount(balance(costs, devices), costs).max() <= 1.1 * costs.sum() / devices


def test_idle_units_are_found():
    live = np.random.default_rng(0).random((50, 2))
    activations = np.c_[live, np.zeros(50), np.ones(50), 1 - live[:, 0], np.arange(50) % 2]
    assert idle_units(activations) == {"dead": [2], "saturated": [3, 5], "duplicate": [4]}
