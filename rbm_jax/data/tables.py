"""Reads CSV and TSV files into values and labels."""

import dataclasses
import shlex
from pathlib import Path

import numpy as np

from rbm_jax.data import limits, numbers
from rbm_jax.data.columns import Roles, infer_roles, is_text_column, match_roles
from rbm_jax.data.grid import Grid, read_grid
from rbm_jax.data.labels import REGRESSION_HINT
from rbm_jax.data.options import DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import LARGEST_VALUE, Part, Source, quoted
from rbm_jax.errors import Error

# "none" and "?" make sound class names, so fewer spellings mean a missing label than a missing value.
_MISSING_LABELS = frozenset({"", "NA", "N/A", "#N/A", "<NA>", "nan", "NaN", "NULL"})


def read_table(path: Path, options: DataOptions) -> Source:
    """Reads a training table."""
    grid = read_grid(path, options)
    roles = infer_roles(grid, options)
    source = _parse(grid, roles, options, allow_missing=False)
    used = sorted({*roles.features, *roles.ignored, *([] if roles.label is None else [roles.label])})
    part = dataclasses.replace(
        source.main,
        feature_names=tuple(grid.names[column] for column in roles.features) if grid.has_header else None,
        label_name=None if roles.label is None else grid.names[roles.label],
        ignored_columns=tuple(grid.names[column] for column in roles.ignored),
        file_columns=tuple(grid.names[column] for column in used),
    )
    return dataclasses.replace(source, main=part)


def read_test_table(path: Path, options: DataOptions, schema: Schema) -> Source:
    grid = read_grid(path, options, schema.feature_names)
    return _parse(grid, match_roles(grid, schema, options, is_test_file=True), options, allow_missing=False)


def read_new_table(path: Path, options: DataOptions, schema: Schema, *, allow_missing: bool) -> Part:
    grid = read_grid(path, options, schema.feature_names, keep_empty_rows=allow_missing)
    roles = dataclasses.replace(match_roles(grid, schema, options, is_test_file=False), label=None)
    return _parse(grid, roles, options, allow_missing=allow_missing).main


def _parse(grid: Grid, roles: Roles, options: DataOptions, *, allow_missing: bool) -> Source:
    is_regression = roles.label is not None and options.task == "regression"
    numeric = roles.features + ([roles.label] if roles.label is not None and is_regression else [])
    decimal = _decimal_mark(grid, numeric) if options.decimal == "auto" else options.decimal
    values = np.empty((len(grid.cells), len(roles.features)))
    for position, column in enumerate(roles.features):
        if is_text_column(grid, column):
            example = next(filter(numbers.is_text, grid.cells[:, column]))
            name = grid.names[column]
            raise Error(
                f"Column {quoted([name])} of {grid.origin} holds text, such as {quoted([example])}. "
                f"Turn it into numbers, or leave it out with --drop_columns={shlex.quote(name)}."
            )
        values[:, position] = _numbers(grid, column, decimal, allow_missing=allow_missing)
    labels = None
    if roles.label is not None:
        labels = (_numbers if is_regression else _class_names)(grid, roles.label, decimal)
    notes = (*grid.notes, f"The decimal mark is a {decimal}.", *roles.notes)
    return Source(Part(grid.origin, values, labels), notes=notes)


def _decimal_mark(grid: Grid, columns: list[int]) -> str:
    cells = (cell for column in columns for cell in dict.fromkeys(grid.cells[:, column]))
    mark, doubtful = numbers.decimal_evidence(cells)
    # Programs that separate cells with commas write decimal points.
    if doubtful is None or (grid.is_comma_separated and "," not in doubtful):
        return mark or "point"
    row, position = np.argwhere(grid.cells[:, columns] == doubtful)[0]
    raise Error(
        f"{grid.place(row, columns[position])}: {doubtful} could have a decimal mark or a thousands "
        "separator. Set --decimal=point or --decimal=comma."
    )


def _numbers(grid: Grid, column: int, decimal: str, *, allow_missing: bool = False) -> np.ndarray:
    cells = grid.cells[:, column]
    values = numbers.parse_column(cells, decimal)
    for row in np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE)).tolist():
        cell = cells[row]
        if numbers.is_missing(cell):
            if allow_missing:
                continue
            problem = f"the value is missing ({quoted([cell]) if cell else 'an empty cell'})"
        elif not np.isnan(values[row]):
            problem = f"{quoted([cell])} is not finite and within ±{LARGEST_VALUE:g}"
        elif numbers.is_number(cell):
            problem = f"{quoted([cell])} does not fit the decimal {decimal} (see --decimal)"
        else:
            problem = f"{quoted([cell])} is not a number"
        raise Error(f"{grid.place(row, column)}: {problem}. Correct the cell or remove the row.")
    return values


def _class_names(grid: Grid, column: int, decimal: str) -> np.ndarray:
    cells = grid.cells[:, column]
    names = {cell: cell for cell in cells}
    are_numbers = all(map(numbers.is_number, names.keys() - _MISSING_LABELS))

    def refusal(cell: str, problem: str) -> Error:
        return Error(f"{grid.place(list(cells).index(cell), column)}: {problem}")

    for cell in names:
        if cell in _MISSING_LABELS:
            raise refusal(cell, f"the label is missing ({quoted([cell])}). Fill it in or remove the row.")
        if len(cell) > limits.MAX_LABEL_LENGTH:
            raise refusal(cell, f"a label may have {limits.MAX_LABEL_LENGTH} characters at most. Shorten it.")
        # 1.0 and 1 are one class, but the code 007 keeps its zeros.
        if are_numbers and not cell.isdigit():
            value = numbers.parse(cell, decimal)
            if np.isnan(value):
                value = numbers.parse(cell, "comma" if decimal == "point" else "point")
            if not value.is_integer():
                raise refusal(cell, f"the label {cell} is not a class. {REGRESSION_HINT}")
            names[cell] = str(int(value))
    return np.array([names[cell] for cell in cells])
