"""Run folders of every format version are shown, or resumed, by the command that made them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, results, saved_arrays

from rbm_jax.search.tuning import Tuner
from rbm_jax.storage.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("no_figures")

V1, V2 = (ROOT / "tests/fixtures" / version for version in ("v1", "v2"))
# A table with a skewed column and copied rows, which version 2 reads and splits differently.
TABLE = V1 / "skewed.csv"
SWEEP = ["sweep", "--model=mlp", "--widths=2,8", "--epochs=40", f"--data={TABLE}"]
GROW = ["grow", "--max_width=4", "--epochs=20", "--rule=threshold", "--run_past_stop", f"--data={TABLE}"]
RUNS = {"sweep": (SWEEP, "runs/sweep-skewed.csv-66860636"), "grow": (GROW, "runs/grow-skewed.csv-ee329825")}
MIXED = f"--data={V2 / 'mixed.csv'}"
CHOOSE = ["choose", "--model=mlp", "--max_width=2", "--updates=40", "--learning_rate=0.1"]
CHOOSE += ["--validation_rows=20", "--num_seeds=1"]
V2_RUNS = {"mlp": CHOOSE, "rbm": ["train", "--score=likelihood", "--width=24", "--epochs=100", "--ais_steps=400"]}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_version_1_run_is_found_under_runs_and_left_as_it_is(cli, name):
    command, folder = RUNS[name]
    shutil.copytree(V1 / name, folder)
    assert f"{results(folder)['test_score']:.2%}" in cli(*command)
    assert contents(folder) == contents(V1 / name) and len(list(Path("runs").iterdir())) == 1


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_version_1_run_resumes_and_keeps_its_work(cli, name, monkeypatch):
    command, folder = RUNS[name]
    shutil.copytree(V1 / f"stopped_{name}", folder)
    monkeypatch.setattr("rbm_jax.running.progress_bar.ProgressBar.advance", lambda _, work: done.append(work))
    done = []
    cli(*command)
    found, unbroken = results(folder), results(V1 / name)
    assert 0 < sum(done) < 0.7 * sum(unbroken["device_work"].values())
    assert found["settings"] == unbroken["settings"] and found["data"]["fingerprint"] == unbroken["data"]["fingerprint"]
    np.testing.assert_allclose(*([row["score"] for row in one["rows"]] for one in (found, unbroken)), atol=0.07)
    if name == "sweep":  # The MLP draws no noise, so it goes on as the release would have.
        np.testing.assert_allclose(saved_arrays(folder)["weights_0"], saved_arrays(V1 / name)["weights_0"], atol=1e-3)
    assert f"{found['test_score']:.2%}" in cli(*command, f"--workdir={folder}")


@pytest.mark.parametrize("change", ["--seed=1", "--weight_decays=0,0.1", "--class_weight=balanced", "--data=new.csv"])
def test_a_version_1_folder_refuses_another_run(cli, change):
    Path("new.csv").write_text(TABLE.read_text().replace("c3", "height"))
    shutil.copytree(V1 / "sweep", "out")
    assert "different run" in cli(*SWEEP, "--workdir=out", change, fails=True)
    assert contents("out") == contents(V1 / "sweep")


@pytest.mark.parametrize("name", V2_RUNS)
def test_a_finished_version_2_run_is_shown_and_left_as_it_is(cli, name):
    shutil.copytree(V2 / name, "out")
    assert {"mlp": "95.00%", "rbm": "-6.81"}[name] in cli(*V2_RUNS[name], MIXED, "--workdir=out")
    assert contents("out") == contents(V2 / name)


@pytest.fixture
def trained_rounds(monkeypatch):
    """The widths that the search trains, and does not find in its records."""
    widths, train = [], Tuner._train
    monkeypatch.setattr(Tuner, "_train", lambda *arguments: widths.append(arguments[2]) or train(*arguments))
    return widths


def test_a_stopped_version_2_search_resumes_and_keeps_its_rounds(cli, trained_rounds):
    shutil.copytree(V2 / "stopped", "out")
    cli(*CHOOSE, MIXED, "--workdir=out")
    assert not trained_rounds and results("out")["curve"] == results(V2 / "mlp")["curve"]
    np.testing.assert_allclose(saved_arrays("out")["weights_0"], saved_arrays(V2 / "mlp")["weights_0"], atol=1e-3)


def test_version_2_records_hold_a_whole_search(cli, trained_rounds):
    shutil.copytree(V2 / "stopped", "out", ignore=shutil.ignore_patterns("checkpoints"))
    RunFolder(Path("out")).checkpoints.save(RunFolder(V2 / "mlp").kept_records(pytest.fail))
    cli(*CHOOSE, MIXED, "--workdir=out")
    assert not trained_rounds and results("out")["curve"] == results(V2 / "mlp")["curve"]
    np.testing.assert_array_equal(saved_arrays("out")["weights_0"], saved_arrays(V2 / "mlp")["weights_0"])
