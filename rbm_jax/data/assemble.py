"""Makes a data set from rows as read: targets, the test split and the scaling."""

import dataclasses
from typing import Any

import numpy as np

from rbm_jax.data import labels
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Part
from rbm_jax.errors import Error
from rbm_jax.maths.rows import Rows, Scaling


@dataclasses.dataclass(frozen=True, eq=False)
class Labelled:
    """Unscaled rows with their targets."""

    train: Rows
    test: Rows | None
    classes: tuple[Any, ...] | None

    def hold_out(self, is_test: np.ndarray) -> "Labelled":
        train, test = (self.train.take(np.flatnonzero(mask)) for mask in (~is_test, is_test))
        return Labelled(train, test, self.classes)


def with_targets(main: Part, test: Part | None, task: str, *, labels_as_text: bool) -> Labelled:
    classes = None
    if main.labels is not None and task == "classification":
        classes = labels.find_classes(labels.class_labels(main, as_text=labels_as_text), main.origin)

    def rows_of(part: Part) -> Rows:
        targets = None
        if classes is not None:
            names = labels.class_labels(part, as_text=labels_as_text)
            targets = labels.class_numbers(names, classes, part.origin)
        elif main.labels is not None:
            targets = labels.regression_targets(part)
        return Rows(part.values, np.arange(len(part.values)), targets, part.groups)

    train = rows_of(main)
    if test is None:
        return Labelled(train, None, classes)
    check_layout(test, train.num_features, main.image_shape)
    test_rows = rows_of(test)
    if np.shape(train.targets)[1:] != np.shape(test_rows.targets)[1:]:  # type: ignore[arg-type]
        raise Error(f"{test.origin} must have as many target values a row as {main.origin}.")
    return Labelled(train, test_rows, classes)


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


def assemble(
    name: str,
    main: Part,
    rows: Labelled,
    notes: tuple[str, ...],
    *,
    task: str,
    scale: bool,
    clip: bool,
    binarize: float | None,
) -> Dataset:
    """Fits the scaling on the training rows and attaches it to all rows."""
    offset, span, note = np.float64(0), np.float64(1), "Values are not scaled."
    if scale:
        offset, span, note = _fit_range(rows.train, shared=main.image_shape is not None)
    notes += (note,)
    if clip:
        notes += ("Values outside [0, 1] after scaling are clipped.",)
    if binarize is not None:
        notes += (f"Scaled values above {binarize:g} become 1, and the rest 0.",)
    scaling = Scaling(offset, span, clip, binarize)
    schema = Schema(
        num_features=rows.train.num_features,
        feature_names=main.feature_names,
        image_shape=main.image_shape,
        scaling=scaling,
        classes=rows.classes,
        label_name=main.label_name,
        task=task,
        ignored_columns=main.ignored_columns,
        file_columns=main.file_columns,
    )
    test = None if rows.test is None else dataclasses.replace(rows.test, scaling=scaling)
    return Dataset(name, dataclasses.replace(rows.train, scaling=scaling), test, schema, notes)


def _fit_range(train: Rows, *, shared: bool) -> tuple[Any, Any, str]:
    """Returns the offset and scale that map the training rows onto [0, 1], and a note on them."""
    low, high = np.full(train.num_features, np.inf), np.full(train.num_features, -np.inf)
    for chunk in train.chunks():
        raw = chunk.raw()
        low, high = np.minimum(low, raw.min(0), dtype=float), np.maximum(high, raw.max(0), dtype=float)
    note = "Each column is scaled to [0, 1] by its range in the training rows."
    if shared:
        low, high = low.min(), high.max()
        note = f"All pixels share one scale: {low:g} to {high:g}, the training rows' range, becomes [0, 1]."
    varies = high - low > np.finfo(np.float32).tiny
    if not shared and not varies.all():
        note += f" Constant columns ({np.sum(~varies)}) become 0."
    return low, np.where(varies, high - low, 1.0)[()], note
