"""A run's figures, as PNG bytes."""

import dataclasses
import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rbm_jax.report.text import SCORE_NAMES, Record, neighbours_name

_MODEL, _OTHER, _PCA, _GREY = "#0072b2", "#d55e00", "#009e73", "#555555"
# Without parse_math, a class named $x$ stays as it was typed.
_STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
}
_MAX_TILES = 100
_MAX_NAMED = 40


@dataclasses.dataclass(frozen=True)
class Pictures:
    """Arrays to draw, each (items, features). Without an `image_shape` they are drawn as tables."""

    image_shape: tuple[int, ...] | None
    feature_names: Sequence[str] | None
    examples: np.ndarray
    example_labels: Sequence[str] | None
    filters: np.ndarray | None
    samples: np.ndarray | None


def draw(record: Record, pictures: Pictures) -> dict[str, bytes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures: dict[str, Figure] = {}
        if record["command"] != "train":
            figures |= {"score": _score(record), "measure": _measure(record)}
        if any("history" in row for row in record["rows"]):
            figures["learning"] = _learning(record)
        figures["examples"] = _items(pictures, pictures.examples, "Training examples", pictures.example_labels)
        if pictures.filters is not None:
            figures["filters"] = _items(pictures, pictures.filters, "Hidden units' weights", signed=True)
        if pictures.samples is not None:
            figures["samples"] = _items(pictures, pictures.samples, "Samples from the model")
        return {name: _png(figure) for name, figure in figures.items()}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _column(entries: Sequence[dict[str, Any]], name: str) -> np.ndarray:
    return np.array([entry[name] for entry in entries], float)


def _against_width(axes: Axes, record: Record, widths: np.ndarray) -> None:
    ticks = widths if len(widths) <= 12 else [m * 10**p for p in range(6) for m in (1, 2, 5)]
    ticks = [int(tick) for tick in ticks if widths.min() <= tick <= widths.max()]
    axes.set_xscale("log")
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.xaxis.minorticks_off()
    axes.set_xlabel("hidden units")
    axes.grid(alpha=0.25)
    width = record["selection"]["width"]
    axes.axvline(width, color="black", linewidth=1, label=f"selected: {width}")


def _line_name(record: Record) -> str:
    return f"{record['model'].upper()}, {'from scratch' if record['command'] == 'sweep' else 'grown'}"


def _score(record: Record) -> Figure:
    """Draws the whole curve and, where the plateau would be too flat to read, a closer view."""
    factor, unit = {"accuracy": (100, " (%)"), "likelihood": (1, " (nats)"), "r2": (1, "")}[record["score"]]
    curve, scratch = record["curve"], record.get("from_scratch", [])
    widths, scores, errors = (
        _column(curve, "width"),
        *(factor * _column(curve, k) for k in ("score", "error")),
    )
    found = (record.get("comparison") or {}).get("validation")
    lines = [(widths, scores, _line_name(record), _MODEL, "-")]
    if "train_score" in curve[0]:
        lines.append((widths, factor * _column(curve, "train_score"), "on training rows", _OTHER, "--"))
    if scratch:
        lines.append((_column(scratch, "width"), factor * _column(scratch, "score"), "from scratch", _GREY, "--"))
    if found:
        lines.append((widths, factor * np.array(found["pca"], float), f"PCA, {neighbours_name(record)}", _PCA, "-"))
    near = scores >= scores.max() - 0.06 * np.ptp(scores)
    first = max(0, int(near.argmax()) - (near.sum() < 4))
    starts = [0, widths[first]] if 0 < first < len(widths) - 2 else [0]

    figure = Figure((4.6 * len(starts) + 1.2, 4.0), layout="constrained")
    for axes, start in zip(figure.subplots(1, len(starts), squeeze=False)[0], starts, strict=True):
        seen = widths >= start
        axes.fill_between(widths[seen], (scores - errors)[seen], (scores + errors)[seen], color=_MODEL, alpha=0.2, lw=0)
        for xs, ys, label, colour, style in lines:
            marker = "o" if len(xs) <= 24 else ""
            axes.plot(xs[xs >= start], ys[xs >= start], style, marker=marker, ms=4, color=colour, label=label)
        if found:
            axes.axhline(factor * found["raw"], color=_GREY, ls=":", label=f"raw input, {neighbours_name(record)}")
        low, high = record["selection"].get("alike_widths", (0, 0))
        if low < high:
            axes.axvspan(max(low, start), max(high, start), color="black", alpha=0.06, label="cannot be told apart")
        _against_width(axes, record, np.unique(np.concatenate([xs[xs >= start] for xs, *_ in lines])))
        axes.set_title("Close up" if start else f"{record['data']['name']}: mean ± one standard error")
    figure.axes[0].set_ylabel(f"{record['split']} {SCORE_NAMES[record['score']]}{unit}")
    figure.axes[0].legend(loc="best", frameon=False)
    return figure


def _measure(record: Record) -> Figure:
    figure = Figure((6.4, 4.0), layout="constrained")
    axes, curve = figure.subplots(), record["curve"]
    axes.plot(_column(curve, "width"), _column(curve, "measure"), "o-", ms=3, color=_MODEL, label=_line_name(record))
    if scratch := record.get("from_scratch", []):
        axes.plot(
            _column(scratch, "width"),
            _column(scratch, "measure"),
            "o--",
            ms=3,
            color=_GREY,
            label="from scratch",
        )
    if threshold := record["selection"].get("threshold"):
        axes.axhline(threshold, color=_OTHER, linestyle=":", label=f"threshold: {threshold:g}")
    _against_width(axes, record, np.unique(_column(curve + scratch, "width")))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:.1e}" if abs(value) > 1e-15 else "0")
    axes.set(ylabel="M", title="Score gained for each added parameter")
    axes.legend(frameon=False)
    return figure


