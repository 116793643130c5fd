import jax
import numpy as np
import pandas as pd
import pytest
from helpers import patterns
from scipy import sparse
from scipy.special import expit
from sklearn import neural_network
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelBinarizer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import rbm_jax
from rbm_jax.estimators import MLPClassifier, MLPRegressor, RBMTransformer

INPUTS, LABELS = patterns()
WORDS, RAW = np.array(list("abcd"))[LABELS], INPUTS.astype(float) * np.arange(1, 13) - 7
SEVERAL = np.c_[LABELS < 2, LABELS % 2, INPUTS[:, 0]].astype(int)
VALUES = 1e6 + np.c_[10 * INPUTS[:, 0] - INPUTS[:, 5], 5 * INPUTS[:, 1]].astype(float)
QUICK = {"max_width": 8, "epochs": 20, "learning_rate": 0.03, "settings": {"weight_decay": 1e-4}}


@pytest.fixture
def quick_compiles():
    """scikit-learn's checks use tiny tables of many shapes, so nearly all their time is compilation."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [RBMTransformer, MLPClassifier, MLPRegressor])
def test_check_estimator_passes_with_no_exceptions(estimator, quick_compiles):
    outcomes = check_estimator(estimator(8, settings={"updates": 400}), on_fail=None, on_skip=None)
    assert {one["check_name"]: one["exception"] for one in outcomes if one["status"] == "failed"} == {}
    passed = {one["check_name"] for one in outcomes if one["status"] == "passed"}
    assert len(passed) > 40 and "check_sample_weight_equivalence_on_sparse_data" in passed


@pytest.mark.slow
def test_they_work_in_pipelines_and_in_searches_on_two_processes():
    pipeline = make_pipeline(RBMTransformer(**QUICK), LogisticRegression())
    search = GridSearchCV(pipeline, {"rbmtransformer__width": [1, "auto"]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(INPUTS, LABELS).best_params_ == {"rbmtransformer__width": "auto"} and search.best_score_ > 0.8
    transformer = search.best_estimator_[0]
    assert len(transformer.get_feature_names_out()) == transformer.width_ == transformer.transform(INPUTS).shape[1]
    for estimator, targets in ((MLPClassifier(8, max_iter=60), WORDS), (MLPRegressor(8, max_iter=60), VALUES)):
        search = GridSearchCV(estimator, {"alpha": [1e3, 1e-3]}, cv=2, n_jobs=2, error_score="raise")
        assert search.fit(RAW, targets).best_params_ == {"alpha": 1e-3}
        assert cross_val_score(make_pipeline(StandardScaler(), estimator), RAW, targets, cv=2, n_jobs=2).min() > 0.8


def test_the_width_is_chosen():
    fitted = MLPClassifier(**QUICK).fit(INPUTS, WORDS)
    assert fitted.score(INPUTS, WORDS) > 0.85 and 2 <= fitted.width_ <= 8 and fitted.n_iter_ == 20
    assert fitted.loss_curve_ == [pytest.approx(log_loss(WORDS, fitted.predict_proba(INPUTS)), abs=1e-4)]


def with_our_weights(theirs, ours):
    for name in ("coefs_", "intercepts_", "n_layers_", "n_outputs_", "out_activation_", "n_features_in_"):
        setattr(theirs, name, getattr(ours, name))
    return theirs


@pytest.mark.parametrize("labels", [WORDS, LABELS == 0, SEVERAL], ids=["classes", "two classes", "several labels"])
def test_scikit_learns_classifier_predicts_the_same_from_our_weights(labels):
    ours = MLPClassifier((8,), max_iter=30).fit(RAW, labels)
    theirs = with_our_weights(neural_network.MLPClassifier(activation="logistic"), ours)
    theirs._label_binarizer = LabelBinarizer().fit(labels)
    np.testing.assert_array_equal(ours.classes_, theirs._label_binarizer.classes_)
    np.testing.assert_array_equal(ours.predict(sparse.csr_array(RAW)), theirs.predict(RAW))
    np.testing.assert_allclose(ours.predict_log_proba(RAW), theirs.predict_log_proba(RAW), atol=1e-4)
    probs = theirs.predict_proba(RAW)
    loss = sum(map(log_loss, labels.T, probs.T)) if labels.ndim == 2 else log_loss(labels, probs)
    assert len(ours.loss_curve_) == ours.n_iter_ == 30 and ours.loss_curve_[0] > ours.loss_ == pytest.approx(loss, 1e-3)


def test_scikit_learns_regressor_predicts_the_same_from_our_weights():
    ours = MLPRegressor((8, 5), activation="tanh", max_iter=30, learning_rate="constant").fit(RAW, VALUES)
    predicted = with_our_weights(neural_network.MLPRegressor(activation="tanh"), ours).predict(RAW)
    np.testing.assert_allclose(ours.predict(RAW), predicted, rtol=0, atol=1e-4)
    assert ours.score(RAW, VALUES) > 0.9 and ours.loss_ == pytest.approx(
        mean_squared_error(VALUES, predicted) / 2, 1e-2
    )


def test_the_rbms_attributes_mean_what_scikit_learns_do():
    ours = RBMTransformer(8, n_iter=30, settings={"features_from": "probabilities"}).fit(INPUTS)
    theirs = neural_network.BernoulliRBM(8, random_state=np.random.RandomState(0))
    for name in ("components_", "intercept_hidden_", "intercept_visible_"):
        setattr(theirs, name, getattr(ours, name))
    np.testing.assert_allclose(ours.transform(INPUTS), theirs.transform(INPUTS), atol=1e-5)
    # scikit-learn flips one random unit a row, so its mean over many tries is the whole sum.
    tries = theirs.score_samples(np.repeat(INPUTS[:3], 20_000, 0)).reshape(3, -1)
    assert (np.abs(ours.score_samples(INPUTS[:3]) - tries.mean(1)) < 4 * tries.std(1) / 20_000**0.5).all()
    start = np.repeat(INPUTS[:1], 4000, 0)
    drawn = ours.gibbs(start)
    assert set(drawn.flat) == {0, 1} and (drawn != ours.gibbs(start)).any()
    np.testing.assert_allclose(drawn.mean(0), theirs.gibbs(start).mean(0), atol=0.05)
    ours.fit(RAW)
    np.testing.assert_allclose(ours.transform(RAW), expit(RAW @ ours.components_.T + ours.intercept_hidden_), atol=1e-5)


def test_partial_fit_learns_from_batches_that_lack_some_classes():
    classifier, regressor, machine = MLPClassifier(8), MLPRegressor(8), RBMTransformer(8)
    with pytest.raises(ValueError, match="classes must be passed"):
        classifier.partial_fit(INPUTS, WORDS)
    classifier.partial_fit(INPUTS[:1], WORDS[:1], classes=list("dcba"))
    before = machine.partial_fit(INPUTS[:70]).score_samples(INPUTS).mean()
    for rows in 20 * np.array_split(np.arange(300), [70, 100, 250]):
        classifier.partial_fit(INPUTS[rows], WORDS[rows])
        regressor.partial_fit(RAW[rows], VALUES[rows])
        machine.partial_fit(INPUTS[rows])
    assert classifier.score(INPUTS, WORDS) > 0.85 and regressor.score(RAW, VALUES) > 0.9
    assert len(regressor.loss_curve_) == regressor.n_iter_ == 80
    assert machine.score_samples(INPUTS).mean() > before + 1
    with pytest.raises(ValueError, match="not among"):
        classifier.partial_fit(INPUTS[:1], ["e"])


@pytest.mark.parametrize(("kind", "targets"), [(MLPClassifier, WORDS), (MLPRegressor, VALUES), (RBMTransformer, None)])
def test_partial_fit_goes_on_from_fit(kind, targets):
    fitted, method = kind(8, epochs=30).fit(RAW, targets), "predict_proba" if kind is MLPClassifier else "predict"
    outputs = getattr(fitted, method if targets is not None else "transform")
    before = outputs(RAW)
    fitted.set_params(learning_rate=1e-7).partial_fit(RAW[:50], None if targets is None else targets[:50])
    np.testing.assert_allclose(outputs(RAW), before, rtol=0, atol=1e-3)


def test_weights_count_in_fit_and_in_partial_fit():
    weights, stream = np.where(LABELS == 0, 1e-3, 1.0), MLPClassifier(8, warm_start=True, max_iter=30)
    stream.partial_fit(INPUTS, LABELS, range(4), weights).fit(INPUTS, LABELS, weights)
    assert stream.n_iter_ == 31
    for fitted in (stream, MLPClassifier(8, max_iter=30).fit(INPUTS, LABELS, weights)):
        assert set(fitted.predict(INPUTS)) == {1, 2, 3}


def test_a_frame_with_text_and_holes_fits_and_its_saved_model_keeps_the_names(tmp_path):
    frame = pd.DataFrame({"size": np.where(INPUTS[:, 0], np.nan, LABELS), "kind": np.array(list("wxyz"))[LABELS]})
    fitted = MLPClassifier(8, max_iter=30, random_state=2**32 - 1, settings={"fixed_layers": (), "depth": None})
    assert fitted.fit(frame, WORDS).score(frame, WORDS) > 0.9 and list(fitted.feature_names_in_) == ["size", "kind"]
    fitted.result_.model.save(tmp_path)
    np.testing.assert_array_equal(rbm_jax.load(tmp_path).predict(frame[["kind", "size"]]), fitted.predict(frame))
    with pytest.warns(UserWarning, match="preprocess"):
        assert len(fitted.coefs_[0]) == fitted.model_.preprocess(frame).shape[1]


def test_a_second_fit_that_raises_leaves_the_first_whole():
    fitted = MLPClassifier(8, max_iter=30).fit(INPUTS, WORDS)
    before = fitted.predict(INPUTS)
    with pytest.raises(ValueError, match="only one class"):
        fitted.fit(INPUTS[:, :5], np.zeros(300))
    np.testing.assert_array_equal(fitted.predict(INPUTS), before)
    assert fitted.n_features_in_ == 12 and list(fitted.classes_) == list("abcd")
