"""Gathers what a run found into the record that results.json holds."""

import importlib.metadata
import math
import platform
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from rbm_jax.jobs.job import Job
from rbm_jax.maths import rbm
from rbm_jax.maths.unit_health import idle_units
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.report import text
from rbm_jax.result import Result
from rbm_jax.search.curve import Rung, standard_error, trade_off
from rbm_jax.search.plateau import Verdict
from rbm_jax.storage.run_folder import RESULTS_VERSION
from rbm_jax.trained import TrainedModel
from rbm_jax.training.protocol import Method
from rbm_jax.training.trainer import Split
from rbm_jax.version import __version__

_INSPECTED_ROWS = 2000
_DISAGREEMENT_NATS = 0.5
_UNIT_ADVICE = {
    "dead": ("are dead: they never respond", "a lower learning rate or fewer units"),
    "saturated": ("are saturated", "a lower learning rate, weight decay or smaller starting weights"),
    "duplicate": ("are duplicates, identical to others", "fewer units, longer training or less weight decay"),
}


def rows_of(job: Job, rungs: Sequence[Rung], split_name: str) -> list[dict[str, Any]]:
    """Returns a row a width and seed. Validation folds are pooled, and test folds have their own rows."""
    per_fold = len(job.datasets) > 1
    folds = [slice(n, n + 1) for n in range(len(job.datasets))] if per_fold else [slice(None)]
    rows = []
    for fold in folds:
        for number, seed in enumerate(job.seeds[: len(rungs[0].points[0])]):
            points = [[split[number] for split in rung.points[fold]] for rung in rungs]
            scores = [float(np.hstack([p["examples"] for p in one], dtype=float).mean()) for one in points]
            measures = trade_off(scores, [rung.num_params for rung in rungs], job.chance)
            for rung, one, score, measure in zip(rungs, points, scores, measures, strict=True):
                row: dict[str, Any] = {"width": rung.width, "seed": seed, "num_params": rung.num_params, "score": score}
                row |= {"measure": measure, "split": split_name} | ({"fold": fold.start} if per_fold else {})
                if "train_score" in one[0]:
                    row["train_score"] = float(np.mean([point["train_score"] for point in one]))
                rows.append(row | {name: one[0][name] for name in ("likelihood", "history") if name in one[0]})
    return sorted(rows, key=lambda row: row["width"])


def curve_of(job: Job, rungs: Sequence[Rung]) -> list[dict[str, Any]]:
    """Returns an entry a width: the mean over seeds and folds, with its standard error."""
    measures = trade_off([rung.score for rung in rungs], [rung.num_params for rung in rungs], job.chance)
    curve = []
    for rung, measure in zip(rungs, measures, strict=True):
        points = [point for split in rung.points for point in split]
        entry = {"width": rung.width, "num_params": rung.num_params, "score": rung.score, "measure": measure}
        entry["error"] = _error(rung.examples, points)
        if "train_score" in points[0]:
            entry["train_score"] = float(np.mean([point["train_score"] for point in points]))
        curve.append(entry)
    return curve


def _error(examples: np.ndarray, points: Sequence[dict[str, Any]]) -> float:
    annealing = np.mean([point.get("likelihood", {}).get("error", 0) / 3 for point in points])
    return math.hypot(standard_error(examples), annealing / math.sqrt(len(points)))


def plateau_selection(job: Job, verdict: Verdict) -> dict[str, Any]:
    return {
        "rule": "plateau",
        "stopped": verdict.levelled,
        "tolerance": job.tolerance,
        "plateau": verdict.plateau,
        "alike_widths": list(verdict.alike),
        "noise": verdict.noise,
        "too_noisy": verdict.noise > job.tolerance,
    }


def _check_annealing(job: Job, rungs: Sequence[Rung]) -> None:
    def disagrees(found: dict[str, float]) -> bool:
        if "reverse_log_z" not in found:
            return False
        # Two standard errors of the difference. The error bars are three.
        allowed = max(_DISAGREEMENT_NATS, math.hypot(found["error"], found["reverse_error"]) * 2 / 3)
        return abs(found["log_z"] - found["reverse_log_z"]) > allowed

    points = [point for rung in rungs for split in rung.points for point in split]
    if widths := sorted({point["width"] for point in points if disagrees(point.get("likelihood", {}))}):
        job.warnings.append(
            f"The forward and reverse estimates of log Z disagree at {text.listed(widths)} units, so those "
            "likelihoods may be too high. Raise --ais_steps."
        )


def _check_units(job: Job, trained: TrainedModel) -> None:
    model = job.config.model
    if isinstance(model, RBM | MLP):
        hidden = rbm.hidden_probs if isinstance(model, RBM) else Method(model, "features")
        rows = job.dataset.train.at_most(_INSPECTED_ROWS)
        activations = job.runtime.feed.map(hidden, trained.params, rows, jax.local_devices()[0])
        for kind, units in idle_units(activations).items():
            if units:
                state, cure = _UNIT_ADVICE[kind]
                count = f"{len(units)} of {activations.shape[1]} hidden units"
                job.warnings.append(f"{count} ({text.listed(units)}) {state}. Try {cure}.")


def conclude(
    job: Job, rungs: Sequence[Rung], splits: Sequence[Split], final: tuple[Rung, Split] | None, **more: Any
) -> Result:
    """`rungs` are the curve, scored on `splits`. `final` is the model to keep, and what it trained on."""
    config, dataset = job.config, job.dataset
    record: dict[str, Any] = {
        "format_version": RESULTS_VERSION,
        "command": config.command,
        "model": config.model_name,
        "recipe": config.run.recipe,
        "score": job.score,
        "split": splits[0].name,
        "num_scored_rows": rungs[0].examples.shape[1],
    }
    trained = None
    if final:
        trained, test = job.trained_model(*final), job.test_point(*final)
        record |= {"selected_width": final[0].width, "test_score": None, "test_error": None}
        if test:
            examples = np.asarray(test["examples"], float)[None]
            record |= {"test_score": float(examples.mean()), "test_error": _error(examples, [test])}
        _check_units(job, trained)
    _check_annealing(job, [*rungs, *(final or ())[:1]])
    settings = {name: text.plain(value) for name, value in config.values().items()}
    packages = {name: importlib.metadata.version(name) for name in ("jax", "optax", "flax", "numpy")}
    record |= more | {
        "warnings": job.warnings,
        "curve": curve_of(job, rungs),
        "rows": rows_of(job, rungs, splits[0].name),
        "data": {
            "name": dataset.name,
            "fingerprint": job.fingerprint,
            "num_train": len(dataset.train),
            "num_test": len(dataset.test or ()),
            "num_features": dataset.schema.num_features,
            "num_folds": len(job.datasets),
            "notes": list(dataset.notes),
        },
        "settings": settings,
        "versions": {"rbm_jax": __version__, "python": platform.python_version()} | packages,
        "device_kind": jax.devices()[0].device_kind,
        "devices_used": len(job.runtime.device_work),
        "device_work": job.runtime.device_work,
    }
    return Result(record, trained)
