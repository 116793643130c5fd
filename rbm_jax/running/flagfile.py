"""Writes any setting as a flag on one line, and reads it back unchanged."""

import json
import re
from collections.abc import Mapping
from typing import Any

_JSON = re.compile(r'json:["\[]')
_ITEM = re.compile(r'\s*"((?:[^"]|"")*)"\s*(?:,|$)|([^,]*)(?:,|$)')


def from_text(text: str, is_list: bool) -> Any:
    """A list is a row of CSV, so that quotes protect a comma. After `json:` comes a JSON string or list."""
    if _JSON.match(text):
        value = json.loads(text.removeprefix("json:"))
        return [value] if is_list and isinstance(value, str) else value
    if not is_list:
        return text
    items = (quoted.replace('""', '"') or bare.strip() for quoted, bare in _ITEM.findall(text))
    return [item for item in items if item]


def as_text(value: Any) -> str:
    is_list = isinstance(value, tuple)
    exact = list(map(str, value)) if is_list else str(value).lower() if isinstance(value, bool) else str(value)
    text = ",".join(exact) if is_list else str(exact)
    is_safe = text.isprintable() and text == text.strip() and not _JSON.match(text)
    return text if is_safe and from_text(text, is_list) == exact else f"json:{json.dumps(exact)}"


def is_plain(value: Any) -> bool:
    """Returns whether a flag can hold `value`, as it cannot a caller's own model or optimizer."""
    return all(map(is_plain, value)) if type(value) is tuple else isinstance(value, str | int | float | None)


def as_flags(values: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={as_text(v)}" for name, v in values.items() if is_plain(v) and v not in (None, ())]
