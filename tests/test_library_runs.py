"""The library's runs in folders, their progress and their results."""

import errno
import fcntl
import json
import os
import shutil
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest
from helpers import patterns, results, saved_arrays, write_patterns

import rbm_jax
from rbm_jax.commands import flags, run
from rbm_jax.running.request import Request
from rbm_jax.storage import run_folder
from rbm_jax.storage.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("no_figures")

INPUTS, LABELS = patterns()
SWEEP = {"widths": [2, 8], "epochs": 20}
CHOOSE = ["choose", "--model=mlp", "--updates=60", "--target_score=1", "--data=table.csv"]


def fail(*_):
    raise ZeroDivisionError


def test_a_run_that_its_callback_stopped_resumes_and_the_commands_use_its_folder(cli, capsys):
    settings, seen = {"max_width": 4, "epochs": 20, "run_past_stop": True}, []
    unbroken = rbm_jax.grow(INPUTS, LABELS, **settings)
    assert capsys.readouterr() == ("", "") and not os.listdir()
    with pytest.raises(ZeroDivisionError):
        rbm_jax.grow(INPUTS, LABELS, workdir="out", callback=lambda row: 1 / (row["width"] - 2), **settings)
    resumed = rbm_jax.grow(INPUTS, LABELS, workdir=Path("out"), progress=True, callback=seen.append, **settings)
    assert "Resuming" in capsys.readouterr().err
    assert seen == resumed.rows == unbroken.rows == results("out")["rows"]
    assert resumed.record["device_work"] == unbroken.record["device_work"]
    shown = rbm_jax.grow(INPUTS, LABELS, workdir="out", callback=seen.append, **settings)
    assert seen == 2 * shown.rows
    np.testing.assert_array_equal(shown.model.encode(INPUTS), unbroken.model.encode(INPUTS))
    np.save("new.npy", INPUTS)
    cli("predict", "--workdir=out", "--data=new.npy", "--output=labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), unbroken.model.predict(INPUTS))
    assert "rbm_jax.grow(inputs, labels=labels, max_width=4" in Path("out/report.html").read_text()
    for change in ({"seed": 1}, {"sample_weight": 1 + LABELS}, {"optimizer": optax.adam(0.1)}):
        with pytest.raises(rbm_jax.Error, match="different run"):
            rbm_jax.grow(INPUTS, LABELS, workdir="out", **settings | change)


def test_a_call_on_a_file_is_the_same_run_as_the_command(cli):
    result = rbm_jax.sweep(write_patterns(Path("table.csv")), workdir="out", **SWEEP)
    before = Path("out/results.json").stat().st_mtime_ns
    assert str(result) in cli("sweep", "--data=table.csv", "--widths=2,8", "--epochs=20", "--workdir=out")
    assert Path("out/results.json").stat().st_mtime_ns == before
    with pytest.raises(rbm_jax.Error, match="labels applies to arrays"):
        rbm_jax.sweep("table.csv", LABELS)


def test_a_result_is_a_frame_a_figure_and_a_page():
    result = rbm_jax.sweep(INPUTS, LABELS, **SWEEP)
    frame = result.to_frame()
    assert isinstance(frame, pd.DataFrame) and frame.to_dict("records") == result.rows
    figure = result.plot()
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), frame[["width", "score"]] * [1, 100])
    result.record["warnings"].append("<script>")
    assert result._repr_html_().count("<tr") == 3 and "&lt;script&gt;" in result._repr_html_()


@pytest.mark.parametrize(
    ("wrong", "right"),
    [("widht", "width"), ("work_dir", "workdir"), ("scael", "scale"), ("sample_weights", "sample_weight"),
     ("callbacks", "callback"), ("taks", "task"), ("dropcolumns", "drop_columns"), ("lables", "labels")],
)  # fmt: skip
def test_a_misspelt_keyword_names_the_right_one(wrong, right):
    with pytest.raises(rbm_jax.Error, match=f"{wrong} is not a setting of train. Did you mean {right}\\?"):
        rbm_jax.train(INPUTS, **{wrong: 1})


def test_a_folder_in_the_cloud_is_refused(cli):
    assert "--workdir must be a local folder" in cli("train", "--workdir=gs://bucket/run", fails=True)
    with pytest.raises(rbm_jax.Error, match="local folder"):
        rbm_jax.train(INPUTS, workdir=Path("s3://bucket/run"))
    assert not os.listdir()


