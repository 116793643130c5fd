"""The scores against scikit-learn's, and their error bars against repeated experiments."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from rbm_jax.maths.rows import Rows
from rbm_jax.maths.scores import SCORES
from rbm_jax.search.curve import standard_error
from rbm_jax.search.tuning import fair_shares


def one_against_rest(labels, probs, sample_weight):
    return metrics.roc_auc_score(np.eye(3)[labels], probs, sample_weight=sample_weight)


THEIRS = {
    "accuracy": lambda y, p, **w: metrics.accuracy_score(y, p.argmax(1), **w),
    "balanced_accuracy": lambda y, p, **w: metrics.balanced_accuracy_score(y, p.argmax(1), **w),
    "roc_auc": one_against_rest,
    "neg_log_loss": lambda y, p, **w: -metrics.log_loss(y, p, **w),
    "r2": metrics.r2_score,
}


def draw(name, rng, count=200):
    """Returns targets, and outputs that say something about them. Rounding makes ties."""
    labels = rng.choice(3, count, p=[0.6, 0.3, 0.1]).astype(np.int32)
    logits = (1.5 * np.eye(3)[labels] + rng.normal(size=(count, 3))).round()
    probs = softmax(logits, 1).round(3)
    return (np.eye(3)[labels] * 3, 2 * logits) if name == "r2" else (labels, probs / probs.sum(1, keepdims=True))


def ours(name, targets, outputs, weights=None):
    return SCORES[name].examples(outputs, Rows(outputs, np.arange(len(outputs)), targets, weights=weights))


@pytest.mark.parametrize("name", THEIRS)
@pytest.mark.parametrize("seed", range(3))
def test_a_score_is_scikit_learns_and_a_weight_of_two_counts_as_two_rows(name, seed):
    rng = np.random.default_rng(seed)
    (targets, outputs), counts = draw(name, rng), rng.integers(3, size=200)
    for weights in (None, counts):
        expected = THEIRS[name](targets, outputs, sample_weight=weights)
        assert ours(name, targets, outputs, weights).mean() == pytest.approx(
            expected, abs=1e-3 * (name == "roc_auc") + 1e-9
        )
    repeated = ours(name, targets.repeat(counts, 0), outputs.repeat(counts, 0))
    assert ours(name, targets, outputs, counts).mean() == pytest.approx(repeated.mean())


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "roc_auc", "neg_log_loss"])
def test_the_error_bar_of_a_weighted_score_is_its_spread_over_new_rows(name):
    rng = np.random.default_rng(0)
    runs = [ours(name, *draw(name, rng), rng.exponential(size=200)) for _ in range(300)]
    errors = [standard_error(run[None]) for run in runs]
    assert np.mean(errors) == pytest.approx(np.std([run.mean() for run in runs]), rel=0.2)


def test_the_best_of_many_equal_settings_loses_its_luck_and_a_better_one_keeps_its_lead():
    rng = np.random.default_rng(0)
    runs = [(rng.random((10, 300)) < 0.7).astype(float) for _ in range(60)]
    assert np.mean([run.mean(1).max() for run in runs]) > 0.73
    assert np.mean([(fair_shares(run) * run).sum(0).mean() for run in runs]) == pytest.approx(0.7, abs=0.008)
    runs[0][3] = rng.random(300) < 0.95
    assert fair_shares(runs[0])[3].min() == 1
