"""Sets the answer of `choose` beside the baselines and the reference models. They have no say in the answer."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rbm_jax.jobs.final import Final
from rbm_jax.maths.scores import SCORES
from rbm_jax.search.baselines import pca_baseline, raw_baseline
from rbm_jax.search.curve import Rung, standard_error
from rbm_jax.search.references import reference
from rbm_jax.search.scoring import Scorer
from rbm_jax.training import devices
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.splits import Split

_REFERENCES = ("trivial", "linear", "boosting")


def _gap_error(examples: np.ndarray, own: np.ndarray) -> float:
    return standard_error(np.atleast_2d(examples.astype(float) - own))


class Comparison:
    """Works in the background, where it uses the cores that compilation and the host's turns leave idle."""

    def __init__(self, scorer: Scorer, runtime: Runtime, validation: Sequence[Split], whole: Split) -> None:
        self._runtime, self._by_labels = runtime, scorer.score.needs is not None
        # The baselines have no likelihood to set beside such a curve, but its features can be tested on labels.
        self._folds = {f"fold {n}": split for n, split in enumerate(validation) if self._by_labels}
        self._test = {"test": whole} if whole.name == "test" and whole.train.targets is not None else {}
        score = scorer.score if self._by_labels else SCORES["accuracy" if whole.train.has_classes else "r2"]
        self._scorer = dataclasses.replace(scorer, score=score)
        work: dict[str, Callable[[], Any]] = {
            f"{kind}/{name}": functools.partial(reference, kind, score, split)
            for name, split in (self._test or self._folds).items()
            for kind in _REFERENCES * self._by_labels
        }
        for name, split in (self._folds | self._test).items():
            work[f"raw/{name}"] = functools.partial(raw_baseline, self._scorer, split)
        self._pool = concurrent.futures.ThreadPoolExecutor(1)
        self._pending = {
            name: self._pool.submit(job) for name, job in work.items() if name not in runtime.journal.records
        }

    def __enter__(self) -> "Comparison":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _result(self, name: str) -> Any:
        return self._runtime.journal.remember(name, lambda: self._pending[name].result())

    def _pca(self, name: str, split: Split, widths: list[int]) -> list[dict[str, Any]]:
        return self._runtime.journal.remember(f"pca/{name}/{widths}", lambda: pca_baseline(self._scorer, split, widths))

    def finish(self, rungs: Sequence[Rung], final: Final) -> dict[str, Any]:
        """Returns the "baselines", "references" and "comparison" entries of the results."""
        if not (self._folds or self._test):
            return {"baselines": None, "comparison": None}
        self._runtime.progress.say("Scoring the baselines.")
        validation = self._on_validation([rung.width for rung in rungs]) if self._folds else None
        test = self._on_test(final) if self._test else None
        headline = {name: test[name] for name in ("raw", "pca")} if test and test["metric"] == "accuracy" else None
        found: dict[str, Any] = {"baselines": headline, "comparison": {"validation": validation, "test": test}}
        if self._by_labels:
            chosen = next(rung for rung in rungs if rung.width == final.learnt.width)
            references = self._references(final.point["examples"] if test else chosen.examples)
            found["comparison"]["references"] = references
            found["references"] = {kind: references.get(kind, {}).get("score") for kind in _REFERENCES}
        return found

    def _references(self, own: np.ndarray) -> dict[str, Any]:
        """Scores them on the test rows or, lacking those, on the validation rows."""
        splits, found = self._test or self._folds, {}
        for kind in _REFERENCES:
            if all(fits := [self._result(f"{kind}/{name}") for name in splits]):
                examples, first = np.hstack([fit["scores"] for fit in fits]), next(iter(splits.values()))
                found[kind] = {"score": float(examples.mean()), "gap_error": _gap_error(examples, own)}
                sizes = {"rows": len(first.train), "features": first.data.num_features}
                found[kind] |= {name: fits[0][name] for name, size in sizes.items() if fits[0][name] < size}
        return found

    def _on_validation(self, widths: list[int]) -> dict[str, Any]:
        by_fold = [self._pca(name, split, widths) for name, split in self._folds.items()]
        pca = [
            float(np.hstack([fold["scores"] for fold in folds]).mean()) if folds[0]["components"] == width else None
            for width, folds in zip(widths, zip(*by_fold, strict=True), strict=True)
        ]
        return {"raw": float(np.hstack([self._result(f"raw/{name}") for name in self._folds]).mean()), "pca": pca}

    def _on_test(self, final: Final) -> dict[str, Any]:
        split, point = self._test["test"], final.point
        if not self._by_labels:
            point = devices.once(functools.partial(self._scorer.evaluate, final.learnt, split))
        (pca,), own = self._pca("test", split, [final.learnt.width]), point["examples"]
        test = {"metric": self._scorer.score.name, "model": float(own.mean())}
        for name, examples in (("raw", self._result("raw/test")), ("pca", pca["scores"])):
            test |= {name: float(examples.mean()), f"{name}_gap_error": _gap_error(examples, own)}
        return test | {"pca_components": pca["components"]}
