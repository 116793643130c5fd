"""Decides which of a table's columns are the label, identifiers and features."""

import dataclasses
import re

from rbm_jax.data.grid import Grid, are_identifiers
from rbm_jax.data.header import LABEL_NAMES
from rbm_jax.data.matching import ID_NAME, match_count, match_names
from rbm_jax.data.numbers import is_number, is_text
from rbm_jax.data.options import NO_LABELS, DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error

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
    columns = [column for column in columns if column not in ids]
    # A leading column that counts the rows is an id under any name, unless it is the only feature.
    if len(columns) > 1 + (options.label_column is None) and _counts_rows(grid, columns[0]):
        ids.append(columns.pop(0))
    why = "as --label_column says"
    if options.label_column is None:
        label, why = _evident_label(grid, columns, ids, options.task)
    features = [column for column in columns if column != label]
    if not features:
        raise Error(f"{grid.origin} has no feature columns. Check --delimiter, --label_column and --drop_columns.")
    notes = ["There are no labels." if label is None else f"The label is column {_names(grid, [label])}, {why}."]
    if ids:
        notes.append(f"Ignored as row numbers or ids: {_names(grid, ids)}.")
    if dropped:
        notes.append(f"Ignored as --drop_columns says: {_names(grid, dropped)}.")
    return Roles(features, label, sorted({*ids, *dropped}), tuple(notes))


def match_roles(grid: Grid, schema: Schema, options: DataOptions, *, is_test_file: bool) -> Roles:
    """Returns the roles of a table's columns, with the features in the schema's order."""
    if is_test_file:  # The options number the training file's columns, so only names carry over.
        named = [name for name in options.drop_columns if grid.has_header and name in grid.names]
        dropped, label = [grid.names.index(name) for name in named], None
    else:
        dropped, label = _chosen_columns(grid, options)
    columns = [column for column in range(len(grid.names)) if column not in (label, *dropped)]
    if grid.has_header:
        known = {*(schema.feature_names or ()), schema.label_name}
        columns = [c for c in columns if grid.names[c] in known or not (_is_blank(grid, c) or _is_id(grid, c))]
    else:
        # An empty column may be an empty label or values to fill in, unless a trailing separator made it.
        widths = (schema.num_features, len(schema.file_columns))
        while columns and len(columns) not in widths and _is_blank(grid, columns[-1]):
            columns.pop()
    positions, found = _match([grid.names[column] for column in columns], grid, schema)
    return Roles([columns[position] for position in positions], label if found is None else columns[found], [])


def _match(names: list[str], grid: Grid, schema: Schema) -> tuple[list[int], int | None]:
    """Returns the positions in `names` of the features and of the label."""
    if grid.has_header and schema.feature_names:
        label = names.index(schema.label_name) if schema.label_name in names else None
        return match_names(names, schema, grid.origin), label
    labels = [position for position, name in enumerate(names) if name.lower() in LABEL_NAMES]
    if len(labels) == 1 and len(names) == schema.num_features + 1:
        return [position for position in range(len(names)) if position != labels[0]], labels[0]
    return match_count(len(names), schema, grid.origin)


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
        return is_first and (len(set(cells)) == len(cells) or all(map(str.isdigit, cells))) and are_identifiers(cells)
    if _COUNTER_NAME.fullmatch(name.lower()):
        return len(set(cells)) == len(cells) and are_identifiers(cells)
    return bool(ID_NAME.fullmatch(name)) and are_identifiers(cells)


def _counts_rows(grid: Grid, column: int) -> bool:
    cells = list(grid.cells[:, column])
    counters = ([str(row + start) for row in range(len(cells))] for start in (0, 1))
    return len(cells) >= _MIN_COUNTER_ROWS and cells in counters


def is_text_column(grid: Grid, column: int) -> bool:
    """Whether words outnumber numbers, which tells a column of text from one with a typing error."""
    cells = grid.cells[:: max(1, len(grid.cells) // 50), column]
    return sum(map(is_text, cells)) > sum(map(is_number, cells))


def _evident_label(grid: Grid, columns: list[int], ids: list[int], task: str) -> tuple[int, str]:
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
    few = max(2, min(30, len(grid.cells) // 3))  # Classes are few, and repeat.
    repeating = [column for column in sorted(columns + ids) if 1 < len(set(grid.cells[:, column])) <= few]
    likely = (words or repeating) if task == "classification" else []
    # The last column may be a continuous label, from a user who has yet to find --task.
    candidates = named or (list(dict.fromkeys(likely + columns[-1:])) if likely else columns) or [0]
    raise Error(
        f"The label column of {grid.origin} is not evident. Candidates: {_names(grid, candidates)}. "
        "Name one with --label_column, or set --label_column=none if there are no labels."
    )
