"""What an RBM adds to its run's folder: units.csv, a figure of its units, and a check of its samples."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from rbm_jax.data.dataset import Dataset
from rbm_jax.maths import fidelity, rbm
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.models import generative
from rbm_jax.report import generative as drawing
from rbm_jax.report.style import Plot
from rbm_jax.trained import TrainedModel

UNITS_HEADER = ("unit", "feature", "weight")
_SAMPLES = 2048
_PICTURED = 30
_HELD_VALUES = 1 << 24
_SAMPLING_WORK = 6e7  # Steps x weights. Larger models get fewer steps, down to the least.
_LEAST_STEPS, _MOST_STEPS = 160, 800
_COPIES_ALLOWED = 0.1


@dataclasses.dataclass(frozen=True)
class Extras:
    """`samples` are inputs to draw as images, from a run by likelihood on images."""

    figures: dict[str, Plot]
    units: Iterable[tuple[int, str, float]]
    samples: np.ndarray | None


def extras(model: TrainedModel, dataset: Dataset, record: dict[str, Any]) -> Extras:
    """For a run by likelihood, also adds "samples" and any warnings to `record`. Call it within the figures' style."""
    params, known = model.params, model._survey
    schema, layout, weights = dataset.schema, rbm.layout_of(params), np.asarray(params.weights)
    cells = schema.input_names()
    names = [column if level is None else f"{column}={level}" for column, level in cells]
    table = ((unit, *pair) for unit, row in enumerate(weights.T) for pair in zip(names, row, strict=True))
    figures, samples = {}, None
    if not schema.image_shape:
        rows = dataset.train.at_most(1000).inputs()
        if schema.alphabet and len(set(layout.levels)) == 1 and sum(layout.levels) == layout.size:
            sites, letters = [cells[n][0] for n in layout.starts], [str(cell[1]) for cell in cells[: layout.levels[0]]]
            figures["units"] = drawing.unit_logos(weights, rows, layout, sites, "".join(letters))
        else:
            figures["units"] = drawing.unit_bars(weights, rows, layout, names)
    if record["score"] == "likelihood":
        samples, figures["fidelity"] = _check_samples(params, known, dataset, record)
    pictured = samples[:_PICTURED] if schema.image_shape and samples is not None else None
    return Extras(figures, table, pictured)


def _check_samples(
    params: RBMParams, known: generative.Survey, dataset: Dataset, record: dict[str, Any]
) -> tuple[np.ndarray, Plot]:
    steps = int(np.clip(_SAMPLING_WORK / params.weights.size, _LEAST_STEPS, _MOST_STEPS))
    samples, mixing = generative.checked_sample(params, known, _SAMPLES, seed=0, steps=steps)
    most = max(100, _HELD_VALUES // samples.shape[1])
    train, real = dataset.train.at_most(most), (dataset.test or dataset.train).at_most(most)
    inputs, name = train.inputs(), "test" if dataset.test else "training"
    layout = rbm.layout_of(params)
    found = fidelity.compare(samples, real.inputs() if dataset.test else inputs, real.weights, inputs, layout)
    summary: dict[str, Any] = found.summary()
    record["samples"] = {"count": len(samples), "steps": steps, "compared_with": name, "mixing": mixing._asdict()}
    record["samples"] |= summary
    record["warnings"] += generative.mixing_warnings(mixing)
    if summary["copies"] > summary["real_copies"] + _COPIES_ALLOWED:
        can_reweight = dataset.schema.alphabet and dataset.train.weights is None
        record["warnings"].append(
            f"{summary['copies']:.0%} of the samples are copies of training rows, far more than among real rows. "
            f"Train with {'--reweight=0.8, ' if can_reweight else ''}more --weight_decay or fewer units."
        )
    return samples, drawing.fidelity(found, f"{name} rows")
