"""`choose`, `sweep` and `grow` through the library."""

import re

import numpy as np
import pytest
from helpers import patterns
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

import rbm_jax

INPUTS, LABELS = patterns()
TEST = patterns(200, seed=1)
QUICK = {"max_width": 16, "updates": 60, "num_seeds": 2, "search": "ladder"}


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_the_test_labels_cannot_change_the_answer(recipe):
    honest, scrambled = (
        rbm_jax.choose(INPUTS, LABELS, test=(TEST[0], labels), recipe=recipe, **QUICK)
        for labels in (TEST[1], np.roll(TEST[1], 1))
    )
    assert honest.rows == scrambled.rows and {row["split"] for row in honest.rows} == {"validation"}
    assert honest.selected_width == scrambled.selected_width
    np.testing.assert_array_equal(honest.model.params.weights, scrambled.model.params.weights)
    assert honest.test_score > 0.5 > scrambled.test_score


def test_the_test_score_and_baselines_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    inputs, test = (0.7 * x + 0.3 * rng.random(x.shape) for x in (INPUTS, TEST[0]))  # No ties in distance.
    result = rbm_jax.choose(inputs, LABELS, test=(test, TEST[1]), **QUICK)

    def accuracy(transform):
        return KNeighborsClassifier(1).fit(transform(inputs), LABELS).score(transform(test), TEST[1])

    pca = PCA(min(12, result.selected_width)).fit(inputs)
    assert result.record["baselines"] == pytest.approx({"raw": accuracy(np.asarray), "pca": accuracy(pca.transform)})
    assert result.test_score == pytest.approx(accuracy(result.model.encode))
    assert "too small to tell" in str(result)


def test_a_curve_that_is_still_rising_and_a_baseline_that_wins_are_reported():
    inputs, labels = patterns(600, noise=0.1)
    text = " ".join(str(rbm_jax.choose(inputs, labels, max_width=1, updates=60, num_seeds=1)).split())
    assert "had not levelled off" in text and re.search(r"raw input \([\d.]+%\) beats this model", text)


def test_likelihood_binarises_graded_input_and_says_so():
    graded, binary = (rbm_jax.train(x, width=4, epochs=5) for x in (0.2 + 0.6 * INPUTS, INPUTS))
    assert "binarised at 0.5" in str(graded) and "binarised" not in str(binary)
    assert graded.rows[0]["score"] == pytest.approx(binary.rows[0]["score"], abs=1e-4)


def test_growth_stops_at_the_first_small_positive_gain_and_can_run_past_it():
    settings = {"test": TEST, "recipe": "paper", "threshold": 2e-3, "epochs": 100, "max_width": 12, "check_every": 2}
    stopped, whole = (rbm_jax.grow(INPUTS, LABELS, run_past_stop=on, **settings) for on in (False, True))
    assert [row["width"] for row in whole.rows] == [2, 4, 6, 8, 10, 12]
    first = next(row for row in whole.rows if 0 < row["measure"] < 2e-3)
    assert stopped.selected_width == whole.selected_width == first["width"] < 12
    assert stopped.rows == whole.rows[: len(stopped.rows)] and stopped.test_score == first["score"]
    assert first["split"] == "test" and "optimistic" in str(stopped)


def test_growth_says_when_the_papers_rule_cannot_fire_and_keeps_the_widest_model():
    result = rbm_jax.grow(INPUTS, LABELS, test=TEST, recipe="paper", max_width=3, retrain=True, scratch_widths=[2, 3])
    assert "cannot fire" in str(result) and "did not fire" in str(result)
    assert result.model.params.weights.shape == (12, 3) and len(result.rows) == 3
    assert result.test_score == result.record["from_scratch"][-1]["score"]


def test_the_tuned_rule_fires_on_small_data():
    result = rbm_jax.grow(INPUTS, LABELS, test=TEST, updates=60)
    assert result.record["selection"]["stopped"] and result.selected_width <= 16
    assert {row["split"] for row in result.rows} == {"validation"}


@pytest.mark.parametrize("run", [rbm_jax.sweep, rbm_jax.grow])
def test_regression_is_swept_and_grown(run):
    targets = np.c_[INPUTS[:, 0] * INPUTS[:, 5], 1000 * INPUTS[:, 2]]
    sizes = {"widths": [1, 6]} if run is rbm_jax.sweep else {"max_width": 6}
    result = run(INPUTS, targets, model="mlp", task="regression", updates=600, learning_rate=0.05, **sizes)
    assert result.rows[0]["score"] < 0.7 and result.rows[-1]["score"] > 0.95
    assert result.model.predict(INPUTS).shape == (300, 2)


def test_a_sweep_in_parts_gives_the_same_rows():
    whole, parts = (rbm_jax.sweep(INPUTS, LABELS, widths=[2, 4, 8], epochs=3, memory_gb=gb) for gb in (None, 2e-4))
    assert whole.rows == parts.rows


def test_sorted_rows_and_constant_columns_train_as_well_as_others():
    order = np.argsort(LABELS)
    awkward = np.c_[INPUTS[order, :10], np.zeros(300), np.full(300, 7)]
    test = np.c_[TEST[0][:, :10], np.zeros(200), np.full(200, 7)], TEST[1]
    for model in ("rbm", "mlp"):
        assert (
            rbm_jax.train(awkward, LABELS[order], test=test, model=model, width=8, epochs=50, scale=True).test_score
            > 0.7
        )


def test_idle_units_get_a_warning():
    result = rbm_jax.train(INPUTS, LABELS, width=8, epochs=1, init_std=1e4)
    assert "are saturated. Try a lower learning rate" in result.record["warnings"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": 255 * INPUTS}, "from 0 to 255"),
        ({"inputs": (255 * INPUTS).astype(np.uint8), "labels": None}, "from 0 to 255"),
        ({"inputs": INPUTS[:6], "labels": LABELS[:6]}, "at least 10 training rows"),
        ({"labels": None, "model": "mlp"}, "learns from labels"),
        ({"labels": None, "score": "accuracy"}, "needs class labels"),
        ({"model": "mlp", "score": "likelihood"}, "Use the RBM"),
        ({"model": "mlp", "task": "regression", "output_activation": "softmax"}, "needs linear outputs"),
        ({"model": "mlp", "layer_rates": [1, 1, 1]}, "each of 2 layers"),
        ({"depth": 2}, "only when the model is mlp"),
        ({"max_width": 10**12}, "GB is allowed"),
        ({"max_width": 2.5}, "whole number"),
        ({"epoch": 3}, "Did you mean epochs"),
        ({"momentum": 0.9}, "only to the sgd"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(rbm_jax.Error, match=message):
        rbm_jax.choose(**{"inputs": INPUTS, "labels": LABELS} | change)
