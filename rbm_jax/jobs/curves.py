"""Turns rungs into the rows, the curve and the selection of results.json."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rbm_jax.jobs.config import Config
from rbm_jax.models.density import is_settled
from rbm_jax.search.curve import Rung, standard_error, trade_off
from rbm_jax.search.question import Question
from rbm_jax.search.scoring import Point
from rbm_jax.training.splits import Split

Entry = dict[str, Any]


def chance(config: Config, split: Split) -> float | None:
    return config.score.chance(split.data.num_outputs if split.data.has_classes else 0)


def rows_of(config: Config, rungs: Sequence[Rung], split: Split, per_fold: bool = False) -> list[Entry]:
    """Returns a row a width and seed. Validation folds are pooled, and test folds have their own rows."""
    folds = [slice(n, n + 1) for n in range(len(rungs[0].points))] if per_fold else [slice(None)]
    rows = []
    for fold in folds:
        for number, seed in enumerate(config.seeds):
            points = [[by_seed[number] for by_seed in rung.points[fold]] for rung in rungs]
            scores = [float(np.hstack([p["examples"] for p in one], dtype=float).mean()) for one in points]
            measures = trade_off(scores, [rung.num_params for rung in rungs], chance(config, split))
            for rung, one, score, measure in zip(rungs, points, scores, measures, strict=True):
                row: Entry = {"width": rung.width, "seed": seed, "num_params": rung.num_params, "score": score}
                row |= {"measure": measure, "split": split.name} | ({"fold": fold.start} if per_fold else {})
                row |= rung.setting | _train_score(one)
                rows.append(row | {name: one[0][name] for name in ("likelihood", "history") if name in one[0]})
    return sorted(rows, key=lambda row: row["width"])


def curve_of(config: Config, rungs: Sequence[Rung], split: Split) -> list[Entry]:
    """Returns an entry a width: the mean over seeds and folds, with its standard error."""
    measures = trade_off([rung.score for rung in rungs], [rung.num_params for rung in rungs], chance(config, split))
    curve = []
    for rung, measure in zip(rungs, measures, strict=True):
        points = [point for by_seed in rung.points for point in by_seed]
        entry = {"width": rung.width, "num_params": rung.num_params, "score": rung.score, "measure": measure}
        if "reverse_log_z" in points[0].get("likelihood", {}):
            entry["settled"] = all(is_settled(point["likelihood"]) for point in points)
        curve.append(entry | {"error": error_of(rung.examples, points)} | rung.setting | _train_score(points))
    return curve


def _train_score(points: Sequence[Point]) -> Entry:
    return {"train_score": float(np.mean([p["train_score"] for p in points]))} if "train_score" in points[0] else {}


def error_of(examples: np.ndarray, points: Sequence[Point]) -> float:
    annealing = np.mean([point.get("doubt", point.get("likelihood", {}).get("error", 0) / 3) for point in points])
    return math.hypot(standard_error(examples), annealing / math.sqrt(len(points)))


def plateau_selection(question: Question, rungs: Sequence[Rung], width: int | None = None) -> Entry:
    """`width` overrides the rule's answer."""
    verdict, tolerance = question.judge(rungs, width), question.tolerance_for(rungs)
    selection = {
        "rule": "plateau",
        "width": verdict.width,
        "stopped": verdict.levelled,
        "tolerance": tolerance,
        "plateau": verdict.plateau,
        "alike_widths": list(verdict.alike),
        "noise": verdict.noise,
        "too_noisy": verdict.noise > question.tolerance,
        "informative": question.is_informative(rungs),
        "trivial": None if question.trivial is None else float(question.trivial.mean()),
    }
    if question.target is not None:
        selection |= {"target_score": question.target, "reached": question.reaching(rungs) is not None}
    return selection
