"""The tuned search, the questions that it answers, and what it admits."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, patterns
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rbm_jax

INPUTS, LABELS = patterns()
TEST = patterns(200, seed=1)
# One capacity and one fold keep these quick.
QUICK = {"model": "mlp", "max_width": 16, "updates": 300, "validation_rows": 60}


def words(result):
    return " ".join(str(result).split())


def answer(result):
    return " ".join(str(result).split("\n\n")[1].split())


def network(width, seed=0):
    rng = np.random.default_rng(seed)
    inputs, directions = rng.normal(size=(2000, 12)), rng.normal(size=(12, width))
    hidden = np.tanh(inputs @ (2 * directions / np.linalg.norm(directions, axis=0)))
    return inputs, hidden @ rng.choice([-1, 1], width) + rng.normal(0, 0.1, 2000)


REGRESSION = {"model": "mlp", "task": "regression", "max_width": 16, "validation_rows": 400}


@pytest.fixture(scope="module")
def five_units():
    return rbm_jax.choose(*network(5), **REGRESSION)


def test_a_network_of_known_width_is_found_to_the_unit_with_every_unit_at_work(five_units):
    selection, scores = five_units.record["selection"], {row["width"]: row["score"] for row in five_units.rows}
    assert five_units.selected_width == 5 and scores[5] > 0.99 > scores[4]
    assert selection["informative"] and selection["converged"]
    hidden = five_units.model.encode(network(5)[0])
    assert hidden.std(0).min() > 0.05 and np.abs(np.corrcoef(hidden.T) - np.eye(5)).max() < 0.9
    assert "no hidden layer" not in words(five_units) and five_units.record["settings"]["weight_decay"] is None


def test_a_target_gives_the_smallest_width_that_reaches_it(five_units):
    result = rbm_jax.choose(*network(5), **REGRESSION, target_score=0.85)
    scores = {row["width"]: row["score"] for row in result.rows}
    assert result.record["selection"]["reached"] and result.selected_width < five_units.selected_width
    assert scores[result.selected_width] >= 0.85 > scores[result.selected_width - 1]


@pytest.mark.parametrize("search", ["tuned", "ladder"])
def test_a_target_that_no_width_reaches_is_reported(search):
    result = rbm_jax.choose(INPUTS, LABELS, **QUICK, search=search, target_score=1)
    assert result.record["selection"]["reached"] is False and "No width reaches 100.00%" in words(result)


@pytest.mark.parametrize("model", ["mlp", "rbm"])
def test_the_test_labels_cannot_change_the_width_or_the_settings(model):
    honest, scrambled = (
        rbm_jax.choose(INPUTS, LABELS, test=(TEST[0], labels), **QUICK | {"model": model})
        for labels in (TEST[1], np.roll(TEST[1], 1))
    )
    assert honest.rows == scrambled.rows and honest.record["selection"] == scrambled.record["selection"]
    np.testing.assert_array_equal(honest.model.encode(INPUTS), scrambled.model.encode(INPUTS))
    assert honest.test_score > 0.75 > 0.5 > scrambled.test_score


def test_a_value_that_the_user_gives_is_kept_and_the_other_is_tuned():
    result = rbm_jax.choose(INPUTS, LABELS, **QUICK, learning_rate=0.0123, num_seeds=2)
    assert {(row["learning_rate"], row["updates"]) for row in result.rows} == {(0.0123, 300)}
    assert len({row["weight_decay"] for row in result.rows}) > 1 and {row["seed"] for row in result.rows} == {0, 1}


def test_a_budget_that_ends_before_training_does_is_reported():
    result = rbm_jax.choose(*network(5), **REGRESSION, learning_rate=2e-4, weight_decay=0, target_score=1)
    assert result.record["selection"]["converged"] is False and "updates ran out" in words(result)


@pytest.mark.parametrize(("share", "copies"), [(0.5, 1), (0.05, 1), (0.5, 3)])
def test_random_labels_get_no_recommendation(share, copies):
    rng = np.random.default_rng(0)
    inputs, labels = rng.random((300, 12)).repeat(copies, 0), (rng.random(300) < share).repeat(copies)
    result = rbm_jax.choose(inputs, labels, **QUICK | {"validation_rows": 300})
    assert not result.record["selection"]["informative"] and result.model is not None
    assert answer(result).startswith("No width beats the trivial prediction")
    assert "selected" not in str(result) and "Use " not in str(result)


def test_the_references_are_scikit_learns_and_a_linear_model_that_does_as_well_is_named():
    result = rbm_jax.choose(INPUTS, LABELS, test=TEST, **QUICK, score="neg_log_loss", tolerance=0.1)
    theirs = {
        "trivial": DummyClassifier(),
        "linear": make_pipeline(StandardScaler(), LogisticRegression()),
        "boosting": HistGradientBoostingClassifier(),
    }
    expected = {k: -log_loss(TEST[1], model.fit(INPUTS, LABELS).predict_proba(TEST[0])) for k, model in theirs.items()}
    assert result.record["references"] == pytest.approx(expected, abs=1e-3)
    assert result.test_score == pytest.approx(-log_loss(TEST[1], result.model.predict_proba(TEST[0])), abs=1e-4)
    assert "no hidden layer is needed" in words(result)


def test_a_small_table_leads_with_its_range_of_widths():
    assert answer(rbm_jax.choose(INPUTS, LABELS, **QUICK)).startswith("Anything from ")


def test_balanced_class_weights_raise_the_rare_classs_recall():
    def rare(rows, seed):
        inputs, labels = patterns(rows, noise=0.3, seed=seed)
        return inputs, (labels == 0) & (np.random.default_rng(seed).random(rows) < 0.3)

    (inputs, labels), fresh = rare(2000, 0), rare(2000, 1)
    models = (
        rbm_jax.train(inputs, labels, model="mlp", width=2, epochs=20, class_weight=w) for w in (None, "balanced")
    )
    plain, balanced = (recall_score(fresh[1], one.model.predict(fresh[0])) for one in models)
    assert plain < 0.3 and balanced > 0.6


def test_an_rbm_is_scored_by_roc_auc_from_its_neighbours_votes():
    result = rbm_jax.train(INPUTS, LABELS, test=TEST, width=8, updates=150, score="roc_auc")
    assert result.record["settings"]["neighbours"] == 17 and result.test_score > 0.95


@pytest.mark.slow
def test_ten_bit_parity_is_solved():
    bits = np.random.default_rng(0).integers(2, size=(5000, 10))
    labels = bits.sum(1) % 2
    result = rbm_jax.choose(bits[:4000], labels[:4000], test=(bits[4000:], labels[4000:]), model="mlp")
    assert result.test_score > 0.98 and result.selected_width <= 24


@pytest.mark.slow
def test_choose_on_the_digits_makes_at_most_twelve_compilations(tmp_path):
    program = f"""
import sys
sys.path.append({str(ROOT / "tests")!r})
from helpers import counting_compilations
from rbm_jax.commands.main import execute
with counting_compilations() as compiled:
    assert execute(["choose"]) == 0
print(len(compiled))
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert 0 < int(output.split()[-1]) <= 12


@pytest.mark.parametrize("decay", [{}, {"weight_decay": 0.5}], ids=["tuned", "given"])
def test_an_rbm_whose_decay_can_flatten_every_unit_keeps_features_that_predict(decay):
    inputs = np.random.default_rng(0).normal(0.5, 0.1, (900, 4)).clip(0, 1)
    values = inputs @ [1, 2, 3, 4]
    given = {"test": (inputs[700:], values[700:]), "task": "regression", "max_width": 16, "validation_rows": 140}
    result = rbm_jax.choose(inputs[:700], values[:700], **given, **decay)
    assert result.test_score > 0.8
    assert any("dead" in warning for warning in result.record["warnings"]) == bool(decay)


def test_a_perfect_test_score_has_the_error_of_one_miss():
    result = rbm_jax.train(INPUTS, LABELS, test=patterns(40, noise=0), model="mlp", width=8, updates=300)
    assert (result.test_score, result.record["test_error"]) == (1, 1 / 40)
