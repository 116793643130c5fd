"""Finds a model's features among the columns of new rows."""

import re
from collections.abc import Sequence

from rbm_jax.data.cells import clean, unguarded
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error

ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|unnamed:? \d+(\.\d+)?|rownames|row\.names)|.*[a-z](Id|ID)")


def find_columns(wanted: Sequence[str], names: Sequence[str], width: int, flag: str, origin: str) -> list[int]:
    """Returns the columns that a setting names or numbers. Negative numbers count back from `width`."""

    def key(name: str) -> str:
        return re.sub(" ?, ?", ",", clean(name))

    exact = {name: column for column, name in enumerate(names if wanted else ())}
    alike = {key(name): column for name, column in exact.items()}
    found, rest = [], list(wanted)
    while rest:
        # The command line splits a list at every comma, also one inside a name.
        count = next((n for n in range(min(len(rest), 10), 1, -1) if key(",".join(rest[:n])) in alike), 1)
        count = 1 if all(piece in exact for piece in rest[:count]) else count
        name, rest = ",".join(rest[:count]), rest[count:]
        if key(name) in alike:
            found.append(exact.get(name, alike[key(name)]))
        elif re.fullmatch("-?[0-9]{1,9}", name) and -width <= int(name) < len(names):
            found.append(int(name) + width * (int(name) < 0))
        else:
            raise Error(
                f"--{flag}: {origin} has no column {quoted([name])}. "
                f"Give one of {quoted(names)}, or a number from 0 to {len(names) - 1}."
            )
    return found


def usual_names(names: Sequence[str], schema: Schema) -> list[str]:
    """Returns the names as the training data spelt them."""
    known = {*(schema.feature_names or ()), *schema.file_columns}
    alike = {} if known.issuperset(names) else {clean(name): name for name in sorted(known)}
    return [name if name in known else alike.get(clean(unguarded(name)), name) for name in names]


def match_names(names: Sequence[str], schema: Schema, origin: str) -> list[int]:
    """Returns the position in `names` of each of the schema's features."""
    features = schema.feature_names or ()
    positions = {name: position for position, name in enumerate(names)}
    known = {*features, schema.label_name, *schema.ignored_columns}
    problems = []
    if missing := [name for name in features if name not in positions]:
        problems.append(f"add the missing {quoted(missing)}")
    if unknown := [name for name in names if name not in known and not ID_NAME.fullmatch(name)]:
        problems.append(f"rename or drop (--drop_columns) the unknown {quoted(unknown)}")
    if problems:
        raise Error(f"The columns of {origin} do not match the training data: {'; '.join(problems)}.")
    return [positions[name] for name in features]


def match_count(count: int, schema: Schema, origin: str) -> tuple[list[int], tuple[str, ...]]:
    """Returns the features' positions among columns that have no usable names, and any names that these had."""
    if count == schema.num_features:
        return list(range(count)), ()
    label, ignored = {schema.label_name}, set(schema.ignored_columns)
    layouts = {tuple(name for name in schema.file_columns if name not in absent) for absent in (set(), label, ignored)}
    fitting = [layout for layout in layouts if len(layout) == count]
    if len(fitting) != 1:
        raise Error(
            f"{origin} has {count} columns, but the training data has {schema.num_features} features. Give "
            "those alone, in the same order, or name the others with --label_column and --drop_columns."
        )
    (layout,) = fitting
    others = label | ignored
    return [position for position, name in enumerate(layout) if name not in others], layout
