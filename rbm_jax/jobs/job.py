"""What the four runs share: the data made ready, its splits, and the final model."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs.config import Config
from rbm_jax.maths import padding
from rbm_jax.maths.estimates import independent_bits
from rbm_jax.maths.rows import Rows, Scaling
from rbm_jax.search import plateau
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Scorer
from rbm_jax.search.splits import validation_folds
from rbm_jax.search.sweep import sweep
from rbm_jax.settings import SettingError
from rbm_jax.trained import References, TrainedModel
from rbm_jax.training import devices
from rbm_jax.training.member import Member, with_params
from rbm_jax.training.protocol import Method
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.trainer import Split, Trainer

_HALF_A_POINT = 0.005
_SHARE_OF_ENTROPY = 0.005


def _is_binary(rows: Rows) -> bool:
    return all(np.isin(chunk.inputs(), (0, 1)).all() for chunk in rows.chunks())


def _with_scaling(dataset: Dataset, scaling: Scaling) -> Dataset:
    train, test = (rows and dataclasses.replace(rows, scaling=scaling) for rows in (dataset.train, dataset.test))
    schema = dataclasses.replace(dataset.schema, scaling=scaling)
    return dataclasses.replace(dataset, train=train, test=test, schema=schema)  # type: ignore[arg-type]


class Job:
    """`datasets` has several entries only for a sweep over all the OCR folds."""

    def __init__(self, config: Config, datasets: Sequence[Dataset], runtime: Runtime) -> None:
        self.config, self.runtime = config, runtime
        self.warnings: list[str] = []
        self.datasets = [self._prepare(dataset) for dataset in datasets]
        self.dataset = self.datasets[0]
        self.score = str(config.run.score)
        self.seeds = list(range(config.run.seed, config.run.seed + config.run.num_seeds))
        capacities = padding.coarse_capacity_for if config.command == "choose" else padding.capacity_for
        self.trainer = Trainer(config.model, config.update, config.training, runtime, capacity_for=capacities)
        self.scorer = Scorer(self.trainer, self.score, config.run.neighbours, config.run.max_references)

    def _prepare(self, dataset: Dataset) -> Dataset:
        scaling, run = dataset.schema.scaling, self.config.run
        # Clipping and thresholds would hide values that are out of range.
        self.config.model.check_data(_with_scaling(dataset, Scaling(scaling.offset, scaling.scale)).train)
        if run.neighbours > min(run.max_references, max(1, len(dataset.train) // 2)):
            raise SettingError("neighbours", "must be at most half the training rows, and at most max_references.")
        if run.score == "likelihood" and not all(_is_binary(r) for r in (dataset.train, dataset.test) if r):
            self.warn("A likelihood needs binary input, so the scaled input was binarised at 0.5.")
            return _with_scaling(dataset, dataclasses.replace(scaling, threshold=0.5))
        return dataset

    @functools.cached_property
    def fingerprint(self) -> str:
        return self.dataset.fingerprint()

    def warn(self, message: str) -> None:
        """Shows a warning at once, and keeps it for the result."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.runtime.progress.say(f"Note: {message}")

    def _split(self, train: Rows, held_out: Rows, name: str) -> Split:
        return self.trainer.split(train, held_out, name, len(self.dataset.schema.classes or ()))

    @functools.cached_property
    def test_split(self) -> Split:
        """All the training rows, with the test rows or, lacking those, themselves."""
        return self._with_test(self.dataset)

    def _with_test(self, dataset: Dataset) -> Split:
        return self._split(dataset.train, dataset.test or dataset.train, "test" if dataset.test else "train")

    def validation_splits(self, dataset: Dataset, least_rows: int = 1) -> list[Split]:
        seed, most = self.config.training.data_seed, self.config.run.validation_rows
        return [self._split(*fold, "validation") for fold in validation_folds(dataset.train, seed, most, least_rows)]

    def search_splits(self) -> list[Split]:
        """Returns the splits of `sweep` and `grow`, which select on test rows under the paper's recipe."""
        if self.config.run.recipe != "paper" or self.dataset.test is None:
            return [self.validation_splits(dataset)[0] for dataset in self.datasets]
        if self.config.training.patience is not None:
            raise SettingError("patience", "needs validation rows, and the paper's protocol has none.")
        self.warn("The paper's protocol selects the width on the test set, so the test score is optimistic.")
        return [self._with_test(dataset) for dataset in self.datasets]

    def longer(self, epochs: int | None, factor: int) -> Scorer:
        """Returns a scorer that trains for `epochs`, or else `factor` times as long as this run's."""
        settings = self.config.training
        epochs = epochs or (settings.epochs and factor * settings.epochs)
        settings = dataclasses.replace(settings, epochs=epochs, updates=factor * settings.updates)
        return dataclasses.replace(self.scorer, trainer=dataclasses.replace(self.trainer, settings=settings))

    def retrain(self, scorer: Scorer, width: int, params: PyTree = None) -> tuple[Rung, Split]:
        """Trains one model on all the training rows, from `params` or else from scratch."""
        split = self.test_split
        settings = dataclasses.replace(scorer.trainer.settings, patience=None)  # No rows are left to validate on.
        trainer = dataclasses.replace(scorer.trainer, settings=settings)

        def start(width: int, seed: int) -> Member:
            fresh = trainer.spawn(split, width, seed)
            return fresh if params is None else with_params(trainer.model, split.data, fresh, params)

        scorer = dataclasses.replace(scorer, trainer=trainer)
        return sweep("final model", scorer, [split], [width], self.seeds[:1], start=start)[0], split

    @property
    def chance(self) -> float | None:
        """The paper's A(0)."""
        classes = self.dataset.schema.classes
        return 1 / len(classes) if classes and self.score == "accuracy" else 0.0 if self.score == "r2" else None

    @functools.cached_property
    def tolerance(self) -> float:
        if self.config.plan.tolerance or self.score != "likelihood":
            return self.config.plan.tolerance or _HALF_A_POINT
        return _SHARE_OF_ENTROPY * max(1.0, independent_bits(self.dataset.train) * math.log(2))

    def judge(self, rungs: Sequence[Rung]) -> plateau.Verdict:
        # Two models that agree on every row may still differ on the next few.
        least_noise = 2 / rungs[0].examples.shape[1] if self.score == "accuracy" else 0.0
        widths, examples = [rung.width for rung in rungs], [rung.examples for rung in rungs]
        return plateau.judge(widths, examples, self.tolerance, least_noise)

    def test_point(self, rung: Rung, split: Split) -> dict[str, Any] | None:
        """Scores the rung's model on the test rows, unless its split already did."""
        if self.dataset.test is None or split.name == "test":
            return rung.points[0][0] if self.dataset.test else None
        params = self.config.model.export(rung.params, split.data)
        on_test = dataclasses.replace(split, train=self.dataset.train, held_out=self.dataset.test)
        return devices.once(functools.partial(self.scorer.evaluate, params, on_test))

    def trained_model(self, rung: Rung, split: Split) -> TrainedModel:
        model, train, references = self.config.model, self.dataset.train, None
        params: PyTree = model.export(rung.params, split.data)
        known = train.at_most(self.config.run.max_references)
        if known.targets is not None and not model.supervised:
            outputs, device = Method(model, "outputs"), jax.local_devices()[0]
            features = self.runtime.feed.map(outputs, model.readout(params), known, device)
            references = References(features, known.targets, self.config.run.neighbours)
        return TrainedModel(params, rung.width, model, self.dataset.schema, _is_binary(train), references)
