"""Sets the answer of `choose` beside the baselines. They have no say in the answer."""

import concurrent.futures
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rbm_jax.jobs.job import Job
from rbm_jax.search.baselines import pca_baseline, raw_baseline
from rbm_jax.search.curve import Rung, standard_error
from rbm_jax.training import devices
from rbm_jax.training.trainer import Split


class Comparison:
    """Scores the raw input in the background, where it uses the cores that compilation leaves idle."""

    def __init__(self, job: Job, validation: Sequence[Split]) -> None:
        self._job = job
        labelled = job.dataset.train.targets is not None
        # The baselines have no likelihood to set beside such a curve.
        self._folds = {f"fold {n}": split for n, split in enumerate(validation) if job.score != "likelihood"}
        self._splits = self._folds | ({"test": job.test_split} if labelled and job.dataset.test else {})
        self._pool = concurrent.futures.ThreadPoolExecutor(1)
        self._raw = {
            name: self._pool.submit(raw_baseline, job.scorer, split).result
            for name, split in self._splits.items()
            if f"raw/{name}" not in job.runtime.journal.records
        }

    def __enter__(self) -> "Comparison":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _scores(self, name: str, widths: Sequence[int]) -> tuple[np.ndarray, list[dict[str, Any]]]:
        remember, scorer = self._job.runtime.journal.remember, self._job.scorer
        pca = remember(f"pca/{name}", lambda: pca_baseline(scorer, self._splits[name], widths))
        return remember(f"raw/{name}", lambda: self._raw[name]()), pca

    def finish(self, rungs: Sequence[Rung], final: Rung) -> dict[str, Any]:
        """Returns the "baselines" and "comparison" entries of the results."""
        if not self._splits:
            return {"baselines": None, "comparison": None}
        self._job.runtime.progress.say("Scoring the baselines.")
        validation = self._on_validation([rung.width for rung in rungs]) if self._folds else None
        test = self._on_test(final) if "test" in self._splits else None
        headline = {name: test[name] for name in ("raw", "pca")} if test and test["metric"] == "accuracy" else None
        return {"baselines": headline, "comparison": {"validation": validation, "test": test}}

    def _on_validation(self, widths: Sequence[int]) -> dict[str, Any]:
        raw, by_fold = zip(*(self._scores(name, widths) for name in self._folds), strict=True)
        pca = [
            float(np.hstack([fold["scores"] for fold in folds]).mean()) if folds[0]["components"] == width else None
            for width, folds in zip(widths, zip(*by_fold, strict=True), strict=True)
        ]
        return {"raw": float(np.hstack(raw).mean()), "pca": pca}

    def _on_test(self, final: Rung) -> dict[str, Any]:
        job, split, own = self._job, self._splits["test"], final.examples[0]
        raw, (pca,) = self._scores("test", [final.width])
        if job.score == "likelihood":
            params = job.config.model.export(final.params, split.data)
            own = devices.once(functools.partial(job.scorer.by_labels, params, split))["examples"]
        test = {"metric": "accuracy" if split.train.has_classes else "r2", "model": float(own.mean())}
        for name, examples in (("raw", raw), ("pca", pca["scores"])):
            gap = examples.astype(float) - own
            test |= {name: float(examples.mean()), f"{name}_gap_error": standard_error(gap[None])}
        return test | {"pca_components": pca["components"]}
