"""Every setting of a run, resolved from a recipe and the user's own values."""

import dataclasses
import difflib
import math
from typing import Any

from rbm_jax.data.dataset import Dataset
from rbm_jax.maths.layout import Needs
from rbm_jax.maths.rows import Rows
from rbm_jax.maths.scores import SCORES, Score
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.models.recipes import RECIPES, recipe_values
from rbm_jax.search.tuning import TUNABLE
from rbm_jax.settings import SettingError, check_settings, setting
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.protocol import Model
from rbm_jax.training.runtime import ExecutionSettings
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
        choices=tuple(SCORES),
    )
    seed: int = setting(0, "Seeds the starting weights and the sampling.", at_least=0, below=2**63)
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
    learning_rates: tuple[float, ...] = setting((), "Train every width at each of these rates.", above=0)
    weight_decays: tuple[float, ...] = setting((), "Train every width at each of these decays.", at_least=0)

    def __post_init__(self) -> None:
        check_settings(self)
        for name in ("learning_rates", "weight_decays"):
            if not isinstance(getattr(self, name), tuple):
                raise SettingError(name, "must be a list.")
        if not isinstance(self.widths, tuple) or not self.widths:
            raise SettingError("widths", "must be a list of one width or more.")


@dataclasses.dataclass(frozen=True)
class ChoosePlan(_SearchPlan):
    max_width: int = setting(512, "The widest model to try.", at_least=1)
    retrain_epochs: int | None = setting(
        None, "Epochs of the final training. By default three times the search's.", at_least=1
    )
    search: str = setting(
        "tuned",
        "tuned picks the rate and decay that you leave open, trains until that stops helping, and prunes to the "
        "unit. ladder grows three seeds with fixed settings, and is the default under --recipe=paper.",
        choices=("tuned", "ladder"),
    )
    target_score: float | None = setting(
        None, "Answer with the smallest width whose validation score reaches this, such as 0.95.", above=-math.inf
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
_LADDER_SEEDS = 3
_NEIGHBOURS_FOR_PROBABILITIES = 25
# A version 1 folder's identity, and so its name, leaves these out.
_SINCE_VERSION_1 = ("learning_rates", "weight_decays", "search", "target_score", "visible")


@dataclasses.dataclass(frozen=True)
class Config:
    """`tuned` names the settings that the search picks. `legacy` marks the run of a version 1 folder."""

    command: str
    plan: Any
    run: RunSettings
    training: TrainSettings
    update: UpdateSettings
    model: Model
    execution: ExecutionSettings
    tuned: tuple[str, ...] = ()
    legacy: bool = False

    @property
    def model_name(self) -> str:
        return self.run.model if isinstance(self.run.model, str) else type(self.model).__name__

    @property
    def score(self) -> Score:
        return SCORES[str(self.run.score)]

    @property
    def seeds(self) -> range:
        return range(self.run.seed, self.run.seed + self.run.num_seeds)

    def values(self) -> dict[str, Any]:
        """Returns the settings that decide the results, by name. Those that the search picks are None."""
        groups = self.plan, self.run, self.training, self.update, *[self.model] * (self.model_name in MODELS)
        replaced = [*self.tuned, *(name for name in TUNABLE if getattr(self.plan, f"{name}s", ()))]
        values = {name: None if name in replaced else v for group in groups for name, v in vars(group).items()}
        return {name: value for name, value in values.items() if not (self.legacy and name in _SINCE_VERSION_1)}


def field_names(settings: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings)]


def build(settings: Any, values: dict[str, Any]) -> Any:
    """Makes a settings dataclass from those of `values` that it declares. None takes a setting's default."""
    return settings(**{name: values[name] for name in field_names(settings) if values.get(name) is not None})


