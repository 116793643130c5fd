"""Runs the examples, and every ```python and ```bash block of the manual, a page at a time."""

import re
import runpy
import shlex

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
    groups += use.flag_groups("sample") + describe.flag_groups("describe")
    known = {field.name for group in groups for field in group.fields()} | {"help", "flagfile"}
    assert set(re.findall(r"(?<![\w-])--([a-z_]+)", text)) <= known


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_custom_loop_learns():
    found = example("custom_loop")
    assert found["after"] > found["before"] + 20


def test_the_flax_model_learns():
    assert example("flax_nnx")["accuracy"] > 0.85


def test_the_custom_model_can_be_swept_grown_and_chosen():
    found = example("custom_model")
    scores = [row["score"] for row in found["result"].rows]
    assert scores[0] < 0.8 and scores[-1] > 0.95
    for search in (rbm_jax.grow, rbm_jax.choose):
        result = search(
            found["images"], found["labels"], model=found["Autoencoder"](), max_width=8, epochs=10, scale=True
        )
        assert (result.model.predict(found["images"]) == found["labels"]).mean() > 0.9
        assert result.rows[-1]["score"] > 0.85
    with pytest.raises(rbm_jax.Error, match="Save `params` yourself"):
        result.model.save("model.npz")
