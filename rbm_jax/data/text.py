"""Splits a text file into records, finding its encoding and its delimiter."""

import codecs
import collections
import csv
import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from rbm_jax.data import files, limits
from rbm_jax.data.numbers import is_number
from rbm_jax.data.options import DELIMITERS
from rbm_jax.errors import Error

_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'"?sep=.?"?\s*', re.IGNORECASE)
_SAMPLE_RECORDS, _SAMPLE_CELLS = 100, 50


@dataclasses.dataclass(frozen=True)
class Record:
    line: int
    cells: list[str]


def read_records(path: Path, delimiter: str) -> tuple[list[Record], str, str]:
    """Returns the records of all lines that are not blank, the delimiter, and a note on both."""
    text, encoding = _decode(files.read_bytes(path), path)
    if re.match(r"\s*(<!doctype|<html|<\?xml|\{\s*\"|\[\s*[\[{])", text, re.IGNORECASE):
        raise Error(f"{path} holds HTML, XML or JSON, not a table. Save the table as CSV.")
    num_lines = max(text.count("\n"), text.count("\r"))
    _check_count(num_lines, limits.MAX_TABLE_LINES, "lines", path)
    if delimiter == "auto":
        fits = {name: _fit(text, name) for name in DELIMITERS}
        delimiter = max(fits, key=fits.__getitem__) if max(fits.values()) >= 0 else "comma"
    _check_count(text.count(DELIMITERS[delimiter]) + num_lines, limits.MAX_TABLE_CELLS, "cells", path)
    records: list[Record] = []
    try:
        records.extend(_records(text, delimiter, strict=True))
    except csv.Error as error:
        line = records[-1].line + 1 if records else 1
        raise Error(
            f"{path} cannot be parsed from line {line} ({error}). Look for a stray or unclosed quote."
        ) from None
    return records, delimiter, f"Read {encoding} text with {delimiter}-separated cells."


def usual_width(records: list[Record]) -> int:
    counts = collections.Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def _check_count(count: int, limit: int, what: str, path: Path) -> None:
    if count > limit:
        raise Error(f"{path} has {count:,} {what}; the limit is {limit:,}. Save it as NPZ or NPY.")


def _decode(content: bytes, path: Path) -> tuple[str, str]:
    encodings = [name for mark, name in _MARKS if content.startswith(mark)][:1]
    if not encodings and content[:200].count(0) > len(content[:200]) // 10:
        is_little_endian = content[1:200:2].count(0) > content[0:200:2].count(0)
        encodings = ["UTF-16-LE" if is_little_endian else "UTF-16-BE"]
    for encoding in encodings or ["UTF-8", "cp1252"]:
        try:
            text = content.decode(encoding).replace("\ufeff", "").rstrip("\x1a")
        except UnicodeDecodeError:
            continue
        if not re.search(r"[\x00-\x08]", text):
            return unicodedata.normalize("NFC", text), encoding
    raise Error(
        f"{path} holds control characters, or is not text in UTF-8, UTF-16 or cp1252. Save it as UTF-8 CSV, NPY or NPZ."
    )


def _records(text: str, delimiter: str, *, strict: bool = False) -> Iterator[Record]:
    lines = (match.group() for match in _LINE.finditer(text))
    if delimiter == "space":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=DELIMITERS[delimiter], skipinitialspace=True, strict=strict)
    # The cache makes equal cells share one string, which keeps tables of pixels small.
    strip = functools.lru_cache(maxsize=4096)(str.strip)
    line = 1
    for cells in reader:
        is_hint = line == 1 and _EXCEL_HINT.fullmatch(DELIMITERS[delimiter].join(cells))
        if cells and not is_hint:
            yield Record(line, list(map(strip, cells)))
        line = reader.line_num + 1


def _fit(text: str, delimiter: str) -> float:
    """Returns the share of numbers among the cells that a delimiter gives, or -1 if it splits nothing."""
    try:
        sample = list(itertools.islice(_records(text, delimiter), _SAMPLE_RECORDS))
    except csv.Error:
        return -1
    if not sample or usual_width(sample) < 2:
        return -1
    cells = [cell for record in sample for cell in record.cells[:_SAMPLE_CELLS] if cell]
    return sum(map(is_number, cells)) / max(1, len(cells))
