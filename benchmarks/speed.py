"""Times beside peers. Only ratios within one run mean much."""

import functools
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.common import (
    WIDTHS,
    command,
    dataset,
    epoch,
    row,
    seconds,
    steady_seconds,
    sweep_parts,
    table,
    training,
)
from rbm_jax import knn
from rbm_jax.maths.pca import principal_axes

_SIDE = 2048


def _mnist() -> tuple[np.ndarray, Any, np.ndarray]:
    data = dataset()
    assert data.test
    return data.train.inputs(), data.train.targets, data.test.inputs()


def against_peers() -> None:
    """An MNIST epoch of eight widths, and 1-NN, beside scikit-learn and learnergy."""
    inputs, labels, test = _mnist()
    axes = principal_axes(dataset().train, 64)
    search = inputs @ axes, labels, test @ axes
    square = jax.device_put(np.random.default_rng(0).random((_SIDE, _SIDE), np.float32))
    product = 2.0 * inputs.size * sum(WIDTHS)
    mlp_work = 2 * product + 3 * 2.0 * len(inputs) * sum(WIDTHS) * 10
    knn_work = 2.0 * len(inputs) * len(test) * 64

    ours = functools.partial(epoch, dataset())

    # Each entry has a function, the operations in its matrix products, and the entry that it is a peer of.
    cases: dict[str, tuple[Callable[[], Any], float, str | None]] = {
        "matrix product": (lambda: [square @ square for _ in range(8)], 16.0 * _SIDE**3, None),
        "RBM sweep": (ours(recipe="paper"), 5 * product, None),
        "RBM sweep, tuned recipe": (ours(), 5 * product, None),
        "RBM sweep, vmap layout": (ours(recipe="paper", layout="vmap"), 5 * product, None),
        "BernoulliRBM": (lambda: peers.sklearn_rbms(inputs), 5 * product, "RBM sweep"),
        "learnergy RBM": (lambda: peers.torch_rbms(inputs, labels), 5 * product, "RBM sweep"),
        "MLP sweep": (ours(model="mlp"), mlp_work, None),
        "MLPClassifier": (lambda: peers.sklearn_mlps(inputs, labels), mlp_work, "MLP sweep"),
        "1-NN": (lambda: knn.knn_predict(*search), knn_work, None),
        "KNeighborsClassifier": (lambda: peers.sklearn_1nn(*search), knn_work, "1-NN"),
    }
    if not peers.HAS_TORCH:
        del cases["learnergy RBM"]
        print("The PyTorch peer is left out. Install the bench extra to time it.")
    first = {name: seconds(function) for name, (function, _, peer_of) in cases.items() if not peer_of}
    steady = steady_seconds({name: function for name, (function, _, _) in cases.items()})
    rate = cases["matrix product"][1] / steady["matrix product"]
    print(f"Matrix products run at {rate / 1e9:.0f} GFLOP/s.")
    row("case", "compile, s", "steady, s", "share of that rate", "times ours")
    for name, (_, work, peer_of) in list(cases.items())[1:]:
        compile_time, ratio = ("", steady[name] / steady[peer_of]) if peer_of else (first[name] - steady[name], "")
        row(name, compile_time, steady[name], f"{work / steady[name] / rate:.0%}", ratio)


def against_grid_search() -> None:
    """A cold `choose` on the letter table, beside GridSearchCV over scikit-learn's MLP on all cores."""
    flags = table("letter")
    train, test = (pd.read_csv(flag.split("=")[1]) for flag in flags[:2])
    start = time.perf_counter()
    search = peers.sklearn_grid_search(train.drop(columns="letter"), train["letter"])
    theirs = time.perf_counter() - start
    ours = command("choose", "--model=mlp", *flags, cold=True)
    row("", "seconds", "units", "test accuracy")
    (width,) = search.best_estimator_[-1].hidden_layer_sizes
    row("GridSearchCV", theirs, width, search.score(test.drop(columns="letter"), test["letter"]))
    row("choose", ours["seconds"], ours["selected_width"], ours["test_score"], f"{theirs / ours['seconds']:.1f} times")


def saving_from_growth() -> None:
    """Growth to 100 units beside a sweep of the same widths, scaled up from one epoch of every fifth width."""
    widths = range(3, 100, 5)
    row("data", "grown, s", "from scratch, s", "1-NN, s", "saving in training", "saving with 1-NN")
    for name in ("mnist", "ocr_letters"):
        trainer, scorer, split = sweep_parts(dataset(name), recipe="paper", epochs=1)
        together, one_by_one = training(trainer, split, widths), [training(trainer, split, [width]) for width in widths]
        score = functools.partial(scorer.points, together(), split)
        score()
        grown, scratch, scoring = 50 * sum(map(seconds, one_by_one)), 500 * seconds(together), 5 * seconds(score)
        row(name, grown, scratch, scoring, scratch / grown, (scratch + scoring) / (grown + scoring))


def import_time() -> None:
    """`import rbm_jax` beside importing jax, optax and flax."""
    lines = "import rbm_jax", "import jax, optax, flax"
    runs = {line: functools.partial(subprocess.check_call, [sys.executable, "-c", line]) for line in lines}
    ours, theirs = steady_seconds(dict(runs)).values()
    row(ours, theirs, f"{ours / theirs:.2f} times")
