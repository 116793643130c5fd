"""The product's results with default settings. Test scores are reported here, and never tuned on."""

import jax
import numpy as np

import rbm_jax
from benchmarks.common import arrays, command, dataset, row
from rbm_jax import likelihood
from tests.helpers import planted


def answers() -> None:
    """`choose` over seeds. Each run has its own model seeds, validation split and row order."""
    row("data", "seed", "width", "test accuracy", "raw", "PCA")
    for name, runs in (("ocr_letters", 5), ("mnist", 3)):
        for seed in range(runs):
            found = command("choose", f"--data={name}", f"--seed={3 * seed}", f"--data_seed={seed}")
            row(name, seed, found["selected_width"], found["test_score"], *found["baselines"].values())


def planted_widths() -> None:
    """`choose` by likelihood, on 12,000 exact samples of planted RBMs."""
    row("planted", "visible", "answer")
    for hidden in (4, 8, 16):
        row(hidden, 100, rbm_jax.choose(planted(hidden, 100, 12_000)).selected_width)


def density_model() -> None:
    """The exact test log-likelihood of 16 units on binarised MNIST, and AIS on that model."""
    result = rbm_jax.train(**arrays("mnist", with_test=True), width=16, binarize=0.5, score="likelihood")
    assert result.model
    params, data = result.model.params, (dataset().train.at_most(5000).inputs() > 0.5).astype(np.float32)
    estimate = likelihood.annealed_log_z(params, jax.random.key(0), jax.device_put(data))
    exact = float(likelihood.exact_log_z(params))
    row("test log-likelihood", result.test_score)
    row("forward - exact", float(estimate.log_z) - exact, "error bar", float(estimate.error))
    row("reverse - exact", float(estimate.reverse_log_z) - exact, "error bar", float(estimate.reverse_error))


def mlp_accuracy() -> None:
    """Test accuracy of one hidden layer after 10 epochs, for three seeds."""
    for name, width in (("mnist", 32), ("mnist", 128), ("ocr_letters", 128)):
        result = rbm_jax.train(**arrays(name, with_test=True), model="mlp", width=width, epochs=10, num_seeds=3)
        row(name, width, *(one["score"] for one in result.rows))
