"""A trained model at work on raw rows, from the library and from the commands."""

import dataclasses
import itertools
import json
import os

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import patterns, saved_arrays
from scipy import integrate
from scipy.special import expit, logsumexp, softmax
from test_data_formats import FRAMES, WRITERS

import rbm_jax
from rbm_jax.commands.main import execute
from rbm_jax.data.outputs import DataWarning

QUICK = {"width": 4, "updates": 300}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def people(rows=300, seed=0):
    """Two kinds of people, whose columns all tell which. With its holes' flags it makes twelve inputs."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(2, size=rows)
    frame = pd.DataFrame(
        {
            "=job": np.where(kind, rng.choice(["=chief", "clerk"], rows), rng.choice(["pupil", "NA", "UK"], rows)),
            "income": np.exp(rng.normal(6 + 2 * kind, 0.8)).round(2),
            "drives": kind ^ (rng.random(rows) < 0.1),
            "height": rng.normal(140 + 35 * kind, 6).round(1),
        }
    )
    return frame, np.array(["child", "=adult"])[kind]


WHOLE, LABELS = people()
HOLED = WHOLE.mask(np.random.default_rng(1).random(WHOLE.shape) < 0.1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds table.csv, and the runs mlp and rbm that were trained on it."""
    folder = tmp_path_factory.mktemp("use")
    HOLED.assign(label=LABELS).to_csv(folder / "table.csv", index=False)
    HOLED.assign(label=LABELS).to_csv(folder / "test.csv", index=False)
    flags = [f"--data={folder}/table.csv", f"--test_data={folder}/test.csv", "--width=4", "--updates=300"]
    assert not execute(["train", *flags, "--model=mlp", f"--workdir={folder}/mlp"])
    (folder / "rbm").mkdir()
    rbm_jax.train(HOLED, None, **QUICK).model.save(folder / "rbm")
    return folder


@pytest.fixture(scope="module")
def mlp(folder):
    return rbm_jax.load(folder / "mlp")


@pytest.fixture(scope="module")
def rbm(folder):
    return rbm_jax.load(folder / "rbm")


@pytest.fixture(scope="module")
def regressor():
    return rbm_jax.train(HOLED, 1e9 + WHOLE.height / 10, model="mlp", task="regression", **QUICK).model


