"""Quick checks on real data. `python -m benchmarks --help` lists the long ones."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import results
from sklearn.datasets import load_breast_cancer, load_wine

import rbm_jax
from rbm_jax.data.load import load
from rbm_jax.data.options import DataOptions
from rbm_jax.maths.layout import Needs


@pytest.fixture(scope="module")
def mnist(data_dir):
    return load(DataOptions(data="mnist", data_dir=data_dir), Needs("auto"))


def test_raw_pixel_1nn_on_mnist_is_the_published_figure(mnist):
    predictions = rbm_jax.knn.knn_predict(mnist.train.inputs(), mnist.train.targets, mnist.test.inputs())
    assert (predictions == mnist.test.targets).sum() == 9691


def test_mnist_estimates_are_the_papers(cli, data_dir):
    estimates = json.loads(cli("describe", "--json", "--data=mnist"))["estimates"]
    assert estimates["entropy_bits"] == pytest.approx(298, abs=1)
    assert estimates["hinton_units"] == pytest.approx(2270, abs=10)
    assert [round(estimates[k]) for k in ("le_roux_bengio_log10", "montufar_ay_necessary_log10")] == [236, 233]


def test_filling_in_half_of_a_digit_beats_the_pixel_means(mnist):
    train, truth = mnist.train.at_most(10_000).inputs(), mnist.test.at_most(200).inputs()
    model = rbm_jax.train(train, width=64, epochs=5, score="reconstruction").model
    filled = model.fill_in(np.where(np.arange(784) < 392, truth, np.nan))
    assert np.mean((filled - truth)[:, 392:] ** 2) < 0.9 * np.mean((train.mean(0) - truth)[:, 392:] ** 2)


def test_the_ocr_letters_sweep_over_all_ten_folds(cli, data_dir):
    cli(
        "sweep",
        "--data=ocr_letters",
        "--fold=all",
        "--recipe=paper",
        "--model=mlp",
        "--batch_size=100",
        "--widths=16",
        "--epochs=1",
        "--workdir=out",
    )
    record = results("out")
    assert [row["fold"] for row in record["rows"]] == list(range(10)) and record["num_scored_rows"] == 52_152
    assert all(row["score"] > 0.6 and row["split"] == "test" for row in record["rows"])


@pytest.mark.slow
@pytest.mark.parametrize(("loader", "model"), [(load_wine, "rbm"), (load_breast_cancer, "mlp")])
def test_small_tables_go_through_choose_and_predict_with_default_flags(cli, loader, model):
    frame = loader(as_frame=True).frame
    frame.to_csv("table.csv", index=False)
    cli("choose", "--data=table.csv", f"--model={model}", "--workdir=out")
    cli("predict", "--data=table.csv", "--workdir=out", "--output=labels.csv")
    assert results("out")["test_score"] >= 0.9
    assert (pd.read_csv("labels.csv")["prediction"] == frame["target"]).mean() >= 0.9
