"""Tells a table's column names from its titles, comments and data."""

import re
from pathlib import Path

import numpy as np

from rbm_jax.data.numbers import is_number, is_text
from rbm_jax.data.source import quoted
from rbm_jax.data.text import Record
from rbm_jax.errors import Error

LABEL_NAMES = frozenset({"label", "labels", "class", "classes", "target", "targets", "y", "outcome"})
_SAMPLE_ROWS = 60
_YEARS = range(1800, 2200)


def is_comment(record: Record, width: int) -> bool:
    """Whether a line is a comment, as opposed to a row whose first cell is, say, #ff0000."""
    first, *rest = record.cells
    if not first.startswith("#"):
        return False
    return len(record.cells) < width or (first.startswith("# ") and not any(map(is_number, rest)))


def find_header(records: list[Record], width: int, choice: str, path: Path) -> Record | None:
    """Returns the record that names the columns. `choice` is auto, yes or no."""
    if choice == "no":
        return None
    # R leaves one name out, so a header may be a cell short.
    top = [_uncommented(record, width) for record in records[:_SAMPLE_ROWS]]
    top = [record for record in top if len(record.cells) >= width - 1 and not _is_title(record, width)]
    rows = [record.cells for record in top if len(record.cells) >= width]
    rows = rows[len(rows) // 2 :]
    numeric = [column for column in range(width) if any(is_number(row[column]) for row in rows)]
    first = next((i for i, record in enumerate(top) if _is_data(record, numeric, width)), len(top))
    if above := [record for record in top[:first] if _has_names(record, numeric)]:
        header = max(above, key=lambda record: sum(map(bool, record.cells)))
        below = [record.cells for record in top[first:] if len(record.cells) == len(header.cells)]
        if choice == "auto" and _shares_a_class(header.cells, below, numeric):
            raise _doubt(header, path)
        return header
    if first < len(top) and (choice == "yes" or _is_header_of_numbers(top[first], records, path)):
        return top[first]
    return None


def _uncommented(record: Record, width: int) -> Record:
    """NumPy's savetxt writes the header as a comment."""
    first, *rest = record.cells
    if first == "#" and len(rest) >= width:
        return Record(record.line, rest)
    return Record(record.line, [re.sub(r"^#\s+", "", first), *rest])


def _is_title(record: Record, width: int) -> bool:
    return width > 2 and is_text(record.cells[0]) and not any(record.cells[1:])


def _is_data(record: Record, numeric: list[int], width: int) -> bool:
    cells = [record.cells[column] for column in numeric] if len(record.cells) >= width else []
    return sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))


def _has_names(record: Record, numeric: list[int]) -> bool:
    """Whether the record has words where the data rows have numbers."""
    cells = [record.cells[column] for column in numeric if column < len(record.cells)]
    return any(map(is_text, cells or record.cells))


def _shares_a_class(names: list[str], below: list[list[str]], numeric: list[int]) -> bool:
    """Whether a supposed name is also a value of its column, as in a first row with a typing error."""
    words = [c for c in set(range(len(names))) - set(numeric) if is_text(names[c])]
    return any(row[c] == names[c] for c in words for row in below if names[c].lower() not in LABEL_NAMES)


def _doubt(record: Record, path: Path) -> Error:
    return Error(
        f"Line {record.line} of {path} ({quoted(record.cells, 5)}) could be column names or data. "
        "Set --header=yes, or --header=no if it is data."
    )


def _is_header_of_numbers(first: Record, records: list[Record], path: Path) -> bool:
    """Judges a first row that could be data, such as pandas' 0,1,2 or a row of wavelengths."""
    below = [r.cells for r in records if r.line > first.line and len(r.cells) >= len(first.cells)]
    if not below:
        return False
    has_odd_word = False
    for column, cell in enumerate(first.cells):
        if is_text(cell) and cell not in (others := {row[column] for row in below}):
            if cell.lower() in LABEL_NAMES:
                return True
            is_among_numbers = not any(map(is_text, others)) and any(map(is_number, others))
            has_odd_word |= is_among_numbers or len(below) >= 10 * len(others)
    sample, numbers = below[:_SAMPLE_ROWS], _rising_whole_numbers(first.cells)
    rising_below = [row for row in map(_rising_whole_numbers, sample) if row]
    is_pandas_default = len(numbers) > 1 and numbers == list(range(len(numbers)))
    # All columns but one, which may hold the label, are written with fractions below.
    tops_fractions = len(numbers) > 2 and all(sum(map(str.isdigit, row)) <= 1 for row in sample)
    if is_pandas_default and (tops_fractions or not first.cells[0]):
        return True
    looks_like_names = (
        tops_fractions
        or (is_pandas_default and (len(numbers) > 2 or numbers not in rising_below))
        or (_is_series(numbers) and not any(map(_is_series, rising_below)))
    )
    if has_odd_word or looks_like_names:
        raise _doubt(first, path)
    return False


def _is_series(numbers: list[int]) -> bool:
    """Whether rising numbers are too many, too even or too much like years to be so by chance."""
    is_even = len(numbers) > 3 and len(set(np.diff(numbers))) == 1
    return len(numbers) > 7 or is_even or (len(numbers) > 1 and all(n in _YEARS for n in numbers))


def _rising_whole_numbers(cells: list[str]) -> list[int]:
    """Returns the numbers among the cells if they are all whole and each exceeds the last."""
    texts = [cell for cell in cells if is_number(cell)]
    numbers = [int(text) for text in texts if re.fullmatch("[0-9]{1,9}", text)]
    return numbers if len(numbers) == len(texts) and numbers == sorted(set(numbers)) else []
