"""Finds the table in a CSV file: its separator, and the rows that are not titles, comments or blank."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbm_jax.data import limits
from rbm_jax.data.cells import HOLES, composed, is_number
from rbm_jax.data.grid import Grid, named_grid, row_of, trimmed
from rbm_jax.data.header import column_names, find_header, is_comment, refuse_other_rows
from rbm_jax.data.options import DELIMITERS, DataOptions
from rbm_jax.data.records import Record, as_columns, parse, records, refuse_stray_quotes
from rbm_jax.data.schema import Schema
from rbm_jax.errors import Error

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 1 << 21
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_FRACTION = re.compile(r"(?!-?[1-9][0-9]{0,2}\.[0-9]{3}$)-?[0-9]+\.0*[1-9].*")


def read_delimited(text: bytes, origin: str, options: DataOptions, known: Schema | None, keep_empty_rows: bool) -> Grid:
    """`known` helps to tell the header. A row of separators alone is skipped, unless `keep_empty_rows`."""
    if re.match(rb"\s*(<!doctype|<html|<\?xml|\{\s*\"|\[\s*[\[{])", text, re.IGNORECASE):
        raise Error(f"{origin} holds HTML, XML or JSON, not a table. Save the table as CSV.")
    if excel_hint := re.match(rb'(?i)"?sep=.?"?(?=\s)', text):
        text = text[excel_hint.end() :]
    name = options.delimiter
    if name == "auto":
        fits = {name: _fit(text, DELIMITERS[name]) for name in DELIMITERS}
        name = max(fits, key=fits.__getitem__) if max(fits.values()) >= 0 else "comma"
    mark = DELIMITERS[name].encode()
    # Arrow takes every space as part of a cell. Often only the names are quoted, so the search can end early.
    if mark == b" " or text.find(mark + b' "', 0, text.rfind(b'"') + 1) >= 0:
        text = re.sub(rb'(?<![^\r\n%b])(?: *((?:"[^"]*")+)| +)|(?<! ) ++(?![^\r\n])' % mark, rb"\1", text)
    try:
        return _grid(text, name, origin, options, known, keep_empty_rows)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise Error(f"{origin} cannot be parsed ({str(error)[:100]}). Look for a stray or unclosed quote.") from None


def _grid(text: bytes, name: str, origin: str, options: DataOptions, known: Schema | None, keep_empty: bool) -> Grid:
    separator = DELIMITERS[name]
    top = _top(text, separator) or list(itertools.islice(records(text, separator), int(keep_empty)))
    if not top:
        raise Error(f"{origin} is empty.")
    width, num_lines = _usual_width(top), _count(text, "\n") or _count(text, "\r")
    limits.check_table(num_lines, width, origin)
    header = find_header(top, width, options.header, origin, known)
    start = header.number if header else 0
    width = _usual_width([r for r in top if r.number > start and not is_comment(r.cells, width)] or top)
    # A level keeps its spelling, so that 1.50 is not 1.5.
    may_convert = not (options.categorical_columns or options.decimal == "comma" or (known and known.scaling.levels))
    measured = _measured_columns([r.cells for r in top if r.number > start and len(r.cells) == width and may_convert])
    try:
        # The first stays text, as the proof of the decimal mark.
        columns, numbers, odd = parse(text, separator, width, start, itertools.islice(measured, 1, None))
    except pa.ArrowInvalid:
        refuse_stray_quotes(text, separator, width, origin)
        raise
    if b'"' in text and num_lines > start + len(numbers) + len(odd) - (text[-1] not in b"\r\n"):
        refuse_stray_quotes(text, separator, width, origin)

    def line_of(number: int) -> int:
        return next(itertools.islice(records(text, separator), number - 1, None)).line

    num_records = start + len(numbers) + len(odd)
    odd = {number: cells for number, cells in odd.items() if any(cells) and not is_comment(cells, width)}
    # Separators at the ends of lines may come and go.
    needed = width - pc.all(pc.equal(trimmed(columns[-1]), "")).as_py() if odd and len(numbers) else 0
    for number, cells in odd.items():
        if len(cells) < needed or any(cells[width:]):
            raise Error(
                f"{origin}, line {line_of(number)} has {len(cells)} cells where most rows have {width}. Correct or "
                "remove the line, look for a stray quote, quote cells that hold the separator, or set --delimiter."
            )
    kept = _kept_rows(columns, keep_empty)
    if odd:
        evened = as_columns(([*cells, ""][:width] for cells in odd.values()), width)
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
        prefers_point=name == "comma" or (b"." not in text and b"," not in text),
        locate=lambda row: f"line {line_of(numbers[row])} (row {row + 1})",
    )
    refuse_other_rows(grid, bool(header))
    if header:
        names = [composed(name) for name in column_names(header, grid)]
        grid = named_grid(
            origin, columns, names, notes=grid.notes, prefers_point=grid.prefers_point, locate=grid.locate
        )
    return grid


def _measured_columns(rows: list[list[str]]) -> Iterator[int]:
    """Yields the columns whose cells are plain numbers, some with a fraction after what must be a decimal point."""
    for column, cells in enumerate(zip(*rows[:50], strict=True)):
        written = [cell for cell in cells if cell not in HOLES]
        if all(map(_PLAIN.fullmatch, written)) and any(map(_FRACTION.fullmatch, written)):
            yield column


def _count(text: bytes, character: str) -> int:
    """Three times as fast as bytes.count."""
    blocks = np.array_split(np.frombuffer(text, np.uint8), 1 + (len(text) >> 18))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _top(text: bytes, separator: str) -> list[Record]:
    top, size = [], 0
    for record in itertools.islice((r for r in records(text, separator) if any(r.cells)), _SAMPLE_ROWS):
        top.append(record)
        size += sum(map(len, record.cells))
        if size > _SAMPLE_CHARACTERS and len(top) > 5:
            break
    return top


def _usual_width(top: list[Record]) -> int:
    counts = collections.Counter(len(record.cells) for record in top)
    return max(counts, key=lambda width: (counts[width], width))


def _fit(text: bytes, separator: str) -> float:
    """Rises with even rows and with the share of numbers among the cells. It is -1 if nothing is split."""
    try:
        top = _top(text, separator)
    except csv.Error:
        return -1
    if not top or _usual_width(top) < 2:
        return -1
    widths = [sum(map(bool, r.cells)) if separator == " " else len(r.cells) for r in top[len(top) // 2 :]]
    cells = [cell for record in top for cell in record.cells[:50] if cell]
    is_even = max(collections.Counter(widths).values()) > 0.9 * len(widths) - 1
    numbers = sum(is_number(cell) and cell[-1] != "," for cell in cells)
    # Decimal commas and the spaces in Jan 1 2000 give even rows too, but they leave the true separator in the cells.
    joined = sum(bool(re.search(r"[^ ][,;|\t][^ ]", cell)) and not is_number(cell) for cell in cells)
    return 1 + is_even + (numbers - joined) / len(cells)


def _kept_rows(columns: list[pa.Array], keep_empty: bool) -> np.ndarray:
    """Returns the positions of the rows that are neither comments nor blank."""
    first = trimmed(columns[0])
    marked = np.flatnonzero(pc.starts_with(first, "# ")).tolist()
    comments = [row for row in marked if is_comment(row_of(columns, row), len(columns))]
    blank = np.flatnonzero(pc.equal(first, ""))[: 0 if keep_empty else None]
    for column in columns[1:]:
        if not len(blank):
            break
        blank = blank[np.asarray(pc.equal(trimmed(column.take(blank)), ""))]
    return np.delete(np.arange(len(first)), np.r_[blank, np.array(comments, int)])
