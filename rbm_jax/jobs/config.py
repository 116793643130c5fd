"""Every setting of a run, resolved from a recipe and the user's own values."""

import dataclasses
import difflib
from typing import Any

from rbm_jax.data.dataset import Dataset
from rbm_jax.maths.layout import Needs
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.models.recipes import RECIPES, recipe_values
from rbm_jax.search.scoring import SCORES
from rbm_jax.settings import SettingError, check_settings, setting
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.population import ExecutionSettings
from rbm_jax.training.protocol import Model
from rbm_jax.training.settings import TrainSettings

MODELS: dict[str, Any] = {"rbm": RBM, "mlp": MLP}


@dataclasses.dataclass(frozen=True)
class RunSettings:
    model: str | Model = setting("rbm", "The kind of model.", choices=tuple(MODELS))
    recipe: str = setting("tuned", "A set of defaults. Any flag overrides its value.", choices=RECIPES)
    score: str | None = setting(
        None,
        "By default accuracy for classes, r2 for regression, and likelihood without labels. "
        "reconstruction, for `train` alone, learns features from graded input without labels.",
        choices=SCORES,
    )
    seed: int = setting(0, "Seeds the starting weights and the sampling.", at_least=0, below=2**31)
    num_seeds: int = setting(1, "Models a width, with seeds counting up from --seed.", at_least=1, below=10**4)
    neighbours: int = setting(1, "The k of the k-NN that scores features.", at_least=1)
    max_references: int = setting(100_000, "k-NN searches a sample of at most this many rows.", at_least=1)
    validation_rows: int = setting(
        5000, "Hold out a fifth of the training rows, but no more than about this many.", at_least=10
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if not isinstance(self.model, str | Model):
            raise SettingError("model", f"must be rbm, mlp or an instance of Model, not {self.model!r}.")


@dataclasses.dataclass(frozen=True)
class TrainPlan:
    width: int = setting(64, "The number of hidden units.", at_least=1)
    pretrain: bool = setting(False, "Start the MLP from a greedily trained stack of RBMs.")
    generations: int = setting(0, "Evolve each layer's learning rates for this long first.", at_least=0)
    population: int = setting(16, "The size of a generation.", at_least=2)

    def __post_init__(self) -> None:
        check_settings(self)


@dataclasses.dataclass(frozen=True)
class _SearchPlan:
    tolerance: float | None = setting(
        None,
        "How far below the plateau the selected width may score. By default 0.005 (half a point) of "
        "accuracy or R², or, in nats, 0.5% of the entropy of independent features.",
        above=0,
    )

    def __post_init__(self) -> None:
        check_settings(self)


@dataclasses.dataclass(frozen=True)
class SweepPlan(_SearchPlan):
    widths: tuple[int, ...] = setting((8, 16, 24, 32, 48, 64, 96, 128), "The widths to train.", at_least=1)

    def __post_init__(self) -> None:
        check_settings(self)
        if not isinstance(self.widths, tuple) or not self.widths:
            raise SettingError("widths", "must be a list of one width or more.")


@dataclasses.dataclass(frozen=True)
class ChoosePlan(_SearchPlan):
    max_width: int = setting(512, "The widest model to try.", at_least=1)
    retrain_epochs: int | None = setting(
        None, "Epochs of the final training. By default three times a rung's.", at_least=1
    )


@dataclasses.dataclass(frozen=True)
class GrowPlan(_SearchPlan):
    max_width: int = setting(100, "Stop at this width if the rule has not fired.", at_least=1)
    check_every: int = setting(1, "Score the model, and take M, every this many units.", at_least=1)
    rule: str = setting(
        "plateau",
        "threshold is Algorithm 1's rule, and --threshold or --recipe=paper selects it. "
        "plateau is the rule of `choose`, which works on small data too.",
        choices=("plateau", "threshold"),
    )
    threshold: float = setting(2.5e-6, "Algorithm 1 stops at a positive M below this.", above=0)
    run_past_stop: bool = setting(False, "Go on to --max_width, to draw the whole curve.")
    retrain: bool = setting(False, "Train the selected width again from scratch, and keep that model.")
    scratch_widths: tuple[int, ...] = setting((), "Also train these from scratch, to compare.", at_least=1)
    retrain_epochs: int | None = setting(
        None, "Epochs of each training from scratch. By default ten times a growth step's.", at_least=1
    )


PLANS: dict[str, Any] = {"choose": ChoosePlan, "sweep": SweepPlan, "grow": GrowPlan, "train": TrainPlan}
COMMAND_DEFAULTS: dict[str, dict[str, Any]] = {"choose": {"num_seeds": 3}}


@dataclasses.dataclass(frozen=True)
class Config:
    command: str
    plan: Any
    run: RunSettings
    training: TrainSettings
    update: UpdateSettings
    model: Model
    execution: ExecutionSettings

    @property
    def model_name(self) -> str:
        return self.run.model if isinstance(self.run.model, str) else type(self.model).__name__

    def values(self) -> dict[str, Any]:
        """Returns the settings that decide the results, by name."""
        groups = self.plan, self.run, self.training, self.update, *[self.model] * (self.model_name in MODELS)
        return {name: value for group in groups for name, value in vars(group).items()}


def field_names(settings: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings)]


