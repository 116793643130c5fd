"""What a cell means: a number as people write it, a hole, or a level."""

import functools
import re
import unicodedata
from collections.abc import Collection

# Among numbers, in any case.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", "-", "."})
HOLES = sorted({*MISSING, *map(str.upper, MISSING), "None"})  # Their usual spellings.
# Among words, where None, Na and a dash may be levels.
_MISSING_WORDS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"})
TRUTH = {"true": "1", "false": "0"}
SPACERS = " '’\u00a0\u202f\u2009"
OTHER = "(other)"  # The level that stands for all the rare ones.


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{SPACERS}][0-9]{{3}})+)"
    return rf"[+−-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


NUMBER = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
ANY_NUMBER = f"{NUMBER['point']}|{NUMBER['comma']}"
NUMBER_WORD = r"(?i:true|false|[+-]?inf(?:inity)?)"


@functools.lru_cache(maxsize=4096)
def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return bool(re.fullmatch(ANY_NUMBER, cell))


def is_text(cell: str) -> bool:
    return not (is_number(cell) or cell.lower() in MISSING or re.fullmatch(NUMBER_WORD, cell))


def value_of(number: str, decimal: str) -> float:
    """Returns the value of a cell that is a number with `decimal` or, failing that, with the other mark."""
    is_comma = (
        re.fullmatch(NUMBER["comma"], number) if decimal == "comma" else not re.fullmatch(NUMBER["point"], number)
    )
    return float(number.translate(str.maketrans("−,", "-.", SPACERS + ("." if is_comma else ","))))


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


def clean(text: str) -> str:
    """Returns one spelling for all that look alike."""
    return " ".join(re.sub("[\u200b\u2060]", "", composed(text)).split())


def unguarded(text: str) -> str:
    """Removes the apostrophe that our own CSV files put before what looks like a formula."""
    return re.sub("^'(?=[=+@-])", "", text)


def level_name(cell: str) -> str:
    """A column of codes that has holes is often saved as 1.0, 2.0."""
    return re.sub(r"^(-?[0-9]+)[.,]0+$", r"\1", clean(cell))


def number_name(value: float) -> str:
    return str(int(value)) if float(value).is_integer() else str(value)


def missing_words(levels: Collection[str], also: Collection[str]) -> set[str]:
    """Returns the spellings of a hole among these levels. Beside codes such as DE or EU, NA is one of them."""
    has_codes = any(level != "NA" and re.fullmatch("[A-Z]{2}", level) for level in levels)
    return {*(_MISSING_WORDS - {"NA"} if has_codes else _MISSING_WORDS), *map(level_name, also)}
