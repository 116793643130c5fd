"""Flax modules and users' own models train as they would with no padding."""

import dataclasses
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from flax import nnx
from helpers import ROOT, patterns, trainer_and_split

import rbm_jax
from rbm_jax import FlaxModel, kernels
from rbm_jax.training.padding_check import can_pad
from rbm_jax.training.streams import UPDATES, stream_key

INPUTS, LABELS = patterns()
DATA = trainer_and_split(rbm_jax.MLP(), INPUTS, LABELS)[1]


class Convolution(nn.Module):
    width: int

    @nn.compact
    def __call__(self, images):
        return nn.Dense(4)(nn.tanh(nn.Conv(self.width, (2, 2))(images)).reshape(len(images), -1))


class Dropping(nnx.Module):
    def __init__(self, width, rngs):
        self.hidden, self.out = nnx.Linear(12, width, rngs=rngs), nnx.Linear(width, 4, rngs=rngs)
        self.dropout = nnx.Dropout(0.3, rngs=rngs)

    def __call__(self, rows):
        return self.out(self.dropout(nnx.sigmoid(self.hidden(rows))))


MODULES = {
    "two layers": lambda w: nn.Sequential([nn.Dense(2 * w), nn.sigmoid, nn.Dense(w // 2 + 1), nn.tanh, nn.Dense(4)]),
    "convolution": Convolution,
    "dropout": lambda w: nn.Sequential([nn.Dense(w), nn.sigmoid, nn.Dropout(0.3, deterministic=False), nn.Dense(4)]),
    "layer norm": lambda w: nn.Sequential([nn.Dense(w), nn.LayerNorm(), nn.tanh, nn.Dense(4)]),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_trains_as_a_plain_flax_loop_does_at_its_exact_width(name):
    inputs = INPUTS.reshape(-1, 4, 3, 1) if name == "convolution" else INPUTS
    settings = {"width": 5, "epochs": 6, "batch_size": 0, "optimizer": "sgd", "schedule": "constant"}
    found = rbm_jax.train(inputs, LABELS, model=FlaxModel(MODULES[name]), learning_rate=0.5, **settings).model
    module, order = MODULES[name](5), kernels.minibatches(INPUTS, LABELS, epochs=6, batch_size=0)
    params = kernels.init(found._model, 0, 5, 5, order.data).params["params"]

    @jax.jit
    def step(params, number):
        batch, key = order.batch(number), jax.random.fold_in(jax.random.fold_in(stream_key(0, UPDATES), 5), number)

        def loss(params):
            logits = module.apply({"params": params}, batch.inputs.reshape(inputs.shape), rngs=key)
            return optax.softmax_cross_entropy_with_integer_labels(logits, batch.targets).mean()

        return jax.tree.map(lambda leaf, slope: leaf - 0.5 * slope, params, jax.grad(loss)(params))

    order = jax.tree.map(jnp.asarray, order)
    for number in range(6):
        params = step(params, number)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found.params["params"], params)
    if name == "dropout":
        first, last = params.values()
        logits = jax.nn.sigmoid(INPUTS @ first["kernel"] + first["bias"]) @ last["kernel"] + last["bias"]
        np.testing.assert_allclose(found.predict_proba(INPUTS), jax.nn.softmax(logits), atol=1e-5)


def test_an_nnx_module_scores_in_a_stack_as_it_does_alone_and_drops_out_only_in_training():
    model = FlaxModel(Dropping)
    together = rbm_jax.sweep(INPUTS, LABELS, model=model, widths=[2, 5], epochs=40, layout="vmap")
    alone = rbm_jax.sweep(INPUTS, LABELS, model=model, widths=[5], epochs=40, layout="vmap")
    assert together.rows[1]["score"] == alone.rows[0]["score"] > 0.8
    assert alone.rows[0]["num_params"] == 13 * 5 + 6 * 4
    outputs = alone.model.predict_proba(INPUTS[[0, 0]])
    np.testing.assert_array_equal(outputs[0], outputs[1])
    batch, loss = rbm_jax.Batch(INPUTS, LABELS, np.ones(300), DATA.data), jax.jit(model.loss)
    assert len({float(loss(alone.model.params, batch, None, jax.random.key(n))) for n in (0, 1)}) == 2


@pytest.mark.parametrize("name", ["two layers", "convolution"])
def test_growth_leaves_the_function_as_it_was(name):
    model = FlaxModel(MODULES[name], (4, 3, 1) if name == "convolution" else None)
    narrow, fresh = (kernels.init(model, 0, width, width, DATA.data).params for width in (5, 8))
    wide, outputs = model.carry_over(narrow, fresh, 5, 8), jax.jit(model.outputs)
    np.testing.assert_allclose(*(outputs(model.export(p, DATA.data), INPUTS) for p in (narrow, wide)), atol=1e-6)
    np.testing.assert_equal(model.carry_over(wide, jax.tree.map(np.ones_like, narrow), 8, 5), narrow)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: nn.Sequential([nn.Dense(w), nn.BatchNorm(False), nn.Dense(4)]), "batch_stats, as BatchNorm"),
        (lambda w, rngs: nnx.Sequential(nnx.Linear(12, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)), "as BatchNorm"),
        (lambda w: nn.Dense(w), "a logit for each class, 4 a row"),
        (lambda w: w, "must return a Linen or NNX module"),
        (nn.Dense(4), "a function from a width"),
    ],
)
def test_a_module_that_cannot_be_trained_is_refused_with_the_reason(make, message):
    with pytest.raises(rbm_jax.Error, match=message):
        rbm_jax.train(INPUTS, LABELS, model=FlaxModel(make), width=5)


