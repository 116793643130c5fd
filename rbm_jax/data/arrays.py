"""The library's way in: arrays, lists and data frames, with the same checks as files."""

import dataclasses
from typing import Any

import numpy as np

from rbm_jax.data import limits, sequences
from rbm_jax.data.assemble import assemble
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.levels import as_categories
from rbm_jax.data.matching import ID_NAME, find_columns, match_names, usual_names
from rbm_jax.data.options import NO_LABELS, DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import LARGEST_VALUE, Part, Source, array_part, quoted, with_holes
from rbm_jax.data.splitting import check_layout, with_targets
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Needs
from rbm_jax.settings import SettingError

DATA_SETTINGS = (
    *("task", "binarize", "label_column", "drop_columns", "categorical_columns", "missing"),
    *("weight_column", "class_weight", "reweight", "decimal"),
)


def from_arrays(
    inputs: Any,
    labels: Any,
    needs: Needs,
    *,
    scale: bool | None = None,
    test: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    **settings: Any,
) -> Dataset:
    """Returns a data set of these rows. No split is made.

    Args:
      inputs: (rows, features), images (rows, ...) of any rank, a data frame, or a list of aligned sequences.
      labels: classes (rows,), labels of 0 and 1 (rows, labels), or values (rows,) or (rows, outputs).
      scale: whether to scale the numbers. None does so for a frame with text or holes, and for Gaussian units.
      test: test inputs, or the tuple (inputs, labels), or (inputs, labels, weights).
      groups: (rows,); rows of one group stay on one side of any later split.
      **settings: any of `DATA_SETTINGS`.
    """
    options = DataOptions(**settings)
    options.refuse(*(set(settings) - set(DATA_SETTINGS)), because="the rows are not read from a file")
    if labels is not None:
        options.refuse("label_column", because="the labels are given apart from the inputs")
    if sample_weight is not None:
        options.refuse("weight_column", because="sample_weight gives the weights")
    source = _training_source(inputs, options)
    main = _with(source.main, labels, sample_weight)
    if groups is not None:
        main = dataclasses.replace(main, groups=_group_numbers(groups, len(main.values)))
    test_part = None
    if test is not None:
        given = (*test, None)[:3] if isinstance(test, tuple) and len(test) in (2, 3) else (test, None, None)
        schema = Schema.of(main, missing=options.missing)
        test_part = _with(_rows_like(given[0], schema, "test", options), given[1], given[2])
    if scale is None and (main.file_columns or (_is_frame(inputs) and np.isnan(main.values.min()))):
        scale = True
    rows = with_targets(main, test_part, options.task, from_file=False, legacy=False).with_copies_grouped()
    source = dataclasses.replace(source, main=main, test=test_part)
    return assemble("arrays", source, rows, options, needs, scale=scale, legacy=False)


def new_rows(inputs: Any, schema: Schema) -> Part:
    """Returns rows with their features in the schema's order."""
    part = inputs if isinstance(inputs, Part) else _rows_like(inputs, schema, "inputs")
    check_layout(part, schema.num_features, schema.image_shape)
    return part


def with_column_settings(part: Part, options: DataOptions) -> Part:
    """Applies `missing` and `categorical_columns` to an array of numbers."""
    part = dataclasses.replace(part, values=with_holes(part.values, options.missing))
    if not options.categorical_columns:
        return part
    names = Schema.of(part).column_names()
    return as_categories(
        part, find_columns(options.categorical_columns, names, len(names), "categorical_columns", part.origin)
    )


def _training_source(inputs: Any, options: DataOptions) -> Source:
    names, table = _column_names(inputs, "inputs"), _as_table(inputs, "inputs")
    if _are_sequences(table):
        return Source(sequences.alignment("inputs", table.tolist(), list(map(str, range(len(table))))))
    names = None if names == tuple(map(str, range(len(names or ())))) else names  # pandas' default numbers.
    picks_columns = options.drop_columns or options.weight_column or options.label_column not in (None, NO_LABELS)
    if _holds_numbers(table) and not (picks_columns and table.ndim == 2):
        ids = list(filter(ID_NAME.fullmatch, names or ()))
        warnings = (f"The columns {quoted(ids)} look like ids, but are used as features.",) * bool(ids)
        return Source(
            with_column_settings(array_part("inputs", table, feature_names=names), options), warnings=warnings
        )
    from rbm_jax.data import frames, tables  # Arrow is slow to import.

    options = dataclasses.replace(options, label_column=options.label_column or NO_LABELS)
    return tables.read_table(frames.frame_grid(table, names, "inputs"), options)


