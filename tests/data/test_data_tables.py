"""CSV and TSV files, as people and programs write them."""

import csv
import gzip
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine

from rbm_jax.data import records
from rbm_jax.data.load import load, load_new_rows
from rbm_jax.data.options import DataOptions
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Needs

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "length": RNG.normal(size=30),
        "mass": RNG.uniform(500, 4000, 30).round(2),
        "count": RNG.integers(0, 9, 30),
        "kind": ["red oak", "pine", "érable"] * 10,
    }
)
VALUES = FRAME.iloc[:, :3].to_numpy()
CLEAN = FRAME.to_csv(index=False)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")
FROM_ONE = FRAME.set_axis([str(row + 1) for row in range(30)])
HEADER, BODY = CLEAN.split("\n", 1)

VARIANTS = {
    "pandas": FRAME.to_csv(),
    "pandas_shuffled_index": FRAME.set_axis(RNG.permutation(30)).to_csv(),
    "pandas_saved_twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "r_write_csv": FROM_ONE.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "r_write_csv2": FROM_ONE.to_csv(quoting=csv.QUOTE_NONNUMERIC, sep=";", decimal=","),
    "r_write_table": FROM_ONE.to_csv(quoting=csv.QUOTE_NONNUMERIC, sep=" ", index_label=False),
    "r_write_table_tabs": FROM_ONE.to_csv(sep="\t", index_label=False),
    "id_column": FRAME.assign(sample_id=[f"s{row}" for row in range(30)]).to_csv(index=False),
    "counter_under_any_name": FROM_ONE.to_csv(index_label="Zeile"),
    "european": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "european_no_header": EUROPEAN.split("\n", 1)[1],
    "european_title": "Bäume;;;\n;;;\n" + EUROPEAN + ";;;\n;;;\n",
    "excel_hint": "sep=;\n" + EUROPEAN,
    "thousands": FRAME.assign(mass=FRAME.mass.map("{:,.2f}".format)).to_csv(index=False),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "utf16_without_mark": CLEAN.encode("utf-16-be"),
    "decomposed_accents": CLEAN.replace("é", "e\u0301"),
    "old_mac": CLEAN.replace("\n", "\r"),
    "quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "blank_rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "title": "Trees, measured\nExported,2024\n\n" + CLEAN,
    "comments": "# trees\n" + CLEAN + "# the end\n",
    "header_as_comment": "# " + CLEAN,
    "no_header": BODY,
    "trailing_separator": CLEAN.replace("\n", ",\n"),
    "trailing_separator_on_rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing_separator_no_header": BODY.replace("\n", ",\n"),
    "label_first": FRAME[["kind", "length", "mass", "count"]].to_csv(index=False),
    "numbered_columns": FRAME.set_axis([0, 1, 2, "label"], axis=1).to_csv(index=False),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture(autouse=True, params=["small", "large"])
def either_reader(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(records, "_LARGE_BYTES", 0)


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="my tablé.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write_file


@pytest.fixture
def read(write):
    return lambda content, **settings: load(DataOptions(data=write(content), **settings), Needs("auto"))


@pytest.fixture
def read_new(write, read):
    def read_rows(content, trained_on=CLEAN, allow_missing=False, **settings):
        options = DataOptions(data=write(content, "new.csv"), **settings)
        return load_new_rows(options, read(trained_on).schema, keep_empty_rows=allow_missing).main.values

    return read_rows


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_reads_as_the_clean_file(read, read_new, name):
    clean, data = read(CLEAN), read(VARIANTS[name])
    np.testing.assert_array_equal(data.train.table, VALUES)
    assert data.schema.classes == ("pine", "red oak", "érable")
    assert list(data.schema.decode(data.test.targets)) == list(FRAME.kind[data.test.index])
    has_same_names = data.schema.feature_names == clean.schema.feature_names
    assert (data.fingerprint() == clean.fingerprint()) == has_same_names
    assert data.feature_sum() == clean.feature_sum() == pytest.approx(math.fsum(VALUES.flat))
    np.testing.assert_array_equal(read_new(VARIANTS[name], trained_on=VARIANTS[name]), VALUES)


@pytest.mark.parametrize("broken_row", [5, 55_000])
def test_a_file_of_several_blocks_keeps_its_holes_line_breaks_and_line_numbers(read, broken_row):
    values = np.random.default_rng(1).normal(size=(60_000, 3))
    values[50_000, 1] = np.nan
    table = pd.DataFrame(values, columns=["a", "b", "c"]).assign(label=["x", "y"] * 30_000, note="")
    table.loc[broken_row, "note"] = "two\nlines"
    text = "A title\r\n\r\n" + table.to_csv(index=False, na_rep="NA", lineterminator="\r\n")
    np.testing.assert_array_equal(read(text, drop_columns=("note",)).train.table, values)
    with pytest.raises(Error, match=r"line 59005 .*column 'c'.*'1O' is not a number"):
        read(text.replace(str(values[59_000, 2]), "1O"), drop_columns=("note",))


WORDS = pd.DataFrame({"class": ["1st", "2nd", "crew"] * 10, "sex": ["f", "m"] * 15, "lived": ["no", "yes"] * 15})


@pytest.mark.parametrize("index", [range(30), range(1, 31), RNG.permutation(90)[:30]], ids=["pandas", "r", "sampled"])
@pytest.mark.parametrize("title", ["", "Passengers,,,\n"])
def test_words_under_an_unnamed_index_keep_their_header(read, index, title):
    clean, data = (read(text) for text in (WORDS.to_csv(index=False), title + WORDS.set_axis(index).to_csv()))
    assert data.schema.feature_names == ("sex", "lived")
    assert data.fingerprint() == clean.fingerprint()


def test_a_first_row_of_words_with_a_hole_for_its_number_is_data(read):
    text = WORDS.set_axis(["", *RNG.permutation(90)[:29]]).to_csv(header=False)
    assert len(read(text, label_column="-1").train.table) == 30


def test_a_column_may_hold_its_own_name(read):
    data = read(FRAME.assign(kind=["kind", "unkind"] * 15).to_csv(index=False))
    assert data.schema.classes == ("kind", "unkind")
    np.testing.assert_array_equal(data.train.table, VALUES)


def test_numbers_above_row_names_are_not_silently_data(read):
    text = pd.DataFrame(RNG.integers(9, size=(30, 3)), np.arange(30) + 0.5, [16.5, 16.75, 17.25]).to_csv()
    with pytest.raises(Error, match="--header"):
        read(text, label_column="none")


@pytest.mark.parametrize("separator", ",;|")
def test_spaces_in_dates_are_not_the_separator(read, separator):
    table = pd.DataFrame({"kind": FRAME.kind.str[-3:], "day": [f"Jan {n} 2000" for n in range(30)], "mass": FRAME.mass})
    data = read(table.to_csv(index=False, sep=separator), label_column="kind")
    np.testing.assert_array_equal(data.train.table[:, 0], FRAME.mass)


@pytest.mark.parametrize("header", [True, False])
def test_one_column_of_decimal_commas_among_words_is_not_split(read, header):
    table = WORDS.assign(mass=FRAME.mass + 0.001)[["mass", *WORDS]]
    data = read(table.to_csv(index=False, header=header, sep=";", decimal=","), label_column="-1", decimal="comma")
    np.testing.assert_array_equal(data.train.table[:, 0], table.mass)


@pytest.mark.parametrize("step", [2.5, -2.5])
def test_wavelengths_with_fractions_are_not_silently_data(read, step):
    with pytest.raises(Error, match="--header"):
        read(pd.DataFrame(RNG.random((30, 9)), columns=400.5 + step * np.arange(9)).to_csv(index=False))


def test_a_first_row_of_words_that_partly_recurs_is_not_silently_a_header(read):
    table = WORDS[["sex"]].assign(**{name: [f"{name}{row}" for row in range(30)] for name in "abc"})
    with pytest.raises(Error, match="--header"):
        read(table.to_csv(index=False, header=False), label_column="0")


def test_notes_say_how_the_file_was_understood(read):
    data = read(("Trees\n" + FRAME.to_csv(sep=";", decimal=",")).encode("cp1252"))
    notes = " ".join(data.notes)
    for fact in ("cp1252", "semicolon", "Line 2", "is a comma", "'kind'", "row numbers", "6 test rows"):
        assert fact in notes
    assert data.name == "my tablé.csv"


@pytest.mark.parametrize("loader", [load_wine, load_breast_cancer])
@pytest.mark.parametrize("index", [True, False])
def test_scikit_learn_frames_need_no_flags(read, loader, index):
    bunch = loader(as_frame=True)
    data = read(bunch.frame.to_csv(index=index))
    np.testing.assert_array_equal(data.train.table, bunch.data)
    np.testing.assert_array_equal(data.train.targets, bunch.target[data.train.index])


def test_regression_targets_stay_in_their_units(read):
    frame = load_diabetes(as_frame=True).frame
    data = read(frame.to_csv(), task="regression")
    assert data.schema.classes is None and data.train.targets.dtype == np.float32
    np.testing.assert_array_equal(data.test.targets[:, 0], frame.target[data.test.index])
    with pytest.raises(Error, match=r"look like amounts.*--task=regression"):
        read(frame.to_csv())
    assert len(read(frame.to_csv(), categorical_columns=["target"]).schema.classes) == frame.target.nunique()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n1,-inf,u\n3,4,v\n", r"line 2 .*column 'b'.*not finite"),
        ("a,b,y\n1,2,u\n3,4,v\n5,6x,v\n", r"line 4 .*'6x' is not a number"),
        ("a,b,y\n1,2,u\n3,1_0,v\n5,6,v\n", "'1_0' is not a number"),
        ("a,b,y\n1,2,0.5\n3,4,1\n", "--task=regression"),
        ("a,b,y\n1,2,u\n3,4\n5,6,v\n", "line 3 has 2 cells"),
        ('a,b,y\n1,2,u\n3,4,v\n5,6,"u\n7,8,v\n', "line 4.*quote"),
        ("a,b,c\n1.5,2,0\n3.5,4,1\n2.5,5,1\n", "Candidates: 'c'.*--label_column=none"),
        ("a,b,c\n1.5,0,2.5\n3.5,1,4.5\n2.5,1,5.5\n", "Candidates: 'b', 'c'"),
        ("a,label,class\n5,2,0\n3,4,1\n", "Candidates: 'label', 'class'"),
        ("x,y,z\n5,2,0\n3,4,1\n", "not evident"),
        ("a,a,y\n1,2,u\n3,4,v\n", "several columns named 'a'"),
        ("a;y\n1.234;u\n2.500;v\n", "1.234 could .*--decimal"),
        ('a,y\n"1,234",u\n7,v\n', "1,234 could .*--decimal"),
        ("a;y\n1.5;u\n2,5;v\n", "line 3 .*'2,5' does not fit"),
        ("0,1,2\n5,3,1\n4,4,0\n", "--header=yes"),
        ("400,410,420,430,kind\n5,3,1,2,u\n4,4,0,1,v\n", "--header=yes"),
        ("2019,2020,kind\n5,7,u\n4,4,v\n", "--header=yes"),
        ("1,2,3\n.5,.7,.1\n.4,.4,.2\n", "--header=yes"),
        ("5x,u\n4.9,v\n4.7,u\n4,v\n", "--header=yes"),
        ("a,class_id\n7,0\n3,1\n5,1\n", "Candidates: 'class_id'"),
        ("0,1,2\n0,3,5\n0,1,2\n", "--header=yes"),
        ("a,b,y\ncm,kg,\n1,2,u\n3,4,v\n", "line 2 .* holds units"),
        ("a,y\n1,u\n2,v\n3,v\n6,Total\n", "line 5 .* is a summary"),
        ("a,y\n1,u\n2,u\n3,u\n", "only one class"),
        ("a,y\n1,u\n2,v\n", "at least 3 rows"),
        ("a,b,y\n", "no rows"),
        ("\n\n", "is empty"),
        ("<!DOCTYPE html><p>Sign in</p>", "HTML"),
        (CLEAN.replace("pine", "pi\0ne", 1), "control characters"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(Error, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "settings", "first_row"),
    [
        ("a;y\n1.234;u\n2.500;v\n3;v\n", {"decimal": "point"}, [1.234]),
        ("a;y\n1.234;u\n2.500;v\n3;v\n", {"decimal": "comma"}, [1234]),
        ("a;y\n1.234;u\n2,5;v\n3;v\n", {}, [1234]),
        ("a\ty\n1.234\tu\n0.500\tv\n3\tv\n", {}, [1.234]),
        ("a,y\n1.234,u\n2.500,v\n3,v\n", {}, [1.234]),
        ("0,1,2\n5,3,1\n4,4,0\n3,3,0\n", {"header": "yes", "label_column": -1}, [5, 3]),
        ("0,1,2\n5,3,1\n4,4,0\n3,3,0\n", {"header": "no", "label_column": "none"}, [0, 1, 2]),
        ("0,1,2\n.5,.7,.1\n.4,.4,.2\n.1,.2,.3\n", {"label_column": "none"}, [0.5, 0.7, 0.1]),
        (",0,1\n0,5,3\n1,4,4\n2,3,3\n", {"label_column": "none"}, [5, 3]),
        ("1,5\n2,5\n3,5\n", {"delimiter": "semicolon", "label_column": "none"}, [1.5]),
        ("a,town,y\n7,Rome,0\n2,Oslo,1\n3,Oslo,1\n", {"drop_columns": ["town"]}, [7]),
        ("x,y,kind\n7,8,u\n2,2,v\n3,1,v\n", {}, [7, 8]),
        ("a,b,y\nTRUE,−2,u\nFALSE,1,v\nTRUE,1e3,v\n", {}, [1, -2]),
        ("# a b\n1.5e0  2\n 3 4\n5 6\n", {"label_column": "none"}, [1.5, 2]),
        ("7,1,\n5,0,\n6,0,\n", {"label_column": -1}, [7]),
    ],
)
def test_doubt_is_settled_by_the_file_or_a_flag(read, content, settings, first_row):
    assert read(content, **settings).train.table[0].tolist() == first_row


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["-1", "1", "+1", "1.0"], ("-1", "1")),
        (["007", "010", "007", "010"], ("007", "010")),
        (["<b>", "=1+1", "$x$", "None", "<b>"], ("$x$", "<b>", "=1+1", "None")),
    ],
)
def test_class_names_are_the_users_own(read, labels, classes):
    assert read("a,label\n" + "".join(f"5,{label}\n" for label in labels)).schema.classes == classes