def _learning(record: Record) -> Figure:
    figure = Figure((6.4, 4.0), layout="constrained")
    axes = figure.subplots()
    by_width = {row["width"]: row["history"] for row in reversed(record["rows"]) if "history" in row}
    widths = sorted(by_width)
    picked = sorted({widths[0], widths[len(widths) // 2], widths[-1]})
    for width, colour in zip(picked, (_MODEL, _PCA, _OTHER), strict=False):
        history = by_width[width]
        for side, style in (("train", ".--"), ("validation", ".-")):
            if f"{side}_loss" in history[0]:
                losses = _column(history, f"{side}_loss")
                axes.plot(_column(history, "epoch"), losses, style, color=colour, label=f"{width} units, {side}")
    loss = "reconstruction error" if record["model"] == "rbm" else "loss"
    axes.set(xlabel="epoch", ylabel=loss, title="Learning curves", ylim=(0, None))
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    return figure


def _as_images(items: np.ndarray, shape: tuple[int, ...] | None) -> np.ndarray | None:
    """Returns (items, height, width), with any channels averaged."""
    shape = tuple(size for size in shape or () if size > 1)
    if len(shape) == 3 and min(shape[0], shape[2]) <= 4:
        return items.reshape(-1, *shape).mean(3 if shape[2] <= 4 else 1)
    return items.reshape(-1, *shape) if len(shape) == 2 else None


def _items(
    pictures: Pictures,
    items: np.ndarray,
    title: str,
    labels: Sequence[str] | None = None,
    signed: bool = False,
) -> Figure:
    if len(items) > _MAX_TILES:
        items, title = items[:_MAX_TILES], f"{title} (the first {_MAX_TILES})"
    if signed:
        items = items / np.maximum(np.abs(items).max(1, keepdims=True), 1e-12)
    colours: dict[str, Any] = {"cmap": "RdBu_r" if signed else "gray_r", "vmin": -signed, "vmax": 1}
    images = _as_images(items, pictures.image_shape)
    if images is None:
        figure = Figure((6.4, 4.8), layout="constrained")
        axes = figure.subplots()
        figure.colorbar(axes.imshow(items, aspect="auto", interpolation="nearest", **colours))
        axes.set_ylabel("hidden unit" if signed else "row")
        if pictures.feature_names and len(pictures.feature_names) <= _MAX_NAMED:
            axes.set_xticks(range(items.shape[1]), [name[:20] for name in pictures.feature_names], rotation=90, size=8)
        if labels:
            axes.set_yticks(range(len(items)), [label[:20] for label in labels], size=8)
        axes.set_title(title)
        return figure
    count, height, width = images.shape
    columns = min(count, max(1, round(10 * math.sqrt(height / width))))
    rows, gap = -(-count // columns), max(1, width // 8)
    above = max(gap, height // 3) if labels else gap
    sheet = np.full((rows * (height + above), columns * (width + gap)), np.nan)
    figure = Figure((6.4, 0.5 + min(6.2 * sheet.shape[0] / sheet.shape[1], 6.2)), layout="constrained")
    axes = figure.subplots()
    for number, image in enumerate(images):
        top, left = number // columns * (height + above) + above, number % columns * (width + gap)
        sheet[top : top + height, left : left + width] = image
        if labels:
            axes.text(left + (width - 1) / 2, top - 0.5, labels[number][:8], ha="center", va="bottom", size=7)
    axes.imshow(sheet, interpolation="nearest", **colours)
    axes.set_title(title)
    axes.set_axis_off()
    return figure
