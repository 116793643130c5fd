"""Turns the user's labels into class numbers or regression targets."""

import re
from typing import Any

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.cells import clean
from rbm_jax.data.source import Part, check_finite, quoted
from rbm_jax.errors import Error

REGRESSION_HINT = "To predict continuous values, use --task=regression (in Python, task='regression')."
_CODES_HINT = "If they are classes, name their column in --categorical_columns (in Python, give them as words)."
_MANY_CLASSES = 30


def labelled_rows(part: Part) -> np.ndarray:
    """Returns the positions of the rows that have a label."""
    labels = _one_a_row(part).reshape(len(part.values), -1)
    if part.labelled is not None:
        is_missing = ~part.labelled
    elif labels.dtype.kind in "OUT":
        is_missing = np.array([any(map(_is_missing, row)) for row in labels.tolist()])
    else:
        is_missing = (labels != labels).any(1)
    if is_missing.all():
        raise Error(f"No row of {part.origin} has a label. Add labels, or read it without (--label_column=none).")
    return np.flatnonzero(~is_missing)


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return (
        label is None or type(label).__name__ in ("NAType", "NaTType") or (isinstance(label, float) and label != label)
    )


def is_multilabel(part: Part, rows: np.ndarray) -> bool:
    labels = _one_a_row(part)
    are_several = labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind != "U"
    return are_several and bool(np.isin(labels[rows], (0, 1)).all())


def class_labels(part: Part, rows: np.ndarray, *, as_text: bool) -> np.ndarray:
    """Returns the checked labels of some rows. Files give text, so that all formats name a class alike."""
    labels = _one_a_row(part)[rows]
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


def find_classes(labels: np.ndarray, origin: str, legacy: bool) -> tuple[Any, ...]:
    classes = tuple(np.unique(labels).tolist())
    if labels.dtype.kind == "U" and not legacy:  # Of spellings that look alike, the plainest names the class.
        spellings = sorted(classes, key=lambda name: name == clean(name))
        classes = tuple(sorted({clean(name): name for name in spellings}.values()))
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
    if labels.dtype.kind == "U":
        alike = {clean(str(label)): number for label, number in numbers.items() if isinstance(label, str)}
        numbers = {name: alike[clean(name)] for name in present.tolist() if clean(name) in alike} | numbers
    if unseen := [label for label in present.tolist() if label not in numbers]:
        raise Error(
            f"The test rows of {origin} have classes that no training row has: {quoted(unseen)}. The "
            f"training classes are {quoted(classes)}. Correct those rows, remove them or add training rows."
        )
    return np.array([numbers[label] for label in present.tolist()], np.int32)[positions]


def doubt_classes(classes: tuple[Any, ...], targets: np.ndarray, part: Part, may_refuse: bool) -> tuple[str, ...]:
    """Refuses, or warns of, classes that look like amounts: many whole numbers, with gaps between them."""
    if len(classes) <= _MANY_CLASSES or part.labels_are_codes:
        return ()
    are_numbers = all(re.fullmatch(r"-?(0|[1-9]\d*)(\.0)?", str(name)) for name in classes)
    has_gaps = are_numbers and np.ptp(np.array(classes, float)) > 1.2 * len(classes)
    problem = f"There are {len(classes):,} classes, such as {quoted(classes, 4)}. {REGRESSION_HINT}"
    if may_refuse and has_gaps and np.mean(np.bincount(targets) <= 2) > 0.25:
        raise Error(f"The labels of {part.origin} look like amounts. {problem} {_CODES_HINT}")
    return (problem,) if has_gaps or len(classes) > len(targets) // 4 else ()


def regression_targets(part: Part, rows: np.ndarray) -> np.ndarray:
    """Returns float64 targets of shape (rows, outputs)."""
    labels = _one_a_row(part)[rows]
    problem = Error(f"Regression needs real numbers as labels, but {part.origin} has other values.")
    if labels.dtype.kind not in "buifO" or labels.size == 0:
        raise problem
    try:
        targets = labels.astype(np.float64).reshape(len(labels), -1)
    except (TypeError, ValueError):
        raise problem from None
    check_finite(targets, f"The label array of {part.origin}")
    return targets


def target_offset(targets: np.ndarray) -> np.ndarray | None:
    """Returns what to take from the targets so that float32 keeps their digits, if anything."""
    middle = np.median(targets, 0)
    is_far = np.abs(middle) > 100 * targets.std(0)
    return np.where(is_far, middle, 0.0) if is_far.any() else None


def _one_a_row(part: Part) -> np.ndarray:
    if part.labels is None:
        raise Error(f"The training rows have labels, but {part.origin} has none. Add them.")
    if part.labels.shape[:1] != part.values.shape[:1] or not part.labels.size:
        raise Error(
            f"{part.origin} has {len(part.values)} rows, but its labels have shape {part.labels.shape}. "
            "Give one label a row."
        )
    return part.labels


def _of_one_type(labels: list[Any], origin: str) -> np.ndarray:
    kind = str if any(isinstance(label, str) for label in labels) else int | float | np.generic | bytes
    for label in labels:
        if not isinstance(label, kind):
            raise Error(f"{origin} has the label {label!r}. Labels must be all words or all numbers.")
    return np.array(labels)
