"""Runs the examples, and every ```python and ```bash block of the manual, a page at a time."""

import re
import runpy
import shlex

import jax
import numpy as np
import pytest
from helpers import ROOT

import rbm_jax
from rbm_jax.commands import describe, run, use

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(cli, page):
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "rbm-jax", "Other programs belong in a ```sh block."
            assert cli(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_on_a_page_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    groups = [g for command in run.config.PLANS for g in run.flag_groups(command)]
    groups += use.flag_groups("sample") + use.flag_groups("predict") + describe.flag_groups("describe")
    known = {field.name for group in groups for field in group.fields()} | {"help", "flagfile"}
    assert set(re.findall(r"(?<![\w-])--([a-z_]+)", text)) <= known


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_custom_loop_learns():
    found = example("custom_loop")
    assert found["after"] > found["before"] + 20


def test_the_flax_model_learns():
    assert example("flax_nnx")["accuracy"] > 0.85


@pytest.mark.slow
def test_the_custom_model_can_be_swept_grown_and_chosen():
    found = example("custom_model")
    scores = [row["score"] for row in found["result"].rows]
    assert scores[0] < 0.8 and scores[-1] > 0.95
    images, labels, quick = found["images"], found["labels"], {"max_width": 8, "epochs": 10, "scale": True}
    for search in (rbm_jax.grow, rbm_jax.choose):
        result = search(images[:1400], labels[:1400], model=found["Autoencoder"](), **quick)
        assert 0.8 < (result.model.predict(images[1400:]) == labels[1400:]).mean() < 1
        assert result.rows[-1]["score"] > 0.85
    with pytest.raises(rbm_jax.Error, match="Save `params` yourself"):
        result.model.save("model.npz")


def test_the_kernels_give_the_same_models_as_the_librarys_runs():
    found = example("kernels")
    images, labels, data = found["images"], found["labels"], found["rows"].data
    same = {"inputs": images[:1500], "labels": labels[:1500], "model": "mlp", "epochs": 5, "weight_decay": 1e-4}
    pairs = [
        (params, rbm_jax.train(**same, width=width, seed=seed, learning_rate=rate).model.params)
        for (width, seed, rate), params in zip(found["grid"], found["models"], strict=True)
    ]
    # The paper's protocol scores on the test rows, so growth trains on all the others.
    tuned = {"optimizer": "adam", "schedule": "cosine", "batch_size": 100}
    same |= tuned | {"model": rbm_jax.MLP(), "recipe": "paper", "test": (images[1500:], labels[1500:])}
    grown = rbm_jax.grow(**same, learning_rate=0.02, max_width=6, check_every=6).model.params
    for pair in [*pairs, (rbm_jax.kernels.export(found["model"], found["grown"], data), grown)]:
        jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=2e-4), *pair)
