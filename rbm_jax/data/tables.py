"""Turns a grid into values, labels and weights."""

import collections
import concurrent.futures
import dataclasses
import difflib
import re

import numpy as np
import pyarrow as pa

from rbm_jax.data import cells, kinds, limits
from rbm_jax.data.columns import Roles, infer_roles, match_roles
from rbm_jax.data.grid import Grid
from rbm_jax.data.labels import REGRESSION_HINT
from rbm_jax.data.options import DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Part, Source, quoted, with_holes
from rbm_jax.errors import Error

_ROWS_FOR_THREADS = 50_000

_NO_NUMBER = {"-", "."}  # Beside words, such as +, these are classes.


def read_table(grid: Grid, options: DataOptions, *, legacy: bool = False) -> Source:
    """Reads a training table."""
    roles = infer_roles(grid, options)
    values = _plain_values(grid, roles.features, options)
    plain = ~np.isinf(values[0])
    levels, unusable = dict[int, tuple[str, ...]](), collections.defaultdict(list)
    for position, column in enumerate(roles.features):
        if plain[position] and column not in roles.categorical and column not in grid.declared:
            if np.isnan(values[0, position]) and np.isnan(values[:, position]).all():
                unusable["empty"].append(column)
        elif column in roles.categorical:
            levels[column] = ()
        elif column in grid.declared or not kinds.holds_numbers(grid, column, options.missing):
            if reason := kinds.why_unusable(grid, column):
                unusable[reason].append(column)
            else:
                levels[column] = ()
    ignored = {column for columns in unusable.values() for column in columns}
    reasons = [f"Ignored as {why}: {quoted(grid.names[c] for c in columns)}." for why, columns in unusable.items()]
    if ignored:
        values = values[:, [column not in ignored for column in roles.features]]
        roles = dataclasses.replace(roles, features=[column for column in roles.features if column not in ignored])
    if not roles.features:
        raise Error(f"{grid.origin} has no usable feature columns. {' '.join(reasons)} See --categorical_columns.")
    source = _parse(grid, roles, options, values, levels, legacy)
    ignored |= set(roles.ignored)
    used = sorted({*roles.features, *ignored, *([] if roles.label is None else [roles.label])})
    holes = cells.missing_words((), options.missing)
    part = dataclasses.replace(
        source.main,
        feature_names=tuple(grid.names[column] for column in roles.features) if grid.has_header else None,
        label_name=None if roles.label is None else grid.names[roles.label],
        weight_name=None if roles.weight is None else grid.names[roles.weight],
        ignored_columns={grid.names[column]: kinds.count_among(grid, column, holes) for column in sorted(ignored)},
        file_columns=tuple(grid.names[column] for column in used),
    )
    doubts = [reason for reason in reasons if kinds.WITH_UNITS in reason]
    notes = [reason for reason in reasons if reason not in doubts]
    return Source(part, notes=(*source.notes, *notes), warnings=(*source.warnings, *doubts))


def read_like(grid: Grid, options: DataOptions, schema: Schema, *, is_test: bool, legacy: bool = False) -> Source:
    """Reads test rows or new rows, with the features in the schema's order and of its kinds."""
    roles = match_roles(grid, schema, options, is_test_file=is_test)
    if not is_test:
        roles = dataclasses.replace(roles, label=None, weight=None)
    options = dataclasses.replace(options, missing=(*schema.missing, *options.missing))
    levels = {roles.features[position]: names for position, names in schema.scaling.levels.items()}
    return _parse(grid, roles, options, _plain_values(grid, roles.features, options), levels, legacy)


def _plain_values(grid: Grid, columns: list[int], options: DataOptions) -> np.ndarray:
    """Returns (rows, columns), where a column that needs a closer look starts with infinity."""
    limits.check_memory(8 * len(grid) * len(columns), grid.origin)
    values = np.zeros((len(grid), len(columns)), order="F")

    def convert(position: int) -> None:
        plain = kinds.plain_numbers(grid, columns[position], options.missing)
        values[: 1 if plain is None else None, position] = np.inf if plain is None else plain

    with concurrent.futures.ThreadPoolExecutor(pa.cpu_count()) as pool:
        list((pool.map if len(grid) > _ROWS_FOR_THREADS else map)(convert, range(len(columns))))
    return values


