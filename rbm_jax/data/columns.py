"""Decides which of a table's columns are the label, identifiers and features."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from rbm_jax.data.grid import Grid
from rbm_jax.data.header import LABEL_NAMES, are_identifiers
from rbm_jax.data.kinds import is_text_column
from rbm_jax.data.matching import ID_NAME, find_columns, match_count, match_names, usual_names
from rbm_jax.data.options import NO_LABELS, DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error

# These name measurements too, so they count only when no value repeats.
_COUNTER_NAME = re.compile(r"#|index|idx|level_0|n[or]\.?|\.\.\.1|(row|case|sample)[ _.]?(id|no|num|number)?")
_MIN_COUNTER_ROWS = 8
_SEARCHED_COLUMNS = 2000


@dataclasses.dataclass(frozen=True)
class Roles:
    """Column numbers by role."""

    features: list[int]
    label: int | None
    weight: int | None = None
    ignored: Sequence[int] = ()
    categorical: frozenset[int] = frozenset()
    notes: tuple[str, ...] = ()


def infer_roles(grid: Grid, options: DataOptions) -> Roles:
    """Returns the roles of a training table's columns."""
    dropped, label = _chosen_columns(grid, options)
    categorical = frozenset(_find(grid, options.categorical_columns, "categorical_columns"))
    weight = None if options.weight_column is None else _find(grid, [options.weight_column], "weight_column")[0]
    if weight is not None and weight == label:
        raise Error(f"--label_column and --weight_column both name {_names(grid, [weight])}. Keep one.")
    taken = {label, weight, *dropped}
    columns = [column for column in range(len(grid.names)) if column not in taken and not grid.is_blank(column)]
    ids = [column for column in columns if column not in categorical and _is_id(grid, column)]
    columns = sorted(set(columns) - set(ids))
    # A leading column that counts the rows is an id under any name, unless it is the only feature.
    if len(columns) > 1 + (options.label_column is None) and _counts_rows(grid, columns[0]):
        ids.append(columns.pop(0))
    why = "as --label_column says"
    if options.label_column is None:
        label, why = _evident_label(grid, columns, ids, options.task)
    features = [column for column in columns if column != label]
    if not features:
        raise Error(f"{grid.origin} has no feature columns. Check --delimiter, --label_column and --drop_columns.")
    notes = [] if label is None else [f"The label is column {_names(grid, [label])}, {why}."]
    if ids:
        notes.append(f"Ignored as row numbers or ids: {_names(grid, ids)}.")
    if dropped:
        notes.append(f"Ignored as --drop_columns says: {_names(grid, dropped)}.")
    ignored = sorted({*ids, *dropped, *([] if weight is None else [weight])})
    return Roles(features, label, weight, ignored, categorical, tuple(notes))


def match_roles(grid: Grid, schema: Schema, options: DataOptions, *, is_test_file: bool) -> Roles:
    """Returns the roles of a table's columns, with the features in the schema's order."""
    # The options number the training file's columns, so for a test file only the names carry over.
    dropped, label = ([], None) if is_test_file else _chosen_columns(grid, options)
    if is_test_file and grid.has_header:
        dropped = [column for column, name in enumerate(grid.names) if name in options.drop_columns]
    taken = {label, *dropped}
    columns = [column for column in range(len(grid.names)) if column not in taken]
    names = usual_names(grid.names, schema)
    if grid.has_header:
        known = {*(schema.feature_names or ()), schema.label_name, schema.weight_name}
        columns = [c for c in columns if names[c] in known or not (grid.is_blank(c) or _is_id(grid, c))]
    else:
        # An empty column may be an empty label or values to fill in, unless a trailing separator made it.
        widths = (schema.num_features, len(schema.file_columns))
        while columns and len(columns) not in widths and grid.is_blank(columns[-1]):
            columns.pop()
    positions, others = _match([names[column] for column in columns], grid, schema)
    found = {name: columns[position] for position, name in enumerate(others)}
    features = [columns[position] for position in positions]
    return Roles(features, found.get(schema.label_name or "label", label), found.get(schema.weight_name or ""))


