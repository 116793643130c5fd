"""The library's entry, the schema and the split."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from rbm_jax.data.arrays import from_arrays, new_rows
from rbm_jax.data.schema import Schema
from rbm_jax.data.splitting import choose_test_rows
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Needs
from rbm_jax.maths.rows import Rows

INPUTS = np.array([[1.0, 5, 0], [3, 5, 0], [2, 5, 0], [5, 5, 0]])
FRAME = pd.DataFrame(INPUTS, columns=["a", "b", "c"])


def make(inputs=INPUTS, labels=None, units="auto", **settings):
    return from_arrays(inputs, labels, Needs(units), **{"scale": True, **settings})


def check_new_rows(inputs, schema):
    return new_rows(inputs, schema).values


def saved_and_loaded(schema):
    return Schema.from_json(json.loads(json.dumps(schema.to_json())))


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.ndarray.tolist, jnp.asarray, pd.DataFrame, lambda x: jnp.asarray(x, jnp.bfloat16)],
)
def test_columns_are_scaled_alone_and_constant_ones_become_zero(convert):
    data = make(convert(INPUTS))
    assert data.train.inputs().tolist() == [[0, 0, 0], [0.5, 0, 0], [0.25, 0, 0], [1, 0, 0]]
    np.testing.assert_array_equal(data.schema.scaling.decode(data.train.inputs()), INPUTS)
    assert data.test is None and data.feature_sum() == 31


def test_images_share_one_scale_from_training_rows_and_stay_8_bit():
    images = np.arange(10, 34, dtype=np.uint8).reshape(2, 2, 3, 2)
    data = make(images, test=np.uint8([[0] * 6 + [255] * 6]))
    assert data.schema.image_shape == (2, 3, 2) and data.train.table.dtype == np.uint8
    np.testing.assert_allclose(data.train.inputs().ravel(), np.arange(24) / 23, rtol=1e-6)
    assert data.test.inputs().tolist() == [[0] * 6 + [1] * 6]


def test_scaling_can_be_left_out_or_thresholded():
    np.testing.assert_array_equal(make(scale=False, units=None).train.inputs(), INPUTS)
    assert make(binarize=0.3).train.inputs()[:, 0].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    "labels",
    [[26, 1, 10, 2], [-1, 1, 1, -1], ["b", "a", "b", "c"], [True, False, True, True], [2.0, 1.0, 2.0, 1.0]],
)
def test_labels_come_back_as_given_after_saving(labels):
    data = make(FRAME, pd.Series(labels, name="kind"), binarize=0.5)
    schema = saved_and_loaded(data.schema)
    decoded = schema.decode(data.train.targets).tolist()
    assert decoded == labels and type(decoded[0]) is type(labels[0])
    assert schema.classes == tuple(sorted(set(labels))) and data.train.targets.dtype == np.int32
    assert schema.to_json() == data.schema.to_json()
    np.testing.assert_array_equal(schema.scaling(INPUTS), data.train.inputs())


def test_regression_keeps_several_outputs():
    targets = np.arange(8).reshape(4, 2) / 2
    data = make(labels=targets, task="regression", groups=["u", "v", "u", "w"])
    np.testing.assert_array_equal(data.train.targets, targets)
    assert data.train.groups.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": FRAME.assign(b=np.inf)}, "inf at row 0, column 'b'"),
        ({"inputs": [[1, 2], [3]]}, "equal length"),
        ({"inputs": [1, 2, 3]}, "reshape"),
        ({"inputs": np.zeros((0, 3))}, "at least one row"),
        ({"inputs": INPUTS * 1j}, "real numbers"),
        ({"labels": [0.5, 1, 1, 0]}, "regression"),
        ({"labels": [1, 1, 1, 1]}, "only one class"),
        ({"labels": [0, 1]}, "one label a row"),
        ({"labels": np.eye(4)}, "argmax"),
        ({"labels": list("abab"), "task": "regression"}, "real numbers"),
        ({"labels": [0, 1, 0, 1], "test": (INPUTS, [0, 1, 2, 0])}, "no training row has: '2'"),
        ({"test": INPUTS[:, :2]}, "2 features"),
        ({"groups": [1]}, "groups"),
        ({"task": "ranking"}, "task"),
    ],
)
def test_faults_are_named(settings, message):
    with pytest.raises(Error, match=message):
        make(**settings)


def test_an_id_column_is_not_used_silently():
    assert "'Unnamed: 0'" in make(FRAME.reset_index(names="Unnamed: 0")).warnings[0]


def test_new_rows_are_matched_by_name():
    data = make(FRAME, test=FRAME[["c", "a", "b"]])
    np.testing.assert_array_equal(data.test.raw(), INPUTS)
    np.testing.assert_array_equal(check_new_rows(FRAME[["b", "c", "a"]], data.schema), INPUTS)
    assert np.isnan(check_new_rows([[1, None, 2]], data.schema)[0, 1])
    with pytest.raises(Error, match="missing 'c'"):
        check_new_rows(FRAME[["a", "b"]], data.schema)


def test_images_with_their_axes_in_another_order_are_refused():
    with pytest.raises(Error, match="same order"):
        check_new_rows(np.zeros((1, 3, 4, 4)), make(np.zeros((2, 4, 4, 3))).schema)


def test_fingerprint_follows_values_and_labels_but_not_storage():
    reference = make(INPUTS, [0, 1, 0, 1]).fingerprint()
    assert make(np.asfortranarray(INPUTS, np.uint8), [0, 1, 0, 1]).fingerprint() == reference
    assert make(INPUTS + 1, [0, 1, 0, 1]).fingerprint() != reference
    assert make(INPUTS, [0, 1, 1, 1]).fingerprint() != reference


@pytest.mark.parametrize("junk", [None, -1, "x", [], [[1]], [0.0], {}, float("nan")])
def test_a_damaged_schema_is_refused_or_still_sound(junk):
    saved = make(FRAME, list("abab")).schema.to_json()
    damaged = [junk, *({**saved, key: junk} for key in saved)]
    damaged += [{**saved, "scaling": {**saved["scaling"], key: junk}} for key in saved["scaling"]]
    for candidate in damaged:
        try:
            schema = Schema.from_json(candidate)
        except Error:
            continue
        assert np.isfinite(schema.scaling(INPUTS)).all() and schema.num_features == 3


def test_split_is_seeded_and_stratified_and_keeps_a_lone_row_for_training():
    targets = np.repeat(np.int32([0, 1, 2, 3]), [50, 30, 20, 1])
    rows = Rows(np.zeros((101, 1)), np.arange(101), targets)
    first, again, other = (choose_test_rows(rows, 0.2, seed, "rows") for seed in (0, 0, 1))
    assert np.bincount(targets[first], minlength=4).tolist() == [10, 6, 4, 0]
    assert (first == again).all() and (first != other).any()
    assert set(targets[~choose_test_rows(rows, 0.999, 0, "rows")]) == {0, 1, 2, 3}
