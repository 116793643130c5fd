"""Hands each format of table to its library."""

import contextlib
import csv
import dataclasses
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbm_jax.data import files, limits
from rbm_jax.data.delimited import read_delimited
from rbm_jax.data.frames import frame_grid, from_objects, plain_column
from rbm_jax.data.grid import Grid, named_grid
from rbm_jax.data.options import DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error
from rbm_jax.settings import SettingError


def read_grid(
    path: Path, kind: str, options: DataOptions, known: Schema | None = None, keep_empty: bool = False
) -> Grid:
    if kind == "parquet":
        return _read_parquet(path)
    if kind == "workbook":
        text, note = _sheet_as_text(path, options)
        grid = read_delimited(text, str(path), dataclasses.replace(options, delimiter="comma"), known, keep_empty)
        return dataclasses.replace(grid, notes=(note, *grid.notes[1:]))
    text, note, doubts = files.read_text(path, options.encoding)
    grid = (
        _read_arff(text.decode(), path)
        if kind == "arff"
        else read_delimited(text, str(path), options, known, keep_empty)
    )
    return dataclasses.replace(grid, notes=(note, *grid.notes), warnings=doubts)


@contextlib.contextmanager
def _damage_reported(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # Each library has many types for a damaged file.
        raise Error(f"{path} is damaged or is not {what} ({str(error)[:200]}). Save it again.") from None


def _read_parquet(path: Path) -> Grid:
    from pyarrow import parquet

    with _damage_reported(path, "a Parquet file"):
        metadata = parquet.read_metadata(path)
        schema = metadata.schema.to_arrow_schema()
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        num_values = sum(group.column(n).num_values for group in groups for n in range(group.num_columns))
        limits.check_table(max(metadata.num_rows, num_values // max(1, len(schema))), len(schema), str(path))
        size = sum(group.total_byte_size for group in groups)
        limits.check_bytes(size, 2 * limits.MAX_FILE_BYTES, str(path))
        # One long text that many rows share is stored once, so it is measured before it is spread out.
        table = parquet.ParquetFile(path, read_dictionary=schema.names).read(use_threads=False)
        for chunk in (chunk for column in table.columns for chunk in column.chunks):
            if pa.types.is_dictionary(chunk.type):
                lengths = pc.binary_length(plain_column(chunk.dictionary).cast(pa.large_string()))
                size += pc.sum(lengths.take(chunk.indices), min_count=0).as_py()
        limits.check_bytes(size, 2 * limits.MAX_FILE_BYTES, str(path))
        grid = frame_grid(table, table.column_names, str(path))
    declared = frozenset(number for number, field in enumerate(schema) if pa.types.is_dictionary(field.type))
    return dataclasses.replace(grid, declared=declared, notes=("Read a Parquet file.",))


def _sheet_as_text(path: Path, options: DataOptions) -> tuple[bytes, str]:
    """Returns a worksheet as CSV, whose titles, header and holes are then found in the same way."""
    import openpyxl

    with _damage_reported(path, "an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles.
        with zipfile.ZipFile(file) as archive:
            limits.check_bytes(sum(entry.file_size for entry in archive.infolist()), limits.MAX_FILE_BYTES, str(path))
        sheets = {
            sheet.title: sheet for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        }
        titles = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
        if options.sheet is not None:
            titles = [
                title
                for n, title in enumerate(sheets)
                if options.sheet == (title if options.sheet in sheets else str(n))
            ]
        if not titles:
            raise SettingError("sheet", f"must be one of {quoted(sheets)}, not {options.sheet!r}.")
        filled = []
        for title in titles:
            rows = _sheet_rows(sheets[title], options.decimal, str(path))
            if sum(sum(map(bool, row)) > 1 for row in rows) > 1:  # A cover page has a cell to a row.
                filled = [(title, rows)]
                break
            filled += [(title, rows)] * any(rows)
    title, rows = max(filled, key=lambda pair: len(pair[1]), default=(titles[0], []))
    width, text = max(map(len, rows), default=0), io.StringIO()
    limits.check_table(sum(map(bool, rows)), width, str(path))
    margin = min((next(n for n, cell in enumerate(row) if cell) for row in rows if row), default=0)
    csv.writer(text, lineterminator="\n").writerows(row and row[margin:] + [""] * (width - len(row)) for row in rows)
    others = f" Its other sheets (see --sheet): {quoted(set(sheets) - {title})}." * (len(sheets) > 1)
    return text.getvalue().encode(), f"Read the worksheet {quoted([title])}.{others}"


def _sheet_rows(sheet: Any, decimal: str, origin: str) -> list[list[str]]:
    sheet.reset_dimensions()  # A workbook may claim any size.
    rows, size = list[list[str]](), 0
    for values in sheet.iter_rows(values_only=True):
        row = ["" if value is None else " ".join(str(value).split()) for value in values]
        if decimal == "comma":
            row = [
                cell.replace(".", ",") if isinstance(v, float) else cell for cell, v in zip(row, values, strict=True)
            ]
        size += sum(map(len, row)) + len(row)
        limits.check_bytes(size, limits.MAX_FILE_BYTES, origin)
        limits.check_table(len(rows), 1, origin)
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _read_arff(text: str, path: Path) -> Grid:
    import arff

    # The library knows no dates, and would round a fraction in an integer column.
    attribute = r"""(?im)^([ \t]*@attribute[ \t]+(?:'[^'\n]*'|"[^"\n]*"|\S+)[ \t]+)"""
    text = re.sub(attribute + r"date\b.*", r"\1string", re.sub(attribute + r"integer\b.*", r"\1numeric", text))
    # A sparse row is short, however many columns it stands for.
    limits.check_table(text.count("\n"), len(re.findall(attribute, text)), str(path))
    with _damage_reported(path, "an ARFF file"):
        try:
            content = arff.load(text.replace("\r\n", "\n"))
        except arff.ArffException as error:  # Its own message fails if the row holds a percent sign.
            raise ValueError(error.message.replace("%d", str(error.line))) from None
    names, kinds = zip(*content["attributes"], strict=True)
    columns = [
        plain_column(from_objects(column)) for column in np.array(content["data"], object).reshape(-1, len(names)).T
    ]
    declared = frozenset(number for number, kind in enumerate(kinds) if isinstance(kind, list))
    return named_grid(str(path), columns, names, declared=declared)
