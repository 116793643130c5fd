"""Builds the parts that the runs work with: splits, a trainer and a scorer."""

from collections.abc import Callable, Sequence

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs.config import MODELS, Config
from rbm_jax.maths import padding
from rbm_jax.maths.rows import Rows
from rbm_jax.search.question import Question
from rbm_jax.search.scoring import Scorer
from rbm_jax.search.splits import validation_folds
from rbm_jax.settings import SettingError
from rbm_jax.training.padding_check import can_pad
from rbm_jax.training.runtime import Runtime
from rbm_jax.training.splits import Split, summarise
from rbm_jax.training.trainer import Trainer


def _split(config: Config, dataset: Dataset, train: Rows, held_out: Rows, name: str) -> Split:
    return Split(train, held_out, name, summarise(train, len(dataset.schema.classes or ()), config.training))


def whole_split(config: Config, dataset: Dataset) -> Split:
    """Returns all the training rows, with the test rows or, lacking those, themselves."""
    return _split(config, dataset, dataset.train, dataset.test or dataset.train, "test" if dataset.test else "train")


def validation_splits(config: Config, dataset: Dataset, least_rows: int = 1) -> list[Split]:
    seed, most = config.training.data_seed, config.run.validation_rows
    folds = validation_folds(dataset.train, seed, most, least_rows, stratify_groups=not config.legacy)
    return [_split(config, dataset, *fold, "validation") for fold in folds]


def search_splits(config: Config, datasets: Sequence[Dataset], runtime: Runtime) -> list[Split]:
    """Returns the splits of `sweep` and `grow`, which select on test rows under the paper's recipe."""
    if config.run.recipe != "paper" or datasets[0].test is None:
        return [validation_splits(config, dataset)[0] for dataset in datasets]
    if config.training.patience is not None:
        raise SettingError("patience", "needs validation rows, and the paper's protocol has none.")
    runtime.warn("The paper's protocol selects the width on the test set, so the test score is optimistic.")
    return [whole_split(config, dataset) for dataset in datasets]


def trainer_and_scorer(
    config: Config, split: Split, runtime: Runtime, capacity_for: Callable[[int], int] = padding.capacity_for
) -> tuple[Trainer, Scorer]:
    model = config.model
    pads = type(model) in MODELS.values() or can_pad(model, split.data, split.train)
    trainer = Trainer(model, config.update, config.training, runtime, capacity_for if pads else None)
    return trainer, Scorer(model, config.score, runtime.feed, config.run.neighbours, config.run.max_references)


def question_for(config: Config, dataset: Dataset, splits: Sequence[Split]) -> Question:
    plan, score = config.plan, config.score
    narrows = plan.tolerance is None and getattr(plan, "search", None) == "tuned"
    tolerance = plan.tolerance or score.tolerance(dataset.train)
    return Question.on(splits, score, tolerance, getattr(plan, "target_score", None), narrows)
