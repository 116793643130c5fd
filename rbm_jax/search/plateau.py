"""Finds where a noisy curve levels off, by paired comparisons on the same examples."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from rbm_jax.search.curve import standard_error

# A few units often all score at chance, which is not a plateau.
_LEAST_WIDTH_TO_STOP = 16


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What a curve shows.

    Attributes:
      width: the smallest that is within the tolerance of the plateau, allowing for noise.
      alike: the run of widths around it that differ from it by less than two standard errors.
      noise: the standard error of a comparison with it.
    """

    width: int
    plateau: float
    alike: tuple[int, int]
    noise: float
    levelled: bool


def judge(
    widths: Sequence[int],
    examples: Sequence[np.ndarray],
    tolerance: float,
    least_noise: float,
    answer: int | None = None,
    reported: Sequence[float] | None = None,
) -> Verdict:
    """Judges rising `widths`, each with scores of shape (seeds, rows) on the same rows. `answer` sets the width.

    If `examples` are only a guide to the score, `reported` has the score itself. It gives the plateau's height,
    and the answer must be within the tolerance by it too.
    """
    scores = np.array([one.mean() for one in examples])

    def noise(one: np.ndarray, other: np.ndarray) -> float:
        return max(least_noise, standard_error(one - other))

    # The best score is partly luck, so the plateau is the mean of the wider ones that tie with it.
    best = int(scores.argmax())
    # Narrower ties are left out: on a slow rise they would drag the plateau down.
    tied = [n for n in range(best, len(widths)) if scores[best] - scores[n] <= noise(examples[best], examples[n])]
    top, shown = np.mean([examples[n] for n in tied], axis=0), scores if reported is None else np.array(reported)
    plateau = float(shown[tied].mean())
    chosen = next(
        number
        for number, one in enumerate(examples)
        if number == best
        or max(top.mean() - scores[number] + min(noise(top, one), 0.6 * tolerance), plateau - shown[number])
        <= tolerance
    )
    chosen = chosen if answer is None else widths.index(answer)

    def is_alike(number: int) -> bool:
        return abs(scores[number] - scores[chosen]) <= 2 * noise(examples[number], examples[chosen])

    low = high = chosen
    while low > 0 and is_alike(low - 1):
        low -= 1
    while high + 1 < len(widths) and is_alike(high + 1):
        high += 1
    others = [noise(one, examples[chosen]) for number, one in enumerate(examples) if abs(number - chosen) == 1]

    def gained_nothing(span: int) -> tuple[bool, float]:
        """Compares the best of the last `span`-fold range of widths with the best before it."""
        count = sum(width * span <= widths[-1] for width in widths)
        if count == 0:
            return False, np.inf
        before, after = int(scores[:count].argmax()), count + int(scores[count:].argmax())
        error = noise(examples[after], examples[before])
        return bool(scores[after] - scores[before] <= max(0.7 * tolerance, error)), error

    flat, error = gained_nothing(2)
    # Where noise could hide a gain that matters, the curve must stay flat for twice as long.
    levelled = flat and widths[-1] >= _LEAST_WIDTH_TO_STOP and (error <= tolerance or gained_nothing(4)[0])
    typical_noise = min(others, default=standard_error(examples[chosen]))
    return Verdict(widths[chosen], plateau, (widths[low], widths[high]), typical_noise, levelled)
