"""Comparisons behind the tuned recipe. Those that informed a choice use validation rows alone."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import rbm_jax
from benchmarks.common import arrays, dataset, job, row
from rbm_jax.maths.rbm import RBMParams, hidden_probs, visible_probs
from rbm_jax.models.rbm import RBM
from rbm_jax.models.recipes import PRETRAINING
from rbm_jax.search.baselines import pca_baseline
from rbm_jax.search.growth import grow

_BOTH = ("mnist", "ocr_letters")


def features() -> None:
    """Validation accuracy of each kind of features from the same RBMs, and of PCA."""
    widths = [16, 32, 64]
    row("data", "features", *widths)
    for name in _BOTH:
        tuned = job(dataset(name))
        (split,) = tuned.search_splits()
        members, _ = tuned.trainer.fit("run", split, widths, [0] * len(widths))
        for kind in ("states", "probabilities", "preactivations", "decorrelated"):
            points = job(dataset(name), features_from=kind).scorer.points(members, split)
            row(name, kind, *(float(point["examples"].mean()) for point in points))
        row(name, "PCA", *(float(one["scores"].mean()) for one in pca_baseline(tuned.scorer, split, widths)))


@dataclasses.dataclass(frozen=True)
class _OtherStart(RBM):
    start: str = "random"
    data_name: str = "mnist"

    def start_units(self, params: Any, old_width: int, width: int) -> RBMParams:
        inputs = dataset(self.data_name).train.at_most(2000).inputs()
        weights, bias, mean = params.weights.copy(), params.hidden_bias.copy(), inputs.mean(0)
        hidden = np.asarray(hidden_probs(params, inputs - mean))[:, :old_width]
        if self.start == "split":  # The busiest units share their weights with the new ones.
            parents = np.resize(np.argsort(-hidden.var(0)), width - old_width)
            weights[:, parents] /= 2
            bias[parents] /= 2
            weights[:, old_width:width] += weights[:, parents]
            bias[old_width:width] = bias[parents]
        if self.start == "residual":  # A unit with small weights climbs along the unexplained covariance.
            again = np.asarray(visible_probs(params.replace(weights=weights[:, :old_width]), hidden - 0.5)) - mean
            directions = np.linalg.eigh((inputs - mean).T @ (inputs - mean) - again.T @ again)[1]
            weights[:, old_width:width] += directions[:, old_width - width :]
        return RBMParams(weights, params.visible_bias, bias)


def new_unit_starts() -> None:
    """Validation accuracy along the ladder, over three seeds, for three ways to start new units."""
    widths, scored = [4, 8, 12, 16, 24, 32], [8, 16, 32]
    row("data", "start", *scored)
    for name in _BOTH:
        for start in ("random", "split", "residual"):
            grown = job(dataset(name), model=_OtherStart(start=start, data_name=name), updates=500)
            row(name, start, *(r.score for r in grow(grown.scorer, grown.search_splits(), widths, range(3), scored)))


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
