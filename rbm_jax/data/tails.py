"""Finds the columns of numbers that would defeat a linear scale, and how to tame each.

Both tests look at a column's distinct values, so that a pile of zeros or of -9999 counts once.
"""

import numpy as np
from scipy.special import ndtr

_GAP = 20.0  # A suspect value lies this many times as far from the middle as any sound one.
_MOST_SUSPECT = 0.2
_LONG_TAIL = 5.5 / 1.349  # In interquartile ranges: 5.5 standard deviations of a normal column.
_LEAST_DISTINCT = 8
_SCORES = np.linspace(-2.5, 2.5, 21)
_KNEES = (0.005, 0.05, 0.25, 0.5, 0.9)


def quantiles(ordered: np.ndarray, shares: np.ndarray | list[float]) -> np.ndarray:
    """Returns (columns, shares) for (columns, rows) that are sorted, with NaN last."""
    last = np.maximum((ordered == ordered).sum(1, keepdims=True) - 1, 0)
    below, above = (
        np.take_along_axis(ordered, step(last * np.asarray(shares)).astype(int), 1) for step in (np.floor, np.ceil)
    )
    return (below + above) / 2


def _distinct(ordered: np.ndarray) -> np.ndarray:
    distinct = ordered.copy()
    distinct[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = np.nan
    distinct.sort(1)
    return distinct


def sound_range(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's middle, and the distance from it beyond which a value is suspect."""
    distinct = _distinct(ordered)
    middle = quantiles(distinct, [0.5])
    distance = np.sort(np.abs(distinct - middle), 1)
    is_gap = (distance[:, 1:] > _GAP * distance[:, :-1]) & (distance[:, :-1] >= quantiles(distance, [0.5]))
    farthest = np.fmax.reduce(distance, 1)
    sound = np.where(is_gap.any(1), np.take_along_axis(distance, is_gap.argmax(1)[:, None], 1)[:, 0], farthest)
    is_far = np.abs(ordered - middle) > sound[:, None]
    is_common = is_far.sum(1) > np.maximum(2, _MOST_SUSPECT * (ordered == ordered).sum(1))
    # Half of the gap, so that no suspect value sits on the edge.
    reach = _GAP / 2 * np.where(is_common, farthest, sound)
    return np.nan_to_num(middle[:, 0]), np.where(reach > 0, reach, np.finfo(np.float32).max)


def squash(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the long-tailed columns, each with the anchor and knee at which asinh makes it most nearly normal.

    asinh((x - anchor) / knee) is linear within a knee of the anchor, and a logarithm beyond.
    """
    least, lower, median, upper, most = quantiles(ordered, [0, 0.25, 0.5, 0.75, 1]).T
    columns = np.flatnonzero(np.maximum(most - median, median - least) > _LONG_TAIL * (upper - lower))
    distinct = _distinct(ordered[columns])
    count = (distinct == distinct).sum(1)
    columns, distinct, count = (array[count >= _LEAST_DISTINCT] for array in (columns, distinct, count))
    sketch = quantiles(distinct, np.r_[0, ndtr(_SCORES), 1])
    edge = np.sqrt(2 * np.log(count))[:, None] * 0.87  # About where the extremes of as many normal draws lie.
    scores = np.clip(np.r_[-np.inf, _SCORES, np.inf], -edge, edge)

    def misfit(values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(1, keepdims=True)
        centred /= np.abs(centred).max(1, keepdims=True)
        return 1 - (centred * scores).sum(1) / np.sqrt((centred**2).sum(1) * (scores**2).sum(1))

    best, anchors, knees = misfit(sketch) / 2, np.zeros(len(columns)), np.zeros(len(columns))
    best[best < 0.01] = 0  # Near enough to normal as it is.
    for anchor in sketch[:, [0, sketch.shape[1] // 2, -1]].T:
        distance = np.abs(distinct - anchor[:, None])
        for knee in quantiles(np.sort(np.where(distance > 0, distance, np.nan), 1), list(_KNEES)).T:
            knee = np.maximum(knee, 1e-30)
            found = misfit(np.arcsinh((sketch - anchor[:, None]) / knee[:, None]))
            better = found < best
            best[better], anchors[better], knees[better] = found[better], anchor[better], knee[better]
    return columns[knees > 0], anchors[knees > 0], knees[knees > 0]
