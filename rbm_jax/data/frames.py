"""Makes a grid of a data frame, an Arrow table or an array of mixed objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbm_jax.data.cells import number_name
from rbm_jax.data.grid import Grid, named_grid
from rbm_jax.errors import Error

NESTED = "(nested)"


def numbers_or_table(frame: Any, origin: str) -> np.ndarray | pa.Table:
    """Takes any frame that can give itself to Arrow."""
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise Error(f"{origin} is not a frame that Arrow can read ({error}). Collect a lazy frame first.") from None
    if table.num_columns and all(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in table.schema.types
    ):
        return np.column_stack([np.asarray(column) for column in table.columns])
    return table


def frame_grid(frame: Any, names: Sequence[str] | None, origin: str) -> Grid:
    if isinstance(frame, pa.Table):
        columns = frame.columns
    else:
        columns = list(map(from_objects, frame.T if isinstance(frame, np.ndarray) else dict(frame.items()).values()))
    declared = frozenset(number for number, column in enumerate(columns) if pa.types.is_dictionary(column.type))
    return named_grid(origin, list(map(plain_column, columns)), names, declared=declared)


def from_objects(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # Numbers and words in one column.
        import pandas as pd

        texts = [number_name(cell) if isinstance(cell, float) else str(cell) for cell in column]
        return pa.array(texts, mask=np.asarray(pd.isna(column)))


def plain_column(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Returns the column as numbers, or as the text that a CSV file would hold."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        return plain_column(column.dictionary).take(column.indices)
    if pa.types.is_integer(kind):
        return column
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False")
    if pa.types.is_duration(kind):
        return pc.divide(
            column.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64(), safe=False), 1e6
        )
    try:
        return column.cast(pa.float64() if pa.types.is_floating(kind) else pa.large_string())
    except pa.ArrowException:
        return pa.array([NESTED] * len(column))
