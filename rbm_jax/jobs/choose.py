"""`choose`: grows along a ladder until the validation curve levels off, then trains the answer."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rbm_jax.jobs.job import Job
from rbm_jax.jobs.result import Result, conclude, plateau_selection
from rbm_jax.search.baselines import baselines
from rbm_jax.search.curve import Rung, standard_error
from rbm_jax.search.growth import grow, ladder
from rbm_jax.training import devices
from rbm_jax.training.trainer import Split

# With fewer validation rows than this, further folds of the training rows take their turn.
_LEAST_VALIDATION_ROWS = 2000
_FINAL_FACTOR = 3


def run(job: Job) -> Result:
    plan, progress = job.config.plan, job.runtime.progress
    splits = job.validation_splits(job.dataset, min(_LEAST_VALIDATION_ROWS, job.config.run.validation_rows))
    widths, rungs = ladder(plan.max_width), []
    growth = grow(job.scorer, splits, widths, job.seeds, widths)
    for width in widths:
        progress.begin(f"{width} units", len(job.seeds) * sum(job.trainer.cost(s, [width]) for s in splits))
        rungs.append(next(growth))
        verdict = job.judge(rungs)
        if verdict.levelled:
            break
    selected = rungs[widths.index(verdict.width)]
    final = job.retrain(job.longer(plan.retrain_epochs, _FINAL_FACTOR), selected.width, selected.params)
    more: dict[str, Any] = {"baselines": None, "comparison": None}
    if job.dataset.train.targets is not None:
        progress.say("Scoring the baselines.")
        more["comparison"] = _on_validation(job, rungs, splits) | _on_test(job, *final)
        if job.dataset.train.has_classes and job.dataset.test:
            more["baselines"] = {name: more["comparison"]["test"][name] for name in ("raw", "pca")}
    selection = plateau_selection(job, verdict) | {"width": verdict.width}
    return conclude(job, rungs, splits, final, selection=selection, **more)


def _on_validation(job: Job, rungs: Sequence[Rung], splits: Sequence[Split]) -> dict[str, Any]:
    if job.score == "likelihood":  # The baselines have no likelihood to set beside the curve.
        return {"validation": None}
    widths = [rung.width for rung in rungs]
    folds = [
        job.runtime.journal.remember(f"baselines/{n}", functools.partial(baselines, job.scorer, split, widths))
        for n, split in enumerate(splits)
    ]
    pca = [
        float(np.hstack([fold["pca"][n] for fold in folds]).mean()) if folds[0]["components"][n] == width else None
        for n, width in enumerate(widths)
    ]
    return {"validation": {"raw": float(np.hstack([fold["raw"] for fold in folds]).mean()), "pca": pca}}


def _on_test(job: Job, rung: Rung, split: Split) -> dict[str, Any]:
    if split.name != "test":
        return {"test": None}
    found = job.runtime.journal.remember("baselines/test", lambda: baselines(job.scorer, split, [rung.width]))
    own = rung.examples[0]
    if job.score == "likelihood":
        params = job.config.model.export(rung.params, split.data)
        own = devices.once(functools.partial(job.scorer.by_labels, params, split))["examples"]
    test = {"metric": "accuracy" if split.train.has_classes else "r2", "model": float(own.mean())}
    for name, examples in (("raw", found["raw"]), ("pca", found["pca"][0])):
        gap = examples.astype(float) - own
        test |= {name: float(examples.mean()), f"{name}_gap_error": standard_error(gap[None])}
    return {"test": test | {"pca_components": found["components"][0]}}
