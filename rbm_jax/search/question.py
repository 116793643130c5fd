"""What a width search is asked, and how a curve answers it."""

import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np

from rbm_jax.maths.scores import Score
from rbm_jax.search import plateau
from rbm_jax.search.curve import Rung, standard_error
from rbm_jax.training.splits import Split

_FALSE_ALARMS = 0.02  # How often a curve of labels that are noise may pass for informative.


@dataclasses.dataclass(frozen=True)
class Question:
    """The smallest width within a tolerance of the plateau or, with a `target`, the smallest that reaches that.

    Attributes:
      narrows: whether the score may narrow the tolerance, which it does to its own default in the tuned search.
      trivial: the held-out rows' scores under the prediction that ignores the inputs, if the score has one.
      groups: rows of one group, such as copies, are one piece of evidence.
    """

    score: Score
    tolerance: float
    target: float | None = None
    narrows: bool = False
    trivial: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def on(
        cls, splits: Sequence[Split], score: Score, tolerance: float, target: float | None = None, narrows: bool = False
    ) -> "Question":
        trivial = np.hstack([score.trivial(split.train, split.held_out) for split in splits])
        groups = [split.held_out.groups for split in splits if split.held_out.groups is not None]
        return cls(score, tolerance, target, narrows, trivial, np.hstack(groups) if groups else None)

    def tolerance_for(self, rungs: Sequence[Rung]) -> float:
        if not self.narrows or self.trivial is None:
            return self.tolerance
        return self.score.tolerance_at(self.tolerance, max(rung.score for rung in rungs), float(self.trivial.mean()))

    def noise(self, one: np.ndarray, other: np.ndarray) -> float:
        """Returns the standard error of the difference of two models' scores, each (seeds, rows)."""
        return max(self.score.least_noise(one.shape[1]), standard_error(one - other))

    def judge(self, rungs: Sequence[Rung], answer: int | None = None) -> plateau.Verdict:
        """Judges rungs of rising width. `answer` overrides the rule's."""
        widths, examples = [rung.width for rung in rungs], [rung.steady for rung in rungs]
        least_noise = self.score.least_noise(examples[0].shape[1])
        scores, answer = [rung.score for rung in rungs], answer or self.reaching(rungs)
        return plateau.judge(widths, examples, self.tolerance_for(rungs), least_noise, answer, scores)

    def clearly_fails(self, rung: Rung, rungs: Sequence[Rung]) -> bool:
        """Whether a rung falls short by more than bad luck would explain, so that narrower ones will too."""
        verdict = self.judge(rungs)
        needed = self.target if self.reaching(rungs) else None
        needed = verdict.plateau - self.tolerance_for(rungs) if needed is None else needed
        answer = next(one for one in rungs if one.width == verdict.width)
        return rung.score + 2 * self.noise(rung.steady, answer.steady) < needed

    def reaching(self, rungs: Sequence[Rung]) -> int | None:
        """Returns the smallest width that reaches the target."""
        return next((rung.width for rung in rungs if self.target is not None and rung.score >= self.target), None)

    def is_informative(self, rungs: Sequence[Rung]) -> bool:
        """Whether some width beats the trivial prediction by more than the noise, allowing for how many were tried."""
        if self.trivial is None:
            return True
        gaps = max(rungs, key=lambda rung: rung.score).examples.mean(0) - self.trivial
        group = np.arange(len(gaps)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]
        error = np.linalg.norm(np.bincount(group, gaps - gaps.mean())) / len(gaps)
        errors = statistics.NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(rungs))
        return bool(gaps.mean() > max(errors * error, self.score.least_noise(group.max() + 1), 1e-9))
