"""The tuned search for a density model, whose training is dear: it tries fewer settings, and fewer widths."""

import math

import numpy as np

from rbm_jax.search.tuned import Finish, TunedSearch
from rbm_jax.search.tuning import Setting, Trial, Tuner

_MOST_MOVES = 4
_MOST_EFFORT, _FEW_INPUTS = 4, 256  # With more inputs, half of that effort.
_NEAR_ENOUGH = 0.8  # Bisection stops once a width this share of the answer has failed.
# In steps. A lower rate always wins a round by polishing, and then cannot repair a pruned model.
_LOWEST_RATE = -2
_DECAYS = [(0, 0), (0, 1), (0, -1)]


def walk_decay(tuner: Tuner, width: int, effort: float) -> list[Trial]:
    """Trains from scratch at the recipe's decay and on both sides of it, and goes on while the best is at an end."""
    trials: list[Trial] = []
    centre = Setting()
    for _ in range(_MOST_MOVES):
        tried = {trial.setting for trial in trials}
        if not (untried := [one for one in tuner.near(centre, _DECAYS) if one not in tried]):
            break
        trials += tuner.round(width, untried, effort, None)
        centre = max(trials, key=lambda trial: trial.score).setting
    return sorted(trials, key=lambda trial: -trial.score)


class LikelihoodSearch(TunedSearch):
    _turns = 0

    def finish(self) -> Finish:
        """A high rate can leave the modes' shares wrong, and only a tiny one lets the chains keep up with the model."""
        return Finish(least_effort=6, gentle_rate=0.4, margin=0, settling_rate=0.007)

    def _open(self, width: int) -> Trial:
        """Settles the length of training while the model is narrow, so that more of it cannot pass for width."""
        self._trials[width] += walk_decay(self._tuner, width, 1)
        self._rungs[width] = self._tuner.rung(self._trials[width])
        top, inputs = self.best(width), self._tuner.splits[0].data.num_features
        while self._lengthens and top.effort < _MOST_EFFORT // (1 if inputs <= _FEW_INPUTS else 2):
            longer = self.go_on(top, width, 2 * top.effort)
            self.converged = not self._gains(longer, top)
            if self.converged:
                break
            top = longer
        self._lengthens = False
        return top

    def _gain_that_matters(self) -> float:
        """A wider model has also trained for longer, so a small gain says nothing for the next doubling."""
        return self._question.tolerance_for(self.rungs)

    def _gains(self, new: Trial, old: Trial) -> bool:
        doubts = (np.mean([point["doubt"] for split in one.points for point in split]) for one in (new, old))
        return super()._gains(new, old) and new.score - old.score > math.hypot(*doubts)

    def go_on(self, parent: Trial, width: int, effort: float) -> Trial:
        """Trains on from `parent` with its own setting and one challenger. The rate and the decay take turns."""
        # The first challenge is a lower rate: a model that goes on from another has less far to move.
        heading = -self._heading[0], self._heading[1]
        moves = [[(sign * heading[0], 0) for sign in (1, -1)], [(0, sign * heading[1]) for sign in (1, -1)]]
        near = self._tuner.near(parent.setting, [(0, 0), *moves[self._turns % 2], *moves[1 - self._turns % 2]])
        near = [one for one in near if one.rate >= _LOWEST_RATE]
        best = self._round(width, near[:2], effort, parent)[0]
        if best.setting == parent.setting:
            self._heading[self._turns % 2] *= -1
        self._turns += 1
        return best

    def _can_tell(self, width: int, failed: int) -> bool:
        return failed < _NEAR_ENOUGH * width and (4 * failed <= 3 * width or super()._can_tell(width, failed))
