"""Tells a table's column names from its titles, comments and data."""

import re

import numpy as np
import pyarrow.compute as pc

from rbm_jax.data.cells import MISSING, clean, is_number, is_text, unguarded, value_of
from rbm_jax.data.grid import Grid, row_of
from rbm_jax.data.records import Record
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error

LABEL_NAMES = frozenset({"label", "labels", "class", "classes", "target", "targets", "y", "outcome"})
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
_SAMPLE_ROWS, _SAMPLE_CELLS = 60, 20_000
_YEARS = range(1800, 2200)


def is_comment(cells: list[str], width: int) -> bool:
    """Whether a line is a comment, as opposed to a row whose first cell is, say, #ff0000."""
    if not cells[0].startswith("#"):
        return False
    return len(cells) < width or (cells[0].startswith("# ") and not any(map(is_number, cells[1:])))


def find_header(records: list[Record], width: int, choice: str, origin: str, known: Schema | None) -> Record | None:
    """Returns the record that names the columns. `choice` is auto, yes or no."""
    if choice == "no":
        return None
    # R leaves one name out, so a header may be a cell short.
    top = [_uncommented(record, width) for record in records]
    top = [record for record in top if len(record.cells) >= width - 1 and not _is_title(record, width)]
    if known and top:
        wanted = set(map(clean, known.output_names()))
        if named := [record for record in top[:3] if wanted <= {clean(unguarded(cell)) for cell in record.cells}]:
            return named[0]
        levels = {level for levels in known.scaling.levels.values() for level in levels}
        if choice == "auto" and 2 * sum(cell in levels for cell in top[0].cells) > len(known.scaling.levels) > 0:
            return None
    rows = [record.cells for record in top[:_SAMPLE_ROWS] if len(record.cells) >= width]
    rows = rows[len(rows) // 2 :][: max(2, _SAMPLE_CELLS // width)]
    numeric = [
        column for column, cells in enumerate(zip(*rows, strict=False)) if column < width and _are_numbers(cells)
    ]
    if numeric == [0] and _tops_row_names(top):  # Their numbers say nothing of the header, which leaves them unnamed.
        numeric = []
    first = next((i for i, record in enumerate(top) if _is_data(record, numeric, width)), len(top))
    if above := [record for record in top[:first] if _has_names(record, numeric)]:
        header = max(above, key=lambda record: sum(map(bool, record.cells)))
        if not numeric:  # With no number to go by, the fullest row may be any row.
            header = next(record for record in above if 2 * sum(map(bool, record.cells)) >= width or record is header)
        below = [r.cells for r in top if r.number > header.number and len(r.cells) == len(header.cells)]
        recurring = _share_that_recurs(header.cells, below, numeric) if choice == "auto" else 0
        if not numeric and recurring > 0.5:
            return None
        if recurring > 0.25 * bool(numeric) and not _names_all_numbers(header, numeric):
            raise _doubt(header, origin)
        return header
    if first < len(top) and (choice == "yes" or _is_header_of_numbers(top[first], records, origin, not known)):
        return top[first]
    return None


def column_names(header: Record, grid: Grid) -> list[str]:
    names, width = list(header.cells), len(grid.columns)
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1:
        if grid.is_blank(width - 1):
            names.append("")
        elif width > 2 and grid.num_distinct(0) == len(grid) and are_identifiers(grid, 0):
            names.insert(0, "")  # R's write.table gives the row names no header cell.
    if len(names) != width:
        raise Error(
            f"{grid.origin}, line {header.line} has {len(names)} column names, but the rows have {width} cells. "
            "Name every column, quote cells that hold the separator, or set --delimiter."
        )
    return names


def are_identifiers(grid: Grid, column: int) -> bool:
    """Whether the cells are all whole numbers or words, as opposed to measurements."""
    return all(cell.isdigit() or is_text(cell) or cell.lower() in MISSING for cell in grid.sample(column, 2000))


def refuse_other_rows(grid: Grid, has_header: bool) -> None:
    """Refuses a row of units under the header, and a closing row of totals."""
    if len(grid) < 2:
        return
    first, second, last = (row_of(grid.columns[:1000], row) for row in (0, 1, -1))
    words = [cell for cell, below in zip(first, second, strict=True) if is_text(cell) and is_number(below)]
    if has_header and len(words) > 1 and not any(map(is_number, first)):
        raise Error(f"{grid.origin}, {grid.locate(0)} holds units or a second row of names. Keep one header row.")
    for column, cell in enumerate(last):
        if _SUMMARY.fullmatch(cell) and len(grid) > 2 and pc.sum(pc.equal(grid.text(column), cell)).as_py() == 1:
            place = grid.locate(len(grid) - 1)
            raise Error(f"{grid.origin}, {place} is a summary ({quoted([cell])}), not an example. Remove it.")


def _uncommented(record: Record, width: int) -> Record:
    """NumPy's savetxt writes the header as a comment."""
    first, *rest = record.cells
    return record._replace(cells=rest if first == "#" and len(rest) >= width else [re.sub(r"^#\s+", "", first), *rest])


def _is_title(record: Record, width: int) -> bool:
    return width > 2 and is_text(record.cells[0]) and not any(record.cells[1:])


def _are_numbers(cells: tuple[str, ...]) -> bool:
    return sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))


