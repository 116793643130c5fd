"""What a run that is scored by likelihood adds to its answer."""

from typing import Any

CAPTIONS = {
    "units": "The strongest hidden units. What is above zero turns a unit on. units.csv has every weight.",
    "fidelity": "Samples against real rows: each input's frequency, each pair's covariance, and the distance to the "
    "nearest training row. Samples that lie nearer than real rows do are copies.",
}


def uninformative(best: float, independent: float, units: str) -> str:
    return (
        f"No width beats independent columns by more than the noise, so none is recommended: the best scored "
        f"{best:.2f} nats on validation data, against {independent:.2f}. The model that is kept has {units}."
    )


def sentences(record: dict[str, Any]) -> list[str]:
    found = []
    test, log_z = record.get("test_score"), record.get("log_z") or {}
    if test is not None and "reverse_log_z" in log_z:
        reverse = f"Annealing in reverse gives {record['reverse_test_score']:.2f} nats"
        found.append(f"{reverse}." if log_z["settled"] else f"{reverse}, so that figure is not settled.")
    if (independent := (record.get("references") or {}).get("independent")) is not None:
        rows = "test" if test is not None else "validation" if record["split"] == "validation" else "training"
        found.append(f"Independent columns score {independent:.2f} nats on the {rows} rows.")
    if samples := record.get("samples"):
        rows, pairs = f"{samples['compared_with']} rows", samples["pair_correlation"]
        found.append(
            f"In {samples['count']:,} samples, every frequency or scaled mean is within "
            f"{samples['largest_frequency_gap']:.3f} of the {rows}'"
            + ("." if pairs is None else f", and the pairs' covariances correlate with theirs at {pairs:.2f}.")
        )
        other = "another" if samples["compared_with"] == "training" else "a"
        found.append(
            f"{samples['copies']:.1%} of the samples equal a training row, and {samples['real_copies']:.1%} of the "
            f"{rows} equal {other} training row."
        )
    return found
