"""Splits delimited text into cells, with Arrow and the csv module."""

import contextlib
import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rbm_jax.errors import Error

_MOST_ARROW_COLUMNS = 10_000  # Arrow's reader takes about 10 kB for each column.
_BLOCK_BYTES_A_COLUMN = 1 << 13  # Small blocks stay in the cache, and parse twice as fast.


class Record(NamedTuple):
    """A row of a text file. `number` counts from 1, and skips empty lines."""

    number: int
    line: int
    cells: list[str]


def records(text: bytes, separator: str) -> Iterator[Record]:
    """Yields the rows with their lines, which Arrow does not keep."""
    lines = (match.group().decode() for match in re.finditer(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+", text))
    reader, line = csv.reader(lines, delimiter=separator), 1
    numbers = itertools.count(1)
    try:
        for cells in reader:
            if cells:
                yield Record(next(numbers), line, list(map(str.strip, cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None


def parse(
    text: bytes, separator: str, width: int, start: int
) -> tuple[list[pa.Array], np.ndarray, dict[int, list[str]]]:
    """Returns the columns of the rows after `start` that have `width` cells, their numbers, and the other rows."""
    odd: dict[int, list[str]] = {}

    def set_aside(number: int, cells: list[str]) -> str:
        odd[number] = cells
        return "skip"

    if width > _MOST_ARROW_COLUMNS:
        rows = (r.cells for r in records(text, separator) if len(r.cells) == width or not set_aside(r.number, r.cells))
        columns = as_columns(rows, width)
    else:
        columns = _read_with_arrow(text, separator, width, set_aside)
    numbers = np.delete(np.arange(1, len(columns[0]) + len(odd) + 1), np.array(list(odd), int) - 1)
    above = int(np.sum(numbers <= start))
    return [c[above:] for c in columns], numbers[above:], {n: cells for n, cells in odd.items() if n > start}


def _read_with_arrow(text: bytes, separator: str, width: int, set_aside: Callable[[int, list[str]], str]) -> list[Any]:
    names, block = list(map(str, range(width))), max(1 << 20, _BLOCK_BYTES_A_COLUMN * width)
    as_text = {"column_types": dict.fromkeys(names, pa.string()), "null_values": [""], "strings_can_be_null": True}

    def read(handler: Any) -> list[Any]:
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, use_threads=handler is None, block_size=block),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in text, invalid_row_handler=handler),
            arrow_csv.ConvertOptions(check_utf8=False, **as_text),
        ).columns

    if len(text) > 8 * block:
        with contextlib.suppress(pa.ArrowInvalid):  # Threads cannot number the uneven rows.
            return read(None)
    return read(lambda row: set_aside(row.number, next(records(row.text[:100_000].encode(), separator)).cells))


def as_columns(rows: Iterable[list[str]], width: int) -> list[pa.Array]:
    cells = pa.concat_arrays([pa.array(row, pa.string()) for row in rows])
    height = len(cells) // width
    cells = cells.take(np.arange(len(cells), dtype=np.int32).reshape(height, width).T.ravel())
    return [cells.slice(column * height, height) for column in range(width)]


def refuse_stray_quotes(text: bytes, separator: str, width: int, origin: str) -> None:
    """A stray quote makes one cell of all the rows up to the next quote, or to the end."""
    for record in records(text + b'\n"end"', separator):
        for cell in record.cells:
            breaks = cell.count("\n") or cell.count("\r")
            if breaks and (cell.count(separator) >= breaks * (width - 1) or cell.endswith('\nend"')):
                raise Error(
                    f"{origin}, line {record.line}: a quote opens a cell that takes in the rows below. "
                    "Remove the stray quote, or double it inside a quoted cell."
                )
