"""Makes absl flags and their help from the settings dataclasses."""

import dataclasses
import difflib
import textwrap
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

from rbm_jax.errors import Error
from rbm_jax.running.flagfile import as_text, from_text

_DESCRIPTIONS = {int: "a whole number", float: "a number", str: "text"}


@dataclasses.dataclass(frozen=True)
class Group:
    """Flags under one heading: the fields of `settings`, less those in `without`."""

    title: str
    settings: Any
    without: tuple[str, ...] = ()

    def fields(self) -> list[dataclasses.Field[Any]]:
        return [field for field in dataclasses.fields(self.settings) if field.name not in self.without]


def _simplest(annotation: Any) -> Any:
    """Of `str | Model` or `int | None`, a command line can give the first."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation)[0] if is_union else annotation


def _convert(field: dataclasses.Field[Any], text: str) -> Any:
    kind = _simplest(field.type)
    is_list = typing.get_origin(kind) is tuple
    item = _simplest(typing.get_args(kind)[0]) if is_list else kind
    try:
        value = from_text(text, is_list)
        return tuple(map(item, value)) if is_list else item(value)
    except (ValueError, TypeError):
        wanted = f"a list separated by commas, each {_DESCRIPTIONS[item]}" if is_list else _DESCRIPTIONS[item]
        raise Error(f"--{field.name} must be {wanted}, not {text!r}.") from None


def parse(command: str, groups: Sequence[Group], arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the values that the user gave, on the command line or in a flagfile."""
    # Flags of its own cannot collide with those that optax and others define globally.
    values = flags.FlagValues()
    fields = {field.name: field for group in groups for field in group.fields()}
    for name, field in fields.items():
        define = flags.DEFINE_boolean if field.type is bool else flags.DEFINE_string
        define(name, None, field.metadata["help"], flag_values=values)
    try:
        _, *rest = values([command, *arguments])
    except flags.UnrecognizedFlagError as error:
        close = difflib.get_close_matches(error.flagname, fields, 1)
        cure = f"Did you mean --{close[0]}?" if close else f"See `rbm-jax {command} --help`."
        raise Error(f"{command} has no flag --{error.flagname}. {cure}") from None
    except (flags.Error, UnicodeDecodeError) as error:
        raise Error(str(error).removeprefix("ERROR:: ")) from None
    if rest:
        raise Error(f"Unexpected argument {rest[0]!r}. Give values as flags, such as --data={rest[0]}.")
    return {
        name: values[name].value if field.type is bool else _convert(field, str(values[name].value))
        for name, field in fields.items()
        if values[name].present
    }


def describe(groups: Sequence[Group], defaults: Mapping[str, Mapping[str, Any]]) -> str:
    """Lists the flags. `defaults` maps a case, such as "paper rbm", to its values; "" always applies."""
    lines = []
    for group in groups:
        lines += ["", f"{group.title}:"]
        for field in group.fields():
            usual = defaults.get("", {}).get(field.name, field.default)
            special = [
                f"{case}: {as_text(values[field.name])}"
                for case, values in defaults.items()
                if values.get(field.name, usual) != usual
            ]
            stated = [] if usual in (None, ()) else [as_text(usual)]
            choices = field.metadata["choices"]
            lines.append(f"  --{field.name}" + (f"={'|'.join(choices)}" if choices else ""))
            text = field.metadata["help"] + (f" (default {'; '.join(stated + special)})" if stated or special else "")
            lines.append(textwrap.fill(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6))
    return "\n".join(lines)
