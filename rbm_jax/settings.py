"""Declares a setting once: its default, its help text and its valid values."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

from rbm_jax.errors import Error


class SettingError(Error):
    """A setting has a bad value. The commands show `name` as a flag."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name, self.problem = name, problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"


def setting(
    default: Any,
    help: str,
    *,
    choices: Sequence[str] | None = None,
    at_least: float | None = None,
    above: float | None = None,
    below: float | None = None,
) -> Any:
    """Returns a dataclass field that `check_settings` validates and the commands turn into a flag."""
    limits = {"choices": choices, "at_least": at_least, "above": above, "below": below}
    return dataclasses.field(default=default, metadata={"help": help, **limits})


def check_settings(settings: Any) -> None:
    """Validates a frozen dataclass, and makes its lists tuples so that it hashes."""
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if isinstance(value, list | range):
            value = tuple(value)
            object.__setattr__(settings, field.name, value)
        if field.metadata and value is not None:
            for item in value if type(value) is tuple else (value,):
                _check_value(field, item)


def _check_value(field: dataclasses.Field[Any], value: Any) -> None:
    choices, at_least, above, below = (field.metadata[k] for k in ("choices", "at_least", "above", "below"))
    problem = None
    if choices and isinstance(value, str) and value not in choices:
        problem = f"one of {', '.join(choices)}"
    elif (at_least, above, below) != (None, None, None):
        if field.type in (int, int | None, tuple[int, ...]) and not isinstance(value, numbers.Integral):
            problem = "a whole number"
        elif not isinstance(value, numbers.Real) or not math.isfinite(value):
            problem = "a finite number"
        elif at_least is not None and value < at_least:
            problem = f"at least {at_least}"
        elif above is not None and value <= above:
            problem = f"above {above}"
        elif below is not None and value >= below:
            problem = f"below {below}"
    if problem:
        raise SettingError(field.name, f"must be {problem}, not {value!r}.")
