"""Named data sets, downloads, and the IDX, OCR, NPZ and NPY readers."""

import gzip
import hashlib
import http.server
import io
import pickle
import socket
import struct
import threading
import tracemalloc
import zipfile

import numpy as np
import pytest
from sklearn.datasets import load_digits

from rbm_jax.data import limits, named
from rbm_jax.data.load import load, load_folds, load_new_rows
from rbm_jax.data.options import DataOptions
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Needs

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 4, 3), dtype=np.uint8)
LABELS = np.arange(20, dtype=np.uint8) % 2
FLAT = IMAGES.reshape(20, 12)
PIXELS = np.random.default_rng(1).integers(0, 2, (40, 128))
LETTERS = "".join(
    "\t".join(map(str, [row + 1, "ab"[row % 2], -1, row // 2, 1, row // 4, *PIXELS[row], "\n"])) for row in range(40)
).encode()


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


IDX = {
    "train-images-idx3-ubyte": idx_bytes(IMAGES[:16]),
    "train-labels-idx1-ubyte": idx_bytes(LABELS[:16]),
    "t10k-images-idx3-ubyte": idx_bytes(IMAGES[16:]),
    "t10k-labels-idx1-ubyte": idx_bytes(LABELS[16:]),
}


def saved(save, *arrays, **named_arrays):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named_arrays)
    return buffer.getvalue()


def write(folder, contents):
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


def read(data, **settings):
    return load(DataOptions(data=data, **settings), Needs("auto"))


def test_digits_match_scikit_learn():
    data, digits = read("digits"), load_digits()
    assert sorted([*data.train.index, *data.test.index]) == list(range(1797))
    np.testing.assert_array_equal(data.test.inputs(), digits.data[data.test.index] / 16)
    np.testing.assert_array_equal(data.test.targets, digits.target[data.test.index])
    np.testing.assert_array_equal(load_new_rows(DataOptions(), data.schema).main.values, digits.data)
    assert read("digits", label_column="none").train.targets is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": "mnsit"}, "--data.*digits, mnist, fashion_mnist, ocr_letters"),
        ({"test_data": "absent.csv"}, "--test_data"),
        ({"fold": 3}, "fold does not apply"),
        ({"fold": 10}, "fold must be"),
        ({"fold": "all"}, "Only `sweep`"),
        ({"label_column": "y"}, "label_column does not apply"),
        ({"drop_columns": ["a"]}, "drop_columns does not apply"),
        ({"decimal": "comma"}, "decimal does not apply"),
        ({"task": "regression"}, "task does not apply"),
        ({"test_fraction": 1}, "test_fraction must be"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(Error, match=message):
        load(DataOptions(**settings), Needs("auto"))


@pytest.mark.parametrize("contents", [IDX, {f"{name}.gz": gzip.compress(content) for name, content in IDX.items()}])
def test_idx_folder(tmp_path, contents):
    data = read(write(tmp_path, contents))
    np.testing.assert_array_equal(data.train.raw(), FLAT[:16])
    np.testing.assert_array_equal(load_new_rows(DataOptions(data=tmp_path), data.schema).main.values, FLAT[16:])
    assert data.schema.image_shape == (4, 3) and data.test.targets.tolist() == [0, 1, 0, 1]
    with pytest.raises(Error, match="own test rows"):
        read(tmp_path, test_fraction=0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(IMAGES[:16])[:-1], "promises 192 bytes"),
        (struct.pack(">4I", 0x803, 2**32 - 1, 2**32 - 1, 28), "limit"),
        (gzip.compress(idx_bytes(IMAGES[:16]))[:-9], "cut short"),
        (b"<html>", "not an IDX file"),
        (idx_bytes(IMAGES), "one label a row"),
    ],
    ids=["short", "huge", "cut_gzip", "html", "more_than_labels"],
)
def test_damaged_idx_file_is_named(tmp_path, content, message):
    with pytest.raises(Error, match=f"train-images-idx3-ubyte.*{message}"):
        read(write(tmp_path, {**IDX, "train-images-idx3-ubyte": content}))


def test_letters_split_by_fold(tmp_path):
    path = write(tmp_path, {"letter.data.gz": gzip.compress(LETTERS)}) / "letter.data.gz"
    folds = load_folds(DataOptions(data=path, fold="all"), Needs("auto"))
    assert [data.test.index.tolist() for data in folds] == np.arange(40).reshape(10, 4).tolist()
    data = read(path, fold=3)
    np.testing.assert_array_equal(data.test.inputs(), PIXELS[12:16])
    np.testing.assert_array_equal(load_new_rows(DataOptions(data=path, fold=3), data.schema).main.values, PIXELS[12:16])
    assert data.test.groups.tolist() == [6, 6, 7, 7] and data.schema.classes == ("a", "b")
    assert data.fingerprint() == folds[3].fingerprint() != folds[4].fingerprint()
    path.write_bytes(LETTERS[:-20])
    with pytest.raises(Error, match="line 40"):
        read(path)


def test_keras_npz_keeps_its_split(tmp_path):
    path = tmp_path / "keras.npz"
    np.savez(path, x_train=IMAGES[:16], y_train=LABELS[:16, None], x_test=IMAGES[16:], y_test=LABELS[16:, None])
    assert read(path).fingerprint() == read(write(tmp_path / "idx", IDX)).fingerprint()


@pytest.mark.parametrize("shape", [(20, 12), (20, 4, 3), (20, 2, 3, 2)])
def test_npz_of_x_and_y_is_flattened(tmp_path, shape):
    np.savez(tmp_path / "a.npz", X=IMAGES.reshape(shape), y=LABELS * 2.0 - 1)
    data = read(tmp_path / "a.npz")
    np.testing.assert_array_equal(data.train.table, FLAT)
    assert data.schema.classes == ("-1", "1") and len(data.test) == 4


def test_npz_with_unknown_names_lists_them(tmp_path):
    np.savez(tmp_path / "a.npz", X=FLAT, kinds=LABELS)
    with pytest.raises(Error, match="'X', 'kinds'"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(("name", "save"), [("a.npz", np.savez), ("a.npy", np.save)])
def test_pickles_are_never_loaded(tmp_path, monkeypatch, name, save):
    save(tmp_path / name, np.array([[{}, 1]], object))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(Error, match="pickled"):
        read(tmp_path / name)


def test_lying_array_headers_are_refused(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**3)}
    content = saved(np.lib.format.write_array_header_1_0, header)
    with zipfile.ZipFile(write(tmp_path, {"a.npy": content}) / "a.npz", "w") as archive:
        archive.writestr("X.npy", content)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(Error, match="promises 8,000,000,000,000 bytes"):
            read(tmp_path / name)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_npy_is_never_copied_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("rbm_jax.maths.rows.CHUNK_VALUES", 20_000)
    array = np.random.default_rng(0).random((2000, 1000), np.float32)
    array[:, -1] = np.arange(2000) % 3
    np.save(tmp_path / "a.npy", array)
    data = read(tmp_path / "a.npy", label_column=-1)
    assert isinstance(data.train.table, np.memmap) and data.schema.classes == ("0", "1", "2")
    assert data.feature_sum() == pytest.approx(array[:, :-1].sum(dtype=float))
    assert peak_bytes(lambda: read(tmp_path / "a.npy", label_column=-1).fingerprint()) < array.nbytes / 4


def test_gzip_bomb_is_refused_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 40 << 20)
    write(tmp_path, {"a.csv.gz": gzip.compress(b"1,2\n" * (1 << 18)) * 100})

    def refuse():
        with pytest.raises(Error, match="limit"):
            read(tmp_path / "a.csv.gz")

    assert peak_bytes(refuse) < 30 << 20


