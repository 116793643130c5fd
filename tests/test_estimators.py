import jax
import numpy as np
import pytest
from helpers import patterns
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from rbm_jax.estimators import MLPClassifier, MLPRegressor, RBMTransformer

INPUTS, LABELS = patterns()
QUICK = {"max_width": 8, "epochs": 20, "settings": {"num_seeds": 1}}


@pytest.fixture
def quick_compiles():
    """scikit-learn's checks use tiny tables of many shapes, so nearly all their time is compilation."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.parametrize("estimator", [RBMTransformer, MLPClassifier, MLPRegressor])
def test_check_estimator_passes_with_no_exceptions(estimator, quick_compiles):
    outcomes = check_estimator(estimator(8, settings={"updates": 400}), on_fail=None, on_skip=None)
    assert {one["check_name"]: one["exception"] for one in outcomes if one["status"] == "failed"} == {}
    assert sum(one["status"] == "passed" for one in outcomes) > 40


def test_a_grid_search_over_a_pipeline_prefers_the_automatic_width_to_one_unit():
    pipeline = make_pipeline(RBMTransformer(max_width=8, epochs=20), LogisticRegression())
    search = GridSearchCV(pipeline, {"rbmtransformer__width": [1, "auto"]}, cv=2, error_score="raise").fit(
        INPUTS, LABELS
    )
    assert search.best_params_ == {"rbmtransformer__width": "auto"} and search.best_score_ > 0.8
    transformer = search.best_estimator_[0]
    assert len(transformer.get_feature_names_out()) == transformer.width_ == transformer.transform(INPUTS).shape[1]


def test_the_mlps_choose_their_own_width():
    words, values = np.array(list("abcd"))[LABELS], 10 * INPUTS[:, 0] - INPUTS[:, 5]
    for estimator, targets in ((MLPClassifier(**QUICK), words), (MLPRegressor(**QUICK), values)):
        assert estimator.fit(INPUTS, targets).score(INPUTS, targets) > 0.85
        assert estimator.width_ in (2, 4, 8)
