"""Workbooks, Parquet, ARFF, FASTA, data frames and text encodings, and the limits on them."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from rbm_jax.data import delimited, limits, records
from rbm_jax.data.arrays import from_arrays, new_rows
from rbm_jax.data.load import load, load_new_rows
from rbm_jax.data.options import DataOptions
from rbm_jax.data.weights import count_similar
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Layout, Needs

WORDS = ["oak", "red oak", "érable", "a,b", 'say "hi"', "it's", "None", "松", "x;y", "<b>", "50%+"]


def random_table(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(30, 60))
    kinds = [
        lambda: np.char.mod("%.12g", rng.normal(size=rows) * 10.0 ** rng.integers(-8, 9)).astype(float),
        lambda: rng.integers(-5, 500, rows),
        lambda: rng.choice(rng.choice(WORDS, 4, replace=False), rows),
        lambda: rng.random(rows) < 0.5,
    ]
    frame = pd.DataFrame({f"{rng.choice(WORDS)} {n}": kinds[k]() for n, k in enumerate([0, *rng.integers(4, size=5)])})
    return frame.convert_dtypes().mask(rng.random(frame.shape) < 0.1).assign(label=rng.permutation(rows) % 3)


def write_arff(frame, path):
    def cell(value):
        if pd.isna(value):
            return "?"
        return "'" + value.replace("'", "\\'") + "'" if isinstance(value, str) else str(value)

    def kind(column):
        if column.dtype.kind in "ifb":
            return {"i": "integer", "f": "REAL", "b": "string"}[column.dtype.kind]
        return "{" + ",".join(map(cell, column.dropna().unique())) + "}"

    lines = ["% A comment", "@relation table", *(f"@attribute '{name}' {kind(frame[name])}" for name in frame), "@data"]
    path.write_text("\n".join(lines + [",".join(map(cell, row)) for row in frame.to_numpy(object)]), "utf-8")


def write_workbook(frame, path):
    with pd.ExcelWriter(path) as writer:
        frame.to_excel(writer, index=False, startrow=2, startcol=1)
        for cell in (cell for row in writer.book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"  # openpyxl takes text that starts with = for a formula.


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "b.csv.gz": lambda frame, path: frame.to_csv(path, sep=";", na_rep="N/A"),
    "c.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "d.xlsx": write_workbook,
    "e.parquet": lambda frame, path: frame.set_axis(frame.index.to_numpy() ** 2).to_parquet(path),
    "f.arff": write_arff,
}
FRAMES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "categorical": lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes("string"), "category")),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


def cells_of(table, levels):
    def cell(column, value):
        return None if np.isnan(value) else levels[column][int(value)] if column in levels else value

    return [[cell(*pair) for pair in enumerate(row)] for row in table]


def read(path, **settings):
    return load(DataOptions(data=path, **settings), Needs("auto"))


@pytest.mark.parametrize("seed", range(6))
def test_random_tables_read_back_equal_from_every_format_and_frame(tmp_path, seed):
    frame = random_table(seed)
    features, parts, fingerprints = frame.drop(columns="label"), [], set()
    expected = features.astype(object).where(features.notna(), None).to_numpy().tolist()
    for name, write in WRITERS.items():
        write(frame, tmp_path / name)
        data = read(tmp_path / name)
        assert data.schema.feature_names == tuple(features)
        assert data.schema.decode(data.train.targets).tolist() == frame.label[data.train.index].astype(str).tolist()
        fingerprints.add(data.fingerprint())
        parts.append(load_new_rows(DataOptions(data=tmp_path / name), read(tmp_path / "a.csv").schema).main)
    parts += [new_rows(convert(frame[frame.columns[::-1]]), data.schema) for convert in FRAMES.values()]
    assert all(cells_of(part.values, part.levels) == expected for part in parts) and len(fingerprints) == 1
    assert len({from_arrays(convert(features), frame.label, Needs()).fingerprint() for convert in FRAMES.values()}) == 1


@pytest.mark.parametrize(
    "convert", [sparse.csr_matrix, sparse.coo_array, pl.DataFrame, lambda x: pa.table(pd.DataFrame(x))]
)
def test_numbers_in_any_container_are_the_array(convert):
    inputs = np.eye(5, 3) * 0.5
    np.testing.assert_array_equal(from_arrays(convert(inputs), None, Needs()).train.inputs(), inputs)


@pytest.mark.parametrize("names", [[0, 1, 2], [2, 0, 1], [10, 20, 30]])
@pytest.mark.parametrize("last", [[7, 8], ["u", "v"]])
def test_integer_column_names_are_matched_by_name(names, last):
    frame = pd.DataFrame(dict(zip(names, [[1, 2], [3, 4], last], strict=True)))
    data = from_arrays(frame, None, Needs())
    for order in (sorted(names), sorted(names)[::-1]):
        np.testing.assert_array_equal(new_rows(frame[order], data.schema).values, data.train.table)


def test_dates_and_lists_in_a_frame_are_ignored_and_the_label_can_be_named():
    frame = pd.DataFrame({"x": [0.5, 1, 2], "day": pd.date_range("2020-01-01", periods=3), "tags": [[1], [], [2]]})
    data = from_arrays(frame.assign(y=list("uvu"), w=2), None, Needs(), label_column="y", weight_column="w")
    assert data.schema.feature_names == ("x",) and data.schema.classes == ("u", "v") and data.train.weights.sum() == 6
    assert new_rows(frame, data.schema).values.tolist() == [[0.5], [1], [2]]


def test_the_first_sheet_with_a_table_is_read_unless_one_is_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["A cover page"])
    for title, scale in (("first", 1), ("second", 10)):
        sheet = book.create_sheet(title)
        for row in [["Measurements"], [], ["x", "label"], *([scale * (n + 0.125), "uv"[n % 2]] for n in range(6))]:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert [read(path, **how).train.table[0, 0] for how in ({}, {"sheet": "second"}, {"sheet": 2})] == [
        0.125,
        1.25,
        1.25,
    ]
    with pytest.raises(Error, match=r"sheet must be one of .*'second'"):
        read(path, sheet="third")
    book["first"]["A6"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(Error, match=r"line 6 .*column 'x'.*#DIV/0!"):
        read(path)


def test_arff_codes_dates_and_sparse_rows(tmp_path):
    head = "@relation r\n@attribute x integer\n@attribute code {0,1,5}\n"
    (tmp_path / "a.arff.gz").write_bytes(
        gzip.compress(f'{head}@attribute day date "yyyy-MM-dd"\n@data\n1.5,5,2020-01-01\n?,0,2020-01-02\n'.encode())
    )
    (tmp_path / "b.arff").write_text(head + "@data\n{0 2}\n{1 5}\n{0 3,1 5}\n")
    options = {"label_column": "none", "test_data": tmp_path / "b.arff"}
    data = read(tmp_path / "a.arff.gz", **options)
    assert cells_of(data.train.table, data.schema.scaling.levels) == [[1.5, "5"], [None, "0"]]
    assert cells_of(data.test.table, data.schema.scaling.levels) == [[2, "0"], [0, "5"], [3, "5"]]


@pytest.mark.parametrize("name", ["d.xlsx", "e.parquet", "f.arff"])
def test_a_damaged_file_gives_a_result_or_our_error(tmp_path, name):
    WRITERS[name](random_table(0)[:8], path := tmp_path / name)
    sound, rng, refused = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0), 0
    for attempt in range(30):
        content = sound[: rng.integers(1, len(sound)) if attempt % 3 == 0 else None].copy()
        content[rng.integers(len(content))] = rng.integers(256)
        path.write_bytes(content.tobytes())
        try:
            read(path)
        except Error:
            refused += 1
    assert refused >= 5


def test_small_files_that_expand_hugely_are_refused(tmp_path, monkeypatch):
    for name in ("MAX_FILE_BYTES", "MAX_TABLE_CELLS"):
        monkeypatch.setattr(limits, name, 10**6)
    with zipfile.ZipFile(tmp_path / "padded.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 2 * 10**6)
    book = openpyxl.Workbook()
    for row in range(1, 200):
        book.active.cell(row, 16_000, 1)
    book.save(tmp_path / "corner.xlsx")
    parquet.write_table(pa.table({"x": pa.nulls(2 * 10**6, pa.int8())}), tmp_path / "rows.parquet")
    parquet.write_table(pa.table({"x": ["a" * 10**4] * 10**3}), tmp_path / "text.parquet")
    attributes = "".join(f"@attribute a{n} real\n" for n in range(2000))
    (tmp_path / "sparse.arff").write_text(f"@relation r\n{attributes}@data\n" + "{}\n" * 2000)
    for path in tmp_path.iterdir():
        with pytest.raises(Error, match="limit"):
            read(path)


def test_too_little_memory_is_a_message_with_the_size(tmp_path, monkeypatch):
    with pytest.raises(Error, match=r"not enough memory.*8,000,000,000\.0 MB"):
        from_arrays(sparse.coo_array((10**9, 10**6)), None, Needs())
    (tmp_path / "a.csv").write_text("a,y\n" + "1,u\n" * 100_000)
    monkeypatch.setattr(delimited, "parse", lambda *_: np.empty(10**15))
    with pytest.raises(Error, match=r"not enough memory.*a\.csv.*0\.4 MB"):
        read(tmp_path / "a.csv")


def test_a_very_wide_table_reads_as_a_narrow_one_does(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text("Title\n" + random_table(1).to_csv(index=False) + "# The end\n", "utf-8")
    expected = read(path).fingerprint()
    monkeypatch.setattr(records, "_MOST_ARROW_COLUMNS", 2)
    assert read(path).fingerprint() == expected


def trees(first, second, name="size"):
    return f"{name},label\n" + "".join(f"{n}.5,{(first, second)[n % 2]}\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (trees("берёза", "дуб"), "cp1251"),
        (trees("a", "b", "длина"), "cp1251"),
        (trees("松の木", "かえで", "長さ"), "shift_jis"),
    ],
)
def test_another_encoding_is_asked_for_and_then_read(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    (tmp_path / "b.csv").write_bytes(text.encode())
    with pytest.raises(Error, match="--encoding"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", encoding=encoding).fingerprint() == read(tmp_path / "b.csv").fingerprint()
    with pytest.raises(Error, match="encoding must name"):
        read(tmp_path / "a.csv", encoding="latin-99")


@pytest.mark.parametrize("other", ["oak", "érable"])
@pytest.mark.parametrize("damaged", [b"pi\xe9ne", b"pin\xff", b"pine\x81"])
def test_a_stray_byte_makes_no_extra_class(tmp_path, other, damaged):
    (tmp_path / "a.csv").write_bytes(trees("pine", other).encode().replace(b"pine", damaged, 1))
    with pytest.raises(Error, match="--encoding"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("quoted_rows", [[3], [3, 9], [28]])
def test_a_stray_quote_loses_no_rows(tmp_path, quoted_rows):
    lines = [f"{n}.5,{'uv'[n % 2]},pipe" for n in range(30)]
    for row, cell in zip(quoted_rows, ['"pipe', 'pipe"'], strict=False):
        lines[row] = lines[row].replace("pipe", cell)
    (path := tmp_path / "a.csv").write_text("\n".join(["x,label,part", *lines]))
    with pytest.raises(Error, match=f"line {quoted_rows[0] + 2}.*quote"):
        read(path)
    path.write_text(path.read_text().replace('"pipe', '5" pipe').replace("0.5,u,pipe", '0.5, u, "two,\nlines"'))
    assert len(read(path).train.table) == 30


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("numbers", [True, False])
def test_the_header_of_a_table_of_words_is_found(tmp_path, header, numbers):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(["a b", "c", "d"], 40) for name in ("cap", "stalk", "ring", "kind")})
    frame = frame.assign(stalk=rng.random(40)) if numbers else frame
    frame.to_csv(path := tmp_path / "a.csv", index=False, header=header)
    data = read(path, label_column=-1)
    assert len(data.train.table) == 40 and data.schema.feature_names == (("cap", "stalk", "ring") if header else None)
    frame[:1].to_csv(path, index=False, header=False)
    assert load_new_rows(DataOptions(data=path), data.schema).main.values.shape == (1, 3)


def sequences_in(tmp_path, text):
    (tmp_path / "a.fasta").write_bytes(text.encode())
    data = read(tmp_path / "a.fasta", test_data=tmp_path / "a.fasta")
    rows = cells_of(data.train.table, data.schema.scaling.levels)
    return ["".join(letter or "?" for letter in row) for row in rows], data


@pytest.mark.parametrize(
    "text",
    [
        ">a\nLPGEW-\n>b\n-PXWKC\n",
        ">>a\r\nLPG\r\nEW-\r\n\r\n>>b x\r\n-PX\r\nWKC",
        ">a\nLP..GEW-\n>b\n-PakXWKC\n",
        ";comment\n>a\nLPGEW-*\n>b\n-PakXWKC*\n",
        ">a\nlpgew.\n>b\n.pxwkc\n",
    ],
)
def test_fasta_is_read_as_alignment_tools_mean_it(tmp_path, text):
    rows, data = sequences_in(tmp_path, text)
    assert rows == ["LPGEW-", "-P?WKC"] and data.train.layout == Layout(0, 0, (21,) * 6, True)
    assert data.train.table.tobytes() == from_arrays(["LPGEW-", "-PXWKC"], None, Needs("auto")).train.table.tobytes()


def test_nucleotides_have_five_states(tmp_path):
    rows, data = sequences_in(tmp_path, ">a\nACGUN-\n>b\nacguAC\n")
    assert rows == ["ACGU?-", "ACGUAC"] and data.schema.alphabet == "-ACGU"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nLPGE\n>short one\nLPG\n>c\nLPGW\n", "record 2, 'short one', has 3 sites where most have 4"),
        (">a\nLPGE\n>b\nLP5E\n", "'b', has '5' at site 3"),
        (">a\nLPGE\n>b\nLPéE\n", "'b', has 'é' at site 3"),
        ("LPGE\n", "no FASTA record"),
    ],
)
def test_a_bad_record_is_named(tmp_path, text, message):
    with pytest.raises(Error, match=message):
        sequences_in(tmp_path, text)


@pytest.mark.parametrize("identity", [0.5, 0.8, 1.0])
def test_reweighting_in_blocks_matches_all_pairs(monkeypatch, identity):
    monkeypatch.setattr("rbm_jax.maths.rows.CHUNK_VALUES", 500)
    rng = np.random.default_rng(0)
    codes = np.where(rng.random((120, 10)) < 0.2, rng.integers(4, size=(120, 10)), 0).astype(float)
    expected = ((codes[:, None] == codes).sum(2) >= round(10 * identity)).sum(1)
    np.testing.assert_array_equal(count_similar(codes, identity), expected)
    letters = ["".join("ACGT"[int(code)] for code in row) for row in codes]
    np.testing.assert_allclose(from_arrays(letters, None, Needs("auto"), reweight=identity).train.weights, 1 / expected)