def test_test_file_is_matched_by_name_and_does_not_move_the_scaling(read, write):
    test = FRAME.assign(mass=FRAME.mass * 10)[["kind", "count", "mass", "length"]][:4]
    data = read(CLEAN, test_data=write(test.to_csv(sep="\t"), "test.tsv"))
    np.testing.assert_array_equal(data.test.raw(), VALUES[:4] * [1, 10, 1])
    np.testing.assert_array_equal(data.schema.scaling.scaling.scale, np.ptp(VALUES, axis=0))
    assert len(data.train) == 30 and (data.test.inputs()[:, 1] == 1).all()
    assert list(data.schema.decode(data.test.targets)) == list(FRAME.kind[:4])


@pytest.mark.parametrize(
    ("test", "message"),
    [(FRAME.assign(kind="elm"), "no training row has: 'elm'"), (FRAME.drop(columns="kind"), "has none")],
)
def test_test_file_needs_known_labels(read, write, test, message):
    with pytest.raises(Error, match=message):
        read(CLEAN, test_data=write(test.to_csv(index=False), "test.csv"))


@pytest.mark.parametrize(
    "content",
    [
        FRAME[["count", "mass", "length"]].to_csv(),
        FRAME.assign(kind="").to_csv(index=False),
        FRAME.assign(kind="").to_csv(index=False, header=False),
        FRAME.drop(columns="kind").to_csv(index=False, header=False),
        BODY,
    ],
    ids=["reordered", "empty_labels", "empty_labels_no_header", "features_only", "no_header"],
)
def test_new_rows_come_in_the_models_order(read_new, content):
    np.testing.assert_array_equal(read_new(content), VALUES)


