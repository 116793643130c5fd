"""Between a trained model and its user: new rows on their way in, and drawn rows on their way out."""

import dataclasses
from typing import Any

import numpy as np

from rbm_jax.data import remarks
from rbm_jax.data.cells import is_number, number_name, value_of
from rbm_jax.data.levels import as_categories, recoded
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Part, quoted
from rbm_jax.maths.rows import Rows


class DataWarning(UserWarning):
    """Something about the rows or the model that makes a result less sure."""


def encodable(part: Part, schema: Schema) -> tuple[Rows, tuple[str, ...]]:
    """Returns the rows with the model's encoder, and any warnings about them."""
    encoder = schema.scaling
    part, strays = recoded(part, encoder.levels)
    is_plain = encoder.is_plain and part.values.dtype.itemsize == 1
    rows = Rows(part.values, np.arange(len(part.values)), scaling=encoder.scaling if is_plain else encoder)

    def names(columns: Any) -> str:
        return quoted(np.array(schema.column_names(), object)[list(columns)])

    return rows, remarks.on_strays(strays, names) + remarks.on_suspects(encoder, [(rows, None)], names)


def for_density(rows: Rows, schema: Schema) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Returns an RBM's inputs with its Bernoulli ones at 0 or 1, their log-Jacobian, and any warning."""
    encoder = schema.scaling
    encoder = dataclasses.replace(encoder, doubted=encoder.doubted[encoder.doubted < encoder.num_bounded])
    inputs = np.concatenate([encoder(chunk.raw()) for chunk in rows.chunks()])
    log_jacobian = np.zeros(len(rows))
    if len(encoder.gaussian):
        log_jacobian = np.concatenate([encoder.log_jacobian(chunk.raw()) for chunk in rows.chunks()])
    bounded = inputs[:, : encoder.num_bounded]
    is_graded = (bounded > 0) & (bounded < 1)
    bounded[is_graded] = bounded[is_graded] > 0.5
    warning = "Binary units give probabilities of 0 and 1, so the scaled input was binarised at 0.5. See --visible."
    return inputs, log_jacobian, (warning,) * bool(is_graded.any())


def decoded(inputs: np.ndarray, schema: Schema) -> Part:
    return Part("the model", schema.scaling.decode(inputs), levels=schema.scaling.levels)


def completed(part: Part, guesses: Part) -> Part:
    """Returns the rows with their holes taken from `guesses`. Every known cell stays, even an unseen level."""
    part = as_categories(part, guesses.levels)
    shift = np.zeros(part.values.shape[1])
    shift[list(part.levels)] = [len(levels) for levels in part.levels.values()]
    levels = {column: (*part.levels[column], *names) for column, names in guesses.levels.items()}
    values = np.where(np.isnan(part.values), guesses.values + shift, part.values)
    return dataclasses.replace(part, values=values, levels=levels)


def as_given(part: Part, schema: Schema, given: Any = None) -> Any:
    """Returns an array of numbers, or else a data frame, or for an alignment an array of strings.

    The frame takes its row and column labels from `given`, if that is one too.
    """
    if not part.levels:
        return part.values
    columns = list(part.values.T)
    for column, levels in part.levels.items():
        numbers = [value_of(level, "point") if is_number(level) else np.nan for level in levels]
        are_numbers = list(map(number_name, numbers)) == list(levels)
        columns[column] = np.array(numbers if are_numbers else levels)[columns[column].astype(int)]
    if schema.alphabet:
        return np.array(list(map("".join, zip(*columns, strict=True))))
    if all(column.dtype.kind == "f" for column in columns):
        return np.column_stack(columns)
    import pandas as pd

    names = schema.feature_names or range(len(columns))
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))
    if not isinstance(given, pd.DataFrame):
        return frame
    labels = {str(label): label for label in given.columns}
    return frame.set_axis(given.index).rename(columns=lambda name: labels.get(str(name), name))
