"""Makes a data set from rows as read: fits the encoder, and says what was done."""

import dataclasses
from typing import Any

import numpy as np

from rbm_jax.data import copies, labels, limits, remarks
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.encoder import Encoder
from rbm_jax.data.fitting import Plan, fit_encoder
from rbm_jax.data.levels import as_categories, fit_levels, recoded
from rbm_jax.data.options import DataOptions
from rbm_jax.data.schema import Schema
from rbm_jax.data.source import Part, Source
from rbm_jax.data.splitting import Labelled
from rbm_jax.data.weights import weighted
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Layout, Needs
from rbm_jax.maths.rows import Rows
from rbm_jax.settings import SettingError


def assemble(
    name: str, source: Source, rows: Labelled, options: DataOptions, needs: Needs, *, scale: bool | None, legacy: bool
) -> Dataset:
    """Fits the encoder on the training rows and attaches it to all rows."""
    plan = Plan(_units(source.main, needs), _is_likelihood(rows.train, needs), scale, options.binarize, legacy)
    if rows.train.multilabel and plan.units:
        raise Error("Several labels a row need the MLP. For one-hot labels, take argmax(axis=1).")
    main, train, test, warnings = _with_levels(source, rows, plan)
    warnings += remarks.on_lookalikes([rows.classes or (), *({} if main.alphabet else source.main.levels).values()])
    train, test = weighted(train, test, main, options)
    extent = train.raw_range()
    encoder, is_measured = fit_encoder(main, train, extent, plan)
    splits = [train] if test is None else [train, test]
    if plan.likelihood and not all(
        dataclasses.replace(r, scaling=encoder).is_binary(encoder.num_bounded) for r in splits
    ):
        warnings += ("A likelihood needs binary input, so the scaled input was binarised at 0.5.",)
        encoder = dataclasses.replace(encoder, scaling=encoder.scaling.replace(threshold=0.5))
    warnings += remarks.on_suspects(encoder, list(zip(splits, (extent, None), strict=False)), main.names)
    if test and source.test and not legacy and (shared := copies.count_shared(train, test)):
        warnings += (f"Test rows that are copies of training rows: {shared:,} of {len(test):,}.",)
    holes = sum(int(each.holes().sum()) for each in splits)
    is_real = train.targets is not None and not train.has_classes
    offset = labels.target_offset(train.targets) if is_real and not legacy and not train.multilabel else None  # type: ignore[arg-type]
    layout = None
    if plan.units:
        has_unknown = bool(holes or len(encoder.doubted)) or (test is not None and _has_unseen(test, encoder))
        layout = _layout(encoder, plan.units, has_unknown)
    # A table of bytes has no holes, and is scaled on the device.
    is_plain = encoder.is_plain and all(each.table.dtype.itemsize == 1 for each in splits)
    measured = np.arange(encoder.num_inputs) < len(encoder.numbers) if is_measured else None
    train, *others = (
        dataclasses.replace(
            each,
            scaling=encoder.scaling if is_plain else encoder,
            layout=layout,
            measured=measured,
            targets=_less(each.targets, offset) if is_real else each.targets,
        )
        for each in splits
    )
    schema = Schema.of(
        main,
        scaling=encoder,
        classes=rows.classes,
        task=options.task,
        missing=options.missing,
        target_offset=None if offset is None else tuple(offset.tolist()),
        multilabel=train.multilabel,
    )
    return Dataset(
        name,
        train,
        others[0] if others else None,
        schema,
        (*source.notes, *remarks.on_encoding(main, encoder, plan, train)),
        (*source.warnings, *rows.warnings, *warnings),
        remarks.summary(main, schema, holes),
        main.ignored_columns,
        legacy,
    )


def _less(targets: Any, offset: np.ndarray | None) -> np.ndarray:
    return (targets if offset is None else targets - offset).astype(np.float32)


def _units(main: Part, needs: Needs) -> str | None:
    if needs.units != "auto":
        return needs.units
    return "categorical" if main.alphabet else "mixed" if main.levels else "bernoulli"


def _is_likelihood(train: Rows, needs: Needs) -> bool:
    return bool(needs.units) and (train.targets is None if needs.likelihood is None else bool(needs.likelihood))


def _with_levels(source: Source, rows: Labelled, plan: Plan) -> tuple[Part, Rows, Rows | None, tuple[str, ...]]:
    """Codes every category by the training rows' levels."""
    main, test = source.main, rows.test
    if plan.units == "categorical":
        main = as_categories(main, range(main.values.shape[1]))
        if many := [
            c for c, names in main.levels.items() if len(names) > limits.MAX_LEVELS and c not in source.main.levels
        ]:
            problem = f"{main.names(many)} hold more than {limits.MAX_LEVELS} different numbers"
            raise SettingError("visible", f"cannot be categorical: the columns {problem}. Use mixed.")
    levels = fit_levels(main, rows.train.index, pools_singles=plan.units is None)
    main, strays = recoded(main, levels)
    if test is not None:
        other, more = (main, {}) if source.test is None else recoded(source.test, levels)
        test = dataclasses.replace(test, table=other.values)
        strays = {column: strays.get(column, 0) + more.get(column, 0) for column in sorted({*strays, *more})}
    return main, dataclasses.replace(rows.train, table=main.values), test, remarks.on_strays(strays, main.names)


def _has_unseen(test: Rows, encoder: Encoder) -> bool:
    return any((test.table[test.index, column] < 0).any() for column in encoder.levels)


def _layout(encoder: Encoder, units: str, holes: bool) -> Layout:
    if units == "bernoulli":
        return Layout(encoder.num_inputs, holes=holes)
    sizes = [len(levels) for levels in encoder.levels.values()]
    return Layout(encoder.num_bounded, len(encoder.gaussian), tuple(sizes), holes)
