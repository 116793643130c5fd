"""Arranges a file's records as named columns of equal length."""

import collections
import dataclasses
import re
from pathlib import Path

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.header import find_header, is_comment
from rbm_jax.data.numbers import is_missing, is_number, is_text
from rbm_jax.data.options import DataOptions
from rbm_jax.data.source import quoted
from rbm_jax.data.text import Record, read_records, usual_width
from rbm_jax.errors import Error

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """A table's cells as text, (rows, columns), with the line on which each row starts.

    A column without a name has its number as one, and is listed in `unnamed`.
    """

    origin: str
    cells: np.ndarray
    lines: list[int]
    names: tuple[str, ...]
    unnamed: frozenset[int]
    has_header: bool
    notes: tuple[str, ...]
    is_comma_separated: bool

    def place(self, row: int, column: int) -> str:
        return f"{self.origin}, line {self.lines[row]} (row {row + 1}), column {quoted([self.names[column]])}"


def read_grid(
    path: Path,
    options: DataOptions,
    known_names: tuple[str, ...] | None = None,
    *,
    keep_empty_rows: bool = False,
) -> Grid:
    """Reads a table, whose header may be recognised by `known_names`.

    A row of separators alone is skipped, unless its cells are values to fill in.
    """
    records, delimiter, note = read_records(path, options.delimiter)
    filled = [record for record in records if any(record.cells)]
    if not records or not (filled or keep_empty_rows):
        raise Error(f"{path} is empty.")
    width = usual_width(filled or records)
    if width > limits.MAX_FEATURES:
        raise Error(f"{path} has {width:,} columns; the limit is {limits.MAX_FEATURES:,}.")
    choice = options.header
    if choice == "auto" and known_names and filled and set(known_names) <= set(filled[0].cells):
        choice = "yes"
    header = find_header(filled, width, choice, path) if filled else None
    start = header.line if header else 0
    body = [
        record
        for record in records
        if record.line > start
        and (any(record.cells) or (keep_empty_rows and len(record.cells) >= width))
        and not is_comment(record, width)
    ]
    if not body:
        raise Error(f"{path} has column names but no rows. Add rows, or set --header=no if it has no names.")
    cells = _rectangle(body, usual_width(body), path)
    _refuse_summary_row(cells, body[-1], path)
    names = _column_names(header, cells, path) if header else [""] * cells.shape[1]
    notes = [note, f"Line {start} holds the column names." if header else "There is no header."]
    if header and len(body) > 1 and _is_second_header(cells):
        raise Error(f"{path}, line {body[0].line} holds units or a second row of names. Keep one header row.")
    if skipped := len(records) - len(body) - bool(header):
        notes.append(f"Skipped lines that hold a title, a comment or no values: {skipped}.")
    unnamed = frozenset(column for column, name in enumerate(names) if not name)
    fill = "unnamed {}" if header else "{}"
    unique = tuple(name or fill.format(column) for column, name in enumerate(names))
    if repeated := [name for name, count in collections.Counter(unique).items() if count > 1]:
        raise Error(f"{path} has several columns named {quoted(repeated)}. Rename them.")
    lines = [record.line for record in body]
    return Grid(str(path), cells, lines, unique, unnamed, bool(header), tuple(notes), delimiter == "comma")


def _rectangle(body: list[Record], width: int, path: Path) -> np.ndarray:
    """Returns the cells, evening out separators at the ends of lines."""
    full = [record.cells for record in body if len(record.cells) == width]
    needed = width if any(cells[-1] for cells in full) else width - 1
    grid = np.full((len(body), width), "", object)
    for row, record in enumerate(body):
        cells = record.cells
        if len(cells) < needed or any(cells[width:]):
            raise Error(
                f"{path}, line {record.line} has {len(cells)} cells where most rows have {width}. "
                "Correct or remove the line, quote cells that hold the separator, or set --delimiter."
            )
        grid[row, : len(cells)] = cells[:width]
    return grid


def _is_second_header(cells: np.ndarray) -> bool:
    """Whether the first row has no numbers, and words where the next row has numbers."""
    words = [cell for cell, below in zip(cells[0], cells[1], strict=True) if is_text(cell) and is_number(below)]
    return len(words) > 1 and not any(map(is_number, cells[0]))


def _refuse_summary_row(cells: np.ndarray, last: Record, path: Path) -> None:
    for column, cell in enumerate(cells[-1]):
        if _SUMMARY.fullmatch(cell) and len(cells) > 2 and cell not in cells[:-1, column]:
            raise Error(f"{path}, line {last.line} is a summary ({quoted([cell])}), not an example. Remove it.")


def _column_names(header: Record, cells: np.ndarray, path: Path) -> list[str]:
    names, width = list(header.cells), cells.shape[1]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1:
        first = cells[:, 0]
        if not any(cells[:, -1]):
            names.append("")
        elif width > 2 and len(set(first)) == len(first) and are_identifiers(first):
            names.insert(0, "")  # R's write.table gives the row names no header cell.
    if len(names) != width:
        raise Error(
            f"{path}, line {header.line} has {len(names)} column names, but the rows have {width} cells. "
            "Name every column, quote cells that hold the separator, or set --delimiter."
        )
    return names


def are_identifiers(cells: np.ndarray) -> bool:
    """Whether the cells are all whole numbers or words, as opposed to measurements."""
    return all(cell.isdigit() or is_text(cell) or is_missing(cell) for cell in set(cells))
