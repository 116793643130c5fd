"""Gathers what a run found into the record that results.json holds."""

import dataclasses
import importlib.metadata
import platform
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs import curves, likelihood
from rbm_jax.jobs.config import Config
from rbm_jax.jobs.final import Final, idle_in, test_point, trained_model
from rbm_jax.report import text
from rbm_jax.result import Result
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Scorer
from rbm_jax.storage.run_folder import RESULTS_VERSION
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.splits import Split
from rbm_jax.version import __version__

_UNIT_ADVICE = {
    "dead": ("are dead: they never respond", "a lower learning rate or fewer units"),
    "saturated": ("are saturated", "a lower learning rate, weight decay or smaller starting weights"),
    "duplicate": ("are duplicates, identical to others", "fewer units, longer training or less weight decay"),
}


@dataclasses.dataclass(frozen=True)
class Findings:
    """`rungs` are the curve, scored on splits like `split`. `more` has the entries that only this run has."""

    scorer: Scorer
    split: Split
    rungs: Sequence[Rung]
    rows: list[dict[str, Any]]
    final: Final | None
    more: dict[str, Any]


def report_rows(runtime: Runtime, rows: list[dict[str, Any]], width: int | None = None) -> list[dict[str, Any]]:
    """Hands finished rows, or those of one width, to the caller. Returns them all."""
    for row in rows:
        if width in (None, row["width"]):
            runtime.progress.row(row)
    return rows


def _unit_warnings(scorer: Scorer, final: Final) -> list[str]:
    return [
        f"{len(units)} of {final.learnt.width} hidden units ({text.listed(units)}) {state}. Try {cure}."
        for kind, units in idle_in(scorer, final.split, final.learnt).items()
        for state, cure in [_UNIT_ADVICE[kind]] * bool(units)
    ]


def conclude(config: Config, datasets: Sequence[Dataset], runtime: Runtime, found: Findings) -> Result:
    dataset, final, warnings, trained = datasets[0], found.final, list[str](), None
    record: dict[str, Any] = {
        "format_version": RESULTS_VERSION,
        "command": config.command,
        "model": config.model_name,
        "recipe": config.run.recipe,
        "score": config.score.name,
        "split": found.split.name,
        "num_scored_rows": found.rungs[0].examples.shape[1],
    }
    points = [point for rung in found.rungs for by_seed in rung.points for point in by_seed]
    if final:
        trained = trained_model(found.scorer, dataset, final)
        record |= {"selected_width": final.learnt.width, "test_score": None, "test_error": None}
        if test := test_point(found.scorer, dataset, final):
            examples = np.asarray(test["examples"], float)[None]
            # A perfect score on few rows is as uncertain as one with a single miss.
            error = max(curves.error_of(examples, [test]), config.score.least_noise(examples.size) / 2)
            record |= {"test_score": float(examples.mean()), "test_error": error}
        if config.score.name == "likelihood":
            decay = found.rungs[0].setting.get("weight_decay") if config.command == "train" else None
            record |= likelihood.entries(dataset, runtime, final, test, decay, found.more.get("selection"))
        if found.more.get("selection", {}).get("informative", True):
            warnings += _unit_warnings(found.scorer, final)
        points.append(final.point)
    packages = {name: importlib.metadata.version(name) for name in ("jax", "optax", "flax", "numpy")}
    record |= found.more | {
        "warnings": [*runtime.warnings, *warnings, *likelihood.annealing_warnings(points)],
        "curve": curves.curve_of(config, found.rungs, found.split),
        "rows": found.rows,
        "data": {
            "name": dataset.name,
            "fingerprint": dataset.fingerprint(),
            "num_train": len(dataset.train),
            "num_test": len(dataset.test or ()),
            "num_features": dataset.schema.num_features,
            "num_folds": len(datasets),
            "summary": dataset.summary,
            "notes": list(dataset.notes),
        },
        "settings": {name: text.plain(value) for name, value in config.values().items()},
        "versions": {"rbm_jax": __version__, "python": platform.python_version()} | packages,
        "device_kind": jax.devices()[0].device_kind,
        "devices_used": len(runtime.device_work),
        "device_work": runtime.device_work,
    }
    return Result(record, trained)
