"""The literature's estimates of how many hidden units an RBM needs (the paper's section 4)."""

import math

from scipy.special import entr

from rbm_jax.maths.rows import Rows


def independent_bits(rows: Rows) -> float:
    """Returns the entropy of a row, thresholded at 0.5, if its features were independent."""
    on = sum((chunk.inputs() > 0.5).sum(0) for chunk in rows.chunks()) / len(rows)
    return float((entr(on) + entr(1 - on)).sum() / math.log(2))


def width_estimates(rows: Rows) -> dict[str, float | None]:
    """Returns three universal-approximation bounds as powers of ten, and Hinton's recipe.

    A bound of no units has no power of ten, and is None.
    """
    visible, bits = rows.num_features, independent_bits(rows)

    def log10_ratio(numerator: int, denominator: int = 1) -> float | None:
        # math.log10 takes whole numbers of any size, where a float would overflow.
        return math.log10(numerator) - math.log10(denominator) if numerator > 0 else None

    return {
        "le_roux_bengio_log10": log10_ratio(2**visible + 1),
        "montufar_ay_sufficient_log10": log10_ratio(2 ** (visible - 1) - 1),
        "montufar_ay_necessary_log10": log10_ratio(2**visible - (visible + 1), visible + 1),
        "entropy_bits": bits,
        # A tenth as many parameters as the training set has bits.
        "hinton_units": max(1, round(bits * len(rows) / 10 / (visible + 1))),
    }
