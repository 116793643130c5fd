"""What every reader returns, and the checks that all values pass."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rbm_jax.data import limits
from rbm_jax.errors import Error
from rbm_jax.maths.rows import Rows

LARGEST_VALUE = 1e38  # The range of a column must fit in float32.


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """Rows as read: `values` is (rows, features), and `origin` names them in messages."""

    origin: str
    values: np.ndarray
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    image_shape: tuple[int, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    ignored_columns: tuple[str, ...] = ()
    file_columns: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """A reader's result. `folds` gives each row of `main` a fold, where the source has them."""

    main: Part
    test: Part | None = None
    notes: tuple[str, ...] = ()
    folds: np.ndarray | None = None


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
    allow_missing: bool = False,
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
    check_finite(values, origin, feature_names, allow_missing=allow_missing)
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
