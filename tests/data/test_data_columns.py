"""How each kind of column is treated: categories, holes, wild values, copies and weights."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.class_weight import compute_sample_weight

from rbm_jax.data import limits
from rbm_jax.data.arrays import from_arrays, new_rows
from rbm_jax.data.load import load, load_new_rows
from rbm_jax.data.options import DataOptions
from rbm_jax.data.outputs import encodable
from rbm_jax.data.schema import Schema
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Layout, Needs

MLP, RBM = Needs(), Needs("auto", None)
ROWS = 200
NORMAL = np.random.default_rng(0).normal(size=(2000, 4))
SIDES = (NORMAL[:, 0] + NORMAL[:, 1] > 0).astype(int)


@pytest.fixture
def read(tmp_path):
    """Reads a file of these columns, each repeated to one length, beside a column `x` and a `label`."""

    def read_columns(columns, needs=MLP, **settings):
        table = {"x": NORMAL[:ROWS, 0], **columns} | {"label": columns.get("label", ["u", "v"])}
        frame = pd.DataFrame({name: np.resize(np.array(cells, object), ROWS) for name, cells in table.items()})
        frame.to_csv(tmp_path / "table.csv", index=False)
        return load(DataOptions(data=tmp_path / "table.csv", **settings), needs)

    return read_columns


def encoded(schema, inputs):
    rows, warnings = encodable(new_rows(inputs, schema), schema)
    return rows.inputs(), " ".join(warnings)


def among_numbers(*cells):
    return [*NORMAL[: ROWS - len(cells), 1].round(3), *cells]


@pytest.mark.parametrize(
    ("cells", "levels", "missing"),
    [
        (["red", " red ", "red\u00a0", "dark  blue", "dark\u00a0blue"], ("dark blue", "red"), 0),
        (["a", "b", "", "NA", "N/A", "NaN", "null", "?"], ("a", "b"), 150),
        (["None", "Some", "-", ""], ("-", "None", "Some"), 50),
        (["DE", "NA", "FR", ""], ("DE", "FR", "NA"), 50),
        (["Na", "Cl"], ("Cl", "Na"), 0),
        (["0", "1", "2", "3+"], ("0", "1", "2", "3+"), 0),
        (["36 months", "60 months"], ("36 months", "60 months"), 0),
    ],
)
def test_text_becomes_levels(read, cells, levels, missing):
    data = read({"c": cells})
    assert data.schema.scaling.levels == {1: levels}
    assert data.columns()[1] == {"name": "c", "kind": "category", "missing": missing}
    assert (data.train.inputs()[:, 1:].sum(1) == 1).all()  # One level, or the flag for a hole.


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([f"Smith, Mr. {n}" for n in range(ROWS)], "free text"),
        ([f"PC {n}" if n % 4 == 0 else str(1000 + n // 2 * 2 - (n % 8 > 5)) for n in range(ROWS)], "identifiers"),
        (pd.date_range("2020-01-01", periods=40).strftime("%Y-%m-%d"), "dates"),
        (pd.date_range("2020-01-01", periods=ROWS, freq="h").strftime("%Y-%m-%dT%H:%M:%SZ"), "dates"),
        (pd.date_range("2020-01-01", periods=40).strftime("%d/%m/%Y"), "dates"),
        ([f"{n}.5 kg" for n in range(40)], "units"),
        ([""], "empty"),
    ],
)
def test_what_is_no_category_is_ignored_with_a_note(read, cells, reason):
    data = read({"c": cells})
    assert data.columns()[1]["kind"] == "ignored" and data.train.num_features == 1
    assert any(reason in note and "'c'" in note for note in data.notes + data.warnings)
    assert "Ignored: 'c'" in data.summary and "The label is 'label'" in data.summary


@pytest.mark.parametrize(
    "typos", [["1.2x"], ["twelve"], ["inf"], ["1e39"], ["unknown"] * 120, ["1.2x", "3..1", "n.d."] * 5]
)
def test_a_typo_does_not_make_numbers_a_category(read, typos):
    with pytest.raises(Error, match=f"line {ROWS - len(typos) + 2} .*column 'c'"):
        read({"c": among_numbers(*typos)})


def test_a_typo_among_a_few_whole_numbers_is_refused_too(read):
    with pytest.raises(Error, match=r"line 201 .*'twelve'"):
        read({"c": [*[1, 2, 3] * 66, 1, "twelve"]})


def test_holes_take_the_median_and_a_flag_also_in_new_rows(read):
    data = read(
        {"c": among_numbers("", "NA", "N/A", "NaN", "null", "?", "-9999.0", "none yet")}, missing=["-9999", "none yet"]
    )
    known = data.train.raw()[:, 1]
    assert data.columns()[1] == {"name": "c", "kind": "number", "missing": 8} and "8 missing cells" in data.summary
    assert data.feature_sum() == pytest.approx(NORMAL[:ROWS, 0].sum() + sum(among_numbers(*[0] * 8)))
    median = (np.nanmedian(known) - np.nanmin(known)) / (np.nanmax(known) - np.nanmin(known))
    inputs, _ = encoded(data.schema, pd.DataFrame({"x": [0, 0, 0, None], "c": [None, -9999, "none yet", 0]}))
    np.testing.assert_allclose(inputs[:3, 1:], [[median, 1]] * 3, rtol=1e-6)
    assert np.isfinite(inputs).all() and inputs[3, 2] == 0 and data.train.measured.tolist() == [True, True, False]


def test_rare_unseen_and_many_levels_are_bounded_and_counted(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVELS", 4)
    frame = pd.DataFrame({"c": list("a" * 9 + "b" * 8 + "c" * 7 + "dde")})
    data = from_arrays(frame, None, MLP)
    assert data.schema.scaling.levels == {0: ("a", "b", "c", "(other)")} and "3 cells of 'c'" in data.warnings[0]
    inputs, warnings = encoded(data.schema, pd.DataFrame({"c": ["b", "e", "z"]}))
    assert inputs.argmax(1).tolist() == [1, 3, 3] and "2 cells of 'c'" in warnings
    for needs, expected in ((MLP, 0), (RBM, np.nan)):
        inputs, warnings = encoded(from_arrays(frame[:17], None, needs).schema, [["z"]])
        np.testing.assert_array_equal(inputs, [[expected] * 2])
        assert "unseen" in warnings


def test_levels_that_look_alike_are_pointed_out(read):
    assert "'MALE' and 'male'" in read({"c": ["MALE", "FEMALE", "male"]}).warnings[0]


def test_numbers_that_are_codes(read):
    data = read({"zip, old": ["10", "20.0", "007", ""]}, categorical_columns=["zip", "old"])
    assert data.schema.scaling.levels == {1: ("007", "10", "20")}
    assert encoded(data.schema, [[0, 20.0]])[0][0, 1:].tolist() == [0, 0, 1, 0]
    assert from_arrays([[0.5, 3], [0.1, 7]], None, MLP, categorical_columns=[-1]).schema.scaling.levels == {
        1: ("3", "7")
    }


@pytest.mark.parametrize("pieces", [["weight, kg"], ["weight", "kg"], ["weight", "kg", "other"]])
def test_a_name_with_a_comma_can_be_dropped(read, pieces):
    data = read({"weight, kg": [1, 2], "other": [3, 4]}, drop_columns=pieces)
    assert data.schema.feature_names == (("x",) if "other" in pieces else ("x", "other"))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_rows_without_a_label_are_left_out_and_counted(read, task):
    data = read({"label": ["1", "2", "", "NA", "?"]}, task=task)
    assert len(data.train) + len(data.test) == 80 and "no label are left out: 120" in data.warnings[0]
    for labels in ([1, np.nan, 2, 1], pd.array([1, None, 2, 1])):
        assert from_arrays(NORMAL[:4], labels, MLP, task=task).train.index.tolist() == [0, 2, 3]


def test_a_dash_or_a_full_stop_is_no_label_among_numbers_and_a_class_among_words(read):
    assert read({"label": ["0", "1", "-", "."]}).schema.classes == ("0", "1")
    assert read({"label": ["+", "-"]}).schema.classes == ("+", "-")
    assert read({"label": ["1", "-"]}).schema.classes == ("-", "1")


def test_labels_that_look_alike_are_one_class_and_codes_stay_apart(read):
    assert read({"label": ["a", "a\u00a0", "b c", "b\u00a0c"]}).schema.classes == ("a", "b c")
    assert read({"label": ["1E2", "100"]}).schema.classes == ("100", "1E2")
    data = from_arrays(NORMAL[:4], ["a\u00a0", "a", "b", None], MLP)
    assert data.schema.classes == ("a", "b") and data.train.targets.tolist() == [0, 0, 1]


def test_whole_number_prices_are_not_taken_for_classes(read):
    prices = np.random.default_rng(0).integers(100, 900, ROWS)
    for attempt in (lambda: read({"label": prices}), lambda: from_arrays(NORMAL[:ROWS], prices, MLP)):
        with pytest.raises(Error, match="--task=regression"):
            attempt()
    assert not read({"label": np.arange(40)}).warnings


def test_large_targets_keep_their_digits():
    data = from_arrays(NORMAL, 1e9 + NORMAL[:, 0], MLP, task="regression")
    np.testing.assert_allclose(data.train.targets + np.array(data.schema.target_offset) - 1e9, NORMAL[:, :1], atol=1e-5)
    assert from_arrays(NORMAL, NORMAL[:, 0], MLP, task="regression").schema.target_offset is None


def spoilt(kind):
    inputs = NORMAL.copy()
    if kind == "one 999":
        inputs[5, 0] = 999
    elif kind == "one 40":
        inputs[5, 0] = 40
    elif kind == "sentinels":
        inputs[np.random.default_rng(1).random(inputs.shape) < 0.01] = -9999
    elif kind != "clean":
        inputs[:, 0] = np.exp(3 * inputs[:, 0]) * (-1 if kind == "long left tail" else 1)
    return inputs


@pytest.mark.parametrize("kind", ["one 999", "one 40", "sentinels", "log-normal", "long left tail"])
def test_wild_values_cost_nearest_neighbours_under_two_points(kind):
    def score(data):
        inputs = data.train.inputs()
        assert (inputs.min(), inputs.max()) == (0, 1)
        return KNeighborsClassifier().fit(inputs[:1000], SIDES[:1000]).score(inputs[1000:], SIDES[1000:])

    clean, data = (from_arrays(spoilt(k), SIDES, MLP, scale=True) for k in ("clean", kind))
    assert score(data) > score(clean) - 0.02
    example = {"one 999": "such as 999", "sentinels": "such as -9999"}.get(kind)
    assert example in data.warnings[0] if example else not data.warnings


@pytest.mark.parametrize("rows", [30, 300, 30_000])
def test_well_behaved_columns_are_scaled_by_their_range_exactly(rows):
    rng = np.random.default_rng(rows)
    columns = [*rng.normal(5, 3, (20, rows)), *rng.random((5, rows)), rng.integers(5, size=rows), rng.beta(2, 5, rows)]
    inputs = np.column_stack([*columns, np.arange(rows) == 3, 10.0 ** (np.arange(rows) % 4)])
    expected = (inputs - inputs.min(0)) / np.ptp(inputs, axis=0)
    np.testing.assert_array_equal(from_arrays(inputs, None, MLP, scale=True).train.inputs(), np.float32(expected))


def test_flat_pixels_keep_their_range_and_unscaled_arrays_their_values():
    pixels = load_digits().data
    data = from_arrays(pixels, None, MLP, scale=True)
    np.testing.assert_array_equal(data.train.inputs(), np.float32(pixels / np.maximum(pixels.max(0), 1)))
    assert data.train.measured is None
    for scale in (False, None):
        inputs = spoilt("sentinels")
        np.testing.assert_array_equal(from_arrays(inputs, None, MLP, scale=scale).train.inputs(), np.float32(inputs))
        with pytest.raises(Error, match="run from -9999 to"):
            from_arrays(inputs, None, RBM, scale=scale)


def test_binary_columns_reach_an_rbm_as_they_are(read):
    data = read({"x": [0, 1, 1], "on": [1], "off": [0]}, RBM)
    np.testing.assert_array_equal(data.train.inputs(), data.train.raw())


def mixed_frame(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], rows),
            "income": rng.lognormal(8, 1.5, rows),
            "member": rng.integers(2, size=rows),
            "height": rng.normal(170, 10, rows),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05)


@pytest.mark.parametrize(
    ("units", "columns", "layout"),
    [
        ("auto", ["colour", "income", "member", "height"], Layout(1, 2, (3,), True)),
        ("auto", ["income", "member"], Layout(2, 0, (), True)),
        ("bernoulli", ["colour", "member"], Layout(4, 0, (), True)),
        ("gaussian", ["income", "member"], Layout(0, 2, (), True)),
        ("categorical", ["member", "colour"], Layout(0, 0, (2, 3), True)),
    ],
)
def test_each_kind_of_unit_gets_its_inputs_and_gives_the_values_back(units, columns, layout):
    frame = mixed_frame()[columns]
    data = from_arrays(frame, None, Needs(units))
    inputs, raw, encoder = data.train.inputs(), data.train.raw(), data.schema.scaling
    assert data.train.layout == layout
    np.testing.assert_array_equal(np.isnan(inputs), frame.isna().to_numpy()[:, encoder.sources])
    np.testing.assert_allclose(encoder.decode(inputs)[raw == raw], raw[raw == raw], rtol=1e-4, atol=1e-6)
    gaussian = inputs[:, layout.bernoulli :][:, : layout.gaussian]
    np.testing.assert_allclose([np.nanmean(gaussian, 0) + 1, np.nanstd(gaussian, 0)], 1, atol=1e-4)


@pytest.mark.parametrize(("units", "message"), [("gaussian", "'colour'"), ("categorical", "'income'")])
def test_units_that_cannot_take_a_column_name_it(units, message):
    with pytest.raises(Error, match=f"visible cannot be {units}.*{message}"):
        from_arrays(mixed_frame(), None, Needs(units))


@pytest.mark.parametrize("column", ["income", "height"])
def test_with_its_jacobian_a_density_integrates_to_one_in_the_datas_units(column):
    encoder = from_arrays(mixed_frame()[[column]], None, Needs("gaussian", True)).schema.scaling
    assert len(encoder.squashed) == (column == "income")
    points = encoder.decode(np.linspace(-7, 7, 5001)[:, None])
    density = np.exp(stats.norm.logpdf(encoder(points)[:, 0]) + encoder.log_jacobian(points))
    assert integrate.trapezoid(density, points[:, 0]) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("needs", [MLP, Needs("auto")])
def test_test_rows_cannot_change_the_encoder(tmp_path, needs):
    frame = mixed_frame().assign(label=SIDES[:ROWS], code=np.arange(ROWS) * 7 % ROWS + 0.5)

    def read_frame(frame, **settings):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return load(DataOptions(data=tmp_path / "table.csv", **settings), needs)

    first, changed = read_frame(frame), frame.copy()
    changed.loc[first.test.index, ["colour", "income", "member", "height"]] = ["violet", -1e9, 5, np.nan]
    second = read_frame(changed)
    assert second.schema.to_json() == first.schema.to_json() and second.fingerprint() != first.fingerprint()
    changed.to_csv(tmp_path / "test.csv", index=False)
    alone = from_arrays(frame.drop(columns="label"), frame.label, needs).schema.scaling
    assert read_frame(frame, test_data=tmp_path / "test.csv").schema.scaling.to_json() == alone.to_json()


@pytest.mark.parametrize("junk", [None, -1, "x", [], [[1]], [0.0], [99], {}, [float("nan")]])
def test_a_stored_encoder_is_the_same_or_refused(junk):
    frame = mixed_frame().assign(odd=among_numbers(999))
    data = from_arrays(frame, None, MLP)
    saved = json.loads(json.dumps(data.schema.to_json()))
    np.testing.assert_array_equal(encoded(Schema.from_json(saved), frame)[0], data.train.inputs())
    for key in saved["scaling"]:
        try:
            schema = Schema.from_json(saved | {"scaling": saved["scaling"] | {key: junk}})
        except Error:
            continue
        assert schema.scaling(data.train.raw()).shape == (ROWS, schema.scaling.num_inputs)


def test_names_levels_scaling_and_weights_make_different_data():
    frame = mixed_frame()
    cases = [
        from_arrays(frame, None, MLP),
        from_arrays(frame.rename(columns={"height": "length"}), None, MLP),
        from_arrays(frame.replace("red", "rose"), None, MLP),
        from_arrays(frame, None, MLP, scale=False),
        from_arrays(frame, None, MLP, sample_weight=2),
    ]
    assert len({data.fingerprint() for data in cases}) == len(cases)


def test_copies_stay_on_one_side_of_the_test_split_and_are_counted(read):
    labels = np.random.default_rng(0).choice(["u", "v"], ROWS)
    data = read({"x": NORMAL[:50, 0], "name": [f"Mr {n}" for n in range(ROWS)], "label": labels})
    assert not set(data.train.raw().flat) & set(data.test.raw().flat) and len(data.test) == 40
    assert (data.train.groups == data.train.index % 50).all() and "earlier ones: 150" in data.warnings[0]


def test_repeats_among_few_possible_rows_are_left_alone():
    bits = np.random.default_rng(0).random((1000, 40)) < 0.3
    assert from_arrays(np.tile(bits[:, :16], (3, 1)), None, RBM).train.groups is None
    assert len(set(from_arrays(np.tile(bits, (3, 1)), None, RBM).train.groups)) == 1000


def test_copies_join_the_users_groups_and_leaks_into_given_test_rows_are_counted():
    inputs = np.r_[NORMAL[:199], NORMAL[:1]]
    data = from_arrays(inputs, None, MLP, groups=np.arange(200) // 2, test=NORMAL[195:205])
    assert np.flatnonzero(data.train.groups == data.train.groups[0]).tolist() == [0, 1, 198, 199]
    assert "copies of training rows: 4 of 10" in data.warnings[1]


def test_a_weight_column_weighs_training_and_test_rows_and_is_no_feature(read, tmp_path):
    data = read({"w": [1, 2.5, 0]}, weight_column="w")
    assert data.schema.feature_names == ("x",)
    for rows in (data.train, data.test):
        np.testing.assert_array_equal(rows.weights, np.float32([1, 2.5, 0])[rows.index % 3])
    path = tmp_path / "table.csv"
    assert read({"w": [1, 2.5]}, weight_column="w", test_data=path).test.weights[:2].tolist() == [1, 2.5]
    assert load_new_rows(DataOptions(data=path), data.schema).main.values.shape == (ROWS, 1)
    for weights, message in (([1, -1], "line 3 .*column 'w'"), ([1, ""], "line 3"), ([0], "all zero")):
        with pytest.raises(Error, match=message):
            read({"w": weights}, weight_column="w")


def test_balanced_class_weights_are_scikit_learns():
    labels = np.arange(ROWS) % 10 // 4
    data = from_arrays(NORMAL[:ROWS], labels, MLP, class_weight="balanced", test=(NORMAL[-10:], labels[:10]))
    np.testing.assert_allclose(data.train.weights, compute_sample_weight("balanced", labels), rtol=1e-6)
    np.testing.assert_array_equal(data.test.weights, data.train.weights[:10])
    both = from_arrays(NORMAL[:ROWS], labels, MLP, class_weight="balanced", sample_weight=np.arange(ROWS))
    np.testing.assert_allclose(np.bincount(labels, both.train.weights), np.arange(ROWS).sum() / 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample_weight": [1, 2]}, "one number a row"),
        ({"sample_weight": [1, np.nan, 1, 1]}, "finite"),
        ({"class_weight": "balanced"}, "needs class labels"),
        ({"class_weight": {0: 1}}, "must be balanced"),
        ({"reweight": 0.8}, "applies to sequences"),
        ({"reweight": 80}, "at most 1"),
        ({"sheet": "a"}, "not read from a file"),
    ],
)
def test_settings_that_cannot_apply_are_named(settings, message):
    with pytest.raises(Error, match=message):
        from_arrays(NORMAL[:4], None, MLP, **settings)


def test_version_1_folders_get_their_own_split_scaling_and_classes(tmp_path):
    frame = pd.DataFrame({"a": np.tile([0.5, 1.5, 999.5, 2.5, 3.5], 8), "on": 1, "y": ["1E2", "100", "7", "7"] * 10})
    frame.to_csv(tmp_path / "table.csv", index=False)
    data = load(DataOptions(data=tmp_path / "table.csv"), Needs("auto"), legacy=True)
    assert data.fingerprint() == "1729135f234fd384"  # As the first release computed it.
    np.testing.assert_array_equal(data.train.inputs(), np.float32((data.train.raw() - [0.5, 1]) / [999, 1]))
    assert dataclasses.replace(data, legacy=False).fingerprint() != data.fingerprint()
