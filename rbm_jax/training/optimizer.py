"""Settings for one update, and the optax chain that they describe."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from rbm_jax.settings import SettingError, check_settings, setting

_NAMES = ("adam", "sgd", "rmsprop", "adagrad", "lion")
_INITIAL_MOMENTUM_EPOCHS = 5


@dataclasses.dataclass(frozen=True)
class UpdateSettings:
    optimizer: str | optax.GradientTransformation = setting(
        "adam", "The optax optimizer. The library also takes any GradientTransformation.", choices=_NAMES
    )
    learning_rate: float = setting(0.01, "The learning rate at the start.", above=0)
    schedule: str = setting("cosine", "How the learning rate changes.", choices=("cosine", "constant"))
    momentum: float = setting(0.0, "The momentum of sgd.", at_least=0, below=1)
    initial_momentum: float | None = setting(
        None, "The momentum of sgd in the first five epochs, if it differs.", at_least=0, below=1
    )
    weight_decay: float = setting(0.0, "The L2 penalty on weights. Biases have none.", at_least=0)
    precision: str = setting(
        "float32",
        "The precision of products in training. Parameters stay float32.",
        choices=("float32", "bfloat16"),
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if not isinstance(self.optimizer, str | optax.GradientTransformation):
            raise SettingError("optimizer", f"must be a name or an optax optimizer, not {self.optimizer!r}.")


def build_optimizer(settings: UpdateSettings, total_steps: Any, steps_per_epoch: Any) -> optax.GradientTransformation:
    """The step counts may be traced, so that the length of a run costs no compilation."""

    def learning_rate(step: Any) -> Any:
        if settings.schedule == "constant":
            return settings.learning_rate
        return optax.cosine_decay_schedule(settings.learning_rate, 1)(step / total_steps)

    def momentum(step: Any) -> Any:
        initial = settings.momentum if settings.initial_momentum is None else settings.initial_momentum
        return jnp.where(step < _INITIAL_MOMENTUM_EPOCHS * steps_per_epoch, initial, settings.momentum)

    if not isinstance(settings.optimizer, str):
        optimizer = settings.optimizer
    elif settings.optimizer == "sgd" and (settings.momentum or settings.initial_momentum):
        optimizer = optax.inject_hyperparams(optax.sgd)(learning_rate, momentum)
    else:
        optimizer = getattr(optax, settings.optimizer)(learning_rate)
    decay = optax.add_decayed_weights(
        settings.weight_decay, lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params)
    )
    return optax.chain(decay, optimizer) if settings.weight_decay else optimizer
