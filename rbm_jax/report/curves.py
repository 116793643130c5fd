"""The figures that a run's record alone gives: score and M against width, and the learning curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rbm_jax.maths.scores import SCORES
from rbm_jax.report.style import BLUE, GOLD, GREEN, GREY, ORANGE, PINK, Plot
from rbm_jax.report.text import Record, neighbours_name

Entries = Sequence[dict[str, Any]]

_REFERENCES = {"trivial": GREY, "independent": GREY, "linear": PINK, "boosting": GOLD}
_SETTINGS = {"learning_rate": "rate", "weight_decay": "decay"}
_MOST_SETTINGS_NAMED = 16
_NEAR_THE_BEST = 0.06  # Of the curve's whole rise.


def _column(entries: Entries, name: str) -> np.ndarray:
    return np.array([entry[name] for entry in entries], float)


def _answer(record: Record) -> int | None:
    selection = record.get("selection", {})
    return selection.get("width") if selection.get("informative", True) else None


def _against_width(axes: Axes, record: Record, widths: np.ndarray) -> None:
    """Ticks are whole widths that were tried, far enough apart to read, and the answer is one of them."""
    low, high, answer = int(widths.min()), int(widths.max()), _answer(record)
    is_round = [m * 10**p for p in range(6) for m in (1, 2, 5)] if len(widths) > 24 else []
    ticks: list[int] = []
    for tick in (answer or low, low, high, *is_round, *map(int, widths)):
        if tick in widths and all(abs(math.log(tick / other)) > math.log(high / low) / 13 for other in ticks):
            ticks.append(tick)
    axes.set_xscale("log")
    axes.set_xticks(sorted(ticks), list(map(str, sorted(ticks))))
    axes.xaxis.minorticks_off()
    margin = max(high / low, 2) ** 0.05
    axes.set(xlabel="hidden units", xlim=(low / margin, high * margin))
    axes.grid(alpha=0.25)
    if answer:
        axes.axvline(answer, color="black", linewidth=1, label=f"selected: {answer}")


def _legend(figure: Plot, axes: Sequence[Axes], columns: int) -> None:
    """Goes under the axes, where it covers nothing."""
    entries = {label: one for each in axes for one, label in zip(*each.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(entries) // columns))


def _line_name(record: Record) -> str:
    model = record["model"].upper() if record["model"].islower() else record["model"]
    if record.get("grid") or record["settings"].get("search") == "tuned":
        return f"{model}, best settings"
    return f"{model}, {'from scratch' if record['command'] == 'sweep' else 'grown'}"


def _close_up_start(record: Record) -> int | None:
    """Returns the width before the first that matters: the answer, one like it, or one near the best."""
    widths, scores, selection = (
        _column(record["curve"], "width"),
        _column(record["curve"], "score"),
        record["selection"],
    )
    near = widths[scores >= scores.max() - _NEAR_THE_BEST * np.ptp(scores)]
    first = int(np.searchsorted(widths, min(near[0], selection["width"], *selection.get("alike_widths", ())))) - 1
    first, drawn = max(first, 0), [*scores, *(level[1] for level in _levels(record))]
    is_worth_it = _answer(record) and first < len(widths) - 2 and np.ptp(scores[first:]) < np.ptp(drawn) / 2
    return int(widths[first]) if is_worth_it else None


def _levels(record: Record) -> list[tuple[str, float, str, str]]:
    """Returns the name, score, colour and dashes of each horizontal line."""
    where = "test" if record["data"]["num_test"] else record["split"]
    levels = [
        (f"{name} ({where})", value, _REFERENCES[name], "-." if _REFERENCES[name] == GREY else "--")
        for name, value in (record.get("references") or {}).items()
        if value is not None and name in _REFERENCES
    ]
    if found := (record.get("comparison") or {}).get("validation"):
        levels.append((f"raw input, {neighbours_name(record)}", found["raw"], GREY, ":"))
    if (target := record["selection"].get("target_score")) is not None:
        levels.append(("target", target, "black", "--"))
    return levels


def _draw_grid(axes: Axes, grid: Entries, factor: float) -> None:
    varied = [name for name in _SETTINGS if len({entry[name] for entry in grid}) > 1]
    settings = sorted({tuple(entry[name] for name in varied) for entry in grid})
    for number, setting in enumerate(settings):
        entries = [entry for entry in grid if tuple(entry[name] for name in varied) == setting]
        label = ", ".join(f"{_SETTINGS[name]} {value:g}" for name, value in zip(varied, setting, strict=True))
        style: dict[str, Any] = {
            "color": colormaps["plasma"](0.85 * number / len(settings)),
            "marker": "s^vD<>"[number % 6],
        }
        style |= {"label": label if len(settings) <= _MOST_SETTINGS_NAMED else None, "ms": 4, "lw": 0.8}
        axes.plot(_column(entries, "width"), factor * _column(entries, "score"), **style)


def _draw_scores(axes: Axes, record: Record, start: int | None) -> None:
    factor, curve, scratch = SCORES[record["score"]].factor, record["curve"], record.get("from_scratch", [])
    widths, scores, errors = _column(curve, "width"), factor * _column(curve, "score"), factor * _column(curve, "error")
    style: dict[str, Any] = {"marker": "o" if len(widths) <= 24 else "", "ms": 4}
    axes.fill_between(widths, scores - errors, scores + errors, color=BLUE, alpha=0.2, lw=0)
    axes.plot(widths, scores, color=BLUE, lw=2, zorder=3, label=_line_name(record), **style)
    if (doubted := np.array([not entry.get("settled", True) for entry in curve])).any():
        axes.plot(widths[doubted], scores[doubted], "o", c=BLUE, mfc="white", ms=7, zorder=3, label="log Z in doubt")
    if grid := record.get("grid"):
        _draw_grid(axes, grid, factor)
    elif "train_score" in curve[0]:
        axes.plot(widths, factor * _column(curve, "train_score"), "--", c=ORANGE, label="on training rows", **style)
    if scratch:
        axes.plot(
            _column(scratch, "width"), factor * _column(scratch, "score"), "o--", c=GREY, ms=4, label="from scratch"
        )
    if found := (record.get("comparison") or {}).get("validation"):
        pca = factor * np.array(found["pca"], float)
        axes.plot(widths, pca, color=GREEN, lw=1, label=f"PCA, {neighbours_name(record)}", **style)
    for name, value, colour, dashes in _levels(record):
        axes.axhline(factor * value, color=colour, ls=dashes, lw=1.2, label=name)
    kept = [factor * record["test_score"]] if record.get("references") and record.get("test_score") is not None else []
    if kept and _answer(record):
        axes.plot(record["selected_width"], kept, "*", color="black", ms=9, zorder=4, label="final model (test)")
    low, high = record["selection"].get("alike_widths", (0, 0))
    if low < high and _answer(record):
        axes.axvspan(low, high, color="black", alpha=0.06, lw=0, label="cannot be told apart")
    every = np.union1d(widths, _column(scratch, "width"))
    _against_width(axes, record, every[every >= (start or 0)])
    axes.ticklabel_format(axis="y", useOffset=False)
    if start:
        # It holds every point of the model's from here on, and any line that beats them.
        seen = widths >= start
        others = [factor * entry["score"] for entry in scratch if entry["width"] >= start]
        bottom = min([*(scores - errors)[seen], *others, *kept])
        top = max([*(scores + errors)[seen], *others, *kept, *(factor * level[1] for level in _levels(record))])
        margin = 0.08 * (top - bottom) or 0.01
        axes.set(ylim=(bottom - margin, top + margin), title="Close up")


def _draw_settings(axes: Axes, record: Record, names: Sequence[str], above: Axes) -> None:
    widths = _column(record["curve"], "width")
    values = {name: _column(record["curve"], name) for name in names}
    positive = [value for column in values.values() for value in column if value > 0] or [1.0]
    low, high = math.floor(math.log10(min(positive))), math.ceil(math.log10(max(positive)))
    ticks = {power: f"{10.0**power:g}" for power in range(high, low - 1, -1 - (high - low) // 4)}
    for name, marker, colour in zip(names, "^v", ("black", GREY), strict=False):
        powers = np.log10(np.where(values[name] > 0, values[name], 10.0 ** (low - 1)))
        ticks |= {} if values[name].all() else {low - 1: "0"}
        axes.plot(widths, powers, f"{marker}:", color=colour, ms=4, label=f"{name.replace('_', ' ')} chosen")
    axes.set_yticks(list(ticks), list(ticks.values()), size=8)
    axes.set_ymargin(0.15)
    _against_width(axes, record, widths)
    axes.set_xlim(above.get_xlim())
    axes.set_xticks(above.get_xticks(), [f"{tick:.0f}" for tick in above.get_xticks()])
    above.set_xlabel("")
    above.tick_params(labelbottom=False)


def score(record: Record) -> Plot:
    """Draws the whole curve, a closer view where the plateau would be too flat to read, and the settings chosen."""
    kind, close = SCORES[record["score"]], _close_up_start(record)
    starts = [None, close] if close else [None]
    chosen = [name for name in _SETTINGS if name in record["curve"][0] and record["settings"].get(name) is None]
    figure = Plot(10.4 if close else 7.0, 4.8 if chosen else 3.8)
    panels = figure.subplots(1 + bool(chosen), len(starts), squeeze=False, height_ratios=[3.6, 1][: 1 + bool(chosen)])
    for column, start in zip(panels.T, starts, strict=True):
        _draw_scores(column[0], record, start)
        if chosen:
            _draw_settings(column[1], record, chosen, column[0])
    about = "mean ± one standard error" if _answer(record) else "no width beats the trivial prediction"
    unit = f" ({kind.unit.strip()})" if kind.unit else ""
    panels[0, 0].set(title=f"{record['data']['name'][:30]}: {about}", ylabel=f"{record['split']} {kind.title}{unit}")
    _legend(figure, list(panels[:, 0]), 5 if close else 3)
    return figure


def measure(record: Record) -> Plot:
    figure = Plot(6.4, 3.8)
    axes, curve, scratch = figure.subplots(), record["curve"], record.get("from_scratch", [])
    axes.plot(_column(curve, "width"), _column(curve, "measure"), "o-", ms=3, color=BLUE, label=_line_name(record))
    if scratch:
        axes.plot(_column(scratch, "width"), _column(scratch, "measure"), "o--", ms=3, c=GREY, label="from scratch")
    if threshold := record["selection"].get("threshold"):
        axes.axhline(threshold, color=ORANGE, linestyle=":", label=f"threshold: {threshold:g}")
    _against_width(axes, record, np.unique(_column(curve + scratch, "width")))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.1e}" if abs(value) > 1e-15 else "0")
    axes.set(ylabel="M", title="Score gained for each added parameter")
    _legend(figure, [axes], 4)
    return figure


def learning(record: Record) -> Plot | None:
    """Draws the best row of the narrowest, middle and widest widths, if their loss was watched."""
    watched = [row for row in record["rows"] if row.get("history") and "train_loss" in row["history"][0]]
    by_width = {row["width"]: row["history"] for row in sorted(watched, key=lambda row: row["score"])}
    if not (widths := sorted(by_width)):
        return None
    figure = Plot(6.4, 3.8)
    axes, picked = figure.subplots(), sorted({widths[0], widths[len(widths) // 2], widths[-1]})
    for width, colour in zip(picked, (BLUE, GREEN, ORANGE), strict=False):
        history = by_width[width]
        for side, style in (("train", ".--"), ("validation", ".-")):
            if f"{side}_loss" in history[0]:
                losses = _column(history, f"{side}_loss")
                axes.plot(_column(history, "epoch"), losses, style, color=colour, label=f"width {width}, {side}")
    loss = "reconstruction error" if record["model"] == "rbm" else "loss"
    axes.set(xlabel="epoch", ylabel=loss, title="Learning curves", ylim=(min(0, axes.dataLim.ymin), None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)
    _legend(figure, [axes], 3)
    return figure
