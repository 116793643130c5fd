"""`describe`: how the data was read, and the literature's width estimates for it."""

import dataclasses
import json
import sys
from typing import Any

import numpy as np

from rbm_jax.commands import flags
from rbm_jax.data.dataset import Dataset
from rbm_jax.data.load import load
from rbm_jax.data.options import DataOptions
from rbm_jax.data.source import quoted
from rbm_jax.jobs.config import build, field_names
from rbm_jax.maths.estimates import width_estimates
from rbm_jax.maths.layout import Needs
from rbm_jax.settings import setting
from rbm_jax.training.settings import TrainSettings

_BOUNDS = {
    "le_roux_bengio_log10": "Le Roux and Bengio, sufficient: 2^V + 1",
    "montufar_ay_sufficient_log10": "Montufar and Ay, sufficient: 2^(V-1) - 1",
    "montufar_ay_necessary_log10": "Montufar and Ay, necessary: 2^V / (V+1) - 1",
}
_LISTED = 40


@dataclasses.dataclass(frozen=True)
class DescribeSettings:
    json: bool = setting(False, "Print one JSON object.")


def flag_groups(command: str) -> list[flags.Group]:
    all_but_seed = tuple(name for name in field_names(TrainSettings) if name != "data_seed")
    return [
        flags.Group("Describe", DescribeSettings),
        flags.Group("Data", DataOptions),
        flags.Group("Split", TrainSettings, all_but_seed),
    ]


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f", and {len(items) - _LISTED:,} more" if len(items) > _LISTED else "")


def _print_columns(dataset: Dataset) -> None:
    names, columns = dataset.schema.column_names(), dataset.columns()
    levels = {names[column]: found for column, found in dataset.schema.scaling.levels.items()}
    # A wide table shows its first columns, and those with more to say than "number".
    telling = [column for column in columns[_LISTED:] if column["missing"] or column["kind"] != "number"]
    shown = columns[:_LISTED] + telling[:_LISTED]
    width = min(40, max(6, *(len(column["name"]) for column in shown)))
    print(f"\n  {'Column':<{width}}  {'Kind':<8}  {'Missing':>9}  Levels")
    for name, kind, missing in map(dict.values, shown):
        print(f"  {name:<{width}}  {kind:<8}  {missing:>9,}  {quoted(levels.get(name, ()), 5)}".rstrip())
    if len(columns) > len(shown):
        print(f"  and {len(columns) - len(shown):,} more, which --json lists")


def run(command: str, given: dict[str, Any]) -> None:
    dataset = load(build(DataOptions, given), Needs("bernoulli"), seed=build(TrainSettings, given).data_seed)
    train, schema, num_test = dataset.train, dataset.schema, len(dataset.test or ())
    estimates, classes = width_estimates(train), sorted(map(str, schema.classes or ()))
    if given.get("json"):
        sizes = {"num_rows": len(train) + num_test, "num_features": schema.num_features}
        facts = {"classes": classes, "feature_sum": dataset.feature_sum(), "estimates": estimates}
        print(json.dumps(sizes | facts | {"columns": dataset.columns()}))
        for warning in dataset.warnings:
            print(f"Note: {warning}", file=sys.stderr)
        return
    shape = f" (images of {' x '.join(map(str, schema.image_shape))})" if schema.image_shape else ""
    print(
        f"{dataset.name}: {len(train):,} training rows, {num_test:,} test rows, {schema.num_features:,} features{shape}"
    )
    for note in (*dataset.notes, *dataset.warnings):
        print(f"  {note}")
    if dataset.summary:
        print(f"\n{dataset.summary}")
        _print_columns(dataset)
    if schema.classes and train.targets is not None:
        counts = zip(schema.classes, np.bincount(train.targets, minlength=len(classes)), strict=True)
        print(f"\nClasses (training rows): {_listed([f'{name} ({count:,})' for name, count in counts])}")
    print(f"\nHidden units by the literature, for V = {train.num_features:,} binary inputs:")
    for key, title in _BOUNDS.items():
        print(f"  {title:<46}{'none' if estimates[key] is None else f'10^{estimates[key]:.1f}'}")
    hinton = f"Hinton's recipe, at {estimates['entropy_bits']:.1f} bits a row"
    print(f"  {hinton:<46}{estimates['hinton_units']:,}")
    print("\n`rbm-jax choose` measures how many this data needs.")
