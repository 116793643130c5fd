"""`describe`: how the data was read, and the literature's width estimates for it."""

import dataclasses
import json
from typing import Any

import numpy as np

from rbm_jax.commands import flags
from rbm_jax.data.load import load
from rbm_jax.data.options import DataOptions
from rbm_jax.jobs.config import build, field_names
from rbm_jax.maths.estimates import width_estimates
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


def run(command: str, given: dict[str, Any]) -> None:
    dataset = load(build(DataOptions, given), clip=True, seed=build(TrainSettings, given).data_seed)
    train, schema, num_test = dataset.train, dataset.schema, len(dataset.test or ())
    estimates, classes = width_estimates(train), sorted(map(str, schema.classes or ()))
    if given.get("json"):
        sizes = {"num_rows": len(train) + num_test, "num_features": schema.num_features}
        print(json.dumps(sizes | {"classes": classes, "feature_sum": dataset.feature_sum(), "estimates": estimates}))
        return
    shape = f" (images of {' x '.join(map(str, schema.image_shape))})" if schema.image_shape else ""
    print(
        f"{dataset.name}: {len(train):,} training rows, {num_test:,} test rows, {schema.num_features:,} features{shape}"
    )
    for note in dataset.notes:
        print(f"  {note}")
    if schema.feature_names:
        print(f"\nFeatures: {_listed(list(schema.feature_names))}")
    if schema.classes and train.targets is not None:
        counts = zip(schema.classes, np.bincount(train.targets, minlength=len(classes)), strict=True)
        print(f"\nClasses (training rows): {_listed([f'{name} ({count:,})' for name, count in counts])}")
    print(f"\nHidden units by the literature, for V = {schema.num_features:,} binary inputs:")
    for key, title in _BOUNDS.items():
        print(f"  {title:<46}{'none' if estimates[key] is None else f'10^{estimates[key]:.1f}'}")
    hinton = f"Hinton's recipe, at {estimates['entropy_bits']:.1f} bits a row"
    print(f"  {hinton:<46}{estimates['hinton_units']:,}")
    print("\n`rbm-jax choose` measures how many this data needs.")
