"""Comparisons behind the tuned recipe. Those that informed a choice use validation rows alone."""

import dataclasses
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import rbm_jax
from benchmarks.common import arrays, dataset, row, sweep_parts, training
from rbm_jax.jobs.config import resolve
from rbm_jax.jobs.parts import validation_splits
from rbm_jax.maths.rbm import hidden_probs
from rbm_jax.models.recipes import PRETRAINING
from rbm_jax.search.baselines import pca_baseline

_BOTH = ("mnist", "ocr_letters")


def features() -> None:
    """Validation accuracy of each kind of features from the same RBMs, and of PCA."""
    widths = [16, 32, 64]
    row("data", "features", *widths)
    for name in _BOTH:
        trainer, scorer, _ = sweep_parts(dataset(name))
        (split,) = validation_splits(resolve("sweep", dataset(name), {}), dataset(name))
        trained = training(trainer, split, widths)()
        for kind in ("states", "probabilities", "preactivations", "decorrelated"):
            points = dataclasses.replace(scorer, model=rbm_jax.RBM(features_from=kind)).points(trained, split)
            row(name, kind, *(float(point["examples"].mean()) for point in points))
        row(name, "PCA", *(float(one["scores"].mean()) for one in pca_baseline(scorer, split, widths)))


def pretraining() -> None:
    """MNIST test accuracy of 128-unit MLPs from random weights and from RBMs that saw all the images."""
    data = arrays("mnist", with_test=True)
    inputs, test = data["inputs"] / np.float32(255), (data["test"][0] / np.float32(255), data["test"][1])
    stack, below = [], inputs.reshape(len(inputs), -1)
    for _ in range(2):
        model = rbm_jax.train(below, width=128, score="reconstruction", **PRETRAINING).model
        assert model
        stack.append(model.params)
        below = np.asarray(hidden_probs(model.params, below))
    row("labels", "hidden layers", "random start", "from RBMs", "largest spread over three seeds")
    for labels in (1000, len(inputs)):
        for depth in (1, 2):
            settings = {"model": "mlp", "width": 128, "depth": depth, "num_seeds": 3, "test": test}
            settings["epochs"] = 100 if labels == 1000 else 10
            runs = (
                rbm_jax.train(inputs[:labels], data["labels"][:labels], from_rbms=s, **settings)
                for s in ((), stack[:depth])
            )
            scores = np.array([[one["score"] for one in run.rows] for run in runs])
            row(labels, depth, *scores.mean(1), np.ptp(scores, axis=1).max())


def bfloat16() -> None:
    """MNIST validation accuracy at 32 units, over three seeds, with float32 and with bfloat16 products."""
    for model in ("rbm", "mlp"):
        for precision in ("float32", "bfloat16"):
            result = rbm_jax.sweep(**arrays("mnist"), model=model, widths=[32], num_seeds=3, precision=precision)
            row(model, precision, *(one["score"] for one in result.rows))


def fill_in() -> None:
    """Fills in the lower half of the MNIST test digits, and draws runs/fill_in.png."""
    data = arrays("mnist", with_test=True)
    model = rbm_jax.train(**data, width=256, score="reconstruction").model
    assert model
    truth, hidden = data["test"][0].reshape(-1, 784), np.arange(784) >= 392
    gaps = np.where(hidden, np.nan, truth)
    means = np.where(hidden, data["inputs"].mean(0).ravel(), truth)
    panels = {"given": gaps, "pixel means": means, "RBM": model.fill_in(gaps), "truth": truth}
    for name in ("pixel means", "RBM"):
        row(name, "mean squared error", float(np.mean(((panels[name] - truth)[:, hidden] / 255) ** 2)))
    figure = Figure((8, 2.7))
    for axes, (name, images) in zip(figure.subplots(4), panels.items(), strict=True):
        axes.imshow(np.hstack(list(images[:12].reshape(-1, 28, 28))), cmap="gray_r", vmin=0, vmax=255)
        axes.set(xticks=[], yticks=[], facecolor="#cfe3f2")
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    Path("runs").mkdir(exist_ok=True)
    figure.savefig("runs/fill_in.png", dpi=100, bbox_inches="tight")