def build(settings: Any, values: dict[str, Any]) -> Any:
    """Makes a settings dataclass from those of `values` that it declares."""
    return settings(**{name: values[name] for name in field_names(settings) if name in values})


def resolve(command: str, dataset: Dataset, given: dict[str, Any], legacy: bool = False) -> Config:
    run = build(RunSettings, COMMAND_DEFAULTS.get(command, {}) | given)
    is_named = isinstance(run.model, str)
    groups = [PLANS[command], RunSettings, TrainSettings, UpdateSettings, ExecutionSettings]
    _refuse_unknown(command, run, given, groups + ([MODELS[run.model]] if is_named else []))
    run = dataclasses.replace(run, score=_score(run.score, dataset))
    kinds = [name for name, kind in MODELS.items() if run.model == name or isinstance(run.model, kind)]
    values = recipe_values(run.recipe, [*kinds, "custom"][0], run.score, growing=command in ("grow", "choose"))
    if run.recipe == "paper" or "threshold" in given:
        values["rule"] = "threshold"
    if "updates" in given:
        values.pop("epochs", None)
    if "optimizer" in given and given["optimizer"] != "sgd":
        values = {name: value for name, value in values.items() if "momentum" not in name}
    values |= given
    update = build(UpdateSettings, values)
    if update.optimizer != "sgd" and (update.momentum or update.initial_momentum):
        raise SettingError("momentum", "applies only to the sgd optimizer.")
    model = build(MODELS[run.model], values) if is_named else run.model
    if model.supervised and run.score == "likelihood" and dataset.train.targets is not None:
        raise SettingError("score", "cannot be likelihood for a supervised model. Use the RBM.")
    if run.score == "reconstruction" and (command != "train" or not isinstance(model, RBM)):
        raise SettingError("score", "can be reconstruction only to `train` an RBM: it always favours more units.")
    plan, training = build(PLANS[command], values), build(TrainSettings, values)
    return Config(command, plan, run, training, update, model, build(ExecutionSettings, values))


def _refuse_unknown(command: str, run: RunSettings, given: dict[str, Any], groups: list[Any]) -> None:
    known = [name for group in groups for name in field_names(group)]
    for name in given:
        if name in known:
            continue
        if owners := [kind for kind, model in MODELS.items() if name in field_names(model)]:
            cure = f"applies only when the model is {owners[0]}."
            raise SettingError(name, cure if isinstance(run.model, str) else "belongs in the model that you pass.")
        close = difflib.get_close_matches(name, known, 1)
        raise SettingError(name, f"is not a setting of {command}." + (f" Did you mean {close[0]}?" if close else ""))


def _score(asked: str | None, dataset: Dataset) -> str:
    rows = dataset.train
    natural = "likelihood" if rows.targets is None else "accuracy" if rows.has_classes else "r2"
    if asked not in (None, natural, "likelihood", "reconstruction"):
        needs = "class labels" if asked == "accuracy" else "labels and the regression task"
        raise SettingError("score", f"cannot be {asked}, which needs {needs}. This data takes {natural}.")
    return asked or natural


def is_rbm(given: dict[str, Any]) -> bool:
    """An RBM's new rows are clipped to [0, 1], which the data must know before it is read."""
    model = given.get("model", RunSettings.model)
    return model == "rbm" or isinstance(model, RBM)


def needs(given: dict[str, Any]) -> Needs:
    """Returns what a run with these settings needs of its data, before that is read."""
    score = given.get("score")
    return Needs(given.get("visible", "auto") if is_rbm(given) else None, score and score == "likelihood")
