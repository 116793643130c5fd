"""The product's results with default settings. Test scores are reported here, and never tuned on."""

from typing import Any

import numpy as np

import rbm_jax
from benchmarks.common import TABLES, arrays, command, row, table


def _answer(name: str, *flags: str) -> None:
    found = command("choose", *flags)
    scores = [found["test_score"], *found["references"].values(), *(found["baselines"] or {}).values()]
    row(name, found["model"], found["selected_width"], found["selection"]["alike_widths"], *scores, found["warnings"])


def tables() -> None:
    """`choose` on nine public tables, for the MLP and the RBM."""
    row("data", "model", "units", "alike", "test", "trivial", "linear", "boosting", "raw 1-NN", "PCA", "warnings")
    for model in ("mlp", "rbm"):
        for name in TABLES:
            _answer(name, f"--model={model}", *table(name), *["--score=roc_auc"] * (name == "mammography"))


def images() -> None:
    """`choose` on the OCR letters and MNIST, for the RBM and the MLP."""
    for model in ("rbm", "mlp"):
        for name in ("ocr_letters", "mnist"):
            _answer(name, f"--model={model}", f"--data={name}")


def _choose(inputs: np.ndarray, labels: np.ndarray, **settings: Any) -> rbm_jax.Result:
    cut = len(inputs) * 4 // 5
    test = inputs[cut:], labels[cut:]
    return rbm_jax.choose(inputs[:cut], labels[:cut], test=test, model="mlp", scale=True, **settings)


def networks() -> None:
    """`choose` on five draws each of tanh networks of 5, 11 and 23 units, with 20 inputs and noise of 0.1."""
    for width in (5, 11, 23):
        answers = []
        for rng in map(np.random.default_rng, range(5)):
            inputs, directions = rng.normal(size=(12_500, 20)), rng.normal(size=(20, width))
            hidden = np.tanh(inputs @ (2 * directions / np.linalg.norm(directions, axis=0)))
            values = hidden @ rng.choice([-1, 1], width) + rng.normal(0, 0.1, len(inputs))
            answers.append(_choose(inputs, values, task="regression").selected_width)
        row(width, *answers)


def puzzles() -> None:
    """`choose` on parity, checkerboards and random labels, with 5,000 rows."""
    rng = np.random.default_rng(0)
    bits, points, noise = rng.integers(2, size=(5000, 14)), rng.random((5000, 2)), rng.normal(size=(5000, 10))
    cases: dict[str, Any] = {f"{n}-bit parity": (bits[:, :n], bits[:, :n].sum(1) % 2) for n in (10, 14)}
    cases |= {f"{n} x {n} board": (points, (n * points).astype(int).sum(1) % 2) for n in (4, 6)}
    cases |= {f"random, {share:.0%} positive": (noise, rng.random(5000) < share) for share in (0.5, 0.03)}
    cases["random, rows three times"] = noise[:1665].repeat(3, 0), rng.integers(2, size=1665).repeat(3)
    row("data", "informative", "units", "test accuracy")
    for name, case in cases.items():
        result = _choose(*case)
        row(name, result.record["selection"]["informative"], result.selected_width, result.test_score)


def paper_stops() -> None:
    """Where Algorithm 1 stops on the OCR letters, for five seeds, with M taken every unit and every ten."""
    row("check_every", *(f"seed {seed}" for seed in range(5)))
    paper = "grow", "--data=ocr_letters", "--recipe=paper", "--max_width=120"
    for every in (1, 10):
        runs = (command(*paper, f"--check_every={every}", f"--seed={seed}") for seed in range(5))
        row(
            every,
            *(
                f"{r['selected_width']} ({r['test_score']:.1%}){'' if r['selection']['stopped'] else ', no stop'}"
                for r in runs
            ),
        )


def mlp_accuracy() -> None:
    """Test accuracy of one hidden layer after 10 epochs, for three seeds."""
    for name, width in (("mnist", 32), ("mnist", 128), ("ocr_letters", 128)):
        result = rbm_jax.train(**arrays(name, with_test=True), model="mlp", width=width, epochs=10, num_seeds=3)
        row(name, width, *(one["score"] for one in result.rows))