@dataclasses.dataclass(frozen=True)
class Own(rbm_jax.Model):
    flaw: str = ""
    supervised = True

    def init(self, key, capacity, data):
        weights = jax.random.normal(key, (capacity, 16)) * (capacity**-0.5 if self.flaw == "fan-in" else 0.3)
        return weights[:, :12], 0 * weights[:, 12:]

    def outputs(self, params, inputs, mask=1.0):
        hidden = jax.nn.sigmoid(inputs @ params[0].T) * mask
        return (jax.nn.standardize(hidden) if self.flaw == "layer norm" else hidden) @ params[1]

    def loss(self, params, batch, mask, key):
        logits = self.outputs(params, batch.inputs, mask)
        return batch.weights @ optax.softmax_cross_entropy_with_integer_labels(logits, batch.targets)


@pytest.mark.parametrize("flaw", ["", "fan-in", "layer norm"])
def test_a_users_model_is_padded_only_if_that_changes_nothing(flaw):
    assert can_pad(Own(flaw), DATA.data, DATA.train) == (not flaw)


def test_a_users_model_with_layer_norm_gets_its_unpadded_weights():
    model, rows = Own("layer norm"), kernels.minibatches(INPUTS, LABELS, epochs=5)
    found = rbm_jax.train(INPUTS, LABELS, model=model, width=5, epochs=5, learning_rate=0.01).model.params
    exact, _ = jax.jit(kernels.fit, static_argnums=0)(
        model, kernels.init(model, 0, 5, 5, rows.data), rows, kernels.Hyper()
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, exact.params)


@pytest.mark.slow
def test_a_folder_tells_two_modules_apart_and_gives_back_a_model_that_no_file_can_hold(tmp_path):
    values, settings = 1000 + 10 * INPUTS[:, 0], {"task": "regression", "width": 5, "epochs": 60, "workdir": tmp_path}
    tanh, relu = (FlaxModel(lambda w, f=f: nn.Sequential([nn.Dense(w), f, nn.Dense(1)])) for f in (nn.tanh, nn.relu))
    first, again = (rbm_jax.train(INPUTS, values, model=tanh, **settings) for _ in range(2))
    assert np.abs(first.model.predict(INPUTS) - values).mean() < 1
    np.testing.assert_array_equal(again.model.predict(INPUTS), first.model.predict(INPUTS))
    with pytest.raises(rbm_jax.Error, match="different run: its own_code"):
        rbm_jax.train(INPUTS, values, model=relu, **settings)


@pytest.mark.slow
def test_the_example_chooses_a_width_in_under_25_lines():
    path = ROOT / "examples/flax_width.py"
    found = runpy.run_path(str(path))
    assert len(path.read_text().splitlines()) < 25
    assert found["result"].model.width == found["result"].selected_width
    assert (found["result"].model.predict(found["table"]) == found["labels"]).mean() > 0.97
