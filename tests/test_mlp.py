import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.special import expit
from sklearn import metrics

from rbm_jax import Error, measures, mlp

ACTIVATIONS = ["sigmoid", "tanh", "linear", "relu", jnp.sin, ("relu", jnp.sin, "tanh")]
OUTPUTS = ["linear", "sigmoid", "softmax"]


@pytest.fixture
def float64():
    with jax.enable_x64(), jax.disable_jit():
        yield


def random_problem(rng, depth, output):
    sizes = [4] * (depth + 1)
    params = tuple(mlp.Layer(rng.normal(0, 0.7, s), rng.normal(0, 0.7, s[1])) for s in itertools.pairwise(sizes))
    targets = {"linear": rng.normal(size=(5, 4)), "sigmoid": rng.random((5, 4)), "softmax": rng.dirichlet([1] * 4, 5)}
    return params, rng.normal(size=(5, 4)), targets[output]


@pytest.mark.parametrize("depth", range(1, 6))
@pytest.mark.parametrize("output", OUTPUTS)
def test_the_delta_recursion_equals_autodiff(float64, depth, output):
    rng = np.random.default_rng(depth)
    mixed = tuple(ACTIVATIONS[n] for n in rng.integers(len(ACTIVATIONS), size=depth - 1))
    for hidden, padded in itertools.product([mixed, *((one,) * (depth - 1) for one in ACTIVATIONS)], (False, True)):
        masks = [(np.arange(4) < rng.integers(1, 4)).astype(float) for _ in hidden] if padded else None
        assert mlp.check_gradient(mlp.Network(hidden, output), *random_problem(rng, depth, output), masks) < 1e-10


@pytest.mark.parametrize("output", OUTPUTS)
def test_the_delta_recursion_equals_finite_differences(float64, output):
    network = mlp.Network(("tanh", "sigmoid"), output)
    params, inputs, targets = random_problem(np.random.default_rng(0), 3, output)
    flat, unravel = ravel_pytree(params)

    def cost(values):
        return mlp.cost(network, unravel(values), inputs, targets).sum()

    slopes = [(cost(flat + step) - cost(flat - step)) / 2e-6 for step in 1e-6 * np.eye(len(flat))]
    np.testing.assert_allclose(ravel_pytree(mlp.backprop(network, params, inputs, targets))[0], slopes, atol=1e-7)


def test_the_gradient_check_notices_a_function_that_is_not_element_wise():
    network = mlp.Network((lambda x: jnp.cumsum(x, -1),), "linear")
    assert mlp.check_gradient(network, *random_problem(np.random.default_rng(0), 2, "linear")) > 0.1


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_extreme_logits_give_finite_costs_and_gradients(output):
    network, params = mlp.Network((), output), (mlp.Layer(np.array([[1e4, -1e4]]), np.zeros(2)),)
    inputs, wrong = np.ones((1, 1)), np.array([[0.0, 1.0]])
    assert mlp.cost(network, params, inputs, wrong)[0] == pytest.approx(2e4)
    np.testing.assert_array_equal(mlp.backprop(network, params, inputs, wrong)[0].weights, [[1, -1]])


@pytest.mark.parametrize(("sizes", "learns"), [((2, 4, 1), True), ((2, 1), False)])
def test_xor_needs_a_hidden_layer(sizes, learns):
    inputs, targets = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])
    network = mlp.Network(("sigmoid",) * (len(sizes) - 2), "sigmoid")

    def descend(_, params):
        return jax.tree.map(lambda w, g: w - 0.5 * g, params, mlp.backprop(network, params, inputs, targets))

    params = jax.lax.fori_loop(0, 5000, descend, mlp.init(jax.random.key(0), sizes, 1.0))
    assert (measures.percent_within(mlp.forward(network, params, inputs), targets) == 100) == learns


def test_linear_hidden_layers_collapse_to_one_layer():
    (a, b, c), inputs, _ = random_problem(np.random.default_rng(0), 3, "linear")
    single = mlp.Layer(a.weights @ b.weights @ c.weights, (a.bias @ b.weights + b.bias) @ c.weights + c.bias)
    deep = mlp.forward(mlp.Network(("linear", "linear"), "sigmoid"), (a, b, c), inputs)
    np.testing.assert_allclose(deep, expit(inputs @ single.weights + single.bias), atol=1e-5)


def test_new_weights_fill_their_range():
    (layer,) = mlp.init(jax.random.key(0), (50, 40), 0.3)
    assert 0.29 < np.abs(layer.weights).max() <= 0.3
    assert layer.weights.std() == pytest.approx(0.3 / 3**0.5, rel=0.05)


def test_mistakes_are_named():
    params, inputs, _ = random_problem(np.random.default_rng(0), 2, "linear")
    for mistake, message in [
        (lambda: mlp.Network(output="softmax", cost="sse"), "pair with the cross_entropy cost"),
        (lambda: mlp.Network(("sigmod",)), "Unknown activation 'sigmod'"),
        (lambda: mlp.forward(mlp.Network(), params, inputs[:, :3]), "takes 4 inputs, not 3"),
        (lambda: mlp.forward(mlp.Network(()), params, inputs), "need 1 hidden activations"),
        (lambda: mlp.backprop(mlp.Network(), params, inputs, np.ones(5)), "Targets must have"),
        (lambda: mlp.backprop(mlp.Network(), params, inputs, 3 * np.eye(5, 4)), r"lie in \[0, 1\]"),
    ]:
        with pytest.raises(Error, match=message):
            mistake()


def test_measures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    outputs, labels = rng.dirichlet([1] * 3, 50), rng.integers(3, size=50)
    targets = np.eye(3)[labels]
    mse, first = metrics.mean_squared_error(targets, outputs), (outputs[:, :1], targets[:, :1])
    for found, expected in [
        (measures.sse(outputs, targets), 150 * mse / 2),
        (measures.rmse(outputs, targets), mse**0.5),
        (measures.normalised_rmse(*first), (1 - metrics.r2_score(*first[::-1])) ** 0.5),
        (measures.cross_entropy(outputs, targets, categorical=True), 50 * metrics.log_loss(labels, outputs)),
        (measures.cross_entropy(*first), 50 * metrics.log_loss(labels == 0, outputs[:, 0])),
        (measures.percent_correct(outputs, targets), 100 * metrics.accuracy_score(labels, outputs.argmax(1))),
        (measures.percent_correct(*first), 100 * metrics.accuracy_score(labels == 0, outputs[:, 0] > 0.5)),
        (measures.percent_within(outputs, targets, 0.2), 100 * np.isclose(outputs, targets, 0, 0.2).mean()),
    ]:
        assert found == pytest.approx(expected, rel=1e-4)
