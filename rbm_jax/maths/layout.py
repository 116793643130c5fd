"""What a model needs of its inputs, and how an RBM's are arranged."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Layout:
    """An RBM's inputs: the Bernoulli columns, the Gaussian ones, then a one-hot group for each of `levels`.

    An unknown cell is NaN, in all of its group. `holes` says whether the training or test rows have any.
    """

    bernoulli: int = 0
    gaussian: int = 0
    levels: tuple[int, ...] = ()
    holes: bool = False

    @property
    def size(self) -> int:
        return self.bernoulli + self.gaussian + sum(self.levels)

    @property
    def is_bernoulli(self) -> bool:
        return self.bernoulli == self.size

    @property
    def gaussians(self) -> slice:
        return slice(self.bernoulli, self.bernoulli + self.gaussian)

    @property
    def starts(self) -> np.ndarray:
        """The first input of each column."""
        sizes = (1,) * (self.bernoulli + self.gaussian) + self.levels
        return np.cumsum(sizes) - sizes


@dataclasses.dataclass(frozen=True)
class Needs:
    """What a run needs of its data.

    Attributes:
      units: the kind of visible unit, or None for a model that takes any finite numbers.
      likelihood: whether Bernoulli inputs must be 0 or 1. None means that they must if there are no labels.
    """

    units: str | None = None
    likelihood: bool | None = False
