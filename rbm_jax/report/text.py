"""A run's results as a table and as the terminal shows them."""

import textwrap
from typing import Any

from rbm_jax.maths.scores import SCORES
from rbm_jax.report.sentences import Record, listed, neighbours_name, summary

__all__ = ["Record", "listed", "neighbours_name", "plain", "selected_row", "summary", "table", "terminal_report"]

_LINE = 100
_SETTINGS = {"learning_rate": "rate", "weight_decay": "decay", "updates": "updates"}


def plain(value: Any) -> Any:
    """Returns a setting as JSON can hold it. Users' own objects become their type's name."""
    if type(value) is tuple:
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def _entries(record: Record) -> list[dict[str, Any]]:
    return record.get("grid") or record["curve"]


def selected_row(record: Record) -> int | None:
    """Returns which of the table's rows, after the header, is the answer."""
    selection, entries = record.get("selection", {}), _entries(record)
    rows = [number for number, entry in enumerate(entries) if entry["width"] == selection.get("width")]
    return max(rows, key=lambda n: entries[n]["score"]) if rows and selection.get("informative", True) else None


def table(record: Record) -> list[list[str]]:
    """Returns a header, then a row a width, or a row a width and setting for a sweep over those."""
    score, entries = SCORES[record["score"]], _entries(record)
    columns = {
        "units": [str(entry["width"]) for entry in entries],
        "parameters": [f"{entry['num_params']:,}" for entry in entries],
        f"{record['split']} {score.title}": [score.shown(entry["score"]) for entry in entries],
        "std. error": [score.shown(entry["error"]) for entry in entries],
        "M": ["-" if entry["measure"] is None else f"{entry['measure']:.1e}" for entry in entries],
    }
    if not all(entry.get("settled", True) for entry in entries):
        columns["log Z"] = ["settled" if entry.get("settled", True) else "not settled" for entry in entries]
    if "train_score" in entries[0]:
        columns["training"] = [score.shown(entry["train_score"]) for entry in entries]
    for name, title in _SETTINGS.items():
        if name in entries[0] and record["settings"].get(name) is None:
            columns[title] = [f"{entry[name]:,g}" for entry in entries]
    if scratch := {entry["width"]: entry["score"] for entry in record.get("from_scratch", ())}:
        columns["from scratch"] = [score.shown(scratch.get(entry["width"])) for entry in entries]
    if found := (record.get("comparison") or {}).get("validation"):
        columns["PCA"] = [score.shown(value) for value in found["pca"]]
        columns["raw input"] = [score.shown(found["raw"])] * len(entries)
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def terminal_report(record: Record) -> str:
    cells, selected = table(record), selected_row(record)
    sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(map(str.rjust, row, sizes)) + "  <- selected" * (n == selected) for n, row in enumerate(cells, -1)
    ]
    paragraphs = ["\n".join(lines), "\n".join(textwrap.fill(sentence, _LINE) for sentence in summary(record))]
    return "\n\n".join(paragraphs + [textwrap.fill(f"Warning: {text}", _LINE) for text in record["warnings"]])