def read_csv(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def test_every_format_and_frame_gives_the_same_predictions(cli, folder, mlp, tmp_path):
    first, last = mlp.params
    expected = softmax(expit(mlp.preprocess(HOLED) @ first.weights + first.bias) @ last.weights + last.bias, axis=1)
    assert np.mean(np.array(mlp.classes)[expected.argmax(1)] == LABELS) > 0.95
    shuffled = HOLED[HOLED.columns[::-1]].convert_dtypes()
    for name, write in WRITERS.items():
        write(shuffled, tmp_path / name)
        cli("predict", f"--workdir={folder}/mlp", f"--data={name}", "--probabilities", "--output=out.csv")
        written = read_csv("out.csv")
        assert list(written) == ["prediction", "p_=adult", "p_child"] and set(written.prediction) == {
            "'=adult",
            "child",
        }
        np.testing.assert_allclose(written.iloc[:, 1:], expected, atol=1e-5)
    for convert in FRAMES.values():
        np.testing.assert_allclose(mlp.predict_proba(convert(shuffled)), expected, atol=1e-5)


def test_the_library_trains_on_a_frame_as_the_command_does_on_its_file(mlp):
    model = rbm_jax.train(FRAMES["polars"](HOLED), LABELS, model="mlp", **QUICK).model
    np.testing.assert_allclose(model.predict_proba(HOLED), mlp.predict_proba(HOLED), atol=1e-5)


def test_describe_lists_each_columns_kind_and_holes(cli):
    HOLED.assign(name=[f"Ms {n}" for n in range(300)], label=LABELS).to_csv("table.csv")
    facts = json.loads(cli("describe", "--json", "--data=table.csv"))
    kinds = ["category", "number", "number", "number", "ignored"]
    assert [list(column.values()) for column in facts["columns"]] == [
        list(entry) for entry in zip([*HOLED, "name"], kinds, [*HOLED.isna().sum(), 0], strict=True)
    ]
    assert facts["num_features"] == 4 and facts["feature_sum"] == pytest.approx(np.nansum(HOLED.iloc[:, 1:]))
    assert "The label is 'label'" in cli("describe", "--data=table.csv")


@pytest.mark.parametrize("command", ["predict", "encode", "score", "sample"])
def test_no_path_to_an_input_can_be_the_output(cli, folder, tmp_path, monkeypatch, command):
    monkeypatch.setenv("HOME", str(tmp_path))
    HOLED.to_csv("in.csv", index=False)
    os.symlink("in.csv", "soft.csv")
    os.link("in.csv", "hard.csv")
    others = [f"{folder}/table.csv", f"{folder}/test.csv", f"{folder}/mlp/results.csv"]
    workdir = f"--workdir={folder}/mlp"
    for data, output in itertools.product(
        ["~/in.csv", "soft.csv"], ["~/in.csv", "in.csv", "soft.csv", "hard.csv", *others]
    ):
        assert "overwrite" in cli(command, workdir, f"--data={data}", f"--output={output}", fails=True)
    assert (tmp_path / "in.csv").read_text() == HOLED.to_csv(index=False)


def test_a_huge_value_gives_finite_results_or_a_refusal(mlp, rbm, regressor):
    row = WHOLE[:1].assign(height=9e37, income=-9e37, drives=9e37)
    for method in (mlp.predict_proba, rbm.encode, rbm.log_prob, regressor.predict):
        with pytest.warns(DataWarning, match="9e"):
            assert np.isfinite(method(row)).all()
    unscaled = rbm_jax.train(*patterns(), model="mlp", activations="relu", **QUICK).model
    large = dataclasses.replace(unscaled, params=jax.tree.map(lambda leaf: 100 * abs(leaf), unscaled.params))
    with pytest.raises(rbm_jax.Error, match=r"Row 0 .*too large"):
        large.predict(np.full((1, 12), 9e37))


def test_targets_with_a_large_offset_keep_their_digits(regressor, tmp_path):
    plain = rbm_jax.train(HOLED, WHOLE.height / 10, model="mlp", task="regression", **QUICK).model
    regressor.save(tmp_path)
    np.testing.assert_allclose(rbm_jax.load(tmp_path).predict(HOLED) - 1e9, plain.predict(HOLED), atol=1e-2)
    assert np.corrcoef(plain.predict(HOLED), WHOLE.height)[0, 1] > 0.9


@pytest.mark.parametrize(("name", "method"), [("mlp", "predict_proba"), ("rbm", "encode"), ("regressor", "predict")])
def test_as_function_matches_the_model_under_jit_and_its_gradient_finite_differences(request, name, method):
    model = request.getfixturevalue(name)
    apply, params = model.as_function()
    frame = HOLED[:20]
    codes = frame["=job"].map({level: n for n, level in enumerate(model.categories["=job"])})
    inputs = frame.assign(**{"=job": codes}).to_numpy(float)
    np.testing.assert_allclose(jax.jit(apply)(params, inputs), getattr(model, method)(frame), rtol=1e-4, atol=1e-4)
    gradient = jax.jit(jax.grad(lambda rows: apply(params, rows).reshape(20, -1)[:, 0].sum()))(inputs)
    assert np.isfinite(gradient).all()
    for column in ("income", "height"):
        step = 0.003 * frame[column].fillna(1).to_numpy()
        above, below = (getattr(model, method)(frame.assign(**{column: frame[column] + s})) for s in (step, -step))
        expected = (above - below).reshape(20, -1)[:, 0] / 2
        np.testing.assert_allclose(gradient[:, list(frame).index(column)] * step, expected, rtol=0.02, atol=5e-6)


def test_several_labels_a_row(tmp_path):
    inputs, classes = patterns()
    labels = np.column_stack([classes < 2, classes % 2, classes == 0, classes == 9]).astype(int)
    rbm_jax.train(inputs, labels, model="mlp", **QUICK).model.save(tmp_path)
    model = rbm_jax.load(tmp_path)
    assert np.mean(model.predict(inputs) == labels) > 0.9
    np.testing.assert_array_equal(model.predict_proba(inputs) > 0.5, model.predict(inputs))


def test_log_prob_sums_to_one_over_levels_bits_and_the_datas_own_units(rbm, folder):
    assert "log_z" in saved_arrays(folder / "rbm")
    incomes, heights = np.r_[-np.geomspace(1e6, 1, 60), np.geomspace(1, 1e7, 160)], np.linspace(60, 260, 21)
    axes = rbm.categories["=job"], incomes, (0, 1), heights
    grid = pd.MultiIndex.from_product(axes, names=list(WHOLE)).to_frame(index=False)
    density = np.exp(rbm.log_prob(grid)).reshape(list(map(len, axes))).sum((0, 2))
    assert integrate.trapezoid(integrate.trapezoid(density, heights), incomes) == pytest.approx(1, abs=0.01)
    both = rbm.log_prob(pd.concat([WHOLE[:1].assign(drives=bit) for bit in (0, 1, np.nan)]))
    assert both[2] == pytest.approx(logsumexp(both[:2]), abs=0.02)


def test_what_sample_writes_is_in_the_users_terms_and_can_be_scored_and_encoded(cli, folder, rbm):
    model = f"--workdir={folder}/rbm"
    cli("sample", model, "--num_samples=200", "--gibbs_steps=100", "--output=drawn.csv")
    drawn = read_csv("drawn.csv").set_axis(list(WHOLE), axis=1).replace("'=chief", "=chief")
    assert set(drawn["=job"]) == set(WHOLE["=job"]) and set(drawn.drives) == {0, 1}
    assert drawn.height.mean() == pytest.approx(WHOLE.height.mean(), abs=6)
    cli("score", model, "--data=drawn.csv", "--output=scores.csv")
    np.testing.assert_allclose(read_csv("scores.csv")["log_prob"], rbm.log_prob(drawn), atol=1e-4)
    cli("encode", model, "--data=drawn.csv", "--output=codes.npy")
    np.testing.assert_allclose(np.load("codes.npy"), rbm.encode(drawn), atol=1e-4)
    assert "FASTA only" in cli("sample", model, "--output=drawn.fasta", fails=True)
    assert "Only an RBM" in cli("score", f"--workdir={folder}/mlp", "--data=drawn.csv", "--output=x.csv", fails=True)


def test_sample_passes_on_a_failure_to_mix(folder, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("rbm_jax.models.generative.mixing_warnings", lambda _: ["The chains have not mixed."])
    flags = ["--num_samples=200", "--gibbs_steps=100", f"--output={tmp_path}/drawn.npy"]
    assert not execute(["sample", f"--workdir={folder}/rbm", *flags]) and "not mixed" in capsys.readouterr().err
    assert np.load(tmp_path / "drawn.npy").shape == (200, 4)


def test_fill_in_completes_raw_rows_and_keeps_every_known_cell(rbm):
    rows = HOLED.set_axis(HOLED.index + 7).replace({"=job": {"UK": "a new job"}})
    filled = rbm.fill_in(rows)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.where(rows.notna()), rows, check_dtype=False)
    truth, holes = WHOLE.height.to_numpy(), rows.height.isna().to_numpy()
    assert np.abs(filled.height - truth)[holes].mean() < 0.6 * np.abs(np.median(truth) - truth)[holes].mean()


@pytest.mark.parametrize("kind", [int, str])
def test_fill_in_keeps_the_labels_of_numbered_columns(kind):
    rows = HOLED.set_axis(list(map(kind, range(HOLED.shape[1]))), axis=1)
    filled = rbm_jax.train(rows, width=2, updates=10, score="reconstruction").model.fill_in(rows)
    pd.testing.assert_frame_equal(filled.where(rows.notna()), rows, check_dtype=False)


def test_an_always_on_column_is_sampled_and_scored_as_one(cli):
    inputs = patterns()[0]
    inputs[:, 0] = 1
    np.savetxt("bits.csv", inputs, "%d", ",")
    cli("train", "--data=bits.csv", "--label_column=none", "--width=4", "--updates=300", "--workdir=out")
    cli("sample", "--workdir=out", "--gibbs_steps=100", "--output=drawn.csv")
    cli("score", "--workdir=out", "--data=drawn.csv", "--output=scores.npy")
    drawn, saved = read_csv("drawn.csv").to_numpy(), saved_arrays("out")

    def log_weight(rows):
        return rows @ saved["visible_bias"] + np.logaddexp(0, rows @ saved["weights"] + saved["hidden_bias"]).sum(1)

    log_z = logsumexp(log_weight(np.array(list(itertools.product((0.0, 1.0), repeat=12)))))
    np.testing.assert_allclose(np.load("scores.npy"), log_weight(drawn) - log_z, atol=1e-3)
    assert drawn[:, 0].mean() > 0.97


def test_an_alignment_goes_to_a_model_scores_and_new_sequences(cli, tmp_path):
    rng = np.random.default_rng(0)
    letters = np.array([list("ACGT-A"), list("TTGACC")])[rng.integers(2, size=300)]
    letters = np.where(rng.random(letters.shape) < 0.05, rng.choice(list("ACGT"), letters.shape), letters)
    (tmp_path / "in.fa").write_text("".join(f">s{n}\n{''.join(row)}\n" for n, row in enumerate(letters)))
    (tmp_path / "new.fa").write_text(">real\nACGT-A\n>odd\nGGTCAT\n>holed\nTTNACN\n")
    cli("train", "--data=in.fa", "--width=4", "--updates=600", "--workdir=out")
    cli("score", "--workdir=out", "--data=new.fa", "--output=scores.csv")
    real, odd, _ = read_csv("scores.csv").log_prob
    assert real > -3 > -10 > odd and rbm_jax.load("out").log_prob(["ACGT-A"]) == pytest.approx(real, abs=1e-4)
    cli("sample", "--workdir=out", "--data=new.fa", "--output=filled.fasta")
    assert (tmp_path / "filled.fasta").read_text() == ">real\nACGT-A\n>odd\nGGTCAT\n>holed\nTTGACC\n"
    for output in ("drawn.fasta", "drawn.csv"):
        cli("sample", "--workdir=out", "--gibbs_steps=100", f"--output={output}")
        cli("score", "--workdir=out", f"--data={output}", f"--output={output}.npy")
    np.testing.assert_array_equal(np.load("drawn.fasta.npy"), np.load("drawn.csv.npy"))
    assert {"ACGT-A", "TTGACC"} <= set((tmp_path / "drawn.fasta").read_text().split())
