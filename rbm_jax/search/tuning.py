"""Trains one width under several learning rates and decays, and says how good the best of them really is."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from rbm_jax.errors import DivergedError
from rbm_jax.search import memory
from rbm_jax.search.baselines import filled_inputs
from rbm_jax.search.curve import Rung
from rbm_jax.search.scoring import Point, Scorer
from rbm_jax.training.candidates import Candidate, Learnt, pruned
from rbm_jax.training.splits import Split
from rbm_jax.training.trainer import Trainer

TUNABLE = ("learning_rate", "weight_decay")
_RATE_STEP, _RATE_RANGE = 2.5, range(-4, 3)
_DECAY_STEP, _DECAY_RANGE = 4.0, range(-5, 6)
_USUAL_DECAY = 1e-5  # Where the steps start from, if the recipe has none.
_PRUNING_ROWS = 4000
_PRUNING_VALUES = 1 << 22
_RESAMPLES = 200


class Setting(NamedTuple):
    """Steps up or down from the recipe's learning rate and weight decay."""

    rate: int = 0
    decay: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """One width and setting, trained `effort` times as long as the recipe says. A `fresh` one had no parent.

    `points` and `learnt` are indexed by split, then by seed. Only the best trial of a round keeps what it learnt.
    """

    name: str
    width: int
    setting: Setting
    effort: float
    fresh: bool
    points: list[list[Point]]
    learnt: list[list[Learnt]]

    @functools.cached_property
    def examples(self) -> np.ndarray:
        return np.hstack([[point["examples"] for point in split] for split in self.points], dtype=np.float64)

    @functools.cached_property
    def guide(self) -> np.ndarray:
        """Returns the score's guide, which has less noise, or else the score itself."""
        by_split = [[point["guide" if "guide" in point else "examples"] for point in split] for split in self.points]
        return np.hstack(by_split, dtype=np.float64)

    @property
    def score(self) -> float:
        return float(self.examples.mean())


def best_of(trials: Sequence[Trial]) -> Trial:
    return max((trial for trial in trials if trial.learnt), key=lambda trial: trial.guide.mean())


