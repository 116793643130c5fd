"""Decides whether a column holds numbers, categories or neither, and converts it."""

import collections
import contextlib
import re
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbm_jax.data import cells
from rbm_jax.data.frames import NESTED
from rbm_jax.data.grid import Grid, trimmed
from rbm_jax.data.source import LARGEST_VALUE, quoted
from rbm_jax.errors import Error

WITH_UNITS = "numbers with units, which must be removed to use them"
_FEW_LEVELS = 20
_SHARE_OF_TYPOS = 0.05
_DATE = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4}|\d\d?:\d\d(:[\d.]+)?)([T ].*)?"
_AMOUNT = r"[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?(%|[$€£¥]|[^\W\d][^\s\d]{0,3})"


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def _among(text: pa.Array, words: Iterable[str]) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(text), pa.array([word.lower() for word in words], text.type)))


def plain_numbers(grid: Grid, column: int, missing: Collection[str]) -> np.ndarray | None:
    """Returns a column that holds nothing but holes and numbers as programs write them, else None."""
    written = grid.columns[column]

    def holed(text: pa.Array) -> pa.Array:
        return pc.if_else(pc.is_in(text, pa.array([*cells.HOLES, *missing], text.type)), None, text)

    for tidy in (lambda text: text, holed, lambda text: holed(trimmed(text))):  # The cheapest first.
        with contextlib.suppress(pa.ArrowInvalid):
            if len(written) > 1000:  # A cast that fails is slow.
                tidy(written[:1000]).cast(pa.float64(), safe=False)
            return np.asarray(tidy(written).cast(pa.float64(), safe=False))
    return None


def is_text_column(grid: Grid, column: int) -> bool:
    sample = grid.sample(column, 50)
    return sum(map(cells.is_text, sample)) > sum(map(cells.is_number, sample))


def holds_numbers(grid: Grid, column: int, missing: Collection[str]) -> bool:
    """Whether a column is meant as numbers, so that any word in it is a mistake."""
    distinct, codes = grid.distinct(column)
    sizes = np.bincount(codes)
    is_hole = _among(distinct, {*cells.MISSING, *missing})
    is_number = _matches(distinct, f"{cells.ANY_NUMBER}|{cells.NUMBER_WORD}") & ~is_hole
    is_word = ~is_number & ~is_hole
    numbers, words = sizes[is_number].sum(), sizes[is_word].sum()
    if not words or not numbers:
        return not words
    are_measured = 2 * _matches(distinct, r".*[.,].*")[is_number].sum() > is_number.sum()
    if is_number.sum() > _FEW_LEVELS and is_word.sum() <= 3:  # Such as "unknown" in many rows.
        return True
    if is_number.sum() + is_word.sum() <= _FEW_LEVELS and sizes[is_word].min() >= max(3, 0.01 * numbers):
        return False  # Such as 0, 1, 2 and 3+.
    return numbers >= words and (words <= max(2, _SHARE_OF_TYPOS * numbers) or are_measured)


def decimal_mark(grid: Grid, columns: list[int]) -> str:
    """Returns the mark that the first telling cell proves, and refuses cells such as 1.234 if none does."""
    doubt = None
    for column in columns:
        for rows in (np.arange(min(len(grid), 200)), None):  # The first rows nearly always settle it.
            text = grid.text(column, rows)
            point, comma = (_matches(text, cells.NUMBER[mark]) for mark in ("point", "comma"))
            if (point != comma).any():
                return "point" if point[np.argmax(point != comma)] else "comma"
        unclear = point & _matches(text, ".*,.*" if grid.prefers_point else ".*[.,].*")
        if unclear.any() and doubt is None:
            row = int(unclear.argmax())
            doubt = f"{grid.place(row, column)}: {text[row].as_py()}"
    if doubt:
        raise Error(
            f"{doubt} could have a decimal mark or a thousands separator. Set --decimal=point or --decimal=comma."
        )
    return "point"


