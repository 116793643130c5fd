"""Settings for one update: the static rule, and the numbers that are traced."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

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

    @property
    def rule(self) -> "Rule":
        return Rule(self.optimizer, self.schedule, self.momentum, self.initial_momentum, self.precision)


class Hyper(struct.PyTreeNode):
    """The numbers of a training. They may be traced, so changing one compiles nothing.

    Attributes:
      weight_decay: the L2 penalty on every array of two axes or more.
      total_steps: where the schedule ends. None is the end of this call to `fit`, and a constant rate in `step`.
    """

    learning_rate: Any = 0.01
    weight_decay: Any = 0.0
    total_steps: Any = None


@dataclasses.dataclass(frozen=True)
class Rule:
    """How a gradient becomes an update. The fields are the flags of the same names."""

    optimizer: str | optax.GradientTransformation = "adam"
    schedule: str = "cosine"
    momentum: float = 0.0
    initial_momentum: float | None = None
    precision: str = "float32"

    def __post_init__(self) -> None:
        UpdateSettings(**vars(self))  # Validates them.

    def transformation(self, hyper: Hyper, steps_per_epoch: Any) -> optax.GradientTransformation:
        def learning_rate(step: Any) -> Any:
            if self.schedule == "constant" or hyper.total_steps is None:
                return hyper.learning_rate
            return hyper.learning_rate * optax.cosine_decay_schedule(1.0, 1)(step / hyper.total_steps)

        def momentum(step: Any) -> Any:
            initial = self.momentum if self.initial_momentum is None else self.initial_momentum
            return jnp.where(step < _INITIAL_MOMENTUM_EPOCHS * steps_per_epoch, initial, self.momentum)

        if not isinstance(self.optimizer, str):
            optimizer = self.optimizer
        elif self.optimizer == "sgd" and (self.momentum or self.initial_momentum):
            optimizer = optax.inject_hyperparams(optax.sgd)(learning_rate, momentum)
        elif self.optimizer == "lion":
            optimizer = optax.lion(learning_rate, weight_decay=0.0)  # It has a decay of its own by default.
        else:
            optimizer = getattr(optax, self.optimizer)(learning_rate)
        is_weight = functools.partial(jax.tree.map, lambda leaf: leaf.ndim > 1)
        return optax.chain(optax.add_decayed_weights(hyper.weight_decay, is_weight), optimizer)
