"""The recipes: values that differ from the settings' own defaults."""

from typing import Any

RECIPES = ("tuned", "paper")

# Chance correlations grow with the columns and shrink with the rows, so a density model's decay follows their ratio.
_DECAY_BY_ASPECT = 1 / 32
_PAPER_RBM = {
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "schedule": "constant",
    "initial_momentum": 0.5,
    "momentum": 0.9,
    "weight_decay": 2e-4,
    "centred": False,
    "init_std": 0.001,
    "features_from": "probabilities",
}
_LECTURE_MLP = {
    "optimizer": "sgd",
    "learning_rate": 0.02,
    "schedule": "constant",
    "batch_size": 1,
    "reduction": "sum",
    "standardise": False,
    "init_range": 0.1,
}


def recipe_values(
    recipe: str, model: str, score: str, stage: str, legacy: bool = False, aspect: float = 0
) -> dict[str, Any]:
    """Returns the values for a model of kind "rbm", "mlp" or "custom".

    `stage` is the command or, for `choose`, its search. `legacy` gives those of a version 1 folder.
    `aspect` is the number of columns over the number of training rows.
    """
    growing = stage in ("grow", "ladder", "tuned")
    values: dict[str, Any]
    match recipe, model, score:
        case "paper", "rbm", _:
            values = _PAPER_RBM | {"epochs": 10 if growing else 100}
        case "paper", "mlp", _:
            values = _LECTURE_MLP | {"epochs": 2 if growing else 20}
        case _, "rbm", "likelihood":
            values = {"persistent": True, "learning_rate": 0.03, "updates": 2000 if growing else 12000}
            if not legacy:
                values["weight_decay"] = float(f"{_DECAY_BY_ASPECT * aspect:.2g}")
                values["ais_steps"] = 16_000 if stage in ("train", "tuned") else 4000
        case _, "rbm", _:
            values = {"learning_rate": 0.03, "weight_decay": 0.003, "updates": 500 if growing else 3000}
        case _, "mlp", _:
            values = {"learning_rate": 0.02, "weight_decay": 5e-5, "updates": 2500 if growing else 6000}
        case _:
            values = {"updates": 2500 if growing else 6000}
    return values | ({"output_activation": "linear"} if (model, score) == ("mlp", "r2") else {})


#: For the RBMs of a stack that starts an MLP.
PRETRAINING: dict[str, Any] = {"learning_rate": 0.003, "weight_decay": 0.003, "updates": 6000}