def numbers(grid: Grid, column: int, decimal: str, missing: Collection[str]) -> np.ndarray:
    """Returns a column of numbers as people write them, with NaN for a hole."""
    text = grid.text(column)
    is_hole = _among(text, {*cells.MISSING, *missing})
    if (bad := ~(is_hole | _matches(text, f"{cells.NUMBER[decimal]}|{cells.NUMBER_WORD}"))).any():
        row = int(bad.argmax())
        cell = text[row].as_py()
        if cells.is_number(cell):
            raise Error(
                f"{grid.place(row, column)}: {quoted([cell])} does not fit the decimal {decimal} (see --decimal)."
            )
        raise Error(
            f"{grid.place(row, column)}: {quoted([cell])} is not a number. Correct the cell, list it in --missing, "
            "or name the column in --categorical_columns or --drop_columns."
        )
    thousands = "," if decimal == "point" else "."
    text = pc.replace_substring_regex(
        pc.if_else(is_hole, None, pc.utf8_lower(text)), f"[{thousands}{cells.SPACERS}]", ""
    )
    for old, new in {"−": "-", ",": ".", **cells.TRUTH}.items():
        text = pc.replace_substring(text, old, new)
    return np.asarray(text.cast(pa.float64()))


def refuse_infinite(grid: Grid, columns: list[int], values: np.ndarray) -> None:
    for position in np.flatnonzero(np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values)) > LARGEST_VALUE):
        row = int(np.argmax(np.abs(values[:, position]) > LARGEST_VALUE))
        raise Error(
            f"{grid.place(row, columns[position])}: {values[row, position]:g} is not finite and within "
            f"±{LARGEST_VALUE:g}. Correct the cell or remove the row."
        )


def count_among(grid: Grid, column: int, words: Iterable[str]) -> int:
    distinct, codes = grid.distinct(column)
    return int(_among(distinct, words)[codes].sum())


def distinct_cells(grid: Grid, column: int) -> tuple[np.ndarray, list[str]]:
    """Returns each row's position among the column's distinct cells, and those cells."""
    distinct, codes = grid.distinct(column)
    if (broken := _matches(distinct, r"(?s).*[\x00-\x08].*")).any():
        place = grid.place(int(np.argmax(broken[codes])), column)
        raise Error(f"{place} holds control characters. Remove them, or set --encoding.")
    return codes, distinct.to_pylist()


def categories(
    grid: Grid, column: int, missing: Collection[str], known: Collection[str] = ()
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns each row's position in the sorted levels, or NaN for a hole, and the levels."""
    codes, names = distinct_cells(grid, column)
    names = [cells.level_name(cells.unguarded(name) if cells.unguarded(name) in known else name) for name in names]
    holes = cells.missing_words(known or names, missing) - set(known)
    levels = sorted(set(names) - holes)
    positions = {level: position for position, level in enumerate(levels)}
    return np.array([positions.get(name, np.nan) for name in names])[codes], tuple(levels)


def why_unusable(grid: Grid, column: int) -> str | None:
    """Says what a column of text is, if it is not a category."""
    distinct, codes = grid.distinct(column)
    is_present = ~_among(distinct, cells.MISSING - {"none", "-", "."})
    distinct, present = distinct.filter(is_present), is_present[codes].sum()
    shapes = collections.Counter(
        "dates or times" if re.fullmatch(_DATE, cell) else "amounts" if re.fullmatch(_AMOUNT, cell) else cell
        for cell in distinct[:100].to_pylist()
    )
    if NESTED in shapes:
        return "neither numbers nor text"
    if 2 * shapes["dates or times"] > shapes.total():
        return "dates or times"
    if len(distinct) > _FEW_LEVELS and 2 * shapes["amounts"] > shapes.total():
        return WITH_UNITS
    if len(distinct) == present > 4 or len(distinct) > max(_FEW_LEVELS, present / 2):
        return "identifiers or free text"
    return None
