"""Finds the header and the data rows among a file's records."""

import collections
import dataclasses
import re
from pathlib import Path

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.numbers import is_missing, is_number, is_text
from rbm_jax.data.options import DataOptions
from rbm_jax.data.source import quoted
from rbm_jax.data.text import Record, read_records, usual_width
from rbm_jax.errors import Error

LABEL_NAMES = frozenset({"label", "labels", "class", "classes", "target", "targets", "y", "outcome"})
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
_SAMPLE_ROWS = 60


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


def read_grid(path: Path, options: DataOptions, *, keep_empty_rows: bool = False) -> Grid:
    """Reads a table. A row of separators alone is skipped, unless its cells are values to fill in."""
    records, delimiter, note = read_records(path, options.delimiter)
    filled = [record for record in records if any(record.cells)]
    if not records or not (filled or keep_empty_rows):
        raise Error(f"{path} is empty.")
    width = usual_width(filled or records)
    if width > limits.MAX_FEATURES:
        raise Error(f"{path} has {width:,} columns; the limit is {limits.MAX_FEATURES:,}.")
    header = _find_header(filled, width, options.header, path) if filled else None
    start = header.line if header else 0
    body = [
        record
        for record in records
        if record.line > start
        and (any(record.cells) or (keep_empty_rows and len(record.cells) >= width))
        and not _is_comment(record, width)
    ]
    if not body:
        raise Error(f"{path} has column names but no rows. Add rows, or set --header=no if it has no names.")
    cells = _rectangle(body, usual_width(body), path)
    _refuse_summary_row(cells, body[-1], path)
    names = _column_names(header, cells, path) if header else [""] * cells.shape[1]
    notes = [note, f"Line {start} holds the column names." if header else "There is no header."]
    if skipped := len(records) - len(body) - bool(header):
        notes.append(f"Skipped lines that hold a title, a comment or no values: {skipped}.")
    unnamed = frozenset(column for column, name in enumerate(names) if not name)
    fill = "Unnamed: {}" if header else "{}"
    unique = tuple(name or fill.format(column) for column, name in enumerate(names))
    if repeated := [name for name, count in collections.Counter(unique).items() if count > 1]:
        raise Error(f"{path} has several columns named {quoted(repeated)}. Rename them.")
    lines = [record.line for record in body]
    return Grid(str(path), cells, lines, unique, unnamed, bool(header), tuple(notes), delimiter == "comma")


def _is_comment(record: Record, width: int) -> bool:
    cells = record.cells
    is_row = len(cells) >= width and (width == 1 or any(map(is_number, cells[1:])))
    return not is_row if cells[0].startswith("#") else False


def _find_header(records: list[Record], width: int, choice: str, path: Path) -> Record | None:
    if choice == "no":
        return None
    # NumPy's savetxt writes the header as a comment.
    top = [Record(r.line, [re.sub(r"^#\s+", "", r.cells[0]), *r.cells[1:]]) for r in records[:_SAMPLE_ROWS]]
    top = [Record(r.line, r.cells[1:]) if r.cells[0] == "#" and len(r.cells) > width else r for r in top]
    wide = [record for record in top if len(record.cells) >= max(width - 1, min(width, 1))]
    rows = [record.cells for record in wide if len(record.cells) >= width]
    numeric = [c for c in range(width) if any(is_number(row[c]) for row in rows[len(rows) // 2 :])]

    def is_data(record: Record) -> bool:
        cells = [record.cells[column] for column in numeric] if len(record.cells) >= width else []
        numbers = sum(map(is_number, cells))
        return numbers > 0 and numbers >= sum(map(is_text, cells)) and not _is_title(record, width)

    first = next((position for position, record in enumerate(wide) if is_data(record)), len(wide))
    above = [
        record for record in wide[:first] if not _is_title(record, width) and _has_names(record, numeric)
    ]
    if above:
        return max(above, key=lambda record: sum(map(bool, record.cells)))
    if first == len(wide):
        return None
    if choice == "yes" or _is_header_of_numbers(wide[first], records, path):
        return wide[first]
    return None


def _has_names(record: Record, numeric: list[int]) -> bool:
    """Whether the record has words where the data rows have numbers."""
    cells = [record.cells[column] for column in numeric if column < len(record.cells)]
    is_short = bool(numeric) and numeric[-1] >= len(record.cells)
    return is_short or any(map(is_text, cells or record.cells))


def _is_title(record: Record, width: int) -> bool:
    return width > 2 and is_text(record.cells[0]) and not any(record.cells[1:])


def _is_header_of_numbers(first: Record, records: list[Record], path: Path) -> bool:
    """Judges a first row that could be data, such as pandas' 0,1,2 or a row of wavelengths."""
    below = [r.cells for r in records if r.line > first.line and len(r.cells) >= len(first.cells)]
    if not below:
        return False
    odd_words = []
    for column, cell in enumerate(first.cells):
        if is_text(cell) and cell not in (others := {row[column] for row in below}):
            if cell.lower() in LABEL_NAMES:
                return True
            all_numbers = not any(map(is_text, others)) and any(map(is_number, others))
            if all_numbers or len(below) >= 10 * len(others):
                odd_words.append(cell)
    counts_up = _counts_up(first.cells) and not any(map(_counts_up, below[:_SAMPLE_ROWS]))
    if counts_up and first.cells[:2] == ["", "0"]:
        return True
    if counts_up or odd_words:
        raise Error(
            f"Line {first.line} of {path} ({quoted(first.cells, 5)}) could be column names or data. "
            "Set --header=yes, or --header=no if it is data."
        )
    return False


def _counts_up(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    if not all(re.fullmatch("[0-9]{1,9}", cell) for cell in numbers):
        return False
    steps = np.diff(list(map(int, numbers)))
    is_even = len(steps) >= 3 and len(set(steps)) == 1
    return numbers in (["0", "1"], ["0", "1", "2"]) or bool((is_even or len(steps) >= 7) and steps.min() > 0)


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


def _refuse_summary_row(cells: np.ndarray, last: Record, path: Path) -> None:
    for column, cell in enumerate(cells[-1]):
        if _SUMMARY.fullmatch(cell) and len(cells) > 2 and cell not in cells[:-1, column]:
            raise Error(
                f"{path}, line {last.line} is a summary ({quoted([cell])}), not an example. Remove it."
            )


def _column_names(header: Record, cells: np.ndarray, path: Path) -> list[str]:
    names, width = list(header.cells), cells.shape[1]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1:
        first = cells[:, 0]
        if not any(cells[:, -1]):
            names.append("")
        elif len(set(first)) == len(first) and are_identifiers(first):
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
