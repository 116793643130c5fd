"""Scores trained models on held-out rows: by their own outputs, or by k-NN on their features."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import PyTree

from rbm_jax.maths.knn import knn_predict, knn_probabilities
from rbm_jax.maths.rows import Rows
from rbm_jax.maths.scores import Score
from rbm_jax.training import devices
from rbm_jax.training.candidates import Candidate, Learnt
from rbm_jax.training.feed import Feed
from rbm_jax.training.planner import step_cost
from rbm_jax.training.protocol import Method, Model
from rbm_jax.training.shapes import for_scoring
from rbm_jax.training.splits import Split
from rbm_jax.training.streams import SCORING, stream_key

_TRAINING_ROWS_SCORED = 10_000

#: One model's "width", "seed", "num_params" and per-example "examples", and any of "train_score",
#: "likelihood" and "history". A plain dict, so that the journal can hold it.
Point = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Scorer:
    model: Model
    score: Score
    feed: Feed
    neighbours: int
    max_references: int

    def by_neighbours(self, encode: Callable[[Rows], np.ndarray], split: Split, rows: Rows) -> np.ndarray:
        """Returns what k-NN on the training rows' features predicts for `rows`."""
        known = split.train.at_most(self.max_references)
        search = encode(known), known.targets, encode(rows), self.neighbours
        if self.score.probabilistic and known.has_classes:
            return knn_probabilities(*search, split.data.num_outputs)
        return knn_predict(*search)

    def probe(self, learnt: Learnt, split: Split, device: Any = None) -> "_Probe":
        return _Probe(self, self.model.export(learnt.params, split.data), learnt.width, split, device)

    def evaluate(self, learnt: Learnt, split: Split, device: Any = None) -> dict[str, Any]:
        probe = self.probe(learnt, split, device)
        found = self.score.measure(probe, split.held_out)
        if self.model.supervised and self.score.needs:
            on_training_rows = self.score.measure(probe, split.train.at_most(_TRAINING_ROWS_SCORED))
            found["train_score"] = float(on_training_rows["examples"].mean())
        return found | {"num_params": self.model.num_params(probe.params)}

    def points(self, trained: Sequence[tuple[Candidate, Learnt]], split: Split) -> list[Point]:
        def point(pair: tuple[Candidate, Learnt], device: Any) -> Point:
            candidate, learnt = pair
            history = {"history": list(learnt.history)} if learnt.history else {}
            return {"width": learnt.width, "seed": candidate.seed} | self.evaluate(learnt, split, device) | history

        return devices.spread(point, trained, [step_cost(learnt.width) for _, learnt in trained])


@dataclasses.dataclass(frozen=True, eq=False)
class _Probe:
    """Answers a score's questions about one model, given its exported parameters."""

    scorer: Scorer
    params: PyTree
    width: int
    split: Split
    device: Any

    @functools.cached_property
    def _padded(self) -> PyTree:
        return for_scoring(self.scorer.model, self.split.data, self.params, self.width)

    def _map(self, method: str, params: PyTree, rows: Rows) -> np.ndarray:
        return self.scorer.feed.map(Method(self.scorer.model, method), params, rows, self.device)

    @functools.cached_property
    def _readout(self) -> PyTree:
        return self.scorer.model.readout(self._padded)

    def features(self, rows: Rows) -> np.ndarray:
        used = slice(self.width if self.scorer.model.inert_padding else None)
        return self._map("outputs", self._readout, rows)[:, used]

    def outputs(self, rows: Rows) -> np.ndarray:
        if self.scorer.model.supervised:
            return self._map("outputs", self._readout, rows)
        return self.scorer.by_neighbours(self.features, self.split, rows)

    def log_likelihood(self, rows: Rows) -> tuple[np.ndarray, dict[str, Any]]:
        return self.scorer.model.log_likelihood(self.params, rows.inputs(), self.split.train, stream_key(0, SCORING))

    def reconstruction_error(self, rows: Rows) -> np.ndarray:
        return self._map("reconstruction_error", self._padded, rows)
