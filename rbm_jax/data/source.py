"""What every reader returns, and the checks that all values pass."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.cells import is_number, value_of
from rbm_jax.errors import Error
from rbm_jax.maths.rows import Rows

LARGEST_VALUE = 1e38  # The range of a column must fit in float32.


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """Rows as read.

    Attributes:
      origin: names them in messages.
      values: (rows, features), with NaN for a hole. A category is a position in its column's `levels`.
      labelled: which rows have a label, if not all do.
      labels_are_codes: whether the user said that labels which look like amounts are classes.
      ignored_columns: the number of holes in each.
      alphabet: the letters, if the rows are aligned sequences.
    """

    origin: str
    values: np.ndarray
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    image_shape: tuple[int, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    ignored_columns: dict[str, int] = dataclasses.field(default_factory=dict)
    file_columns: tuple[str, ...] = ()
    levels: dict[int, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    labelled: np.ndarray | None = None
    labels_are_codes: bool = False
    weights: np.ndarray | None = None
    weight_name: str | None = None
    alphabet: str | None = None
    row_names: tuple[str, ...] | None = None

    def names(self, positions: Iterable[int]) -> str:
        """Lists some feature columns for a message."""
        others = {self.label_name, *self.ignored_columns}
        names = self.feature_names or [name for name in self.file_columns if name not in others]
        return quoted(names[position] if names else position for position in positions)


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A reader's result. `folds` gives each row of `main` a fold, where the source has them."""

    main: Part
    test: Part | None = None
    notes: tuple[str, ...] = ()
    folds: np.ndarray | None = None
    warnings: tuple[str, ...] = ()


def quoted(items: Iterable[Any], most: int = 8) -> str:
    """Returns a short list of names or cells for a message."""
    texts = [repr(text if len(text) <= 40 else text[:40] + "...") for text in map(str, items)]
    if len(texts) > most:
        return f"{', '.join(texts[: most - 1])}, ..., {texts[-1]} ({len(texts)} in all)"
    return ", ".join(texts)


def array_part(
    origin: str,
    array: np.ndarray,
    labels: np.ndarray | None = None,
    *,
    feature_names: tuple[str, ...] | None = None,
) -> Part:
    """Checks an array of rows or images, and flattens it without a copy where its layout allows."""
    if array.dtype.kind not in "buif":
        raise Error(f"{origin} must hold real numbers, not {array.dtype}.")
    if array.ndim < 2:
        raise Error(
            f"{origin} must have shape (rows, features), not {array.shape}. "
            "Reshape your data: reshape(-1, 1) for one feature, or reshape(1, -1) for one row."
        )
    if array.size == 0:
        raise Error(f"{origin} has shape {array.shape}; at least one row and one feature are needed.")
    if array[0].size > limits.MAX_FEATURES:
        raise Error(f"{origin} has {array[0].size:,} features; the limit is {limits.MAX_FEATURES:,}.")
    if not array.dtype.isnative or (array.ndim > 2 and not array.flags.c_contiguous):
        if isinstance(array, np.memmap) and array.nbytes > limits.MAX_FILE_BYTES:
            raise Error(f"{origin} is too large to reorder. Save it in C order and native byte order.")
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    values = array.reshape(len(array), -1)
    if values.dtype == bool:
        values = values.view(np.uint8)
    check_finite(values, origin, feature_names, allow_missing=True)
    image_shape = array.shape[1:] if array.ndim > 2 else None
    return Part(origin, values, labels, image_shape=image_shape, feature_names=feature_names)


def check_finite(
    values: np.ndarray, origin: str, names: Sequence[str] | None = None, *, allow_missing: bool = False
) -> None:
    if values.dtype.kind != "f":
        return
    for chunk in Rows(values, np.arange(len(values))).chunks():
        sizes = np.abs(chunk.raw())
        limit = np.float64(LARGEST_VALUE)
        bad = sizes > limit if allow_missing else ~(sizes <= limit)
        if bad.any():
            position, column = np.argwhere(bad)[0]
            row, value = chunk.index[position], values[chunk.index[position], column]
            raise Error(
                f"{origin} holds {'NaN' if np.isnan(value) else value} at row {row}, column "
                f"{quoted([names[column]]) if names else column} (counting from 0). Values must be finite "
                f"and within ±{LARGEST_VALUE:g}: correct it or remove the row."
            )


def with_holes(values: np.ndarray, missing: Collection[str], categories: Collection[int] = ()) -> np.ndarray:
    """Returns the values with NaN for each number that `missing` lists."""
    sentinels = [value_of(spelling, "point") for spelling in missing if is_number(spelling)]
    if not sentinels:
        return values
    values = values.astype(np.result_type(values, np.float32))
    is_hole = np.isin(values, np.array(sentinels, values.dtype))
    is_hole[:, list(categories)] = False
    values[is_hole] = np.nan
    return values
