"""Principal components, the linear baseline for learnt features."""

from collections.abc import Callable

import numpy as np

from rbm_jax.maths.rows import Rows

_MAX_COVARIANCE_FEATURES = 4096
_MAX_SAMPLED_VALUES = 1 << 27


def principal_axes(rows: Rows, count: int, inputs_of: Callable[[Rows], np.ndarray] = Rows.inputs) -> np.ndarray:
    """Returns (features, components): the first `count` axes, or fewer if the data's rank is lower."""
    if rows.num_features <= _MAX_COVARIANCE_FEATURES:
        # Sums about a point near the mean do not cancel.
        origin = inputs_of(rows.at_most(256)).mean(0)
        total, products = np.zeros(rows.num_features), np.zeros((rows.num_features,) * 2)
        for chunk in rows.chunks():
            shifted = inputs_of(chunk) - origin
            total += shifted.sum(0, dtype=np.float64)
            products += shifted.T @ shifted
        variances, axes = np.linalg.eigh(products - np.outer(total, total) / len(rows))
        variances, axes = variances[::-1], axes[:, ::-1]
    else:
        from sklearn.utils.extmath import randomized_svd

        inputs = inputs_of(rows.at_most(max(2, _MAX_SAMPLED_VALUES // rows.num_features)))
        _, strengths, axes = randomized_svd(inputs - inputs.mean(0), min(count, len(inputs)), random_state=0)
        variances, axes = strengths**2, axes.T
    rank = max(1, int((variances > 1e-7 * variances[0]).sum()))
    return axes[:, : min(count, rank)].astype(np.float32)
