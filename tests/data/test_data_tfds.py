"""Real TFDS data sets, prepared and read offline."""

import importlib.util
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

from rbm_jax.data.load import load, load_new_rows
from rbm_jax.data.options import DataOptions
from rbm_jax.errors import Error
from rbm_jax.maths.layout import Needs

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 4, 3), dtype=np.uint8)
NAMES = ["ring", "bar"]


class TinyShapes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    shape, keys = (4, 3, 1), ("image", "label")

    def _info(self):
        features = {
            "image": tfds.features.Image(shape=self.shape),
            "label": tfds.features.ClassLabel(names=NAMES),
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), supervised_keys=self.keys
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(range(8)), "test": self._generate_examples(range(8, 12))}

    def _generate_examples(self, rows):
        for row in rows:
            yield row, {"image": Image.fromarray(IMAGES[row]), "label": row % 2}


class TinyRagged(TinyShapes):
    shape = (None, None, 1)


class TinyUnsupervised(TinyShapes):
    keys = None


class TinyNeedingTensorflow(TinyShapes):
    def _generate_examples(self, rows):
        from tensorflow_datasets.core.utils.lazy_imports_utils import tensorflow as tf

        yield 0, {"image": tf.zeros((4, 3, 1), tf.uint8).numpy(), "label": 0}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds_home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def read(name, folder):
    return load(DataOptions(data=f"tfds:{name}", data_dir=folder), Needs("auto"))


def prepare(folder):
    builder = TinyShapes(data_dir=folder, file_format="array_record")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))


def assert_holds(data, rows, numbers):
    found = zip(map(bytes, rows.raw()), data.schema.decode(rows.targets), strict=True)
    assert sorted(found) == sorted((IMAGES[row].tobytes(), NAMES[row % 2]) for row in numbers)


def test_a_set_is_prepared_read_and_cached(tmp_path, capsys):
    data = read("tiny_shapes", tmp_path)
    assert not capsys.readouterr().out
    assert_holds(data, data.train, range(8))
    assert_holds(data, data.test, range(8, 12))
    assert data.schema.image_shape == (4, 3, 1) and data.train.table.dtype == np.uint8

    (cache,) = tmp_path.glob("tfds_arrays/*")
    cache.write_bytes(cache.read_bytes()[:100])
    assert read("tiny_shapes", tmp_path).fingerprint() == data.fingerprint()

    for records in tmp_path.rglob("*.array_record*"):
        records.unlink()
    options = DataOptions(data="tfds:tiny_shapes", data_dir=tmp_path)
    np.testing.assert_array_equal(load_new_rows(options, data.schema).main.values, data.test.raw())


def test_a_prepared_set_needs_no_builder_code(tmp_path):
    prepare(tmp_path / "made")
    folder = shutil.copytree(tmp_path / "made/tiny_shapes", tmp_path / "data/copied_shapes")
    for path in folder.rglob("*.*"):
        if path.name == "dataset_info.json":
            path.write_text(path.read_text().replace("tiny_shapes", "copied_shapes"))
        path.rename(path.with_name(path.name.replace("tiny_shapes", "copied_shapes")))
    data = read("copied_shapes", tmp_path / "data")
    assert_holds(data, data.train, range(8))


def test_a_set_in_the_tfds_folder_is_found(tmp_path):
    prepare(tmp_path / "tfds_home")
    assert len(read("tiny_shapes", tmp_path / "data").train) == 8
    assert not (tmp_path / "data/tiny_shapes").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tiny_ragged", "no fixed shape"),
        ("tiny_unsupervised", "one label"),
        ("tiny_shapse", "--data: TFDS has no"),
    ],
)
def test_an_unusable_set_is_refused(tmp_path, name, message):
    with pytest.raises(Error, match=message):
        read(name, tmp_path)


@pytest.mark.skipif(importlib.util.find_spec("tensorflow") is not None, reason="TensorFlow is installed")
def test_the_extra_is_named_when_tensorflow_is_needed(tmp_path):
    with pytest.raises(Error, match=r"rbm-jax\[tensorflow\]"):
        read("tiny_needing_tensorflow", tmp_path)
