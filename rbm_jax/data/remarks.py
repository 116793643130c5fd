"""The sentences that say what was done with the data."""

import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rbm_jax.data.encoder import Encoder
from rbm_jax.data.fitting import Plan
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Part, quoted
from rbm_jax.maths.rows import Rows

Names = Callable[[Iterable[int]], str]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def summary(part: Part, schema: Schema, holes: int) -> str:
    encoder = schema.scaling
    if not (part.file_columns or part.feature_names or encoder.levels or holes):
        return ""
    kinds = {"number": len(encoder.numbers), "category": len(encoder.levels)}
    used = " and ".join(_counted(count, f"{kind} column") for kind, count in kinds.items() if count)
    if part.alphabet:
        used = f"{_counted(schema.num_features, 'site')} of the letters {part.alphabet}"
    sentences = [f"The label is {quoted([part.label_name])}."] * (part.label_name is not None)
    sentences.append(f"Using {used}, with {_counted(holes, 'missing cell')}." if holes else f"Using {used}.")
    if part.weight_name:
        sentences.append(f"Rows are weighted by {quoted([part.weight_name])}.")
    if ignored := [name for name in part.ignored_columns if name != part.weight_name]:
        sentences.append(f"Ignored: {quoted(ignored)}.")
    return " ".join(sentences)


def on_encoding(part: Part, encoder: Encoder, plan: Plan, train: Rows) -> list[str]:
    scaling, notes = encoder.scaling, []
    if len(encoder.squashed):
        notes.append(f"Long tails are squashed, as by a logarithm, in {part.names(encoder.numbers[encoder.squashed])}.")
    if len(encoder.gaussian):
        notes.append(
            f"Gaussian units take {part.names(encoder.gaussian)}{', standardised' * (plan.scale is not False)}."
        )
    if encoder.num_bounded:
        if not (plan.scale or (plan.scale is None and len(encoder.gaussian))):
            notes.append("Values are not scaled.")
        elif np.ndim(scaling.scale):
            which = "other column" if len(encoder.gaussian) else "column"
            notes.append(f"Each {which} of numbers is scaled to [0, 1] by its range in the training rows.")
        else:
            low, high = scaling.offset, scaling.offset + scaling.scale
            notes.append(f"All pixels share one scale: {low:g} to {high:g}, the training rows' range, becomes [0, 1].")
        if scaling.clip:
            notes.append("Values outside [0, 1] after scaling are clipped.")
        if plan.binarize is not None:
            notes.append(f"Scaled values above {plan.binarize:g} become 1, and the rest 0.")
    if train.weights is not None:
        notes.append(f"The weights of the training rows add up to {train.weights.sum():,.6g}.")
    return notes


def _count_suspects(encoder: Encoder, rows: Rows, extent: np.ndarray | None) -> np.ndarray:
    """Returns how many suspect values each of the encoder's numbers has, and one of them, as (2, numbers)."""
    found = np.zeros((2, len(encoder.numbers)))
    if len(encoder.reach):
        extent = (rows.raw_range() if extent is None else extent)[:, encoder.numbers]
        for position in np.flatnonzero((np.abs(extent - encoder.middle) > encoder.reach).any(0)):
            values = rows.table[rows.index, encoder.numbers[position]]
            far = values[np.abs(values - encoder.middle[position]) > encoder.reach[position]]
            found[:, position] = len(far), far[0]
    return found


def on_suspects(encoder: Encoder, splits: list[tuple[Rows, np.ndarray | None]], names: Names) -> tuple[str, ...]:
    """Warns of values far from all others in their column. Each split may come with its range."""
    counts, examples = np.stack([_count_suspects(encoder, *split) for split in splits], 1)
    is_doubted, warnings = np.isin(np.arange(len(encoder.numbers)), encoder.doubted), []
    for chosen, fate in ((is_doubted, "count as missing"), (~is_doubted, "are used as they are")):
        if len(positions := np.flatnonzero(chosen & counts.any(0))):
            example = examples[counts[:, positions[0]].argmax(), positions[0]]
            warnings.append(
                f"Suspect values, such as {example:g}, lie far from all others in their column, and {fate}: "
                f"{_counted(int(counts[:, positions].sum()), 'cell')} of {names(encoder.numbers[positions])}. "
                "Correct them, or list them in --missing."
            )
    return tuple(warnings)


def on_lookalikes(groups: Iterable[Iterable[Any]]) -> tuple[str, ...]:
    """Warns of levels or classes that differ only in case or by a full stop. Single letters may well do so."""
    pairs = []
    for group in groups:
        seen: dict[str, str] = {}
        for name in (name for name in group if isinstance(name, str) and len(name) > 2):
            first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
            pairs += [f"{quoted([first])} and {quoted([name])}"] * (first != name)
    return (f"Kept apart, though they look alike: {'; '.join(pairs[:3])}. Correct them if they are one.",) * bool(pairs)


def on_strays(strays: dict[int, int], names: Names) -> tuple[str, ...]:
    if not strays:
        return ()
    cells = _counted(sum(strays.values()), "cell")
    return (f"Levels that are rare or unseen in the training rows are not told apart: {cells} of {names(strays)}.",)
