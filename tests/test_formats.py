"""Files written by each released format version still open. Never regenerate a released fixture."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, results, saved_arrays, write_patterns
from scipy.special import expit, softmax

import rbm_jax

V1, V2 = (ROOT / "tests/fixtures" / version for version in ("v1", "v2"))
ROWS = np.repeat(np.eye(4), 3, axis=1)


def test_a_version_1_rbm_opens():
    model, arrays = rbm_jax.load(V1 / "rbm"), saved_arrays(V1 / "rbm")
    assert model.predict(ROWS).tolist() == ["ant", "bee", "cat", "dog"]
    weights = arrays["weights"].astype(float)
    values, vectors = np.linalg.eigh(weights.T @ weights)
    expected = (ROWS @ weights + arrays["hidden_bias"]) @ (vectors * values ** (-3 / 8) @ vectors.T)
    np.testing.assert_allclose(model.encode(ROWS), expected, atol=1e-4)


def test_a_version_1_mlp_opens():
    model, arrays = rbm_jax.load(V1 / "mlp"), saved_arrays(V1 / "mlp")
    assert model.predict(ROWS).tolist() == ["ant", "bee", "cat", "dog"]
    logits = expit(ROWS @ arrays["weights_0"] + arrays["bias_0"]) @ arrays["weights_1"] + arrays["bias_1"]
    np.testing.assert_allclose(model.predict_proba(ROWS), softmax(logits, axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "command", "stored"),
    [("mlp", ["predict", "--probabilities"], "predictions.csv"), ("rbm", ["score"], "scores.csv")],
)
def test_a_version_2_model_gives_its_stored_outputs_for_a_mixed_table_with_holes(cli, kind, command, stored):
    cli(*command, f"--workdir={V2 / kind}", f"--data={V2 / 'mixed.csv'}", "--output=found.csv")
    pd.testing.assert_frame_equal(pd.read_csv("found.csv"), pd.read_csv(V2 / stored), atol=1e-4)


@pytest.mark.parametrize("stored", ["rbm", "stopped"])
def test_version_1_results_are_shown_and_a_version_1_checkpoint_resumes(cli, stored, monkeypatch):
    write_patterns("table.csv")
    shutil.copytree(V1 / stored, "out")
    assert "hidden units" in cli(
        "choose", "--data=table.csv", "--max_width=4", "--updates=60", "--num_seeds=1", "--workdir=out"
    )
    assert results("out")["device_work"] == results(V1 / "rbm")["device_work"]
    assert results("out")["test_score"] == pytest.approx(results(V1 / "rbm")["test_score"], abs=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "Upgrade rbm-jax"),
        ({"weights": np.zeros((3, 3), np.float32)}, "damaged.*weights"),
        ({"visible_bias": np.full(12, np.nan)}, "not finite"),
        ({"metadata": "{}"}, "damaged"),
        ({"weights": np.array([print], object)}, "damaged"),
    ],
)
def test_a_newer_or_altered_model_is_refused(tmp_path, change, message):
    with np.load(V1 / "rbm/model.npz") as archive:
        np.savez(tmp_path / "model.npz", **dict(archive) | change)
    with pytest.raises(rbm_jax.Error, match=message):
        rbm_jax.load(tmp_path)


@pytest.mark.parametrize("folder", [V1 / "rbm", V1 / "mlp", V2 / "mlp"], ids=["v1-rbm", "v1-mlp", "v2-mlp"])
def test_a_damaged_model_gives_the_same_weights_or_the_projects_own_error(tmp_path, folder):
    rng, sound, refused = np.random.default_rng(0), (folder / "model.npz").read_bytes(), 0
    rows = ROWS if folder.parent == V1 else pd.read_csv(V2 / "mixed.csv")
    expected = rbm_jax.load(folder).predict(rows)
    for _ in range(200):
        content = np.frombuffer(sound, np.uint8)[: rng.integers(1, len(sound)) if rng.random() < 0.2 else None].copy()
        content[rng.integers(len(content))] = rng.integers(256)
        (tmp_path / "model.npz").write_bytes(content.tobytes())
        try:
            np.testing.assert_array_equal(rbm_jax.load(tmp_path).predict(rows), expected)
        except rbm_jax.Error:
            refused += 1
    assert refused > 100
