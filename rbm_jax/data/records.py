"""Splits delimited text into cells, with Arrow and the csv module."""

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rbm_jax.data.cells import HOLES
from rbm_jax.errors import Error

_LARGE_BYTES = 1 << 23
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
    text: bytes, separator: str, width: int, start: int, measured: Iterable[int]
) -> tuple[list[pa.Array], np.ndarray, dict[int, list[str]]]:
    """Returns the columns of the rows after `start` that have `width` cells, their numbers, and the other rows.

    In a large file, the `measured` columns come as numbers if they can, which is twice as fast as by way of text.
    """
    read = functools.partial(_read_with_arrow, text, separator, width)
    if width <= _MOST_ARROW_COLUMNS and len(text) > _LARGE_BYTES:
        first = next(itertools.islice(records(text, separator), start, None), None)
        for numeric in dict.fromkeys([tuple(measured), ()]) if first else ():
            with contextlib.suppress(pa.ArrowInvalid):  # Threads cannot number the uneven rows.
                columns = read(numeric, first.line - 1, None)  # type: ignore[union-attr]
                return columns, start + 1 + np.arange(len(columns[0])), {}
    odd: dict[int, list[str]] = {}

    def set_aside(number: int, cells: list[str]) -> str:
        odd[number] = cells
        return "skip"

    if width > _MOST_ARROW_COLUMNS:
        rows = (r.cells for r in records(text, separator) if len(r.cells) == width or not set_aside(r.number, r.cells))
        columns = as_columns(rows, width)
    else:
        columns = read((), 0, lambda r: set_aside(r.number, next(records(r.text[:100_000].encode(), separator)).cells))
    numbers = np.delete(np.arange(1, len(columns[0]) + len(odd) + 1), np.array(list(odd), int) - 1)
    above = int(np.sum(numbers <= start))
    return [c[above:] for c in columns], numbers[above:], {n: cells for n, cells in odd.items() if n > start}


def _read_with_arrow(
    text: bytes, separator: str, width: int, numeric: Collection[int], skipped_lines: int, on_uneven: Any
) -> list[Any]:
    names, block = list(map(str, range(width))), max(1 << 20, _BLOCK_BYTES_A_COLUMN * width)
    types = dict.fromkeys(names, pa.string()) | {names[column]: pa.float64() for column in numeric}
    # A line break in a cell matters only where it could be taken for the end of a block.
    may_span_blocks = text.find(b'"', block // 2) >= 0
    return arrow_csv.read_csv(
        pa.BufferReader(text),
        arrow_csv.ReadOptions(use_threads=not on_uneven, block_size=block, skip_rows=skipped_lines, column_names=names),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=may_span_blocks, invalid_row_handler=on_uneven),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=HOLES),
    ).columns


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
