"""Scores an RBM's likelihood during a search, with no more annealing than the comparison needs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.scores import in_own_units
from rbm_jax.models import density
from rbm_jax.search.scoring import Point, Scorer
from rbm_jax.search.tuning import Setting, Trial, Tuner
from rbm_jax.training import devices
from rbm_jax.training.candidates import Candidate, Learnt
from rbm_jax.training.planner import step_cost
from rbm_jax.training.splits import Split
from rbm_jax.training.streams import SCORING, stream_key

_FIRST_STEPS = 250
_LONGER = 4

Anchor = tuple[Learnt, density.LogZ]


def _highest(found: density.LogZ) -> float:
    """Annealing that misses a mode flatters a model, so a search believes the higher log Z."""
    return max(found["log_z"], found.get("reverse_log_z", -np.inf))


@dataclasses.dataclass(frozen=True)
class AnnealingScorer(Scorer):
    """Anneals every model briefly. Only those that could be the best of their round are annealed for longer.

    Attributes:
      precision: the doubt about log Z, in nats, that can change no decision.
      anchors: by split and seed, a model that the candidates went on from. The path from it is short.
    """

    precision: float = density.PRECISION
    most_steps: int = 4000
    anchors: dict[tuple[Split, int], Anchor] = dataclasses.field(default_factory=dict)

    def points(self, trained: Sequence[tuple[Candidate, Learnt]], split: Split) -> list[Point]:
        key, data = stream_key(0, SCORING), density.typical_rows(split.train)
        models: list[RBMParams] = [self.model.export(learnt.params, split.data) for _, learnt in trained]
        seeds, steps = [candidate.seed for candidate, _ in trained], min(_FIRST_STEPS, self.most_steps)

        def spread(work: Any, numbers: Sequence[int]) -> list[Any]:
            return devices.spread(lambda n, _: work(n), numbers, [step_cost(trained[n][1].width) for n in numbers])

        def first(n: int) -> tuple[np.ndarray, density.LogZ]:
            parts = [density.log_weights(models[n], key, chunk.inputs()) for chunk in split.held_out.chunks()]
            found = density.exact_log_z(models[n]) or density.annealed_log_z(models[n], key, data, steps)
            return in_own_units(np.concatenate(parts), split.held_out), found

        def again(n: int) -> density.LogZ:
            if (anchor := self.anchors.get((split, seeds[n]))) and anchor[0].width <= trained[n][1].width:
                start = self.model.export(anchor[0].params, split.data)
                bridged = density.bridged_log_z(start, anchor[1], models[n], key, data, _FIRST_STEPS)
                if density.doubt(bridged) <= self.precision:
                    return bridged
            return density.annealed_log_z(models[n], key, data, steps)

        examples, log_z = map(list, zip(*spread(first, range(len(models))), strict=True))
        while steps < self.most_steps:
            scores = [one.mean() - _highest(found) for one, found in zip(examples, log_z, strict=True)]
            doubts = list(map(density.doubt, log_z))
            best = {seed: max(s for s, own in zip(scores, seeds, strict=True) if own == seed) for seed in seeds}
            open_ = [n for n, doubt in enumerate(doubts) if doubt > self.precision]
            if not (open_ := [n for n in open_ if scores[n] + 2 * doubts[n] >= best[seeds[n]]]):
                break
            steps = min(_LONGER * steps, self.most_steps)
            for n, found in zip(open_, spread(again, open_), strict=True):
                log_z[n] = found
        return [
            {"width": learnt.width, "seed": candidate.seed, "num_params": self.model.num_params(params)}
            | {"examples": one - _highest(found), "likelihood": found, "doubt": density.doubt(found)}
            for (candidate, learnt), params, one, found in zip(trained, models, examples, log_z, strict=True)
        ]


@dataclasses.dataclass(frozen=True)
class AnnealingTuner(Tuner):
    """Tells its scorer what each round went on from."""

    def round(self, width: int, settings: Sequence[Setting], effort: float, parent: Trial | None) -> list[Trial]:
        scorer = self.scorer
        if parent and isinstance(scorer, AnnealingScorer):
            anchors = {
                (split, point["seed"]): (learnt, point["likelihood"])
                for split, *by_seed in zip(self.splits, parent.learnt, parent.points, strict=True)
                for learnt, point in zip(*by_seed, strict=True)
            }
            scorer = dataclasses.replace(scorer, anchors=anchors)
        return Tuner.round(dataclasses.replace(self, scorer=scorer), width, settings, effort, parent)