def resolve(command: str, dataset: Dataset, given: dict[str, Any], legacy: bool = False) -> Config:
    run = build(RunSettings, given)
    is_named, score = isinstance(run.model, str), _score(run.score, dataset.train)
    groups = [PLANS[command], RunSettings, TrainSettings, UpdateSettings, ExecutionSettings]
    _refuse_unknown(command, run, given, groups + ([MODELS[run.model]] if is_named else []))
    # These two are None by default, so giving None sets aside the recipe's value.
    given = {k: v for k, v in given.items() if v is not None or k in ("epochs", "initial_momentum")}
    search = given.get("search", "ladder" if legacy or run.recipe == "paper" else "tuned")
    stage = search if command == "choose" else command
    kind = next((name for name, kind in MODELS.items() if run.model == name or isinstance(run.model, kind)), "custom")
    aspect = dataset.schema.num_features / len(dataset.train)
    values = recipe_values(run.recipe, kind, score.name, stage, legacy, aspect) | {"search": search}
    if stage == "ladder":
        values["num_seeds"] = _LADDER_SEEDS
    if run.recipe == "paper" or "threshold" in given:
        values["rule"] = "threshold"
    if dataset.train.multilabel:
        values["output_activation"] = "sigmoid"
    if score.probabilistic and kind != "mlp":
        values["neighbours"] = min(_NEIGHBOURS_FOR_PROBABILITIES, max(1, math.isqrt(len(dataset.train))))
    if "updates" in given:
        values.pop("epochs", None)
    if given.get("optimizer", "sgd") != "sgd":
        values = {name: value for name, value in values.items() if "momentum" not in name}
    values |= given | {"score": score.name}
    tuned = _left_open(given) if stage == "tuned" else ()
    if (stage, score.name, run.recipe, run.model, legacy) == ("train", "likelihood", "tuned", "rbm", False):
        tuned = ("weight_decay",) * ({"weight_decay", "updates"} <= set(_left_open(given)))
    config = Config(
        command,
        *(build(group, values) for group in groups[:4]),
        build(MODELS[run.model], values) if is_named else run.model,
        build(ExecutionSettings, values),
        tuned,
        legacy,
    )  # type: ignore[call-arg]
    _check_together(config, dataset.train, given)
    return config


def _left_open(given: dict[str, Any]) -> tuple[str, ...]:
    fixed = set(given) | ({"updates"} if given.get("epochs") else set())
    if not isinstance(given.get("optimizer", ""), str):
        fixed.add("learning_rate")  # A caller's optimizer brings its own.
    return tuple(name for name in (*TUNABLE, "updates") if name not in fixed)


def _check_together(config: Config, rows: Rows, given: dict[str, Any]) -> None:
    model, update, score = config.model, config.update, config.score
    if update.optimizer != "sgd" and (update.momentum or update.initial_momentum):
        raise SettingError("momentum", "applies only to the sgd optimizer.")
    if model.supervised and score.name == "likelihood" and rows.targets is not None:
        raise SettingError("score", "cannot be likelihood for a supervised model. Use the RBM.")
    if score.name == "reconstruction" and (config.command != "train" or not hasattr(model, "reconstruction_error")):
        raise SettingError("score", "can be reconstruction only to `train` an RBM: it always favours more units.")
    if config.run.neighbours > min(config.run.max_references, max(1, len(rows) // 2)):
        raise SettingError("neighbours", "must be at most half the training rows, and at most max_references.")
    if given.get("learning_rates") and not isinstance(update.optimizer, str):
        raise SettingError("learning_rates", "cannot change the rate of an optimizer of your own.")
    for name in TUNABLE:
        if name in given and given.get(f"{name}s"):
            raise SettingError(f"{name}s", f"takes the place of {name}. Give one of them.")
    if given.get("target_score", -math.inf) > score.best:
        raise SettingError("target_score", f"must be at most {score.best:g}: write 95% as 0.95.")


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


def _score(asked: str | None, rows: Rows) -> Score:
    has = None if rows.targets is None else "classes" if rows.has_classes or rows.multilabel else "values"
    natural = next(score for score in SCORES.values() if score.needs == has)
    score = SCORES[asked] if asked else natural
    if score.needs not in (None, has) or (rows.multilabel and not score.takes_several_labels):
        needs = "class labels, one a row" if score.needs == "classes" else "labels and the regression task"
        raise SettingError("score", f"cannot be {asked}, which needs {needs}. This data takes {natural.name}.")
    return score


def needs(given: dict[str, Any]) -> Needs:
    """Returns what a run with these settings needs of its data, before that is read."""
    run = build(RunSettings, given)
    model = build(MODELS[run.model], given) if isinstance(run.model, str) else run.model
    return Needs(model.input_units, None if run.score is None else run.score == "likelihood")
