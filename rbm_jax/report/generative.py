"""Figures of what an RBM has learnt: what its units respond to, and how real its samples are."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from rbm_jax.maths.fidelity import Fidelity
from rbm_jax.maths.layout import Layout
from rbm_jax.report.style import Plot

_RED, _BLUE, _GREY = "#d55e00", "#0072b2", "#555555"
_UNITS, _BARS, _SITES, _POINTS = 6, 10, 60, 20_000
_NUCLEOTIDES = {"A": "#009e73", "C": _BLUE, "G": "#e69f00", "TU": _RED}
# By chemistry: basic, acidic, polar, aromatic, hydrophobic, and those that shape the backbone.
_AMINO_ACIDS = {"KRH": _BLUE, "DE": _RED, "STNQ": "#009e73", "FWY": "#cc79a7", "AVILM": "black", "GPC": "#e69f00"}


def _by_influence(weights: np.ndarray, rows: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the weights with each group's mean removed, each input's spread, and the strongest units."""
    weights, known = np.array(weights, np.float64), ~np.isnan(rows)
    for start, size in zip(layout.starts[layout.gaussians.stop :], layout.levels, strict=True):
        weights[start : start + size] -= weights[start : start + size].mean(0)  # A shift of all levels has no effect.
    centred = np.nan_to_num(rows - np.nansum(rows, 0) / np.maximum(known.sum(0), 1))
    return weights, centred.std(0), np.argsort(-(centred @ weights).var(0))[:_UNITS]


def unit_bars(weights: np.ndarray, rows: np.ndarray, layout: Layout, names: Sequence[str]) -> Plot:
    weights, spread, units = _by_influence(weights, rows, layout)
    lines = -(-len(units) // 2)
    figure = Plot(6.4, 0.3 + lines * (0.6 + 0.16 * min(_BARS, len(names))))
    for number, unit in enumerate(units):
        axes = figure.add_subplot(lines, min(2, len(units)), number + 1)
        top = np.argsort(-np.abs(weights[:, unit]) * spread)[:_BARS]
        top = top[np.argsort(weights[top, unit])]
        axes.barh(range(len(top)), weights[top, unit], color=np.where(weights[top, unit] > 0, _RED, _BLUE))
        labels = [names[n] if len(names[n]) <= 26 else f"{names[n][:11]}…{names[n][-14:]}" for n in top]
        axes.set_yticks(range(len(top)), labels, size=7)
        axes.tick_params("x", labelsize=8)
        axes.axvline(0, color=_GREY, lw=0.6)
        axes.set_title(f"unit {unit}", size=9)
    return figure


def _logo(axes: Axes, weights: np.ndarray, letters: str, glyphs: dict[str, Path]) -> None:
    """Stacks each site's letters by weight, (sites, letters): positive ones up and negative ones down."""
    scheme = _NUCLEOTIDES if len(letters) <= 6 else _AMINO_ACIDS
    high, low = weights.clip(min=0).sum(1).max(), weights.clip(max=0).sum(1).min()
    paths, colours = [], []
    for site, column in enumerate(weights):
        ends = [0.0, 0.0]
        for level in np.argsort(np.abs(column)):
            side, height = int(column[level] < 0), column[level]
            if abs(height) > (high - low) / 200:
                place = Affine2D().scale(0.9, abs(height)).translate(site - 0.45, ends[side] + min(height, 0))
                paths.append(glyphs[letters[level]].transformed(place))
                colours.append(next((hue for group, hue in scheme.items() if letters[level] in group), "#bbbbbb"))
            ends[side] += height
    axes.add_collection(PathCollection(paths, facecolors=colours, linewidths=0))
    axes.axhline(0, color=_GREY, lw=0.6)
    axes.set(xlim=(-0.7, len(weights) - 0.3), ylim=(1.03 * low - 1e-6, 1.03 * high + 1e-6))


def _glyph(letter: str) -> Path:
    """Returns a letter's outline, stretched to fill the unit square."""
    path = TextPath((0, 0), letter, prop=FontProperties(family="DejaVu Sans Mono", weight="bold"))
    box = path.get_extents()
    return path.transformed(Affine2D().translate(-box.x0, -box.y0).scale(1 / box.width, 1 / box.height))


def unit_logos(weights: np.ndarray, rows: np.ndarray, layout: Layout, sites: Sequence[str], letters: str) -> Plot:
    """A long alignment shows each unit's strongest sites."""
    weights, spread, units = _by_influence(weights, rows, layout)
    figure, glyphs = Plot(9, 0.4 + 1.5 * len(units)), {one: _glyph(one) for one in letters}
    for axes, unit in zip(figure.subplots(len(units), squeeze=False)[:, 0], units, strict=True):
        strength = (weights[:, unit] * spread).reshape(len(sites), -1) ** 2
        shown = np.sort(np.argsort(-strength.sum(1))[:_SITES])
        _logo(axes, weights[:, unit].reshape(len(sites), -1)[shown], letters, glyphs)
        axes.set_xticks(range(len(shown)), [sites[n] for n in shown], size=7, rotation=90 * (len(shown) > 40))
        axes.set_ylabel(f"unit {unit}")
    figure.axes[-1].set_xlabel("site")
    return figure


def fidelity(found: Fidelity, real: str) -> Plot:
    """`real` names the rows that the samples are compared with."""
    figure = Plot(9, 3.1)
    means, covariances, distances = figure.subplots(1, 3)
    for axes, (x, y), title in (means, found.means, "Frequencies and means"), (covariances, found.covariances, "Pairs"):
        shown = np.argsort(-np.abs(x) - np.abs(y))[:_POINTS]
        axes.plot(x[shown], y[shown], ".", ms=3 if len(x) > 100 else 6, color=_BLUE, alpha=0.6)
        axes.axline((0, 0), slope=1, color=_GREY, lw=0.8)
        axes.set(xlabel=real, ylabel="samples", title=title)
        axes.locator_params(nbins=5)
    both = np.concatenate(found.distances)
    is_count = np.allclose(both, both.round(), atol=1e-3) and both.max() < 60
    bins = np.arange(both.max() + 2) - 0.5 if is_count else np.linspace(0, np.quantile(both, 0.99) + 1e-6, 30)
    for values, label, colour in zip(found.distances, (real, "samples"), (_GREY, _BLUE), strict=True):
        distances.hist(
            values, bins, weights=np.full(len(values), 1 / len(values)), color=colour, alpha=0.5, label=label
        )
    distances.set(xlabel="columns that differ" if is_count else "squared distance", title="Nearest training row")
    distances.xaxis.set_major_locator(MaxNLocator(6, integer=bool(is_count)))
    distances.legend(frameon=False, fontsize=8)
    return figure