def _match(names: list[str], grid: Grid, schema: Schema) -> tuple[list[int], Sequence[str]]:
    """Returns the features' positions in `names`, and the training data's name for each of `names`."""
    if grid.has_header and schema.feature_names:
        return match_names(names, schema, grid.origin), names
    labels = [position for position, name in enumerate(names) if name.lower() in LABEL_NAMES]
    if len(labels) == 1 and len(names) == schema.num_features + 1:
        renamed = [schema.label_name or "label" if position in labels else "?" for position in range(len(names))]
        return [position for position in range(len(names)) if position not in labels], renamed
    return match_count(len(names), schema, grid.origin)


def _names(grid: Grid, columns: list[int]) -> str:
    return quoted(grid.names[column] for column in columns)


def _chosen_columns(grid: Grid, options: DataOptions) -> tuple[list[int], int | None]:
    dropped = _find(grid, options.drop_columns, "drop_columns")
    if options.label_column is None or options.label_column == NO_LABELS:
        return dropped, None
    (label,) = _find(grid, [options.label_column], "label_column")
    if label in dropped:
        raise Error(f"--label_column and --drop_columns both name {_names(grid, [label])}. Keep one.")
    return dropped, label


def _find(grid: Grid, wanted: Sequence[str], flag: str) -> list[int]:
    width = len(grid.names)
    while wanted and width > 1 and grid.is_blank(width - 1):
        width -= 1  # A trailing separator makes no column.
    return find_columns(wanted, grid.names, width, flag, grid.origin)


def _is_id(grid: Grid, column: int) -> bool:
    name = grid.names[column]
    if not grid.has_header:
        return False
    if column in grid.unnamed:
        if not all(map(grid.is_blank, range(column))) or not are_identifiers(grid, column):
            return False
        return grid.num_distinct(column) == len(grid) or all(map(str.isdigit, grid.sample(column, 2000)))
    if _COUNTER_NAME.fullmatch(name.lower()):
        return grid.num_distinct(column) == len(grid) and are_identifiers(grid, column)
    return name.startswith("__index_level_") or bool(ID_NAME.fullmatch(name) and are_identifiers(grid, column))


def _counts_rows(grid: Grid, column: int) -> bool:
    if len(grid) < _MIN_COUNTER_ROWS:
        return False
    first, second = grid.text(column, np.arange(2)).to_pylist()
    if (first, second) not in (("0", "1"), ("1", "2")):
        return False
    return all(cell == str(row) for row, cell in enumerate(grid.text(column).to_pylist(), int(first)))


def _evident_label(grid: Grid, columns: list[int], ids: list[int], task: str) -> tuple[int, str]:
    words = [column for column in _ends(columns) if is_text_column(grid, column)]
    names = {grid.names[column].lower() for column in columns}
    named = [column for column in columns if grid.names[column].lower() in LABEL_NAMES]
    if "x" in names and (words or "z" in names or len(named) > 1):  # Then y is a coordinate.
        named = [column for column in named if grid.names[column].lower() != "y"]
    if len(named) == 1:
        return named[0], "by its name"
    if not named and len(words) == 1 and task == "classification" and grid.num_distinct(words[0]) < len(grid):
        return words[0], "the only text column"
    few = max(2, min(30, len(grid) // 3))  # Classes are few, and repeat.
    repeating = [column for column in _ends(sorted(columns + ids)) if 1 < grid.num_distinct(column) <= few]
    likely = (words or repeating) if task == "classification" else []
    # The last column may be a continuous label, from a user who has yet to find --task.
    candidates = named or (list(dict.fromkeys(likely + columns[-1:])) if likely else columns) or [0]
    raise Error(
        f"The label column of {grid.origin} is not evident. Candidates: {_names(grid, candidates)}. "
        "Name one with --label_column, or set --label_column=none if there are no labels."
    )


def _ends(columns: list[int]) -> list[int]:
    """In a very wide table, the label lies near one end."""
    return (
        columns if len(columns) < 2 * _SEARCHED_COLUMNS else columns[:_SEARCHED_COLUMNS] + columns[-_SEARCHED_COLUMNS:]
    )