def _is_data(record: Record, numeric: list[int], width: int) -> bool:
    return len(record.cells) >= width and _are_numbers(tuple(record.cells[column] for column in numeric))


def _has_names(record: Record, numeric: list[int]) -> bool:
    """Whether the record has words where the data rows have numbers."""
    cells = [record.cells[column] for column in numeric if column < len(record.cells)]
    return any(map(is_text, cells or record.cells))


def _names_all_numbers(record: Record, numeric: list[int]) -> bool:
    """Whether several columns of numbers each have a word of their own here, which no row of data would."""
    words = {cell for column, cell in enumerate(record.cells) if column in numeric and is_text(cell)}
    return len(words) >= max(2, len(numeric) - (record.cells[0] == ""))


def _tops_row_names(records: list[Record]) -> bool:
    """Whether the first record lacks only its first cell, above cells that all differ, as R and pandas write."""
    names = [record.cells[0] for record in records]
    return len(names) > 2 and not names[0] and all(records[0].cells[1:]) and len(set(names)) == len(names)


def _share_that_recurs(names: list[str], below: list[list[str]], numeric: list[int]) -> float:
    """Returns the share of supposed names that are also values of their own text columns."""
    words = [c for c in set(range(len(names))) - set(numeric) if names[c] and names[c].lower() not in LABEL_NAMES]
    return sum(any(row[c] == names[c] for row in below) for c in words) / max(1, len(words))


def _doubt(record: Record, origin: str) -> Error:
    return Error(
        f"Line {record.line} of {origin} ({quoted(record.cells, 5)}) could be column names or data. "
        "Set --header=yes, or --header=no if it is data."
    )


def _is_header_of_numbers(first: Record, records: list[Record], origin: str, is_training: bool) -> bool:
    """Judges a first row that could be data, such as pandas' 0,1,2 or a row of wavelengths."""
    below = [r.cells for r in records if r.line > first.line and len(r.cells) >= len(first.cells)]
    if not below:
        return False
    odd_words = []
    for column, cell in enumerate(first.cells):
        if is_text(cell):
            others = {row[column] for row in below}
            if cell.lower() in LABEL_NAMES and cell not in others:
                return True
            is_among_numbers = not any(map(is_text, others)) and any(map(is_number, others))
            odd_words.append(cell not in others and (is_among_numbers or len(below) >= 10 * len(others)))
    sample, numbers = below[:_SAMPLE_ROWS], _rising_whole_numbers(first.cells)
    rising_below = [row for row in map(_rising_whole_numbers, sample if numbers else ()) if row]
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
    if is_training:  # New rows may be too few to compare with, and their names were looked for already.
        looks_like_names |= _is_axis(first.cells) and not any(map(_is_axis, sample))
        looks_like_names |= _tops_row_names([record for record in records if record.line >= first.line])
    if looks_like_names or (odd_words and all(odd_words)):
        raise _doubt(first, origin)
    return False


def _is_axis(cells: list[str]) -> bool:
    """Whether many numbers all rise or all fall, as a spectrum's wavelengths do."""
    steps = np.diff([value_of(cell, "point") for cell in cells[:_SAMPLE_ROWS] if is_number(cell)])
    return len(steps) >= 7 and bool((steps > 0).all() or (steps < 0).all())


def _is_series(numbers: list[int]) -> bool:
    """Whether rising numbers are too many, too even or too much like years to be so by chance."""
    is_even = len(numbers) > 3 and len(set(np.diff(numbers))) == 1
    return len(numbers) > 7 or is_even or (len(numbers) > 1 and all(n in _YEARS for n in numbers))


def _rising_whole_numbers(cells: list[str]) -> list[int]:
    """Returns the numbers among the cells if they are all whole and each exceeds the last."""
    texts = [cell for cell in cells if is_number(cell)]
    numbers = [int(text) for text in texts if re.fullmatch("[0-9]{1,9}", text)]
    return numbers if len(numbers) == len(texts) and numbers == sorted(set(numbers)) else []
