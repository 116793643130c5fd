"""The tuned search: grows until neither width nor training adds anything, then prunes back to the answer."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rbm_jax.search import memory
from rbm_jax.search.curve import Rung
from rbm_jax.search.question import Question
from rbm_jax.search.tuning import Setting, Trial, Tuner, best_of

_FIRST_WIDTH = 32
_OPENING = list(itertools.product((0, 1, -1), (0, -2, 2)))
_OPENING_EFFORT = 0.5
_NEIGHBOURS = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
_MOST_MOVES = 3
_MOST_EFFORT = 8
# A narrow or short training can miss a structure such as parity altogether, so nothing is ruled out before these.
_PERSIST_TO_WIDTH, _PERSIST_TO_EFFORT = 128, 4
_PERSISTENT = [(0, 0), (1, -2), (0, -4)]


class Finish(NamedTuple):
    """How to train the answer on all rows. A model at `gentle_rate` times its rate wins if it fits `margin` better.

    With `settling_rate`, the winner trains on at that share of the recipe's rate.
    """

    least_effort: float
    gentle_rate: float | None
    margin: float
    settling_rate: float | None = None


class TunedSearch:
    """`lengthens` is False if the user set the length of a training."""

    def __init__(self, tuner: Tuner, question: Question, max_width: int, lengthens: bool) -> None:
        self._tuner, self._question, self._max_width, self._lengthens = tuner, question, max_width, lengthens
        self._trials: dict[int, list[Trial]] = collections.defaultdict(list)
        self._rungs: dict[int, Rung] = {}
        self._heading = [1, 1]  # Where the next challengers lie: up or down, for the rate and for the decay.
        #: Whether more width, and more training, stopped helping within their budgets. None is not tried.
        self.levelled = False
        self.converged: bool | None = None

    @property
    def rungs(self) -> list[Rung]:
        return [self._rungs[width] for width in sorted(self._rungs)]

    def best(self, width: int) -> Trial:
        return best_of(self._trials[width])

    def run(self) -> int:
        """Returns the answer's width."""
        tuner = self._tuner
        memory.check_fits(
            tuner.scorer, tuner.splits[0], tuner.trainer.runtime.memory, self._max_width, len(tuner.seeds)
        )
        top = self._climb(self._open(min(_FIRST_WIDTH, self._max_width)))
        answer = self._descend(top.effort) if self._is_informative() else self.rungs[0].width
        # A climb that ran into the limit has levelled off after all, if a pruned model then did better still.
        best = max(self.rungs, key=lambda rung: rung.steady.mean())
        self.levelled |= _FIRST_WIDTH <= best.width < self._max_width
        return answer

    def finish(self) -> Finish:
        """A restart at the full rate can throw away a rare solution, as parity's is."""
        return Finish(0, 0.1 if self._tuner.trainer.model.supervised else None, self._question.tolerance)

    def holds_at(self, answer: Trial, width: int) -> bool:
        """Puts a narrower width on the curve. A unit that seems idle may still serve as a feature for k-NN."""
        self.go_on(answer, width, answer.effort)
        return self._tuner.trainer.model.supervised or not self._question.clearly_fails(self._rungs[width], self.rungs)

    def _is_informative(self) -> bool:
        return self._question.is_informative(self.rungs)

    def _round(self, width: int, settings: Sequence[Setting], effort: float, parent: Trial | None) -> list[Trial]:
        trials = self._tuner.round(width, settings, effort, parent)
        self._trials[width] += trials
        self._rungs[width] = self._tuner.rung(self._trials[width])
        return trials

    def _gain_that_matters(self) -> float:
        return self._question.tolerance_for(self.rungs) / 2

    def _gains(self, new: Trial, old: Trial) -> bool:
        return (new.guide - old.guide).mean() > max(
            self._gain_that_matters(), self._question.noise(new.guide, old.guide)
        )

    def _open(self, width: int) -> Trial:
        """Drops most of a coarse grid after a short training, then walks on from its best while that pays."""
        grid = self._tuner.near(Setting(), _OPENING)
        centre = self._tuner.round(width, grid, _OPENING_EFFORT, None)[0].setting if len(grid) > 1 else grid[0]
        for _ in range(_MOST_MOVES):
            tried = {trial.setting: trial for trial in self._trials[width]}
            if untried := [one for one in self._tuner.near(centre, _NEIGHBOURS) if one not in tried]:
                tried |= {trial.setting: trial for trial in self._round(width, untried, 1, None)}
            best = self.best(width)
            if not self._is_informative() or (centre in tried and not self._gains(best, tried[centre])):
                break
            centre = best.setting
        return best

    def go_on(self, parent: Trial, width: int, effort: float) -> Trial:
        """Trains on from `parent` with its own setting, and with another rate and another decay to challenge it.

        A wider model starts afresh. Added to one that already fits its rows, new units would find no work, and decay.
        """
        start = parent if width <= parent.width else None
        if not self._is_informative():
            return self._round(width, self._tuner.near(Setting(), _PERSISTENT), effort, start)[0]
        own = parent.setting if start else best_of([one for one in self._trials[parent.width] if one.fresh]).setting
        rate, decay = self._heading
        if start and start.fresh and own.rate > 0:
            # A rate that is best from scratch makes a trained model forget too much.
            moves = [[(-2, 0)], [(-2, decay), (-2, -decay)]]
        else:
            moves = [[(rate, 0), (-rate, 0)], [(0, decay), (0, -decay)]]
        challengers = [one for ways in moves for one in self._tuner.near(own, ways)[:1]]
        best = self._round(width, list(dict.fromkeys([own, *challengers])), effort, start)[0]
        # A challenger that won goes on in its direction, and one that lost turns round.
        steps = zip(best.setting, own, self._heading, strict=True)
        self._heading = [(new > old) - (new < old) or -heading for new, old, heading in steps]
        return best

    def _climb(self, top: Trial) -> Trial:
        """Doubles the width while that pays, then the length of training, until neither does."""
        while self._question.reaching(self.rungs) is None:
            lost = not self._is_informative()
            if not lost and top.score + self._gain_that_matters() >= self._question.score.best:
                self.levelled = self.converged = True
            if top.width < self._max_width and not self.levelled:
                wider = self.go_on(top, min(2 * top.width, self._max_width), top.effort)
                persists = not self._is_informative() and wider.width < _PERSIST_TO_WIDTH
                self.levelled = not (self._gains(wider, top) or persists)
                top = wider if lost or not self.levelled else top
            elif not self._lengthens or self.converged or top.effort >= _MOST_EFFORT:
                break
            else:
                longer = self.go_on(top, top.width, 2 * top.effort)
                persists = not self._is_informative() and longer.effort < _PERSIST_TO_EFFORT
                self.converged = not (self._gains(longer, top) or persists)
                # Better trained, a wider model may pull ahead after all.
                self.levelled &= not self._gains(longer, self._widest_or(top))
                top = top if self.converged else longer
        return top

    def _widest_or(self, top: Trial) -> Trial:
        return max(top, self.best(max(self._rungs)), key=lambda trial: trial.guide.mean())

    def _descend(self, effort: float) -> int:
        """Halves the best width until that clearly costs too much, then bisects below the smallest that passed."""
        width = self._question.reaching(self.rungs) or max(self.rungs, key=lambda rung: rung.steady.mean()).width
        pruned_from, retried = {width: width}, set()

        def prune(wide: int, narrow: int, effort: float) -> int:
            pruned_from[narrow] = wide
            return self.go_on(self.best(wide), narrow, effort).width

        while width > 1 and not self._question.clearly_fails(self._rungs[width], self.rungs):
            width = prune(width, (width + 1) // 2, effort)
        while True:
            width = self._question.judge(self.rungs).width
            failed = max((one for one in pruned_from if one < width), default=0)
            if failed and failed not in retried and self._may_catch_up(failed, width, pruned_from[failed]):
                retried.add(prune(width, failed, min(2 * effort, _MOST_EFFORT) if self._lengthens else effort))
            elif width - failed == 1 or (failed and not self._can_tell(width, failed)):
                return width
            else:
                prune(width, (width + failed + 1) // 2, effort)

    def _may_catch_up(self, failed: int, passed: int, pruned_from: int) -> bool:
        """A narrow network needs longer than a wide one to fit the labels, and a deep cut can leave it a poor start."""
        is_near_miss = self._lengthens and not self._question.clearly_fails(self._rungs[failed], self.rungs)
        was_cut_deep = pruned_from - failed >= (2 if passed - failed == 1 else 4) * (passed - failed)
        return self._tuner.trainer.model.supervised and (is_near_miss or was_cut_deep)

    def _can_tell(self, width: int, failed: int) -> bool:
        """Whether the widths in between could be told from both ends."""
        high, low = self._rungs[width].steady, self._rungs[failed].steady
        least = 2 * self._question.noise(high, low) + self._gain_that_matters()
        return 4 * failed < 3 * width or (high - low).mean() > least
