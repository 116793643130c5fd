"""Turns the user's labels into class numbers or regression targets."""

from typing import Any

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.source import Part, check_finite, quoted
from rbm_jax.errors import Error

REGRESSION_HINT = "To predict continuous values, use --task=regression (in Python, task='regression')."


def class_labels(part: Part, *, as_text: bool) -> np.ndarray:
    """Returns one checked label a row. Files give text, so that all formats name a class alike."""
    labels = _one_a_row(part)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise Error(
            f"The labels of {part.origin} have shape {labels.shape}, but one class a row is needed. "
            f"For one-hot labels, take argmax(axis=1). {REGRESSION_HINT}"
        )
    if labels.dtype.kind in "OT":
        labels = _of_one_type(labels.tolist(), part.origin)
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "replace")
    if labels.dtype.kind not in "buifU":
        raise Error(f"The labels of {part.origin} must be numbers or words, not {labels.dtype}.")
    if labels.dtype.kind == "f":
        check_finite(labels[:, None], f"The label array of {part.origin}")
        if (fractions := labels[labels != labels.round()]).size:
            raise Error(f"The labels of {part.origin} are not classes: they include {fractions[0]}. {REGRESSION_HINT}")
        if as_text:
            return np.array([str(int(label)) for label in labels])
    return labels.astype(str) if as_text else labels


def find_classes(labels: np.ndarray, origin: str) -> tuple[Any, ...]:
    classes = tuple(np.unique(labels).tolist())
    if len(classes) < 2:
        raise Error(
            f"The training rows of {origin} have only one class, {quoted(classes)}. "
            "Give rows of at least two classes, or train without labels (--label_column=none)."
        )
    if len(classes) > limits.MAX_CLASSES:
        raise Error(f"{origin} has {len(classes):,} classes; the limit is {limits.MAX_CLASSES:,}. {REGRESSION_HINT}")
    return classes


def class_numbers(labels: np.ndarray, classes: tuple[Any, ...], origin: str) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(classes)}
    present, positions = np.unique(labels, return_inverse=True)
    if unseen := [label for label in present.tolist() if label not in numbers]:
        raise Error(
            f"The test rows of {origin} have classes that no training row has: {quoted(unseen)}. The "
            f"training classes are {quoted(classes)}. Correct those rows, remove them or add training rows."
        )
    return np.array([numbers[label] for label in present.tolist()], np.int32)[positions]


def regression_targets(part: Part) -> np.ndarray:
    """Returns float32 targets of shape (rows, outputs)."""
    labels = _one_a_row(part)
    problem = Error(f"Regression needs real numbers as labels, but {part.origin} has other values.")
    if labels.dtype.kind not in "buifO" or labels.size == 0:
        raise problem
    try:
        targets = labels.astype(np.float64).reshape(len(labels), -1)
    except (TypeError, ValueError):
        raise problem from None
    check_finite(targets, f"The label array of {part.origin}")
    return targets.astype(np.float32)


def _one_a_row(part: Part) -> np.ndarray:
    if part.labels is None:
        raise Error(f"The training rows have labels, but {part.origin} has none. Add them.")
    if part.labels.shape[:1] != part.values.shape[:1]:
        raise Error(
            f"{part.origin} has {len(part.values)} rows, but its labels have shape {part.labels.shape}. "
            "Give one label a row."
        )
    return part.labels


def _of_one_type(labels: list[Any], origin: str) -> np.ndarray:
    kind = str if any(isinstance(label, str) for label in labels) else int | float | np.generic | bytes
    for row, label in enumerate(labels):
        if not isinstance(label, kind):
            raise Error(
                f"The label at row {row} of {origin} (counting from 0) is {label!r}. "
                "Every row needs a label, and they must be all words or all numbers."
            )
    return np.array(labels)