def _parse(
    grid: Grid, roles: Roles, options: DataOptions, values: np.ndarray, known: dict[int, tuple[str, ...]], legacy: bool
) -> Source:
    """Completes `values`. `known` has an entry for each category column."""
    is_regression = roles.label is not None and options.task == "regression"
    extra = [column for column in (roles.label if is_regression else None, roles.weight) if column is not None]
    extra_values = _plain_values(grid, extra, options)
    targets = {column: values[:, position] for position, column in enumerate(roles.features)}
    targets |= {column: extra_values[:, position] for position, column in enumerate(extra)}
    numeric = [column for column in targets if column not in known]
    written = [column for column in numeric if grid.is_text(column)]
    decimal = options.decimal
    if decimal == "auto":
        is_plain = grid.prefers_point and not any(np.isinf(targets[column][0]) for column in written)
        decimal = "point" if is_plain else kinds.decimal_mark(grid, written)
    for column in written:
        if decimal == "comma" or np.isinf(targets[column][0]):
            targets[column][:] = kinds.numbers(grid, column, decimal, options.missing)
    levels = {}
    for position, column in enumerate(roles.features):
        if column in known:
            values[:, position], levels[position] = kinds.categories(grid, column, options.missing, known[column])
    for block, columns in ((values, roles.features), (extra_values, extra)):
        kinds.refuse_infinite(grid, columns, block)
    labels = labelled = None
    if is_regression:
        labels = with_holes(extra_values[:, :1], options.missing)
        labelled = ~np.isnan(labels[:, 0])
    elif roles.label is not None:
        labels, labelled = _class_names(grid, roles.label, options, legacy)
    weights = None if roles.weight is None else extra_values[:, -1]
    if weights is not None and not (weights >= 0).all():
        place = grid.place(int(np.argmin(weights >= 0)), extra[-1])
        raise Error(f"{place}: a weight must be a number that is not negative. Correct the cell or remove the row.")
    values = with_holes(values, options.missing, levels)
    part = Part(grid.origin, values, labels, levels=levels, labelled=labelled, weights=weights)
    part = dataclasses.replace(part, labels_are_codes=roles.label in roles.categorical | grid.declared)
    mark = [f"The decimal mark is a {decimal}."] * bool(written)
    return Source(part, notes=(*grid.notes, *mark, *roles.notes), warnings=grid.warnings)


def _class_names(grid: Grid, column: int, options: DataOptions, legacy: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's class, and whether it has one."""
    codes, written = kinds.distinct_cells(grid, column)
    names = [cells.composed(name) if legacy else cells.clean(name) for name in written]
    holes = set() if legacy else cells.missing_words(names, options.missing)
    others = set(names) - holes - _NO_NUMBER
    if not legacy and len(others) > 1 and all(map(cells.is_number, others)):
        holes |= _NO_NUMBER
    present = {position: name for position, name in enumerate(names) if cells.level_name(name) not in holes}
    are_numbers = all(map(cells.is_number, present.values()))

    def refusal(position: int, problem: str) -> Error:
        return Error(f"{grid.place(int(np.argmax(codes == position)), column)}: {problem}")

    counts = np.bincount(codes)
    for position, name in present.items():
        if len(name) > limits.MAX_LABEL_LENGTH:
            raise refusal(position, f"a label may have {limits.MAX_LABEL_LENGTH} characters at most. Shorten it.")
        if grid.warnings and counts[position] == 1 and not (name.isascii() or legacy or len(names) > 1000):
            common = [other for other, count in zip(names, counts, strict=True) if count > 1]
            if alike := difflib.get_close_matches(name, common, 1, 0.65):
                raise refusal(
                    position, f"{quoted([name])} looks like a damaged {quoted(alike)}. Correct it, or set --encoding."
                )
        # 1.0 and 1 are one class, but the codes 007 and 1E2 stay as they are.
        if are_numbers and not re.fullmatch(r"\d+" if legacy else r"\d+([eE]\d+)?", name):
            value = cells.value_of(name, options.decimal)
            if not value.is_integer():
                raise refusal(position, f"the label {name} is not a class. {REGRESSION_HINT}")
            names[position] = str(int(value))
    is_present = np.array([position in present for position in range(len(names))])
    return np.array(names)[codes], is_present[codes]