SAMPLES = {
    "a.csv": b'Trees\n"",a,b,label\n1,1.5,2,"u"\n2,3,4e1,v\n3,5,-6,u\n4,7,8,v\n',
    "a.tsv": "1,5\t2\tu\n3\t4\tv\n5\t6\tu\n7\t8\tv\n".encode("utf-16"),
    "a.csv.gz": gzip.compress(b"a;y\n1,5;0\n2;1\n3;0\n4;1\n", mtime=0),
    "a.npy": saved(np.save, FLAT[:4, :3].astype(float)),
    "a.npz": saved(np.savez_compressed, X=IMAGES, y=LABELS),
    "letter.data": LETTERS[: LETTERS.index(b"\n9\t")],
    "train-images-idx3-ubyte": IDX["train-images-idx3-ubyte"],
    "t10k-labels-idx1-ubyte": IDX["t10k-labels-idx1-ubyte"],
}


def damage(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1) // rng.choice([1, 1, 8])
        end = start + rng.choice([0, 1, 1, 4, len(content)])
        patches = [b"", rng.bytes(1), content[:start], *b'\n , ; " \0 - 9 # nan 1e999 \xff\xff'.split(b" ")]
        content = content[:start] + patches[rng.integers(len(patches))] + content[end:]
    return content


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_give_a_result_or_our_error(tmp_path, name):
    write(tmp_path, IDX | SAMPLES)
    options = DataOptions(data=tmp_path if name in IDX else tmp_path / name)
    schema, rng = load(options, Needs()).schema, np.random.default_rng(0)

    def check_training_rows():
        assert np.isfinite(load(options, Needs()).train.inputs()).all()

    def check_new_rows():
        assert load_new_rows(options, schema).main.values.shape[1] == schema.num_features

    for _ in range(150):
        write(tmp_path, {name: damage(SAMPLES[name], rng)})
        for check in (check_training_rows, check_new_rows):
            try:
                check()
            except Error as error:
                assert len(str(error)) < 1000