@dataclasses.dataclass(frozen=True)
class Tuner:
    """`tuned` names the settings that the user left open."""

    trainer: Trainer
    scorer: Scorer
    splits: Sequence[Split]
    seeds: Sequence[int]
    tuned: Container[str]

    def values(self, setting: Setting) -> dict[str, float]:
        rate, decay = self.trainer.update.learning_rate, self.trainer.update.weight_decay
        steps = rate * _RATE_STEP**setting.rate, (decay or _USUAL_DECAY) * _DECAY_STEP**setting.decay
        triples = zip(TUNABLE, (rate, decay), steps, strict=True)
        return {name: float(f"{step:.2g}") if name in self.tuned else given for name, given, step in triples}

    def near(self, setting: Setting, moves: Sequence[tuple[int, int]]) -> list[Setting]:
        """Returns the distinct settings that these moves reach, within the range and what is tuned."""
        rates, decays = (name in self.tuned for name in TUNABLE)
        moved = (Setting(setting.rate + up * rates, setting.decay + more * decays) for up, more in moves)
        return list(dict.fromkeys(one for one in moved if one.rate in _RATE_RANGE and one.decay in _DECAY_RANGE))

    def parent_for(self, learnt: Learnt, split: Split, width: int) -> Learnt:
        if width >= learnt.width:
            return learnt
        rows = split.train.at_most(max(100, min(_PRUNING_ROWS, _PRUNING_VALUES // split.data.num_features)))
        return pruned(self.trainer.model, split.data, learnt, width, filled_inputs(split, rows))

    def round(self, width: int, settings: Sequence[Setting], effort: float, parent: Trial | None) -> list[Trial]:
        """Returns the trials that did not diverge or collapse, best first. Each starts from `parent`, pruned to fit."""
        lineage = repr((width, list(map(tuple, settings)), float(effort), parent and parent.name))
        name = f"round/{width}/{hashlib.sha256(lineage.encode()).hexdigest()[:12]}"
        journal = self.trainer.runtime.journal
        if (record := journal.records.get(name)) is None:
            record = self._train(name, width, settings, effort, parent)
            journal.write({name: record}, drop=[key for key in journal.records if key.startswith(f"{name}/")])
            journal.tick()
        learnt = [
            [Learnt.from_arrays(self.trainer.model, split.data, width, arrays) for arrays in by_seed]
            for split, by_seed in zip(self.splits, record["arrays"], strict=True)
        ]
        return [
            Trial(name, width, settings[number], effort, not parent, points, [] if place else learnt)
            for place, (number, points) in enumerate(record["ranked"])
        ]

    def _train(self, name: str, width: int, settings: Sequence[Setting], effort: float, parent: Trial | None) -> Any:
        trainer, count = self.trainer.longer(effort), len(self.seeds)
        widths = [width] * len(settings) * count
        trainer.runtime.progress.begin(f"width {width}", sum(trainer.cost(split, widths) for split in self.splits))
        by_split = []
        for number, split in enumerate(self.splits):
            starts = [self.parent_for(one, split, width) for one in parent.learnt[number]] if parent else [None] * count
            candidates = [
                Candidate(width, seed, **self.values(setting), parent=start)
                for setting in settings
                for seed, start in zip(self.seeds, starts, strict=True)
            ]
            learnt: list[Learnt] = []
            for part in memory.in_parts(self.scorer, split, trainer.runtime.memory, candidates):
                learnt += trainer.fit(
                    f"{name}/{number}/{part[0]}",
                    split,
                    [candidates[n] for n in part],
                    shuffle=width,
                    may_diverge="learning_rate" in self.tuned,
                )
            by_split.append(list(zip(candidates, learnt, strict=True)))
        trained = {n: [pairs[n * count : (n + 1) * count] for pairs in by_split] for n in range(len(settings))}
        sound = {n: one for n, one in trained.items() if all(learnt.sound for _, learnt in itertools.chain(*one))}
        if not sound:
            raise DivergedError(f"Training diverged at width {width} at every rate tried. Lower the learning rate.")
        if self.scorer.score.needs and (has_collapsed := getattr(trainer.model, "has_collapsed", None)):
            data = self.splits[0].data
            sound = {n: one for n, one in sound.items() if not has_collapsed(one[0][0][1].params, data)} or sound
        points: dict[int, list[list[Point]]] = {n: [] for n in sound}
        for number, split in enumerate(self.splits):
            scored = self.scorer.points([pair for one in sound.values() for pair in one[number]], split)
            for place, n in enumerate(sound):
                points[n].append(scored[place * count : (place + 1) * count])
        ranked = sorted(
            sound, key=lambda n: -Trial(name, width, settings[n], effort, not parent, points[n], []).guide.mean()
        )
        arrays = [[learnt.arrays() for _, learnt in pairs] for pairs in sound[ranked[0]]]
        return {"ranked": [[n, points[n]] for n in ranked], "arrays": arrays}

    def rung(self, trials: Sequence[Trial]) -> Rung:
        """Returns one width's best trial, with scores that are free of the luck of having been picked."""
        best = best_of(trials)
        guides = np.stack([trial.guide for trial in trials])
        shares = fair_shares(guides.mean(1))
        examples, guide = (np.einsum("sr,skr->kr", shares, x) for x in ([t.examples for t in trials], guides))
        by_split = np.split(examples, np.cumsum([len(split.held_out) for split in self.splits])[:-1], axis=1)
        points = [
            [point | {"examples": row} for point, row in zip(split, rows, strict=True)]
            for split, rows in zip(best.points, by_split, strict=True)
        ]
        steps = self.trainer.longer(best.effort).settings.num_steps(len(self.splits[0].train))
        return Rung(points, best.learnt[0][0], self.values(best.setting) | {"updates": steps}, guide)


def fair_shares(scores: np.ndarray) -> np.ndarray:
    """Takes (settings, rows). Returns how often each setting is picked as the best without seeing each row.

    Bootstrap samples of the rows each pick a setting, which counts for the rows that the sample left out.
    """
    rng, picks, num_rows = np.random.default_rng(0), np.zeros(scores.shape), scores.shape[1]
    for _ in range(_RESAMPLES if len(scores) > 1 else 0):
        counts = np.bincount(rng.integers(num_rows, size=num_rows), minlength=num_rows)
        picks[np.einsum("sr,r->s", scores, counts.astype(float)).argmax()] += counts == 0
    picks[:, ~picks.any(0)] = 1
    return picks / picks.sum(0)