def test_new_rows_name_the_columns_that_differ(read_new):
    with pytest.raises(Error, match=r"missing 'mass'.*unknown 'weight'"):
        read_new(CLEAN.replace("mass", "weight"))
    with pytest.raises(Error, match=r"2 columns.*3 features"):
        read_new("5,2\n3,4\n")
    assert read_new("note,length,mass,count\nhi,1,2,3\n", drop_columns=["note"]).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("header", ["length,mass,count\n", ""])
def test_missing_values_can_be_left_to_fill_in(read_new, header):
    rows = read_new(header + ",,\n1,NA,\n\n,2,\n,,\n", allow_missing=True)
    nan = np.nan
    np.testing.assert_array_equal(rows, [[nan, nan, nan], [1, nan, nan], [nan, 2, nan], [nan, nan, nan]])
    assert np.isnan(read_new(header + ",,\n", allow_missing=True)).tolist() == [[True] * 3]
    with pytest.raises(Error, match="not finite"):
        read_new(header + "1,inf,3\n", allow_missing=True)


@pytest.mark.parametrize("limit", ["MAX_TABLE_LINES", "MAX_TABLE_CELLS", "MAX_FEATURES", "MAX_CLASSES"])
def test_limits_are_stated_when_passed(read, monkeypatch, limit):
    monkeypatch.setattr(f"rbm_jax.data.limits.{limit}", 2)
    with pytest.raises(Error, match="the limit is 2"):
        read(CLEAN)