def test_a_corrected_header_is_other_data_and_a_damaged_model_can_be_got_back(cli):
    text, command = write_patterns(Path("t.csv")).read_text(), ["train", "--width=8", "--epochs=30", "--data=t.csv"]
    cli(*command, "--workdir=out")
    sound = saved_arrays("out")
    Path("out/model.npz").write_bytes(Path("out/model.npz").read_bytes()[:500])
    assert "damaged. To get it back, restore a copy, or delete out/results.json" in cli(
        *command, "--workdir=out", fails=True
    )
    Path("out/results.json").unlink()
    cli(*command, "--workdir=out")
    np.testing.assert_equal(saved_arrays("out"), sound)
    Path("t.csv").write_text(text.replace("c3", "height"))
    assert "different run: its data" in cli(*command, "--workdir=out", fails=True)


def test_the_flagfile_repeats_a_run_whose_names_hold_newlines_and_commas(cli):
    frame = pd.read_csv(write_patterns("t.csv")).rename(columns={"label": "the\nkind"})
    frame.assign(**{"a, b": frame.c1, "c\n--seed=5": frame.c2}).to_csv("t.csv", index=False)
    names = "--label_column=the\nkind", '--drop_columns="a, b",c\n--seed=5'
    cli("train", "--width=8", "--epochs=30", "--data=t.csv", *names, "--workdir=out")
    cli("train", "--flagfile=out/run.flags", "--workdir=again")
    assert results("out")["data"]["num_features"] == 12
    assert Path("again/run.json").read_text() == Path("out/run.json").read_text()


@pytest.mark.slow
def test_raising_max_width_goes_on_and_the_finished_result_stands_until_the_new_one_is_whole(cli, monkeypatch):
    write_patterns("table.csv")
    cli(*CHOOSE, "--max_width=32", "--workdir=out")
    narrow, done = results("out"), []
    assert narrow["settings"]["learning_rate"] is narrow["settings"]["weight_decay"] is None
    cli("choose", "--flagfile=out/run.flags")
    (default,) = Path("runs").iterdir()
    assert results(default)["rows"] == narrow["rows"]

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("rbm_jax.running.in_folder.write_outputs", fail)
        cli(*CHOOSE, "--max_width=40", "--workdir=out")
    assert results("out") == narrow and "hidden unit" in cli(*CHOOSE, "--max_width=32", "--workdir=out")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        replace = Path.replace
        patch.setattr(Path, "replace", lambda old, new: fail() if new == Path("out/run.json") else replace(old, new))
        cli(*CHOOSE, "--max_width=40", "--workdir=out")
    cli(*CHOOSE, "--max_width=40", "--workdir=out")
    assert json.loads(Path("out/run.json").read_text())["max_width"] == results("out")["settings"]["max_width"] == 40
    assert rbm_jax.load("out").width == results("out")["selected_width"] and not list(Path("out").glob(".max*"))
    assert "its max_width is 40, not 4" in cli(*CHOOSE, "--max_width=4", "--workdir=out", fails=True)

    monkeypatch.setattr("rbm_jax.running.progress_bar.ProgressBar.advance", lambda _, work: done.append(work))
    cli(*CHOOSE, "--max_width=40")
    going_on, done[:] = sum(done), []
    cli(*CHOOSE, "--max_width=40", "--workdir=fresh")
    (wider,) = set(Path("runs").iterdir()) - {default}
    assert going_on < sum(done) and results(wider)["rows"] == results("out")["rows"] == results("fresh")["rows"]


def test_without_flock_a_live_run_keeps_its_folder_and_a_killed_one_frees_it(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(run_folder, "_LEASE_SECONDS", 1.0)
    holder = RunFolder(tmp_path / "live")
    holder.claim({}, "")
    with pytest.raises(rbm_jax.Error, match="in progress"):
        RunFolder(tmp_path / "live").claim({}, "")
    shutil.copytree(tmp_path / "live", tmp_path / "killed")  # Nothing renews the copy's lease.
    holder.close()
    heir = RunFolder(tmp_path / "killed")
    assert heir.claim({}, "") is heir
    heir.close()


@pytest.mark.parametrize("command", ["choose", "sweep", "grow", "train"])
@pytest.mark.parametrize("given", [{}, {"model": "mlp"}, {"score": "likelihood"}, {"recipe": "paper", "updates": 9}])
def test_the_flagfile_resolves_to_the_same_settings_whatever_is_tuned(tmp_path, command, given):
    request = Request(command, given | {"data": str(write_patterns(tmp_path / "table.csv"))})
    prepared = request.prepare()
    (tmp_path / "run.flags").write_text(request.flagfile(prepared))
    parsed = flags.parse(command, run.flag_groups(command), [f"--flagfile={tmp_path}/run.flags"])
    assert Request(command, parsed).prepare().config == prepared.config and parsed["batch_size"] == 100
