"""A run's answer in plain sentences, from its results record."""

from collections.abc import Sequence
from typing import Any

from rbm_jax.maths.scores import SCORES
from rbm_jax.report import likelihood_text

Record = dict[str, Any]

_LISTED = 8
_REFERENCES = {"trivial": "the trivial prediction", "linear": "a linear model", "boosting": "gradient boosting"}


def listed(items: Sequence[Any]) -> str:
    return ", ".join(map(str, items[:_LISTED])) + (", ..." if len(items) > _LISTED else "")


def neighbours_name(record: Record) -> str:
    return f"{record['settings']['neighbours']}-NN"


def _units(count: int) -> str:
    return f"{count} hidden unit{'' if count == 1 else 's'}"


def _entry(record: Record) -> dict[str, Any]:
    return next(entry for entry in record["curve"] if entry["width"] == record["selection"]["width"])


def _selection(record: Record) -> list[str]:
    chosen, score, command = record["selection"], SCORES[record["score"]], record["command"]
    units, best = _units(chosen["width"]), max(entry["score"] for entry in record["curve"])
    on = "the test set, as in the paper" if record["split"] == "test" else "validation data"
    if not chosen.get("informative", True) and score.name == "likelihood":
        return [likelihood_text.uninformative(best, chosen["trivial"], units)]
    if not chosen.get("informative", True):
        return [
            "No width beats the trivial prediction by more than the noise, so none is recommended: the best scored "
            f"{score.shown(best)} on {on}, and ignoring the inputs scores {score.shown(chosen['trivial'])}.",
            "The labels may not depend on these columns, or may need more rows, another score or another model. "
            f"The model that is kept has {units}.",
        ]
    if command == "grow" and not chosen["stopped"]:
        return [f"The stopping rule did not fire, so the maximum width of {units} is selected (scored on {on})."]
    if chosen["rule"] == "threshold":
        return [f"Growth stops at {units}, where M is positive but below {chosen['threshold']:g} (scored on {on})."]
    sentences, (low, high) = [], chosen["alike_widths"]
    verb, top = "Use" if command == "choose" else "Selected", "plateau" if chosen["stopped"] else "best scores"
    why = f"within {score.gap(chosen['tolerance'])} of the {top} ({score.shown(chosen['plateau'])} on {on})"
    if chosen.get("reached"):
        own = score.shown(_entry(record)["score"])
        why = f"that reaches {score.shown(chosen['target_score'])} (it scores {own} on {on})"
    elif "reached" in chosen:
        sentences.append(
            f"No width reaches {score.shown(chosen['target_score'])}: the best scored {score.shown(best)}."
        )
    answer = f"{verb} {units}: the smallest width tried {why}"
    if chosen["too_noisy"]:
        span = f"Anything from {low} to {high} hidden units fits this data about as well. " * (low < high)
        sentences += [
            f"{span}The data is too small to tell differences of {score.gap(chosen['tolerance'])}: with "
            f"{record['num_scored_rows']:,} held-out rows the noise is about {score.gap(chosen['noise'])}.",
            f"As a rough guide, {answer[0].lower()}{answer[1:]}.",
        ]
    elif low < high:
        sentences.append(f"{answer}; the data cannot tell {low} to {high} units apart.")
    else:
        sentences.append(answer + ("; its neighbours score measurably differently." if record["curve"][1:] else "."))
    return sentences + (_budgets(record) if command == "choose" and not chosen.get("reached") else [])


def _budgets(record: Record) -> list[str]:
    chosen, sentences = record["selection"], []
    if not chosen["stopped"]:
        widest = record["curve"][-1]["width"]
        sentences.append(f"The curve had not levelled off at {widest} units, so more may help: raise --max_width.")
    if chosen.get("converged") is False:
        longest = max(entry["updates"] for entry in record["curve"])
        sentences.append(
            f"Longer training was still helping when the budget of {longest:,} updates ran out, so a better score "
            f"or fewer units may be possible: try --updates={2 * longest}."
        )
    return sentences


def _outcome(value: float, own: float, error: float) -> str:
    if abs(value - own) < 1e-9:
        return "ties with this model"
    close = " by less than the noise" if abs(value - own) <= 2 * error else ""
    return f"{'beats' if value > own else 'loses to'} this model{close}"


def _baselines(record: Record) -> str:
    comparison, knn = record["comparison"], neighbours_name(record)
    if test := comparison["test"]:
        metric, own, where = test["metric"], test["model"], "On the test set"
        rivals = [("the raw input", test["raw"], test["raw_gap_error"])]
        rivals.append((f"PCA with {test['pca_components']} components", test["pca"], test["pca_gap_error"]))
    else:
        entry, found = _entry(record), comparison["validation"]
        metric, own, where = record["score"], entry["score"], "On validation data"
        pca = found["pca"][record["curve"].index(entry)]
        rivals = [("the raw input", found["raw"], entry["error"]), ("PCA of that width", pca, entry["error"])]
    shown = SCORES[metric].shown
    outcomes = (f"{knn} on {name} ({shown(x)}) {_outcome(x, own, error)}" for name, x, error in rivals if x is not None)
    lead = f", where its features score {shown(own)}," if metric != record["score"] else ","
    return f"{where}{lead} {', and '.join(outcomes)}."


def _references(record: Record) -> list[str]:
    found, score, on_test = record["comparison"]["references"], SCORES[record["score"]], record["comparison"]["test"]
    own = record["test_score"] if on_test else _entry(record)["score"]

    def rival(kind: str, one: dict[str, Any]) -> str:
        sample = "".join(f", from {one[name]:,} {name}" for name in ("rows", "features") if name in one)
        return (
            f"{_REFERENCES[kind]} ({score.shown(one['score'])}{sample}) {_outcome(one['score'], own, one['gap_error'])}"
        )

    sentences = [
        f"On {'the test set' if on_test else 'validation data'}, {'; '.join(rival(*pair) for pair in found.items())}."
    ]
    if "linear" not in found:
        return [*sentences, "There are too many outputs to fit the linear model and gradient boosting."]
    if record["selection"]["informative"]:
        if found["linear"]["score"] >= own - record["selection"]["tolerance"]:
            sentences.append("A linear model does as well, so to predict these labels no hidden layer is needed.")
        if found["boosting"]["score"] > max(own + 2 * found["boosting"]["gap_error"], found["linear"]["score"]):
            sentences.append("If the score is all that matters, use gradient boosting.")
    return sentences


def summary(record: Record) -> list[str]:
    """Returns the answer as sentences."""
    score, comparison = SCORES[record["score"]], record.get("comparison") or {}
    sentences = _selection(record) if "selection" in record else [f"Trained {_units(record['selected_width'])}."]
    if record.get("test_score") is not None:
        retrained = record["command"] == "choose" or record["settings"].get("retrain")
        subject = "Trained on all the training data, its" if retrained else "Its"
        margin = score.gap(record["test_error"])
        sentences.append(f"{subject} test {score.title} is {score.shown(record['test_score'])} (± {margin}).")
    sentences += likelihood_text.sentences(record)
    if comparison.get("references"):
        sentences += _references(record)
    if comparison.get("test") or comparison.get("validation"):
        sentences.append(_baselines(record))
    if evolved := record.get("evolution"):
        flags = (f"--{k}={','.join(f'{rate:.3g}' for rate in evolved[k])}" for k in ("layer_rates", "bias_rates"))
        sentences.append(f"Evolution chose {' '.join(flags)}.")
    return sentences
