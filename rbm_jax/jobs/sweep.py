"""`sweep`: many widths, seeds, rates and decays from scratch."""

import itertools
from collections.abc import Sequence
from typing import Any

from rbm_jax.data.dataset import Dataset
from rbm_jax.jobs import curves, parts
from rbm_jax.jobs.config import Config
from rbm_jax.jobs.final import Final
from rbm_jax.jobs.record import Findings, report_rows
from rbm_jax.search.sweep import stacked_widths, sweep
from rbm_jax.training.candidates import Candidate
from rbm_jax.training.runtime import Runtime


def run(config: Config, datasets: Sequence[Dataset], runtime: Runtime) -> Findings:
    plan, splits = config.plan, parts.search_splits(config, datasets, runtime)
    trainer, scorer = parts.trainer_and_scorer(config, splits[0], runtime)
    rates, decays = (
        plan.learning_rates or [config.update.learning_rate],
        plan.weight_decays or [config.update.weight_decay],
    )
    settings = list(itertools.product(*(dict.fromkeys(map(float, values)) for values in (rates, decays))))
    grid = itertools.product(sorted(set(map(int, plan.widths))), settings)
    groups = [[Candidate(width, seed, rate, decay) for seed in config.seeds] for width, (rate, decay) in grid]
    trained = sweep("sweep", trainer, scorer, splits, groups, keep_history=config.model.supervised)
    by_setting = [
        same for setting in settings if (same := [r for r in trained if tuple(r.setting.values()) == setting])
    ]
    rows = [row for rungs in by_setting for row in curves.rows_of(config, rungs, splits[0], len(datasets) > 1)]
    # The best of each width comes last, and so stays.
    best = {rung.width: rung for rung in sorted(itertools.chain(*by_setting[::-1]), key=lambda rung: rung.score)}
    rungs = [best[width] for width in sorted(best)]
    selection = curves.plateau_selection(parts.question_for(config, datasets[0], splits), rungs)
    more: dict[str, Any] = {"selection": selection, "stacks": stacked_widths(trainer, scorer, splits[0], groups)}
    if len(settings) > 1:
        entries = [entry for rungs in by_setting for entry in curves.curve_of(config, rungs, splits[0])]
        more["grid"] = sorted(entries, key=lambda entry: entry["width"])
    final = Final.of(best[selection["width"]], splits[0]) if len(splits) == 1 else None
    rows = report_rows(runtime, sorted(rows, key=lambda row: row["width"]))
    return Findings(scorer, splits[0], rungs, rows, final, more)
