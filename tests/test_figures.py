"""The figures, from records made by hand."""

import io
import warnings

import numpy as np
import pytest
from matplotlib import font_manager

from rbm_jax.report import curves, figures, page, style

WIDTHS = [1, 2, 4, 8, 16, 21, 22, 23, 24, 32, 64]
SCORES = [0.3, 0.5, 0.7, 0.85, 0.93, 0.94, 0.95, 0.952, 0.953, 0.90, 0.954]


def record(**selection):
    shared = {"error": 0.004, "measure": 0.001, "num_params": 9, "learning_rate": 0.02}
    curve = [
        {"width": width, "score": score, "weight_decay": 1e-4 * (width > 2)} | shared
        for width, score in zip(WIDTHS, SCORES, strict=True)
    ]
    return {
        "command": "choose", "model": "mlp", "score": "accuracy", "split": "validation", "curve": curve, "rows": [],
        "selected_width": 22, "test_score": 0.94, "references": {"trivial": 0.25, "linear": 0.8, "boosting": 0.99},
        "selection": {"width": 22, "alike_widths": [21, 64]} | selection, "settings": {"search": "tuned"},
        "data": {"name": "$x^$", "num_test": 50},
    }  # fmt: skip


def labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_score_figure_hides_nothing_and_its_ticks_are_whole_and_apart():
    with style.styled():
        figure = curves.score(record())
        figure.savefig(io.BytesIO())
    whole, close, settings, close_settings = figure.axes
    assert not any(figure.legends[0].get_window_extent().overlaps(axes.get_tightbbox()) for axes in figure.axes)
    assert {"selected: 22", "trivial (test)", "linear (test)", "boosting (test)"} <= set(labels(figure))
    (left, right), (bottom, top) = close.get_xlim(), close.get_ylim()
    assert 4 < left < 8 and right > 64 and 80 < bottom < 85 and top > 99 and whole.get_ylim()[0] < 25
    for axes in (settings, close_settings):
        boxes = [text.get_window_extent() for text in axes.get_xticklabels()]
        assert 22 in axes.get_xticks() and set(axes.get_xticks()) <= set(WIDTHS)
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    np.testing.assert_allclose(10 ** settings.lines[0].get_ydata(), 0.02)
    assert "0" in [text.get_text() for text in settings.get_yticklabels()]


def test_a_curve_that_the_trivial_line_would_flatten_gets_a_close_up():
    flat = record()
    flat["curve"] = flat["curve"][5:]
    with style.styled():
        whole, close, *_ = curves.score(flat).axes
    assert whole.get_ylim()[0] < 25 and 80 < close.get_ylim()[0] < 90 and close.get_xlim()[0] < 21


def test_an_uninformative_answer_marks_no_width():
    with style.styled():
        for draw in (curves.score, curves.measure):
            assert not [label for label in labels(draw(record(informative=False))) if "selected" in label]


def test_a_sweep_over_rates_draws_a_line_for_each():
    found = record() | {"command": "sweep"}
    found["grid"] = [
        entry | {"learning_rate": rate, "weight_decay": 0} for entry in found["curve"] for rate in (0.1, 1)
    ]
    with style.styled():
        assert {"rate 0.1", "rate 1"} <= set(labels(curves.score(found)))
    assert page._table(found).count("selected") == 1


def test_names_in_chinese_draw_without_warnings_and_two_units_have_no_half():
    names, rows = ["身長", "ねこ"], np.eye(2)
    with warnings.catch_warnings(action="error"), style.styled(names):
        drawn = figures.draw({"command": "train", "rows": []}, figures.Pictures(None, names, rows, names, rows, None))
        assert drawn["examples"]._repr_png_().startswith(b"\x89PNG")
    assert not (drawn["filters"].axes[0].get_yticks() % 1).any()
    families = drawn["examples"].axes[0].get_xticklabels()[0].get_fontfamily()
    if len(families) == 1:
        pytest.skip("No installed font has Chinese")
    assert any(font_manager.get_font(font_manager.findfont(name)).get_char_index(ord("身")) for name in families)
