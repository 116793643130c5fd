"""A run's figures: its curves, and pictures of its rows and weights."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from rbm_jax.report import curves
from rbm_jax.report.style import Plot
from rbm_jax.report.text import Record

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


def draw(record: Record, pictures: Pictures) -> dict[str, Plot]:
    """Call it within `style.styled`."""
    figures = {} if record["command"] == "train" else {"score": curves.score(record), "measure": curves.measure(record)}
    if learning := curves.learning(record):
        figures["learning"] = learning
    figures["examples"] = _items(pictures, pictures.examples, "Training examples", pictures.example_labels)
    if pictures.filters is not None:
        figures["filters"] = _items(pictures, pictures.filters, "Hidden units' weights", signed=True)
    if pictures.samples is not None:
        figures["samples"] = _items(pictures, pictures.samples, "Samples from the model")
    return figures


def _as_images(items: np.ndarray, shape: tuple[int, ...] | None) -> np.ndarray | None:
    """Returns (items, height, width), with any channels averaged."""
    shape = tuple(size for size in shape or () if size > 1)
    if math.prod(shape) != items.shape[1]:
        return None
    if len(shape) == 3 and min(shape[0], shape[2]) <= 4:
        return items.reshape(-1, *shape).mean(3 if shape[2] <= 4 else 1)
    return items.reshape(-1, *shape) if len(shape) == 2 else None


def _items(
    pictures: Pictures,
    items: np.ndarray,
    title: str,
    labels: Sequence[str] | None = None,
    signed: bool = False,
) -> Plot:
    if len(items) > _MAX_TILES:
        items, title = items[:_MAX_TILES], f"{title} (the first {_MAX_TILES})"
    if signed:
        items = items / np.maximum(np.abs(items).max(1, keepdims=True), 1e-12)
    limits = {"vmin": np.nanmin(items, initial=-signed), "vmax": np.nanmax(items, initial=1)}
    colours: dict[str, Any] = {"cmap": "RdBu_r" if signed else "gray_r"} | limits
    images = _as_images(items, pictures.image_shape)
    if images is None:
        figure = Plot(6.4, 4.8)
        axes = figure.subplots()
        figure.colorbar(axes.imshow(items, aspect="auto", interpolation="nearest", **colours))
        axes.set_ylabel("hidden unit" if signed else "row")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if pictures.feature_names and len(pictures.feature_names) <= _MAX_NAMED:
            axes.set_xticks(range(items.shape[1]), [name[:20] for name in pictures.feature_names], rotation=90, size=8)
        else:
            axes.set_xlabel("input")
        if labels:
            axes.set_yticks(range(len(items)), [label[:20] for label in labels], size=8)
        axes.set_title(title)
        return figure
    count, height, width = images.shape
    columns = min(count, max(1, round(10 * math.sqrt(height / width))))
    rows, gap = -(-count // columns), max(1, width // 8)
    above = max(gap, height // 3) if labels else gap
    sheet = np.full((rows * (height + above), columns * (width + gap)), np.nan)
    figure = Plot(6.4, 0.5 + min(6.2 * sheet.shape[0] / sheet.shape[1], 6.2))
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
