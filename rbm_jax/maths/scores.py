"""The scores. Each gives one number a row, whose mean is the score, so that models can be compared in pairs.

Higher is always better. To add one, write its class and list it in `SCORES`, where the first for each kind of
labels is the default.
"""

import math
from typing import Any, Protocol

import numpy as np

from rbm_jax.maths import independent
from rbm_jax.maths.rows import Rows

_HALF_A_POINT = 0.005
_LEAST_PROBABILITY = 1e-7
_BRIER_PER_ERROR = 1.5  # A calibrated model's Brier score is between one and two times its error rate.


class Probe(Protocol):
    """What a score may ask of a trained model."""

    def outputs(self, rows: Rows) -> np.ndarray: ...

    def log_likelihood(self, rows: Rows) -> tuple[np.ndarray, dict[str, Any]]: ...

    def reconstruction_error(self, rows: Rows) -> np.ndarray: ...


def _weights(rows: Rows) -> np.ndarray:
    return np.ones(len(rows)) if rows.weights is None or not rows.weights.any() else rows.weights.astype(np.float64)


def weighted(values: np.ndarray, rows: Rows) -> np.ndarray:
    """Returns numbers whose plain mean, and its standard error, are those of the weighted mean of `values`."""
    if rows.weights is None:
        return values
    weights = _weights(rows)
    mean = np.average(values, weights=weights)
    return mean + weights / weights.mean() * (values - mean)


def _is_right(outputs: np.ndarray, rows: Rows) -> np.ndarray:
    if rows.multilabel:
        return ((outputs > 0.5) == rows.targets).all(1)
    return (outputs if outputs.ndim == 1 else outputs.argmax(1)) == rows.targets


def _probabilities(outputs: np.ndarray, rows: Rows) -> np.ndarray:
    """A user's model may give logits."""
    outputs = outputs.astype(np.float64)
    if rows.multilabel:
        return outputs
    if outputs.min() < 0 or outputs.max() > 1:
        outputs = np.exp(outputs - outputs.max(1, keepdims=True))
    return outputs / np.maximum(outputs.sum(1, keepdims=True), _LEAST_PROBABILITY)


