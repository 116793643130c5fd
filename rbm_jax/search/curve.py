"""Score against width, and the paper's trade-off measure M."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from rbm_jax.search.scoring import Point
from rbm_jax.training.candidates import Learnt


@dataclasses.dataclass(frozen=True, eq=False)
class Rung:
    """One width.

    Attributes:
      points: indexed by split, then by seed.
      learnt: the first split's first seed.
      setting: its "learning_rate" and "weight_decay", in a run that varies them.
      guide: like `examples` and in their units, but with less noise, if the search has such a thing.
    """

    points: list[list[Point]]
    learnt: Learnt
    setting: dict[str, float] = dataclasses.field(default_factory=dict)
    guide: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.points[0][0]["width"]

    @property
    def num_params(self) -> int:
        return self.points[0][0]["num_params"]

    @functools.cached_property
    def examples(self) -> np.ndarray:
        """Returns (seeds, held-out rows of all splits)."""
        return np.hstack([[point["examples"] for point in split] for split in self.points], dtype=np.float64)

    @property
    def steady(self) -> np.ndarray:
        return self.examples if self.guide is None else self.guide

    @property
    def score(self) -> float:
        return float(self.examples.mean())


def standard_error(examples: np.ndarray) -> float:
    """Returns that of the mean of (seeds, rows), from the draw of rows and the spread over seeds."""
    means = examples.mean(0), examples.mean(1)
    return float(np.sqrt(sum(mean.var(ddof=1) / len(mean) for mean in means if len(mean) > 1)))


def trade_off(scores: Sequence[float], num_params: Sequence[int], chance: float | None) -> list[float | None]:
    """Returns M = ΔA / ΔN_P at each point. The first is measured from `chance` with no parameters."""
    measures = (np.diff([chance or 0.0, *scores]) / np.diff([0, *num_params])).tolist()
    return measures if chance is not None else [None, *measures[1:]]


def paper_rule_fires(measure: float | None, threshold: float) -> bool:
    """Algorithm 1 stops at a gain that is positive, but too small for its parameters."""
    return measure is not None and 0 < measure < threshold
