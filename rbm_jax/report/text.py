"""A run's answer in plain sentences and a table, from its results record."""

import textwrap
from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]

SCORE_NAMES = {"accuracy": "accuracy", "r2": "R²", "likelihood": "log-likelihood", "reconstruction": "negative MSE"}
_LISTED = 8
_LINE = 100


def listed(items: Sequence[Any]) -> str:
    return ", ".join(map(str, items[:_LISTED])) + (", ..." if len(items) > _LISTED else "")


def plain(value: Any) -> Any:
    """Returns a setting as JSON can hold it. Users' own objects become their type's name."""
    if type(value) is tuple:
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def shown(score: str, value: float | None) -> str:
    if value is None:
        return "-"
    return {"accuracy": f"{value:.2%}", "likelihood": f"{value:.2f} nats"}.get(score, f"{value:.4f}")


def _gap(score: str, value: float) -> str:
    return {"accuracy": f"{100 * value:.2g} points", "likelihood": f"{value:.2g} nats"}.get(score, f"{value:.2g}")


def _units(count: int) -> str:
    return f"{count} hidden unit{'' if count == 1 else 's'}"


def neighbours_name(record: Record) -> str:
    return f"{record['settings']['neighbours']}-NN"


def _selection(record: Record) -> list[str]:
    chosen, score, command = record["selection"], record["score"], record["command"]
    units, widest = _units(chosen["width"]), record["curve"][-1]["width"]
    on = "the test set, as in the paper" if record["split"] == "test" else "validation data"
    if command == "grow" and not chosen["stopped"]:
        return [f"The stopping rule did not fire, so the maximum width of {units} is selected (scored on {on})."]
    if chosen["rule"] == "threshold":
        return [f"Growth stops at {units}, where M is positive but below {chosen['threshold']:g} (scored on {on})."]
    low, high = chosen["alike_widths"]
    alike = (
        f"the data cannot tell {low} to {high} units apart"
        if low < high
        else "its neighbours score measurably differently"
    )
    top = "plateau" if chosen["stopped"] else "best scores"
    sentences = [
        f"{'Use' if command == 'choose' else 'Selected'} {units}: the smallest width tried within "
        f"{_gap(score, chosen['tolerance'])} of the {top} ({shown(score, chosen['plateau'])} on {on})"
        + (f"; {alike}." if len(record["curve"]) > 1 else ".")
    ]
    if not chosen["stopped"] and command == "choose":
        sentences.append(f"The curve had not levelled off at {widest} units, so more may help: raise --max_width.")
    if chosen["too_noisy"]:
        sentences.append(
            f"The data is too small to tell differences of that size: with {record['num_scored_rows']:,} "
            f"held-out rows the noise is about {_gap(score, chosen['noise'])}, so take the width as a rough guide."
        )
    return sentences


def _baselines(record: Record) -> str:
    comparison, knn = record["comparison"], neighbours_name(record)
    if test := comparison["test"]:
        metric, own, where = test["metric"], test["model"], "On the test set"
        rivals = [("the raw input", test["raw"], test["raw_gap_error"])]
        rivals.append((f"PCA with {test['pca_components']} components", test["pca"], test["pca_gap_error"]))
    else:
        number = [entry["width"] for entry in record["curve"]].index(record["selected_width"])
        metric, own, where = record["score"], record["curve"][number]["score"], "On validation data"
        error, found = record["curve"][number]["error"], comparison["validation"]
        rivals = [("the raw input", found["raw"], error), ("PCA of that width", found["pca"][number], error)]

    def outcome(name: str, value: float, error: float) -> str:
        verdict = (
            "ties with this model"
            if abs(value - own) < 1e-9
            else "beats this model"
            if value > own
            else "loses to this model"
        )
        close = " by less than the noise" if 1e-9 <= abs(value - own) <= 2 * error else ""
        return f"{name} ({shown(metric, value)}) {verdict}{close}"

    outcomes = ", and ".join(f"{knn} on {outcome(*rival)}" for rival in rivals if rival[1] is not None)
    lead = f", where its features score {shown(metric, own)}," if metric != record["score"] else ","
    return f"{where}{lead} {outcomes}."


def summary(record: Record) -> list[str]:
    """Returns the answer as sentences."""
    score, name = record["score"], SCORE_NAMES[record["score"]]
    sentences = _selection(record) if "selection" in record else [f"Trained {_units(record['selected_width'])}."]
    if record.get("test_score") is not None:
        retrained = record["command"] == "choose" or record["settings"].get("retrain")
        subject = "Trained on all the training data, its" if retrained else "Its"
        margin = _gap(score, record["test_error"])
        sentences.append(f"{subject} test {name} is {shown(score, record['test_score'])} (± {margin}).")
    if any((record.get("comparison") or {}).values()):
        sentences.append(_baselines(record))
    if evolved := record.get("evolution"):
        flags = (f"--{k}={','.join(f'{rate:.3g}' for rate in evolved[k])}" for k in ("layer_rates", "bias_rates"))
        sentences.append(f"Evolution chose {' '.join(flags)}.")
    return sentences


def table(record: Record) -> list[list[str]]:
    """Returns a header, then a row a width."""
    score, curve = record["score"], record["curve"]
    columns = {
        "units": [str(entry["width"]) for entry in curve],
        "parameters": [f"{entry['num_params']:,}" for entry in curve],
        f"{record['split']} {SCORE_NAMES[score]}": [shown(score, entry["score"]) for entry in curve],
        "std. error": [shown(score, entry["error"]) for entry in curve],
        "M": ["-" if entry["measure"] is None else f"{entry['measure']:.1e}" for entry in curve],
    }
    if "train_score" in curve[0]:
        columns["training"] = [shown(score, entry["train_score"]) for entry in curve]
    if scratch := {entry["width"]: entry["score"] for entry in record.get("from_scratch", ())}:
        columns["from scratch"] = [shown(score, scratch.get(entry["width"])) for entry in curve]
    if found := (record.get("comparison") or {}).get("validation"):
        columns["PCA"] = [shown(score, value) for value in found["pca"]]
        columns["raw input"] = [shown(score, found["raw"])] * len(curve)
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def terminal_report(record: Record) -> str:
    cells = table(record)
    sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
    selected = str(record.get("selection", {}).get("width"))
    lines = ["  ".join(map(str.rjust, row, sizes)) + ("  <- selected" if row[0] == selected else "") for row in cells]
    paragraphs = ["\n".join(lines), "\n".join(textwrap.fill(sentence, _LINE) for sentence in summary(record))]
    return "\n\n".join(paragraphs + [textwrap.fill(f"Warning: {text}", _LINE) for text in record["warnings"]])
