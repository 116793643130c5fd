"""The lecture's measures of fit. Each takes outputs and targets of shape (patterns, outputs)."""

import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Float

from rbm_jax.errors import Error

__all__ = ["cross_entropy", "normalised_rmse", "percent_correct", "percent_within", "rmse", "sse"]

Table = Float[Array, "patterns outputs"]
Scalar = Float[Array, ""]


def _errors(outputs: Table, targets: Table) -> Table:
    if outputs.shape != targets.shape or outputs.ndim != 2:
        raise Error(f"Outputs and targets must both be (patterns, outputs), not {outputs.shape} and {targets.shape}.")
    return jnp.asarray(targets) - outputs


def sse(outputs: Table, targets: Table) -> Scalar:
    """Returns half the sum of squared errors, as in the lecture."""
    return 0.5 * (_errors(outputs, targets) ** 2).sum()


def rmse(outputs: Table, targets: Table) -> Scalar:
    """Returns the root of the mean squared error of one output."""
    return jnp.sqrt((_errors(outputs, targets) ** 2).mean())


def normalised_rmse(outputs: Table, targets: Table) -> Scalar:
    """Returns the RMSE in target standard deviations, so that predicting the mean scores 1."""
    return rmse(outputs, targets) / jnp.sqrt(targets.var(0).mean())


def cross_entropy(outputs: Table, targets: Table, categorical: bool = False) -> Scalar:
    """Returns the summed cross-entropy of sigmoid outputs or, if `categorical`, of softmax outputs."""
    tiny = jnp.finfo(_errors(outputs, targets).dtype).tiny
    log_prob = xlogy(targets, jnp.maximum(outputs, tiny))
    if not categorical:
        log_prob += xlogy(1 - targets, jnp.maximum(1 - outputs, tiny))
    return -log_prob.sum()


def percent_correct(outputs: Table, targets: Table) -> Scalar:
    """Counts patterns whose highest output is right or, with one output, on the right side of 0.5."""
    if _errors(outputs, targets).shape[1] == 1:
        return 100 * jnp.mean((outputs > 0.5) == (targets > 0.5))
    return 100 * jnp.mean(outputs.argmax(1) == targets.argmax(1))


def percent_within(outputs: Table, targets: Table, tolerance: float = 0.1) -> Scalar:
    """Counts outputs within `tolerance` of their targets."""
    return 100 * jnp.mean(jnp.abs(_errors(outputs, targets)) <= tolerance)