@pytest.fixture
def publish(monkeypatch):
    """Points the OCR letters at a port on this machine."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def point_at(port, **sums):
        sums = sums or {"content_md5": {"letter.data": hashlib.md5(LETTERS).hexdigest()}}
        monkeypatch.setitem(named.PUBLISHED, "ocr_letters", named.Published(f"http://127.0.0.1:{port}/", **sums))

    return point_at


@pytest.fixture
def server(publish):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(self.server.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.status, server.body = [], 200, gzip.compress(LETTERS)
        publish(server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_download_happens_once(tmp_path, server, monkeypatch):
    first = read("ocr_letters", data_dir=tmp_path)
    monkeypatch.setenv("RBM_JAX_DATA_DIR", str(tmp_path))
    assert read("ocr_letters").fingerprint() == first.fingerprint()
    assert server.paths == ["/letter.data.gz"]


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, b"<!DOCTYPE html><p>Sign in</p>", "HTML page"),
        (200, gzip.compress(LETTERS)[:-50], "cut short"),
        (200, gzip.compress(LETTERS[:-1]), "differs"),
        (404, b"", "404"),
    ],
    ids=["html", "cut", "other", "absent"],
)
def test_bad_download_is_named_and_not_kept(tmp_path, server, status, body, message):
    server.status, server.body = status, body
    with pytest.raises(Error, match=f"letter.data.gz: .*{message}"):
        read("ocr_letters", data_dir=tmp_path)
    assert not list((tmp_path / "ocr_letters").iterdir())


def test_archive_sums_verify_downloads(tmp_path, server, publish):
    publish(server.server_port, archive_sha256={"letter.data": "0" * 64})
    with pytest.raises(Error, match="differs"):
        read("ocr_letters", data_dir=tmp_path)
    publish(server.server_port, archive_sha256={"letter.data": hashlib.sha256(server.body).hexdigest()})
    assert len(read("ocr_letters", data_dir=tmp_path).test) == 4


def test_no_network_says_which_files_to_put_where(tmp_path, publish):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        publish(closed.getsockname()[1])
    with pytest.raises(Error, match=f"no connection.*letter.data.gz.*{tmp_path / 'ocr_letters'}"):
        read("ocr_letters", data_dir=tmp_path)


def test_local_copy_is_verified_by_content(tmp_path, server):
    write(tmp_path / "ocr_letters", {"letter.data": LETTERS})
    assert len(read("ocr_letters", data_dir=tmp_path).train) == 36
    write(tmp_path / "ocr_letters", {"letter.data": LETTERS.replace(b"a", b"c")})
    with pytest.raises(Error, match=r"letter\.data is damaged"):
        read("ocr_letters", data_dir=tmp_path)
    assert not server.paths


def read_real(name, data_dir):
    if not (data_dir / name).is_dir():
        pytest.skip(f"{name} is not in RBM_JAX_DATA_DIR")
    return read(name, data_dir=data_dir)


def test_real_mnist(data_dir):
    data = read_real("mnist", data_dir)
    assert (len(data.train), len(data.test), data.schema.image_shape) == (60_000, 10_000, (28, 28))
    assert data.train.targets[:5].tolist() == [5, 0, 4, 1, 9] and data.train.table.dtype == np.uint8
    assert data.train.table.mean() / data.train.scaling.scale == pytest.approx(0.1307, abs=1e-4)


def test_real_letters(data_dir):
    data = read_real("ocr_letters", data_dir)
    assert len(data.train) + len(data.test) == 52_152 and len(data.schema.classes) == 26
    assert not set(data.train.groups) & set(data.test.groups)
