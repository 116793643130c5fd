"""Finds a model's features among the columns of new rows."""

import re
from collections.abc import Sequence

from rbm_jax.data.schema import Schema
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error

ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|unnamed:? \d+(\.\d+)?|rownames|row\.names)|.*[a-z](Id|ID)")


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


def match_count(count: int, schema: Schema, origin: str) -> tuple[list[int], int | None]:
    """Returns the positions of the features and of the label among columns that have no usable names."""
    if count == schema.num_features:
        return list(range(count)), None
    label, ignored = {schema.label_name}, set(schema.ignored_columns)
    layouts = {tuple(name for name in schema.file_columns if name not in absent) for absent in (set(), label, ignored)}
    fitting = [layout for layout in layouts if len(layout) == count]
    if len(fitting) != 1:
        raise Error(
            f"{origin} has {count} columns, but the training data has {schema.num_features} features. Give "
            "those alone, in the same order, or name the others with --label_column and --drop_columns."
        )
    (layout,) = fitting
    features = [position for position, name in enumerate(layout) if name not in label | ignored]
    return features, layout.index(schema.label_name) if schema.label_name in layout else None