class Score:
    name: str
    title: str
    #: The labels that it needs: "classes", "values" or None.
    needs: str | None = "classes"
    #: Whether it needs each class's probability, and not only the likeliest class.
    probabilistic = False
    takes_several_labels = True
    best = 1.0
    #: How it prints: the factor, the decimals, and the units of a value and of a difference.
    factor, decimals, unit, gap_unit = 1, 4, "", ""

    def examples(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        """Takes predicted values, class scores or class numbers."""
        raise NotImplementedError

    def measure(self, probe: Probe, rows: Rows) -> dict[str, Any]:
        return {"examples": self.examples(probe.outputs(rows), rows)}

    def chance(self, num_classes: int) -> float | None:
        """Returns the paper's A(0), from which M starts."""
        return None

    def trivial(self, train: Rows, rows: Rows) -> np.ndarray:
        """Scores the best prediction that ignores the inputs: the training rows' class shares, or their mean."""
        assert train.targets is not None and rows.targets is not None
        if not train.has_classes:
            best = np.average(train.targets.astype(np.float64), 0, _weights(train))
        else:
            best = np.bincount(train.targets, _weights(train), rows.targets.max() + 1) / _weights(train).sum()
            if not self.probabilistic:
                return self.examples(np.full(len(rows), best.argmax()), rows)
        return self.examples(np.broadcast_to(best, (len(rows), len(best))), rows)

    def tolerance(self, train: Rows) -> float:
        """Returns the default for how far below the plateau an answer may score."""
        return _HALF_A_POINT

    def tolerance_at(self, tolerance: float, plateau: float, trivial: float) -> float:
        """Narrows that default once the plateau and the trivial score are known."""
        return tolerance

    def least_noise(self, num_rows: int) -> float:
        return 0.0

    def shown(self, value: float | None) -> str:
        return "-" if value is None else f"{self.factor * value:.{self.decimals}f}{self.unit}"

    def gap(self, value: float) -> str:
        return f"{float(f'{self.factor * value:.2g}'):g}{self.gap_unit}"


class Accuracy(Score):
    name = title = "accuracy"
    factor, decimals, unit, gap_unit = 100, 2, "%", " points"

    def examples(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        return weighted(_is_right(outputs, rows), rows)

    def measure(self, probe: Probe, rows: Rows) -> dict[str, Any]:
        """Counting right answers is noisy, so a search steers by a "guide" that is half the Brier score."""
        outputs = probe.outputs(rows)
        found = {"examples": self.examples(outputs, rows)}
        if outputs.ndim == 2 and rows.has_classes:
            probs = _probabilities(outputs, rows)
            given = np.take_along_axis(probs, np.asarray(rows.targets)[:, None], 1)[:, 0]
            brier = weighted((probs**2).sum(1) - 2 * given + 1, rows)
            found["guide"] = ((found["examples"] + 1 - brier / _BRIER_PER_ERROR) / 2).astype(np.float32)
        return found

    def chance(self, num_classes: int) -> float | None:
        return 1 / num_classes if num_classes else None

    def least_noise(self, num_rows: int) -> float:
        """Two models that agree on every row may still differ on the next few."""
        return 2 / num_rows


class BalancedAccuracy(Accuracy):
    name, title = "balanced_accuracy", "balanced accuracy"
    takes_several_labels = False
    measure = Score.measure  # The Brier score would favour the common classes.

    def examples(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        right, weights, classes = _is_right(outputs, rows), _weights(rows), np.asarray(rows.targets)
        totals = np.bincount(classes, weights)
        present, totals = totals > 0, np.where(totals > 0, totals, 1)
        recall = np.bincount(classes, weights * right) / totals
        share = weights / totals[classes] / present.sum()
        return recall[present].mean() + len(rows) * share * (right - recall[classes])


class RocAuc(Score):
    """With more than two classes, the mean of each against the rest. A row's number is its DeLong placement."""

    name, title, probabilistic = "roc_auc", "ROC AUC", True

    def examples(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        weights, by_class, targets = _weights(rows), [], np.asarray(rows.targets)
        for number, scores in enumerate(_probabilities(outputs, rows).T):
            positive = targets[:, number] > 0.5 if rows.multilabel else targets == number
            shares = weights * positive, weights * ~positive
            if shares[0].any() and shares[1].any():
                rank = np.unique(scores, return_inverse=True)[1]
                ours, theirs = (share / share.sum() for share in shares)
                at_rank = np.bincount(rank, ours), np.bincount(rank, theirs)
                ours_below, theirs_below = ((mass.cumsum() - mass / 2)[rank] for mass in at_rank)
                area = ours @ theirs_below
                by_class.append(area + len(rows) * (ours * (theirs_below - area) + theirs * (1 - ours_below - area)))
        return np.mean(by_class, 0) if by_class else np.full(len(rows), 0.5)

    def chance(self, num_classes: int) -> float | None:
        return 0.5


class NegLogLoss(Score):
    name, title, probabilistic = "neg_log_loss", "negative log loss", True
    best = 0.0

    def examples(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        probs, targets = _probabilities(outputs, rows), np.asarray(rows.targets)
        given = np.abs(1 - targets - probs) if rows.multilabel else np.take_along_axis(probs, targets[:, None], 1)
        return weighted(np.log(np.maximum(given, _LEAST_PROBABILITY)).sum(1), rows)

    def tolerance(self, train: Rows) -> float:
        return 2 * _HALF_A_POINT


class R2(Score):
    name, title, needs = "r2", "R²", "values"

    def examples(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        targets, weights = np.asarray(rows.targets, np.float64), _weights(rows)
        variance = np.average((targets - np.average(targets, 0, weights)) ** 2, 0, weights)
        return weighted(1 - ((outputs - targets) ** 2 / np.where(variance > 0, variance, 1.0)).mean(1), rows)

    def chance(self, num_classes: int) -> float | None:
        return 0.0

    def tolerance_at(self, tolerance: float, plateau: float, trivial: float) -> float:
        """Near a perfect fit, half a point is several times the error that is left."""
        return float(np.clip((1 - plateau) / 4, tolerance / 5, tolerance))


def in_own_units(log_probs: np.ndarray, rows: Rows) -> np.ndarray:
    """Turns log-densities of inputs into the examples of a likelihood of the user's own values."""
    if rows.layout and rows.layout.gaussian:
        encoder: Any = rows.scaling
        log_probs = log_probs + np.concatenate([encoder.log_jacobian(chunk.raw()) for chunk in rows.chunks()])
    return weighted(log_probs, rows)


class Likelihood(Score):
    name, title, needs = "likelihood", "log-likelihood", None
    decimals, unit, gap_unit = 2, " nats", " nats"
    best = math.inf

    def measure(self, probe: Probe, rows: Rows) -> dict[str, Any]:
        examples, details = probe.log_likelihood(rows)
        return {"examples": in_own_units(examples, rows), "likelihood": details}

    def trivial(self, train: Rows, rows: Rows) -> np.ndarray:
        """Scores independent columns."""
        return in_own_units(independent.log_likelihood(train, rows), rows)

    def tolerance(self, train: Rows) -> float:
        return _HALF_A_POINT * max(1.0, independent.entropy(train))

    def tolerance_at(self, tolerance: float, plateau: float, trivial: float) -> float:
        """Where rows are mostly noise, a share of their entropy is much of all that hidden units can gain."""
        return float(np.clip((plateau - trivial) / 100, tolerance / 5, tolerance))


class Reconstruction(Score):
    name, title, needs = "reconstruction", "negative MSE", None

    def measure(self, probe: Probe, rows: Rows) -> dict[str, Any]:
        return {"examples": weighted(-probe.reconstruction_error(rows), rows)}


_KINDS = Accuracy, BalancedAccuracy, RocAuc, NegLogLoss, R2, Likelihood, Reconstruction
SCORES: dict[str, Score] = {kind.name: kind() for kind in _KINDS}
