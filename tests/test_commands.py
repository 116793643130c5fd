import csv
import errno
import io
import json
import math
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, results, saved_arrays, write_patterns
from scipy.special import expit
from scipy.stats import entropy
from sklearn.datasets import load_digits

import rbm_jax
from rbm_jax.commands import describe, flags, run
from rbm_jax.commands.main import execute
from rbm_jax.storage.run_folder import RunFolder

NAMES = ("<b>", "=1+1", "$x$", "é")
CHOOSE = ["choose", "--search=ladder", "--max_width=8", "--updates=60", "--num_seeds=2"]
pytestmark = pytest.mark.usefixtures("no_figures")
TRAIN = ["train", "--width=8", "--epochs=30"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_patterns(tmp_path_factory.mktemp("data") / "my table.csv", NAMES)


@pytest.fixture(scope="module")
def chosen(table):
    folder = table.parent / "a run, café"
    assert execute([*CHOOSE, f"--data={table}", f"--workdir={folder}"]) == 0
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_the_run_folder_follows_the_interface(chosen):
    record, model = results(chosen), saved_arrays(chosen)
    assert record["format_version"] == 2 and record["devices_used"] == 1
    assert [(row["width"], row["seed"]) for row in record["rows"]] == [(w, s) for w in (2, 4, 8) for s in (0, 1)]
    assert set(record["rows"][0]) == {"width", "seed", "num_params", "score", "measure", "split"}
    assert min(record["test_score"], record["baselines"]["raw"], record["baselines"]["pca"]) > 0.7
    assert (
        model["weights"].shape
        == (12, record["selected_width"])
        == (len(model["visible_bias"]), len(model["hidden_bias"]))
    )
    pd.testing.assert_frame_equal(pd.read_csv(chosen / "results.csv"), pd.DataFrame(record["rows"]))
    assert {"score.png", "measure.png", "examples.png", "filters.png", "units.png", "units.csv"} <= set(
        contents(chosen)
    )
    assert not (chosen / "checkpoints").exists()


def test_the_report_stands_alone_and_repeats_the_command(chosen):
    page = (chosen / "report.html").read_text()
    assert page.count('src="data:image/png;base64,') == page.count("src=") == 5
    assert "rbm-jax choose" in page and "--updates=60" in page and "<b>" not in page


def test_a_finished_run_is_shown_again_and_a_different_one_is_refused(cli, chosen, table):
    before = contents(chosen)
    assert "hidden units" in cli(*CHOOSE, f"--data={table}", f"--workdir={chosen}", "--layout=vmap")
    assert "its seed is 0, not 1" in cli(*CHOOSE, f"--data={table}", f"--workdir={chosen}", "--seed=1", fails=True)
    assert "different run: its data" in cli(*CHOOSE, f"--workdir={chosen}", fails=True)
    assert contents(chosen) == before


def test_the_flagfile_repeats_the_run(cli, chosen):
    cli("choose", f"--flagfile={chosen}/run.flags", "--workdir=again")
    assert results("again")["rows"] == results(chosen)["rows"]
    np.testing.assert_equal(saved_arrays("again"), saved_arrays(chosen))


@pytest.mark.parametrize("maker", ["pandas", "R", "spreadsheet"])
def test_a_table_gives_the_same_answer_whoever_saved_it(cli, chosen, table, maker):
    frame = pd.read_csv(table).astype({f"c{n}": float for n in range(12)})
    if maker == "R":
        frame.set_axis([str(n + 1) for n in frame.index]).to_csv("saved.csv", quoting=csv.QUOTE_NONNUMERIC)
    else:
        european = {"sep": ";", "decimal": ",", "index": False, "encoding": "cp1252", "lineterminator": "\r\n"}
        frame.to_csv("saved.csv", **european if maker == "spreadsheet" else {})
    assert cli("describe", "--json", "--data=saved.csv") == cli("describe", "--json", f"--data={table}")
    cli(*CHOOSE, "--data=saved.csv", "--workdir=out")
    for name in ("rows", "selected_width", "test_score", "baselines"):
        assert results("out")[name] == results(chosen)[name]


def test_a_folder_in_use_or_with_foreign_results_is_refused(cli, table):
    holder = RunFolder(Path("busy"))
    holder.claim({}, "")
    assert "in progress" in cli(*TRAIN, f"--data={table}", "--workdir=busy", fails=True)
    Path("theirs").mkdir()
    Path("theirs/model.npz").write_text("precious")
    assert "not this run's" in cli(*TRAIN, f"--data={table}", "--workdir=theirs", fails=True)
    assert "Cannot use" in cli(*TRAIN, f"--data={table}", "--workdir=theirs/model.npz/x", fails=True)
    assert Path("theirs/model.npz").read_text() == "precious"


def test_a_full_disk_leaves_the_earlier_file_intact(cli, chosen, table, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in cli("predict", f"--workdir={chosen}", f"--data={table}", "--output=out.csv", fails=True)
    assert contents(Path()) == {"out.csv": b"earlier"}


def test_divergence_keeps_the_last_good_state(cli, table):
    message = cli(*TRAIN, f"--data={table}", "--workdir=out", "--recipe=paper", "--learning_rate=1e5", fails=True)
    assert "diverged" in message and "--learning_rate" in message
    (training,) = (r for name, r in RunFolder(Path("out")).checkpoints.load(pytest.fail).items() if "training" in name)
    assert all(np.abs(leaf).max() < 1e6 for leaf in training["members"][0])
    assert not Path("out/model.npz").exists()


def test_predict_and_encode_need_only_the_model_and_match_columns_by_name(cli, chosen, table):
    Path("elsewhere").mkdir()
    shutil.copy(chosen / "model.npz", "elsewhere")
    frame = pd.read_csv(table)
    frame.iloc[:, -2::-1].to_csv("new.csv", index=False)
    cli("predict", "--workdir=elsewhere", "--data=new.csv", "--output=labels.csv")
    predicted = pd.read_csv("labels.csv")["prediction"]
    assert set(predicted) == {"<b>", "'=1+1", "$x$", "é"}
    assert (predicted.str.lstrip("'") == frame["label"]).mean() > 0.85
    for output in ("codes.npy", "codes.csv"):
        cli("encode", "--workdir=elsewhere", "--data=new.csv", f"--output={output}")
    np.testing.assert_array_equal(np.load("codes.npy"), rbm_jax.load(chosen).encode(frame))
    np.testing.assert_array_equal(pd.read_csv("codes.csv").to_numpy(np.float32), np.load("codes.npy"))
    frame.drop(columns="c3").to_csv("short.csv", index=False)
    assert "c3" in cli("predict", "--workdir=elsewhere", "--data=short.csv", "--output=x.csv", fails=True)
    assert "overwrite" in cli("predict", "--workdir=elsewhere", "--data=new.csv", "--output=new.csv", fails=True)


def test_the_saved_rbm_is_in_the_standard_form_and_new_rows_are_clipped(cli, table):
    cli(*TRAIN, f"--data={table}", "--features_from=probabilities", "--workdir=out")
    arrays, rows = saved_arrays("out"), np.random.default_rng(0).normal(size=(5, 12))
    expected = expit(rows.clip(0, 1) @ arrays["weights"] + arrays["hidden_bias"])
    np.testing.assert_allclose(rbm_jax.load("out").encode(rows), expected, atol=1e-5)
    cli("train", "--model=mlp", "--init_from=out", "--epochs=30", f"--data={table}", "--workdir=tuned")
    assert results("tuned")["selected_width"] == 8 and results("tuned")["test_score"] > 0.8


def test_sample_draws_like_the_data_and_fills_in_empty_cells(cli, table):
    cli(
        "train",
        "--width=8",
        "--score=likelihood",
        "--updates=1000",
        "--weight_decay=0",
        f"--data={table}",
        "--workdir=out",
    )
    frame = pd.read_csv(table).drop(columns="label")
    cli("sample", "--workdir=out", "--num_samples=2000", "--output=drawn.csv")
    assert np.abs(pd.read_csv("drawn.csv").corr() - frame.corr()).max().max() < 0.2
    frame.assign(c0=np.nan).to_csv("gaps.csv", index=False)
    cli("sample", "--workdir=out", "--data=gaps.csv", "--output=filled.csv")
    filled = pd.read_csv("filled.csv")
    assert (filled.iloc[:, 1:] == frame.iloc[:, 1:]).all().all()
    assert ((filled["c0"] - frame["c0"]) ** 2).mean() < 0.8 * frame["c0"].var()


def test_describe_gives_the_sizes_and_section_4s_estimates(cli):
    found, digits = json.loads(cli("describe", "--json")), load_digits()
    assert (found["num_rows"], found["num_features"], found["feature_sum"]) == (1797, 64, digits.data.sum())
    assert found["classes"] == list("0123456789")
    on, estimates = (digits.data > 8).mean(0), found["estimates"]
    assert estimates["entropy_bits"] == pytest.approx(entropy([on, 1 - on], base=2).sum(), rel=0.01)
    assert estimates["le_roux_bengio_log10"] == pytest.approx(64 * math.log10(2))
    assert estimates["montufar_ay_sufficient_log10"] == pytest.approx(63 * math.log10(2))
    assert estimates["montufar_ay_necessary_log10"] == pytest.approx(math.log10(2**64 / 65))
    np.save("wide.npy", np.random.default_rng(0).random((20, 5000)))
    assert "10^1505.1" in cli("describe", "--data=wide.npy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --epochs=-3", "--epochs must be at least 1"),
        ("train --learning_rate=nan", "--learning_rate must be a finite number"),
        ("sweep --widths=1,x", "--widths must be a list"),
        ("sweep --widths=", "--widths must be a list"),
        ("train --widht=3", "Did you mean --width?"),
        ("train --data=mnsit", "--data"),
        ("train --model=cnn", "--model must be one of rbm, mlp"),
        ("train --depth=2", "--depth applies only when the model is mlp"),
        ("train --width=10000000000", "GB"),
        ("train --flagfile=absent.flags", "absent.flags"),
        ("train --process_id=1", "go together"),
        ("train table.csv", "--data=table.csv"),
        ("chose", "Did you mean choose?"),
        ("encode --output=x.npy", "--workdir is needed"),
        ("encode --workdir=nowhere --output=x.npy", "no model at nowhere"),
    ],
)
def test_a_mistake_gets_one_short_line_and_leaves_no_folder(cli, arguments, message):
    error = cli(*arguments.split(), fails=True)
    assert message in error and len(error.splitlines()) == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize("command", ["choose", "sweep", "grow", "train", "describe", "encode", "predict", "sample"])
def test_every_command_has_help_and_a_launch_script(cli, command):
    text = cli(command, "--help")
    assert (
        f"Example: rbm-jax {command}" in text and "--data_dir" in text and "(default digits" in " ".join(text.split())
    )
    assert f'main("{command}")' in (ROOT / "launch" / f"{command}.py").read_text()


@pytest.mark.parametrize("preset", sorted((ROOT / "configs").glob("*.flags")), ids=lambda path: path.stem)
def test_every_preset_parses_for_the_command_that_heads_it(preset):
    command = io.StringIO(preset.read_text()).readline().split()[2].rstrip(":")
    groups = (describe if command == "describe" else run).flag_groups(command)
    given = flags.parse(command, groups, [f"--flagfile={preset}"])
    built = [run.config.build(group.settings, given) for group in groups]
    assert given and all(any(vars(settings).get(name) == value for settings in built) for name, value in given.items())
