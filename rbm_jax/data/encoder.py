"""The one pure step from a table's values to a model's inputs, and back."""

import dataclasses
import functools
from typing import Any

import numpy as np

from rbm_jax.maths.rows import Scaling

UNSEEN = -1  # The position of a level that the training rows lack.
_FARTHEST = 1e6  # Of a scaled value, so that its square stays finite.
_INDICES = ("gaussian", "squashed", "doubted", "flagged")
_VALUES = ("anchor", "knee", "middle", "reach", "fill")
_no_columns, _no_values = functools.partial(np.zeros, 0, int), functools.partial(np.zeros, 0)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Maps (..., columns) to inputs: the numbers, a one-hot group for each category, then flags for holes.

    Attributes:
      scaling: of the numbers, once squashed. Gaussian ones are neither clipped nor thresholded.
      levels: of each category column. A cell is a position in them, `UNSEEN`, or NaN.
      gaussian: the number columns that come last among the numbers.
      squashed: positions among the numbers that first become asinh((x - anchor) / knee).
      middle, reach: a number farther than `reach` from `middle` is suspect. Empty where none is.
      doubted: positions among the numbers whose suspect values count as holes.
      fill: the input that stands in for each missing number. Empty for a model that takes NaN as unknown.
      flagged: the columns that have an input to mark their holes.
    """

    num_columns: int
    scaling: Scaling = dataclasses.field(default_factory=Scaling)
    levels: dict[int, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    takes_unknown: bool = True
    gaussian: np.ndarray = dataclasses.field(default_factory=_no_columns)
    squashed: np.ndarray = dataclasses.field(default_factory=_no_columns)
    anchor: np.ndarray = dataclasses.field(default_factory=_no_values)
    knee: np.ndarray = dataclasses.field(default_factory=_no_values)
    middle: np.ndarray = dataclasses.field(default_factory=_no_values)
    reach: np.ndarray = dataclasses.field(default_factory=_no_values)
    doubted: np.ndarray = dataclasses.field(default_factory=_no_columns)
    fill: np.ndarray = dataclasses.field(default_factory=_no_values)
    flagged: np.ndarray = dataclasses.field(default_factory=_no_columns)

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        """The number columns, in the order of their inputs."""
        others = np.r_[np.array(list(self.levels), int), self.gaussian]
        return np.r_[np.delete(np.arange(self.num_columns), others), self.gaussian]

    @functools.cached_property
    def sources(self) -> np.ndarray:
        """The column that each input comes from."""
        groups = [np.full(len(levels), column) for column, levels in self.levels.items()]
        return np.concatenate([self.numbers, *groups, self.flagged])

    @property
    def num_inputs(self) -> int:
        return len(self.sources)

    @property
    def num_bounded(self) -> int:
        return len(self.numbers) - len(self.gaussian)

    @property
    def threshold(self) -> float | None:
        return self.scaling.threshold

    @property
    def is_plain(self) -> bool:
        """Whether `scaling` alone does the same to rows without holes."""
        return not (self.levels or any(len(getattr(self, name)) for name in _INDICES))

    def tamed(self, numbers: Any, xp: Any = np) -> Any:
        """Returns the numbers with suspect values as NaN and long tails squashed."""
        if len(self.doubted):
            part = numbers[..., self.doubted]
            is_far = xp.abs(part - self.middle[self.doubted]) > self.reach[self.doubted]
            numbers = _with(numbers, self.doubted, xp.where(is_far, np.nan, part))
        if len(self.squashed):
            part = numbers[..., self.squashed]
            is_hole = xp.isnan(part)  # Kept out of asinh, whose gradient would be NaN.
            bent = xp.arcsinh((xp.where(is_hole, 0, part) - self.anchor) / self.knee)
            numbers = _with(numbers, self.squashed, xp.where(is_hole, np.nan, bent))
        return numbers

    def __call__(self, raw: Any, xp: Any = np) -> Any:
        """Returns float32 inputs. With `xp=jax.numpy` it can be traced."""
        numbers = self.tamed(raw[..., self.numbers] if self.levels or len(self.gaussian) else raw, xp)
        scaled, is_hole = (numbers - self.scaling.offset) / self.scaling.scale, xp.isnan(numbers)
        scaled = (scaled.clip(-_FARTHEST, _FARTHEST) if len(self.reach) else scaled).astype(np.float32)
        if self.scaling.clip or self.threshold is not None:
            bounded = self.scaling.bound(scaled)
            scaled = xp.where(is_hole | (np.arange(len(self.numbers)) >= self.num_bounded), scaled, bounded)
        parts = [xp.where(is_hole, self.fill.astype(np.float32), scaled) if len(self.fill) else scaled]
        for column, levels in self.levels.items():
            cell = raw[..., column, None]
            group = (cell == np.arange(len(levels))).astype(np.float32)
            parts.append(xp.where(cell >= 0, group, np.float32(np.nan)) if self.takes_unknown else group)
        if len(self.flagged):
            parts.append(xp.isnan(_with(raw, self.numbers, numbers)[..., self.flagged]).astype(np.float32))
        return xp.concatenate(parts, -1) if len(parts) > 1 else parts[0]

    def decode(self, inputs: Any) -> np.ndarray:
        """Returns table values for inputs. A category takes its likeliest level."""
        inputs, start = np.asarray(inputs, np.float64), len(self.numbers)
        numbers = inputs[..., :start] * self.scaling.scale + self.scaling.offset
        numbers[..., self.squashed] = np.sinh(numbers[..., self.squashed].clip(-200, 200)) * self.knee + self.anchor
        raw = np.empty((*inputs.shape[:-1], self.num_columns))
        raw[..., self.numbers] = numbers
        for column, levels in self.levels.items():
            raw[..., column] = inputs[..., start : start + len(levels)].argmax(-1)
            start += len(levels)
        return raw

    def log_jacobian(self, raw: np.ndarray) -> np.ndarray:
        """Returns what turns the log-density of each row's Gaussian inputs into that of its known values."""
        numbers = raw[:, self.numbers].astype(np.float64)
        slopes = np.zeros_like(numbers) - np.log(self.scaling.scale)
        slopes[:, self.squashed] -= np.log(np.hypot(numbers[:, self.squashed] - self.anchor, self.knee))
        return np.where(np.isnan(self.tamed(numbers)), 0, slopes)[:, self.num_bounded :].sum(1)

    def to_json(self) -> dict[str, Any]:
        scaling = self.scaling
        return {
            "offset": np.asarray(scaling.offset, np.float64).tolist(),
            "scale": np.asarray(scaling.scale, np.float64).tolist(),
            "clip": bool(scaling.clip),
            "threshold": None if scaling.threshold is None else float(scaling.threshold),
            "levels": [[column, list(levels)] for column, levels in self.levels.items()],
            "takes_unknown": self.takes_unknown,
        } | {name: getattr(self, name).tolist() for name in (*_INDICES, *_VALUES)}

    @classmethod
    def from_json(cls, saved: dict[str, Any], num_columns: int) -> "Encoder":
        """Raises a built-in error if `saved` is not sound. Version 1 has the first four entries only."""
        threshold = None if saved["threshold"] is None else float(saved["threshold"])
        scaling = Scaling(np.float64(saved["offset"]), np.float64(saved["scale"]), bool(saved["clip"]), threshold)
        arrays = {
            name: np.array(saved.get(name, ()), int if name in _INDICES else float) for name in (*_INDICES, *_VALUES)
        }
        levels = {int(column): tuple(map(str, names)) for column, names in saved.get("levels", ())}
        self = cls(num_columns, scaling, levels, bool(saved.get("takes_unknown", True)), **arrays)
        count = len(self.numbers)
        is_sound = (
            all(array.ndim == 1 for array in arrays.values())
            and all(np.isfinite(x).all() for x in (scaling.offset, scaling.scale, threshold or 0, *arrays.values()))
            and all(np.all(x > 0) for x in (scaling.scale, self.knee, self.reach))
            and {np.shape(scaling.offset), np.shape(scaling.scale)} <= {(), (count,)}
            and len(self.squashed) == len(self.anchor) == len(self.knee)
            and {len(self.fill), len(self.middle)} <= {0, count}
            and count + len(levels) == num_columns
            and all(levels.values())
            and np.isfinite(self(np.zeros((1, num_columns)))).shape == (1, self.num_inputs)
        )
        if not is_sound:
            raise ValueError("scaling")
        return self


def _with(array: Any, columns: np.ndarray, values: Any) -> Any:
    """Returns a copy, in floats, with these columns replaced."""
    if hasattr(array, "at"):
        return array.astype(values.dtype).at[..., columns].set(values)
    array = np.array(array, np.float64)
    array[..., columns] = values
    return array
