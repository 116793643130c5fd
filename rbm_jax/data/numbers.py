"""Reads numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable

import numpy as np

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", "-", "."})
_WORDS = {
    "true": 1.0,
    "false": 0.0,
    "inf": math.inf,
    "+inf": math.inf,
    "-inf": -math.inf,
    "infinity": math.inf,
}
_SPACERS = " '’\u00a0\u202f\u2009"
_PLAIN = re.compile(r"[0-9eE+.-]*")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACERS}][0-9]{{3}})+)"
    return re.compile(rf"[+−-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?")


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_TO_PYTHON = {
    "point": str.maketrans("−", "-", "," + _SPACERS),
    "comma": str.maketrans("−,", "-.", "." + _SPACERS),
}


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_text(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell) or cell.lower() in _WORDS)


def parse(cell: str, decimal: str) -> float:
    """Returns the cell's value, or NaN if it has none."""
    if _PATTERNS[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return _WORDS.get(cell.lower(), math.nan)


def parse_column(cells: np.ndarray, decimal: str) -> np.ndarray:
    if decimal == "point" and _PLAIN.fullmatch("".join(cells)):
        try:
            return cells.astype(np.float64)
        except ValueError:
            pass
    values = {cell: parse(cell, decimal) for cell in set(cells)}
    return np.array([values[cell] for cell in cells])


def decimal_evidence(cells: Iterable[str]) -> tuple[str | None, str | None]:
    """Returns the mark that the first telling cell proves, else a cell, such as 1.234, that fits both."""
    doubtful = None
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0], None
            if marks and (doubtful is None or ("," in cell and "," not in doubtful)):
                doubtful = cell
    return None, doubtful
