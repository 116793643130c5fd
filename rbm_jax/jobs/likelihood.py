"""What `choose` and `train` do differently for an RBM that is scored by likelihood."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rbm_jax.data.dataset import Dataset
from rbm_jax.errors import Error
from rbm_jax.jobs import parts
from rbm_jax.jobs.annealed import AnnealingScorer, AnnealingTuner
from rbm_jax.jobs.config import Config
from rbm_jax.jobs.final import Final
from rbm_jax.maths.scores import Likelihood
from rbm_jax.models import density
from rbm_jax.models.rbm import RBM
from rbm_jax.report.sentences import listed
from rbm_jax.search.curve import standard_error
from rbm_jax.search.likelihood import walk_decay
from rbm_jax.search.scoring import Point, Scorer
from rbm_jax.search.tuning import Setting, Tuner
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.splits import Split
from rbm_jax.training.trainer import Trainer

# Each cell of a held-out row is evidence, so wide rows need few of them.
_VALIDATION_CELLS, _LEAST_VALIDATION_ROWS = 20_000, 100
_SHARE_OF_TOLERANCE = 0.5
_SEARCH_SHARE_OF_STEPS = 4
_SMALL_INPUTS = 256
_TUNING_EFFORT, _EARLY_EFFORT, _LATE_EFFORT = 1 / 6, 1 / 16, 1 / 4


def applies(config: Config) -> bool:
    return type(config.model) is RBM and config.score.name == "likelihood" and not config.legacy


def validation_rows(dataset: Dataset) -> int:
    return max(_LEAST_VALIDATION_ROWS, _VALIDATION_CELLS // dataset.train.num_features)


def _annealing(tuner: Tuner, tolerance: float) -> AnnealingTuner:
    most_steps = max(10, getattr(tuner.scorer.model, "ais_steps", 0) // _SEARCH_SHARE_OF_STEPS)
    scorer = AnnealingScorer(**vars(tuner.scorer), precision=_SHARE_OF_TOLERANCE * tolerance, most_steps=most_steps)
    return AnnealingTuner(tuner.trainer, scorer, tuner.splits, tuner.seeds, tuner.tuned)


def _few_capacities(width: int) -> int:
    """With few inputs, a compilation costs more than training twice the units."""
    return max(32, 1 << (width - 1).bit_length())


def search_tuner(tuner: Tuner, tolerance: float) -> Tuner:
    if tuner.splits[0].data.num_features <= _SMALL_INPUTS:
        tuner = dataclasses.replace(tuner, trainer=dataclasses.replace(tuner.trainer, capacity_for=_few_capacities))
    return _annealing(tuner, tolerance)


def _pilot(config: Config, dataset: Dataset, trainer: Trainer, scorer: Scorer, split: Split | None) -> Tuner | None:
    """Returns a tuner for short trainings on `split`, or else on a validation split if there are rows for one."""
    try:
        split = split or parts.validation_splits(config, dataset)[0]
    except Error:
        return None
    tuner = Tuner(trainer.with_settings(patience=None), scorer, [split], config.seeds[:1], config.tuned)
    return _annealing(tuner, config.score.tolerance(dataset.train))


def with_tuned_decay(config: Config, dataset: Dataset, trainer: Trainer, scorer: Scorer) -> Trainer:
    """Picks `train`'s decay, if it was left open, by short trainings on validation rows."""
    if "weight_decay" not in config.tuned or not (tuner := _pilot(config, dataset, trainer, scorer, None)):
        return trainer
    trials = walk_decay(tuner, config.plan.width, _TUNING_EFFORT)
    # The full training over-fits more than a short one, so it takes the most decay that does about as well.
    least = trials[0].score - config.score.tolerance(dataset.train)
    decay = tuner.values(max(trial.setting for trial in trials if trial.score >= least))["weight_decay"]
    return dataclasses.replace(trainer, update=dataclasses.replace(trainer.update, weight_decay=decay))


def check_held_out(config: Config, dataset: Dataset, trainer: Trainer, scorer: Scorer, final: Final) -> None:
    """Warns if held-out likelihood fell during `train`. Without held-out rows, a shorter training stands in."""
    has_held_out, runtime = final.split.name != "train", trainer.runtime
    if not (tuner := _pilot(config, dataset, trainer, scorer, final.split if has_held_out else None)):
        return
    tuner, (split,) = dataclasses.replace(tuner, tuned=()), tuner.splits

    def after(effort: float) -> tuple[int, np.ndarray]:
        steps = trainer.longer(effort).settings.num_steps(len(split.train))
        return steps, tuner.round(config.plan.width, [Setting()], effort, None)[0].examples

    steps, early = after(_EARLY_EFFORT)
    whole = trainer.settings.num_steps(len(split.train)), np.atleast_2d(final.point["examples"])
    more_steps, late = whole if has_held_out else after(_LATE_EFFORT)
    if (early - late).mean() > max(config.score.tolerance(dataset.train), 2 * standard_error(early - late)):
        runtime.warn(
            f"Held-out likelihood falls with training, from {early.mean():.2f} nats after {steps:,} updates to "
            f"{late.mean():.2f} after {more_steps:,}: the model over-fits. {_cure(trainer.update.weight_decay)}"
        )
    if not has_held_out:
        independent = float(config.score.trivial(split.train, split.held_out).mean())
        _warn_if_below(runtime.warn, float(late.mean()), independent, "validation", trainer.update.weight_decay)


def _cure(decay: float | None) -> str:
    more = f"--weight_decay={max(4 * decay, 0.01):.2g}" if decay is not None else "more --weight_decay"
    return f"Try {more} or fewer units, or let `choose` tune both."


def _warn_if_below(warn: Callable[[str], None], score: float, independent: float, rows: str, decay: Any) -> None:
    if score < independent:
        warn(
            f"On {rows} rows the likelihood ({score:.2f} nats) is below that of independent columns "
            f"({independent:.2f}), so this model is worse than none. {_cure(decay)}"
        )


def entries(
    dataset: Dataset, runtime: Runtime, final: Final, test: Point | None, decay: float | None, selection: Any
) -> Point:
    """Returns what a likelihood adds to the results, and warns if the model is below independent columns."""
    log_z = (test or final.point).get("likelihood", {})
    found: dict[str, Any] = {"log_z": log_z | {"settled": density.is_settled(log_z)}} if "log_z" in log_z else {}
    if test and "reverse_log_z" in log_z:
        found["reverse_test_score"] = float(test["examples"].mean()) + log_z["log_z"] - log_z["reverse_log_z"]
    train, rows = (dataset.train, dataset.test) if dataset.test else (final.split.train, final.split.held_out)
    on_validation = not test and (selection or {}).get("trivial")
    independent = on_validation or float(Likelihood().trivial(train, rows).mean())
    if test or final.split.name == "validation":
        score = float((test or final.point)["examples"].mean())
        _warn_if_below(runtime.warn, score, independent, "test" if test else "validation", decay)
    return found | {"references": {"independent": independent}}


def annealing_warnings(points: Sequence[Point]) -> list[str]:
    estimates = ((point["width"], point.get("likelihood", {})) for point in points)
    widths = sorted({width for width, found in estimates if "log_z" in found and not density.is_settled(found)})
    message = (
        f"The forward and reverse estimates of log Z disagree at {listed(widths)} units, so those likelihoods are "
        "not settled and may be too high. Raise --ais_steps."
    )
    return [message] if widths else []