def _rows_like(inputs: Any, schema: Schema, origin: str, test_options: DataOptions | None = None) -> Part:
    names, table = _column_names(inputs, origin), _as_table(inputs, origin)
    if schema.alphabet and _are_sequences(table):
        numbers = list(map(str, range(len(table))))
        return sequences.alignment(origin, table.tolist(), numbers, schema.alphabet, schema.num_features)
    if names and not schema.feature_names and set(schema.column_names()) <= set(names):
        schema = dataclasses.replace(schema, feature_names=schema.column_names())  # Column numbers, in any order.
    if names == tuple(map(str, range(len(names or ())))) and not set(schema.feature_names or "?") <= set(names):
        names = None
    is_whole = (
        names is None and _holds_numbers(table) and table.shape[1:2] != (schema.num_features,) and table.ndim == 2
    )
    if _holds_numbers(table) and not (schema.file_columns and (test_options or is_whole)):
        if names and schema.feature_names:
            positions = match_names(usual_names(names, schema), schema, origin)
            table, names = table[:, positions], schema.feature_names
        part = array_part(origin, table, feature_names=names)
        return dataclasses.replace(part, values=with_holes(part.values, schema.missing))
    from rbm_jax.data import frames, tables

    grid = frames.frame_grid(table, names, origin)
    return tables.read_like(grid, test_options or DataOptions(), schema, is_test=test_options is not None).main


def _with(part: Part, labels: Any, weights: Any) -> Part:
    """Adds labels and weights that were given apart from the inputs."""
    if labels is not None:
        name = getattr(labels, "name", None)
        # NumPy would turn a list's NaN among words into the word "nan".
        has_words = isinstance(labels, list | tuple) and any(isinstance(label, str) for label in labels)
        is_declared = str(getattr(labels, "dtype", "")) == "category"
        labels = np.array(labels, object) if has_words else _as_array(labels, "labels")
        name = name if isinstance(name, str) and name and name not in (part.feature_names or ()) else None
        part = dataclasses.replace(part, labels=labels, label_name=name, labelled=None, labels_are_codes=is_declared)
    if weights is not None:
        weights, count = _as_array(weights, "sample_weight"), len(part.values)
        if weights.shape not in ((), (count,)) or weights.dtype.kind not in "buif":
            raise SettingError("sample_weight", f"must be one number a row, shape ({count},), not {weights.shape}.")
        if not ((weights >= 0) & (weights <= LARGEST_VALUE)).all():
            raise SettingError("sample_weight", "must be finite, and not negative.")
        part = dataclasses.replace(part, weights=np.broadcast_to(weights, count))
    return part


def _is_frame(inputs: Any) -> bool:
    return hasattr(inputs, "columns")


def _column_names(inputs: Any, origin: str) -> tuple[str, ...] | None:
    if not _is_frame(inputs):
        return None
    names = tuple(map(str, inputs.column_names if hasattr(inputs, "num_rows") else inputs.columns))
    if len(set(names)) < len(names):
        raise Error(f"{origin} has several columns named {quoted([max(names, key=names.count)])}. Rename them.")
    return names


def _as_table(inputs: Any, origin: str) -> Any:
    """Returns an array, or else a frame that holds more than numbers."""
    if hasattr(inputs, "iloc") and _is_frame(inputs):
        if not all(dtype.kind in "buif" for dtype in set(inputs.dtypes)):
            return inputs
        array = inputs.to_numpy()
        return inputs.to_numpy(np.float64, na_value=np.nan) if array.dtype == object else array
    if _is_frame(inputs):
        from rbm_jax.data import frames

        return frames.numbers_or_table(inputs, origin)
    array = _as_array(inputs, origin)
    if array.dtype.kind in "US" and array.ndim == 2 and not isinstance(inputs, np.ndarray):
        array = np.array(inputs, object)  # NumPy would turn NaN and None among words into words.
    if array.dtype.kind in "OUSTV" and not _are_sequences(array):
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            if array.ndim != 2:
                raise Error(f"{origin} must have shape (rows, features), or hold numbers only ({error}).") from None
    return array


def _holds_numbers(table: Any) -> bool:
    return isinstance(table, np.ndarray) and (table.dtype.kind not in "OUST" or table.ndim != 2)


def _are_sequences(table: Any) -> bool:
    is_list = isinstance(table, np.ndarray) and table.ndim == 1 and len(table) > 0
    return is_list and all(isinstance(item, str) and not item[:1].isdigit() for item in table)


def _as_array(values: Any, origin: str) -> np.ndarray:
    if hasattr(values, "toarray"):
        limits.check_memory(
            int(np.prod(values.shape, dtype=float)) * values.dtype.itemsize, f"{origin} as a dense array"
        )
        return values.toarray()
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(object))
    try:
        return values if isinstance(values, np.memmap) else np.asarray(values)
    except (TypeError, ValueError) as error:
        raise Error(f"{origin} must be an array with rows of equal length ({error})") from None


def _group_numbers(groups: Any, num_rows: int) -> np.ndarray:
    groups = _as_array(groups, "groups")
    if groups.shape != (num_rows,):
        raise Error(f"groups must have one entry a row, shape ({num_rows},), not {groups.shape}.")
    return np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)[1]
