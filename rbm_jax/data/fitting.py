"""Fits the encoder on the training rows."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from rbm_jax.data import tails
from rbm_jax.data.encoder import Encoder
from rbm_jax.data.source import Part
from rbm_jax.errors import Error
from rbm_jax.maths import rows as rows_module
from rbm_jax.maths.rows import Rows, Scaling
from rbm_jax.settings import SettingError

_SAMPLE_ROWS = 20_000
_LEAST_PIXELS = 16


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to encode.

    Attributes:
      units: bernoulli, gaussian, categorical or mixed; None for a model that takes any finite numbers.
      scale: whether to scale the numbers. None scales those of Gaussian units alone.
      legacy: scale by the range alone, as version 1 folders did.
    """

    units: str | None
    likelihood: bool
    scale: bool | None
    binarize: float | None
    legacy: bool


def fit_encoder(part: Part, train: Rows, extent: np.ndarray, plan: Plan) -> tuple[Encoder, bool]:
    """Returns the encoder, and whether its numbers each have a unit of their own. `extent` is `train.raw_range()`."""
    if plan.units == "gaussian" and part.levels:
        raise SettingError("visible", f"cannot be gaussian for the categories {part.names(part.levels)}. Use mixed.")
    encoder = Encoder(len(extent[0]), levels=part.levels, takes_unknown=plan.units is not None)
    encoder = dataclasses.replace(encoder, gaussian=_gaussian_columns(train, encoder.numbers, extent, plan.units))
    columns, bounded = encoder.numbers, slice(encoder.num_bounded)
    low, high = np.nan_to_num(extent[:, columns])
    is_scaled = plan.scale or (plan.scale is None and len(encoder.gaussian) > 0)
    is_measured = bool(is_scaled and not plan.legacy and len(columns)) and not _are_pixels(
        part, train, columns, low, high
    )
    sample = train.at_most(_SAMPLE_ROWS if is_measured else _SAMPLE_ROWS // 10)
    if is_measured:
        encoder = _with_tails(encoder, sample, low, high, plan)
        for position in encoder.doubted:
            values = train.table[train.index, columns[position]]
            sound = values[np.abs(values - encoder.middle[position]) <= encoder.reach[position]]
            low[position], high[position] = sound.min(), sound.max()
        low, high = encoder.tamed(np.stack([low, high]))
    offset, span = np.zeros(())[()], np.ones(())[()]
    if is_scaled:
        offset, span = _range_scale(low, high, part.image_shape is not None, plan.legacy)
    elif plan.units and encoder.num_bounded and not 0 <= low[bounded].min() <= high[bounded].max() <= 1:
        raise Error(
            f"An RBM needs inputs in [0, 1], and these run from {low[bounded].min():g} to {high[bounded].max():g}. "
            "Scale them, or pass scale=True."
        )
    centre = spread = np.zeros(0)
    if len(columns) and not plan.legacy and (plan.units is None or len(encoder.gaussian)):
        centre, spread = _centres(encoder, sample, plan.units is None)
    if is_scaled and len(encoder.gaussian):
        offset = np.r_[np.broadcast_to(offset, len(columns))[bounded], centre[bounded.stop :]]
        span = np.r_[np.broadcast_to(span, len(columns))[bounded], spread[bounded.stop :]]
    scaling = Scaling(offset, span, plan.units is not None, plan.binarize)
    if plan.units is not None or plan.legacy:
        return dataclasses.replace(encoder, scaling=scaling), is_measured
    flagged = np.union1d(np.flatnonzero(train.holes()), columns[encoder.doubted])
    fill = scaling(centre).astype(np.float64)
    return dataclasses.replace(encoder, scaling=scaling, fill=fill, flagged=flagged), is_measured


def _gaussian_columns(train: Rows, numbers: np.ndarray, extent: np.ndarray, units: str | None) -> np.ndarray:
    """In a mixed table, a column of two values or fewer is binary."""
    if units != "mixed":
        return numbers if units == "gaussian" else numbers[:0]
    is_graded = np.zeros(extent.shape[1], bool)
    for raw in map(Rows.raw, train.chunks()):
        is_graded |= ((raw > extent[0]) & (raw < extent[1])).any(0)
    return numbers[is_graded[numbers]]


def _are_pixels(part: Part, train: Rows, columns: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the numbers share a bound, so that a rare bright value is no outlier."""
    if part.image_shape is not None:
        return True
    if len(columns) < _LEAST_PIXELS or low.min() < 0 or np.mean(high >= 0.95 * high.max()) < 0.25:
        return False
    values = train.at_most(max(10, 100_000 // len(columns))).raw()[:, columns]
    return not (values > 0).any() or bool(np.median(values[values > 0]) > high.max() / 8)


def _blocks(sample: Rows, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields positions among `columns` with their values, (columns, rows)."""
    size = max(1, rows_module.CHUNK_VALUES // 4 // len(sample))
    for start in range(0, len(columns), size):
        block = slice(start, start + size)
        yield block, np.array(sample.table[np.ix_(sample.index, columns[block])].T, np.float64, order="C")


def _with_tails(encoder: Encoder, sample: Rows, low: np.ndarray, high: np.ndarray, plan: Plan) -> Encoder:
    found = []
    for block, values in _blocks(sample, encoder.numbers):
        # A sample may lack the extremes.
        ordered = np.sort(np.c_[values, low[block], high[block]], 1)
        middle, reach = tails.sound_range(ordered)
        is_far = np.abs(ordered - middle[:, None]) > reach[:, None]
        if plan.likelihood:  # A density must give every value its probability.
            is_far[max(0, encoder.num_bounded - block.start) :] = False
        doubted = np.flatnonzero(is_far.any(1))
        ordered[doubted] = np.sort(np.where(is_far[doubted], np.nan, ordered[doubted]), 1)
        squashed, anchor, knee = tails.squash(ordered)
        found.append((middle, reach, doubted + block.start, squashed + block.start, anchor, knee))
    middle, reach, doubted, squashed, anchor, knee = map(np.concatenate, zip(*found, strict=True))
    return dataclasses.replace(
        encoder, middle=middle, reach=reach, doubted=doubted, squashed=squashed, anchor=anchor, knee=knee
    )


def _range_scale(low: np.ndarray, high: np.ndarray, is_shared: bool, legacy: bool) -> tuple[np.ndarray, np.ndarray]:
    if is_shared:
        low, high = low.min(), high.max()
    varies = high - low > np.finfo(np.float32).tiny
    stays_one = ~varies & (low == 1) & (not legacy)
    return np.where(stays_one, 0.0, low)[()], np.where(varies, high - low, 1.0)[()]


def _centres(encoder: Encoder, sample: Rows, by_median: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns each tamed number's median or mean, and its standard deviation."""
    count = len(encoder.numbers)
    centre, spread = np.zeros(count), np.ones(count)
    for block, values in _blocks(sample, encoder.numbers):
        values = _within(encoder, block).tamed(values.T).T
        known = np.maximum((values == values).sum(1), 1)
        mean = np.nansum(values, 1) / known
        spread[block] = np.sqrt(np.nansum((values - mean[:, None]) ** 2, 1) / known)
        centre[block] = np.nan_to_num(tails.quantiles(np.sort(values, 1), [0.5])[:, 0]) if by_median else mean
    return centre, np.where(spread > np.finfo(np.float32).tiny, spread, 1.0)


def _within(encoder: Encoder, block: slice) -> Encoder:
    """Returns an encoder that tames one block of the numbers."""
    doubted, squashed = (
        slice(*np.searchsorted(x, (block.start, block.stop))) for x in (encoder.doubted, encoder.squashed)
    )
    return dataclasses.replace(
        encoder,
        middle=encoder.middle[block],
        reach=encoder.reach[block],
        doubted=encoder.doubted[doubted] - block.start,
        squashed=encoder.squashed[squashed] - block.start,
        anchor=encoder.anchor[squashed],
        knee=encoder.knee[squashed],
    )
