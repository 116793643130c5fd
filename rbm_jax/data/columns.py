"""Decides which of a table's columns are the label, identifiers and features."""

import dataclasses
import re

from rbm_jax.data.grid import LABEL_NAMES, Grid, are_identifiers
from rbm_jax.data.matching import match_count, match_names
from rbm_jax.data.numbers import is_missing, is_number, is_text
from rbm_jax.data.options import NO_LABELS, DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|unnamed: \d+|rownames|row\.names)|.*[a-z](Id|ID)")
# These name measurements too, so they count only when no value repeats.
_COUNTER_NAME = re.compile(r"#|index|idx|level_0|n[or]\.?|\.\.\.1|(row|case|sample)[ _.]?(id|no|num|number)?")
_MIN_COUNTER_ROWS = 8


@dataclasses.dataclass(frozen=True)
class Roles:
    """Column numbers by role."""

    features: list[int]
    label: int | None
    ignored: list[int]
    notes: tuple[str, ...] = ()


def infer_roles(grid: Grid, options: DataOptions) -> Roles:
    """Returns the roles of a training table's columns."""
    dropped, label = _chosen_columns(grid, options)
    columns = [c for c in range(len(grid.names)) if c not in (label, *dropped) and not _is_blank(grid, c)]
    ids = [column for column in columns if _is_id(grid, column)]
    if _counts_rows(grid, 0) and columns[:1] == [0] and len(columns) > 1 + (options.label_column is None):
        ids = sorted({0, *ids})
    columns = [column for column in columns if column not in ids]
    why = "as --label_column says"
    if options.label_column is None:
        label, why = _evident_label(grid, columns, options.task)
    features = [column for column in columns if column != label]
    if not features:
        raise Error(
            f"{grid.origin} has no feature columns. Check --delimiter, --label_column and --drop_columns."
        )
    notes = [
        "There are no labels." if label is None else f"The label is column {_names(grid, [label])}, {why}."
    ]
    if ids:
        notes.append(f"Ignored as row numbers or ids: {_names(grid, ids)}.")
    if dropped:
        notes.append(f"Ignored as --drop_columns says: {_names(grid, dropped)}.")
    return Roles(features, label, sorted({*ids, *dropped}), tuple(notes))


def match_roles(grid: Grid, schema: Schema, options: DataOptions, *, is_test_file: bool) -> Roles:
    """Returns the roles of a table's columns, with the features in the schema's order.

    A test file takes its roles from the schema alone, as the options describe the training file.
    """
    dropped, label = ([], None) if is_test_file else _chosen_columns(grid, options)
    columns = [c for c in range(len(grid.names)) if c not in (label, *dropped)]
    if grid.has_header or len(columns) != schema.num_features:
        known = {*(schema.feature_names or ()), schema.label_name}
        columns = [
            c
            for c in columns
            if (grid.names[c] in known and grid.has_header) or not _is_extra(grid, c, is_test_file, options)
        ]
    names = [grid.names[column] for column in columns]
    if grid.has_header and schema.feature_names:
        positions = match_names(names, schema, grid.origin)
        found = names.index(schema.label_name) if schema.label_name in names else None
    elif (
        grid.has_header
        and len(named := [n for n in names if n.lower() in LABEL_NAMES]) == 1
        and (len(names) == schema.num_features + 1)
    ):
        found = names.index(named[0])
        positions = [position for position in range(len(names)) if position != found]
    else:
        positions, found = match_count(len(columns), schema, grid.origin)
    return Roles(
        [columns[position] for position in positions], label if found is None else columns[found], []
    )


def _is_extra(grid: Grid, column: int, is_test_file: bool, options: DataOptions) -> bool:
    is_dropped = is_test_file and grid.has_header and grid.names[column] in options.drop_columns
    return is_dropped or _is_blank(grid, column) or _is_id(grid, column)


def _names(grid: Grid, columns: list[int]) -> str:
    return quoted(grid.names[column] for column in columns)


def _chosen_columns(grid: Grid, options: DataOptions) -> tuple[list[int], int | None]:
    dropped = [_find(grid, name, "drop_columns") for name in options.drop_columns]
    if options.label_column is None or options.label_column == NO_LABELS:
        return dropped, None
    label = _find(grid, options.label_column, "label_column")
    if label in dropped:
        raise Error(f"--label_column and --drop_columns both name {_names(grid, [label])}. Keep one.")
    return dropped, label


def _find(grid: Grid, name: str, flag: str) -> int:
    width = len(grid.names)
    if name in grid.names:
        return grid.names.index(name)
    if re.fullmatch("-?[0-9]{1,9}", name) and -width <= int(name) < width:
        while int(name) < 0 and width > -int(name) and _is_blank(grid, width - 1):
            width -= 1  # A trailing separator makes no column.
        return int(name) % width
    raise Error(
        f"--{flag}: {grid.origin} has no column {quoted([name])}. "
        f"Give one of {quoted(grid.names)}, or a number from 0 to {width - 1}."
    )


def _is_blank(grid: Grid, column: int) -> bool:
    return column in grid.unnamed and not any(grid.cells[:, column])


def _is_id(grid: Grid, column: int) -> bool:
    name, cells = grid.names[column], grid.cells[:, column]
    if not grid.has_header:
        return False
    if column in grid.unnamed:
        is_first = all(_is_blank(grid, earlier) for earlier in range(column))
        return (
            is_first
            and (len(set(cells)) == len(cells) or all(map(str.isdigit, cells)))
            and are_identifiers(cells)
        )
    if _COUNTER_NAME.fullmatch(name.lower()):
        return len(set(cells)) == len(cells) and are_identifiers(cells)
    return bool(_ID_NAME.fullmatch(name)) and are_identifiers(cells)


def _counts_rows(grid: Grid, column: int) -> bool:
    cells = list(grid.cells[:, column])
    counters = ([str(row + start) for row in range(len(cells))] for start in (0, 1))
    return len(cells) >= _MIN_COUNTER_ROWS and cells in counters


def is_text_column(grid: Grid, column: int) -> bool:
    """Whether words outnumber numbers, which tells a column of text from one with a typing error."""
    cells = grid.cells[:: max(1, len(grid.cells) // 50), column]
    return sum(map(is_text, cells)) > sum(map(is_number, cells))


def _evident_label(grid: Grid, columns: list[int], task: str) -> tuple[int, str]:
    words = [column for column in columns if is_text_column(grid, column)]
    names = {grid.names[column].lower() for column in columns}
    named = [column for column in columns if grid.names[column].lower() in LABEL_NAMES]
    if "x" in names and (words or "z" in names or len(named) > 1):  # Then y is a coordinate.
        named = [column for column in named if grid.names[column].lower() != "y"]
    if len(named) == 1:
        return named[0], "by its name"
    if not named and len(words) == 1 and task == "classification":
        cells = grid.cells[:, words[0]]
        if len(set(cells)) < len(cells):
            return words[0], "the only text column"
    few = max(2, min(30, len(grid.cells) // 3))
    repeating = [
        c for c in columns if 1 < len({x for x in set(grid.cells[:, c]) if not is_missing(x)}) <= few
    ]
    candidates = named or (words or repeating if task == "classification" else []) or columns
    raise Error(
        f"The label column of {grid.origin} is not evident. Candidates: {_names(grid, candidates) or 'none'}. "
        "Name one with --label_column, or set --label_column=none if there are no labels."
    )
