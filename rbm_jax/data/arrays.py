"""The library's way in: arrays, lists and data frames, with the same checks as files."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from rbm_jax.data.assemble import assemble, check_layout, with_targets
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.matching import ID_NAME, match_names
from rbm_jax.data.options import DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Part, array_part, quoted
from rbm_jax.errors import Error


def from_arrays(
    inputs: Any,
    labels: Any = None,
    *,
    task: str = "classification",
    test: Any = None,
    groups: Any = None,
    scale: bool,
    clip: bool,
    binarize: float | None = None,
) -> Dataset:
    """Returns a data set of these rows. No split is made.

    Args:
      inputs: (rows, features), or images (rows, ...) of any rank.
      labels: classes (rows,), or for regression values (rows,) or (rows, outputs).
      test: test inputs, or the tuple (inputs, labels).
      groups: (rows,); rows of one group stay on one side of any later split.
      scale: whether to map the training rows' range onto [0, 1].
    """
    DataOptions(task=task, binarize=binarize)  # Validates both.
    label_name = getattr(labels, "name", None)
    main = _part("inputs", inputs, labels)
    main = dataclasses.replace(
        main,
        groups=None if groups is None else _group_numbers(groups, len(main.values)),
        label_name=label_name if isinstance(label_name, str) else None,
    )
    if ids := list(filter(ID_NAME.fullmatch, main.feature_names or ())):
        warnings.warn(f"The columns {quoted(ids)} look like ids, but are used as features.", stacklevel=2)
    test_part = None
    if test is not None:
        test_inputs, test_labels = test if isinstance(test, tuple) and len(test) == 2 else (test, None)
        layout = Schema(main.values.shape[1], main.feature_names, label_name=main.label_name)
        test_part = _part("test", _in_order(test_inputs, layout, "test"), test_labels)
    rows = with_targets(main, test_part, task, labels_as_text=False)
    return assemble("arrays", main, rows, (), task=task, scale=scale, clip=clip, binarize=binarize)


def check_new_rows(inputs: Any, schema: Schema, *, allow_missing: bool = False) -> np.ndarray:
    """Returns unscaled values (rows, features) in the schema's order. `allow_missing` lets NaN through."""
    part = _part("inputs", _in_order(inputs, schema, "inputs"), None, allow_missing=allow_missing)
    check_layout(part, schema.num_features, schema.image_shape)
    return part.values


def _column_names(inputs: Any, origin: str) -> tuple[str, ...] | None:
    """Returns a data frame's column names, unless they are only pandas' default numbers."""
    columns = list(getattr(inputs, "columns", ()))
    if columns == list(range(len(columns))):
        return None
    names = tuple(map(str, columns))
    if len(set(names)) < len(names):
        raise Error(f"{origin} has several columns named {quoted([max(names, key=names.count)])}. Rename them.")
    return names


def _in_order(inputs: Any, schema: Schema, origin: str) -> Any:
    names = _column_names(inputs, origin)
    if names is None or schema.feature_names is None:
        return inputs
    return inputs[[inputs.columns[position] for position in match_names(names, schema, origin)]]


def _part(origin: str, inputs: Any, labels: Any, *, allow_missing: bool = False) -> Part:
    names = _column_names(inputs, origin)
    array = _as_array(inputs, origin)
    if array.dtype.kind == "O" and hasattr(inputs, "isna"):
        array = np.where(inputs.isna(), np.nan, array)  # pandas.NA has no float value.
    if array.dtype.kind in "OUSTV":
        array = _as_floats(array, origin, names)
    if labels is not None:
        # NumPy would turn a list's NaN among words into the word "nan".
        has_words = isinstance(labels, list | tuple) and any(isinstance(label, str) for label in labels)
        labels = np.array(labels, object) if has_words else _as_array(labels, "labels")
    return array_part(origin, array, labels, feature_names=names, allow_missing=allow_missing)


def _as_array(values: Any, origin: str) -> np.ndarray:
    if hasattr(values, "toarray"):
        raise Error(f"{origin} is sparse, which is not supported. Convert it with .toarray().")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(object))
    try:
        return values if isinstance(values, np.memmap) else np.asarray(values)
    except (TypeError, ValueError) as error:
        raise Error(f"{origin} must be an array with rows of equal length ({error})") from None


def _as_floats(array: np.ndarray, origin: str, names: tuple[str, ...] | None) -> np.ndarray:
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        for name, column in zip(names or (), array.T if names else (), strict=True):
            _as_floats(column, f"Column {quoted([name])} of {origin}", None)
        raise Error(f"{origin} must hold numbers only ({error}). Drop or encode the rest.") from None


def _group_numbers(groups: Any, num_rows: int) -> np.ndarray:
    groups = _as_array(groups, "groups")
    if groups.shape != (num_rows,):
        raise Error(f"groups must have one entry a row, shape ({num_rows},), not {groups.shape}.")
    return np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)[1]
