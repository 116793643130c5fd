"""Reads CSV and its kin. Arrow parses the rows; this file decides which of them are the table."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rbm_jax.data import limits
from rbm_jax.data.cells import composed, is_number
from rbm_jax.data.grid import Grid, named_grid
from rbm_jax.data.header import Record, column_names, find_header, is_comment, refuse_other_rows
from rbm_jax.data.options import DELIMITERS, DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.errors import Error

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 1 << 21
_MOST_ARROW_COLUMNS = 10_000  # Arrow's reader takes about 10 kB for each column.
_BLOCK_BYTES = 1 << 24


def read_delimited(text: str, origin: str, options: DataOptions, known: Schema | None, keep_empty_rows: bool) -> Grid:
    """`known` helps to tell the header. A row of separators alone is skipped, unless `keep_empty_rows`."""
    if re.match(r"\s*(<!doctype|<html|<\?xml|\{\s*\"|\[\s*[\[{])", text, re.IGNORECASE):
        raise Error(f"{origin} holds HTML, XML or JSON, not a table. Save the table as CSV.")
    text = re.sub(r'(?i)^"?sep=.?"?(?=\s)', "", text[:12]) + text[12:] if "sep=" in text[:6].lower() else text
    name = options.delimiter
    if name == "auto":
        fits = {name: _fit(text[: 4 * _SAMPLE_CHARACTERS], DELIMITERS[name]) for name in DELIMITERS}
        name = max(fits, key=fits.__getitem__) if max(fits.values()) >= 0 else "comma"
    separator = DELIMITERS[name]
    if separator == " " or ('"' in text and f'{separator} "' in text):  # Arrow takes every space as part of a cell.
        text = re.sub(rf'("[^"]*")|(?<![^\r\n{separator}]) +| +(?![^\r\n])', r"\1", text)
    try:
        return _grid(text, name, origin, options, known, keep_empty_rows)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise Error(f"{origin} cannot be parsed ({str(error)[:100]}). Look for a stray or unclosed quote.") from None


def _grid(text: str, name: str, origin: str, options: DataOptions, known: Schema | None, keep_empty: bool) -> Grid:
    separator = DELIMITERS[name]
    top = _top(text, separator) or list(itertools.islice(_records(text, separator), int(keep_empty)))
    if not top:
        raise Error(f"{origin} is empty.")
    width, num_lines = _usual_width(top), text.count("\n") or text.count("\r")
    limits.check_table(num_lines, width, origin)
    header = find_header(top, width, options.header, origin, known)
    start = header.number if header else 0
    width = _usual_width([r for r in top if r.number > start and not is_comment(r.cells, width)] or top)
    columns, numbers, odd = _parse(text, separator, width, start)
    if '"' in text and num_lines > start + len(numbers) + len(odd) - (text[-1] not in "\r\n"):
        _refuse_stray_quotes(text, separator, width, origin)

    def line_of(number: int) -> int:
        return next(itertools.islice(_records(text, separator), number - 1, None)).line

    num_records = start + len(numbers) + len(odd)
    odd = {number: cells for number, cells in odd.items() if any(cells) and not is_comment(cells, width)}
    # Separators at the ends of lines may come and go.
    needed = width - pc.all(pc.equal(pc.utf8_trim_whitespace(columns[-1]), "")).as_py() if odd and len(numbers) else 0
    for number, cells in odd.items():
        if len(cells) < needed or any(cells[width:]):
            raise Error(
                f"{origin}, line {line_of(number)} has {len(cells)} cells where most rows have {width}. Correct or "
                "remove the line, look for a stray quote, quote cells that hold the separator, or set --delimiter."
            )
    kept = _kept_rows(columns, keep_empty)
    if odd:
        evened = _as_columns(([*cells, ""][:width] for cells in odd.values()), width)
        columns = [pa.chunked_array([*pa.chunked_array([a]).chunks, b]) for a, b in zip(columns, evened, strict=True)]
        kept, numbers = np.r_[kept, len(numbers) + np.arange(len(odd))], np.r_[numbers, list(odd)]
        kept = kept[np.argsort(numbers[kept])]
    if not len(kept):
        raise Error(f"{origin} has column names but no rows. Add rows, or set --header=no if it has no names.")
    if odd or len(kept) < len(numbers):
        is_prefix = not odd and kept[-1] == len(kept) - 1
        columns, numbers = [c[: len(kept)] if is_prefix else c.take(kept) for c in columns], numbers[kept]
    notes = [
        f"Cells are {name}-separated.",
        f"Line {header.line} holds the column names." if header else "There is no header.",
    ]
    if skipped := num_records - len(numbers) - bool(header):
        notes.append(f"Skipped lines that hold a title, a comment or no values: {skipped}.")
    grid = named_grid(
        origin,
        columns,
        None,
        notes=tuple(notes),
        prefers_point=name == "comma" or ("." not in text and "," not in text),
        locate=lambda row: f"line {line_of(numbers[row])} (row {row + 1})",
    )
    refuse_other_rows(grid, bool(header))
    if header:
        names = [composed(name) for name in column_names(header, grid)]
        grid = named_grid(
            origin, columns, names, notes=grid.notes, prefers_point=grid.prefers_point, locate=grid.locate
        )
    return grid


def _records(text: str, separator: str, strict: bool = False) -> Iterator[Record]:
    """Yields the rows with their lines, which Arrow does not keep."""
    lines = (match.group() for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    reader, line = csv.reader(lines, delimiter=separator, strict=strict), 1
    numbers = itertools.count(1)
    for cells in reader:
        if cells:
            yield Record(next(numbers), line, list(map(str.strip, cells)))
        line = reader.line_num + 1


def _top(text: str, separator: str) -> list[Record]:
    top, size = [], 0
    for record in itertools.islice((r for r in _records(text, separator) if any(r.cells)), _SAMPLE_ROWS):
        top.append(record)
        size += sum(map(len, record.cells))
        if size > _SAMPLE_CHARACTERS and len(top) > 5:
            break
    return top


def _usual_width(records: list[Record]) -> int:
    counts = collections.Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def _fit(text: str, separator: str) -> float:
    """Returns the share of numbers among the cells, plus 1 if the rows are even; or -1 if nothing is split."""
    try:
        top = _top(text, separator)
    except csv.Error:
        return -1
    if not top or _usual_width(top) < 2:
        return -1
    widths = [sum(map(bool, r.cells)) if separator == " " else len(r.cells) for r in top[len(top) // 2 :]]
    cells = [cell for record in top for cell in record.cells[:50] if cell]
    is_even = max(collections.Counter(widths).values()) > 0.9 * len(widths) - 1
    return is_even + sum(is_number(cell) and cell[-1] != "," for cell in cells) / len(cells)


def _parse(
    text: str, separator: str, width: int, start: int
) -> tuple[list[pa.Array], np.ndarray, dict[int, list[str]]]:
    """Returns the columns of the rows after `start` that have `width` cells, their numbers, and the other rows."""
    odd: dict[int, list[str]] = {}

    def set_aside(number: int, cells: list[str]) -> str:
        odd[number] = cells
        return "skip"

    if width > _MOST_ARROW_COLUMNS:
        rows = (r.cells for r in _records(text, separator) if len(r.cells) == width or not set_aside(r.number, r.cells))
        columns = _as_columns(rows, width)
    else:
        names = list(map(str, range(width)))
        columns = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values='"' in text,
                invalid_row_handler=lambda row: set_aside(
                    row.number, next(_records(row.text[:100_000], separator)).cells
                ),
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    numbers = np.delete(np.arange(1, len(columns[0]) + len(odd) + 1), np.array(list(odd), int) - 1)
    above = int(np.sum(numbers <= start))
    return [c[above:] for c in columns], numbers[above:], {n: cells for n, cells in odd.items() if n > start}


def _as_columns(rows: Iterable[list[str]], width: int) -> list[pa.Array]:
    cells = pa.concat_arrays([pa.array(row, pa.string()) for row in rows])
    height = len(cells) // width
    cells = cells.take(np.arange(len(cells), dtype=np.int32).reshape(height, width).T.ravel())
    return [cells.slice(column * height, height) for column in range(width)]


def _kept_rows(columns: list[pa.Array], keep_empty: bool) -> np.ndarray:
    """Returns the positions of the rows that are neither comments nor blank."""
    first = pc.utf8_trim_whitespace(columns[0])
    marked = np.flatnonzero(pc.starts_with(first, "# ")).tolist()
    comments = [row for row in marked if is_comment([c[row].as_py().strip() for c in columns], len(columns))]
    blank = np.flatnonzero(pc.equal(first, ""))[: 0 if keep_empty else None]
    for column in columns[1:]:
        if not len(blank):
            break
        blank = blank[np.asarray(pc.equal(pc.utf8_trim_whitespace(column.take(blank)), ""))]
    return np.delete(np.arange(len(first)), np.r_[blank, np.array(comments, int)])


def _refuse_stray_quotes(text: str, separator: str, width: int, origin: str) -> None:
    """A stray quote makes one cell of all the rows up to the next quote, or to the end."""
    for record in _records(text + '\n"end"', separator):
        for cell in record.cells:
            breaks = cell.count("\n") or cell.count("\r")
            if breaks and (cell.count(separator) >= breaks * (width - 1) or cell.endswith('\nend"')):
                raise Error(
                    f"{origin}, line {record.line}: a quote opens a cell that takes in the rows below. "
                    "Remove the stray quote, or double it inside a quoted cell."
                )
