"""Gives rows their targets, and holds test rows out."""

import dataclasses
from typing import Any

import numpy as np

from rbm_jax.data import copies, labels
from rbm_jax.data.source import Part
from rbm_jax.errors import Error
from rbm_jax.maths.rows import Rows


@dataclasses.dataclass(frozen=True, eq=False)
class Labelled:
    """Rows as read, with their targets. Real-valued ones are still float64."""

    train: Rows
    test: Rows | None
    classes: tuple[Any, ...] | None
    warnings: tuple[str, ...]

    def hold_out(self, is_test: np.ndarray) -> "Labelled":
        train, test = (self.train.take(np.flatnonzero(mask)) for mask in (~is_test, is_test))
        return dataclasses.replace(self, train=train, test=test)

    def with_copies_grouped(self) -> "Labelled":
        train, warnings = self.train, self.warnings
        if (groups := copies.copy_groups(train)) is not None:
            count = np.sum(groups != np.arange(len(train)))
            merged = groups if train.groups is None else copies.joined(train.groups, groups)
            where = (
                "Copies stay on one side of each split" if merged is not train.groups else "Splits follow the groups"
            )
            warnings += (f"Rows that are copies of earlier ones: {count:,}. {where}.",)
            train = dataclasses.replace(train, groups=merged)
        return dataclasses.replace(self, train=train, warnings=warnings)


def with_targets(main: Part, test: Part | None, task: str, *, from_file: bool, legacy: bool) -> Labelled:
    """Leaves out the rows that have no label."""
    parts = [main] if test is None else [main, test]
    if test is not None:
        check_layout(test, main.values.shape[1], main.image_shape)
    kept = [np.arange(len(part.values)) if main.labels is None else labels.labelled_rows(part) for part in parts]
    warnings: tuple[str, ...] = ()
    if unlabelled := sum(len(part.values) - len(index) for part, index in zip(parts, kept, strict=True)):
        warnings += (f"Rows that have no label are left out: {unlabelled:,}.",)
    classes, multilabel = None, False
    if main.labels is not None and task == "classification" and not (multilabel := labels.is_multilabel(main, kept[0])):
        classes = labels.find_classes(labels.class_labels(main, kept[0], as_text=from_file), main.origin, legacy)

    def rows_of(part: Part, index: np.ndarray) -> Rows:
        targets = None
        if classes is not None:
            targets = labels.class_numbers(labels.class_labels(part, index, as_text=from_file), classes, part.origin)
        elif main.labels is not None:
            targets = labels.regression_targets(part, index)
        groups = None if part.groups is None else part.groups[index]
        weights = None if part.weights is None else part.weights[index].astype(np.float32)
        return Rows(part.values, index, targets, groups, weights=weights, multilabel=bool(multilabel))

    train, *others = map(rows_of, parts, kept)
    if test is not None and np.shape(train.targets)[1:] != np.shape(others[0].targets)[1:]:  # type: ignore[arg-type]
        raise Error(f"{test.origin} must have as many target values a row as {main.origin}.")
    if classes is not None and train.targets is not None and (from_file or not isinstance(classes[0], str)):
        warnings += labels.doubt_classes(classes, train.targets, main, may_refuse=not legacy)
    return Labelled(train, others[0] if others else None, classes, warnings)


def check_layout(part: Part, num_features: int, image_shape: tuple[int, ...] | None) -> None:
    """Refuses rows that are not shaped like the training rows."""
    if part.values.shape[1] != num_features:
        raise Error(
            f"{part.origin} has {part.values.shape[1]} features, but the training data has {num_features}. "
            "Give the same features in the same order."
        )
    axes = {tuple(n for n in shape if n > 1) for shape in (part.image_shape, image_shape) if shape}
    if len(axes) > 1:
        raise Error(
            f"{part.origin} has images of shape {part.image_shape}, but the training data has {image_shape}. "
            "Put the axes in the same order."
        )


def choose_test_rows(rows: Rows, fraction: float, seed: int, origin: str) -> np.ndarray:
    """Returns a mask of test rows, stratified by class, that leaves every class a training row."""
    if rows.groups is not None:
        _, first, group = np.unique(rows.groups, return_index=True, return_inverse=True)
        is_test = choose_test_rows(dataclasses.replace(rows.take(first), groups=None), fraction, seed, origin)[group]
        if rows.targets is not None and rows.has_classes:  # Copies may differ in their labels.
            is_test &= ~np.isin(group, group[~np.isin(rows.targets, rows.targets[~is_test])])
        if is_test.any():
            return is_test
    strata = rows.targets if rows.targets is not None and rows.has_classes else np.zeros(len(rows), int)
    counts = np.bincount(strata)
    if len(rows) < 3 or counts.max() < 2:
        need = "3 rows, 2 of them of one class," if rows.has_classes else "3 rows"
        raise Error(
            f"{origin} has too few rows ({len(rows)}) to hold out test rows: at least {need} are needed. "
            "Add rows or give --test_data."
        )
    wanted = np.clip(round(fraction * len(rows)), 1, len(rows) - max(2, len(counts)))
    order = np.random.default_rng(seed).permutation(len(rows))
    order = order[np.argsort(strata[order], kind="stable")]
    rank = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    size = np.repeat(counts, counts)
    # Rows are taken in order of their quantile within their class, which keeps the classes' shares.
    quantile = np.where(rank == size - 1, np.inf, (rank + 0.5) / size)
    is_test = np.zeros(len(rows), bool)
    is_test[order[np.argsort(quantile, kind="stable")[:wanted]]] = True
    return is_test
