import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from rbm_jax import Error, knn
from rbm_jax.maths.pca import principal_axes
from rbm_jax.maths.rows import Rows

# The larger size takes the path through matrix products.
SIZES = [(300, 100), (5000, 1000)]


def cloud(rows, seed, features=10):
    return np.random.default_rng(seed).normal(size=(rows, features)).astype(np.float32)


@pytest.mark.parametrize(("references", "queries"), SIZES)
@pytest.mark.parametrize("k", [1, 5])
def test_neighbours_agree_with_scikit_learn(references, queries, k):
    known, asked = cloud(references, 0), cloud(queries, 1)
    expected = NearestNeighbors(n_neighbors=k).fit(known).kneighbors(asked, return_distance=False)
    np.testing.assert_array_equal(knn.nearest_neighbours(known, asked, k), expected)


def test_votes_and_means_agree_with_scikit_learn():
    known, asked = cloud(300, 0), cloud(100, 1)
    labels, values = (known[:, 0] > 0).astype(int), known[:, :2]
    voted = KNeighborsClassifier(5).fit(known, labels).predict(asked)
    np.testing.assert_array_equal(knn.knn_predict(known, labels, asked, 5), voted)
    averaged = KNeighborsRegressor(5).fit(known, values).predict(asked)
    np.testing.assert_allclose(knn.knn_predict(known, values, asked, 5), averaged, atol=1e-6)


def test_close_points_far_from_the_origin_are_told_apart():
    references = np.array([[1000, 1000], [1000.1, 1000]], np.float32)
    assert knn.nearest_neighbours(references, references[1:]).tolist() == [[1]]


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_tight_clusters_that_centring_cannot_help_are_exact(wrap):
    known, asked = (cloud(n, n) * 0.01 + np.where(np.arange(n) % 2, 1000, -1000)[:, None] for n in SIZES[1])
    known, asked = known.astype(np.float32), asked.astype(np.float32)
    np.testing.assert_array_equal(wrap(knn.nearest_neighbours)(known, asked)[:, 0], cdist(asked, known).argmin(1))


def test_a_small_search_is_exact_among_ties_and_far_clusters():
    tied = [(cloud(n, n, 6) > 0) * 0.1 for n in SIZES[0]]
    clustered = [cloud(n, n) * 1e-6 + np.where(np.arange(n) % 2, 1e4, -1e4)[:, None] for n in SIZES[0]]
    for known, asked in tied, clustered:
        expected = cdist(asked, known, "sqeuclidean").argmin(1)
        np.testing.assert_array_equal(knn.nearest_neighbours(known, asked)[:, 0], expected)


def test_a_callers_float64_context_reaches_the_search():
    known, asked = (1 + 1e-7 * cloud(n, n).astype(np.float64) for n in SIZES[1])
    with jax.enable_x64(True):
        found = knn.nearest_neighbours(known, asked)
    np.testing.assert_array_equal(found[:, 0], cdist(asked, known).argmin(1))


@pytest.mark.parametrize("block_size", [50, 2048])
def test_the_lowest_index_wins_among_duplicates_and_ties(block_size):
    known, asked = ((cloud(n, n) > 0).astype(np.float32) for n in SIZES[1])
    found = knn.nearest_neighbours(known, asked, block_size=block_size)
    np.testing.assert_array_equal(found[:, 0], cdist(asked, known).argmin(1))


def test_bad_input_is_refused():
    with pytest.raises(Error, match="one width"):
        knn.nearest_neighbours(cloud(5, 0), cloud(5, 0, features=3))
    with pytest.raises(Error, match="k must be"):
        knn.nearest_neighbours(cloud(5, 0), cloud(5, 0), 6)


@pytest.mark.parametrize("features", [12, 5000])
def test_principal_axes_agree_with_scikit_learn_and_stop_at_the_rank(features):
    table = (cloud(100, 0, 4) * [8, 4, 2, 1]) @ cloud(4, 1, features) + 50
    axes = principal_axes(Rows(table, np.arange(100)), 10)
    assert axes.shape == (features, 4)
    np.testing.assert_allclose(np.abs(PCA(4).fit(table).components_ @ axes), np.eye(4), atol=1e-3)
