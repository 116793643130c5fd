"""Finds the named data sets on disk, or downloads them once, and verifies them."""

import dataclasses
import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from rbm_jax.atomic import replacing
from rbm_jax.data import files, idx, ocr
from rbm_jax.data.source import Source, array_part
from rbm_jax.errors import Error

_TIMEOUT_SECONDS = 20


@dataclasses.dataclass(frozen=True)
class Published:
    """A data set whose files lie gzipped under `url`, with a checksum for each file name.

    Sums of the decompressed content hold for any copy; sums of archives only for downloads.
    """

    url: str
    content_md5: dict[str, str] = dataclasses.field(default_factory=dict)
    archive_sha256: dict[str, str] = dataclasses.field(default_factory=dict)


def _idx_sums(*sums: str) -> dict[str, str]:
    return dict(zip(idx.FILE_NAMES, sums, strict=True))


PUBLISHED = {
    "mnist": Published(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        content_md5=_idx_sums(
            "6bbc9ace898e44ae57da46a324031adb",
            "a25bea736e30d166cdddb491f175f624",
            "2646ac647ad5339dbf082846283269ea",
            "27ae3e4e09519cfbb04c329615203637",
        ),
    ),
    "fashion_mnist": Published(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        archive_sha256=_idx_sums(
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
    ),
    "ocr_letters": Published(
        "http://ai.stanford.edu/~btaskar/ocr/",
        content_md5={ocr.FILE_NAME: "ca5467fb4e87183cec0f8fabbf770b82"},
    ),
}


def data_folder(data_dir: str | None) -> Path:
    if chosen := data_dir or os.environ.get("RBM_JAX_DATA_DIR"):
        return Path(os.path.expanduser(chosen))
    return user_cache()


def user_cache() -> Path:
    import pooch

    return Path(pooch.os_cache("rbm_jax"))


def read_digits() -> Source:
    """Opens scikit-learn's file itself, since importing scikit-learn takes a second."""
    package: Any = importlib.util.find_spec("sklearn")
    table = np.loadtxt(Path(package.origin).parent / "datasets/data/digits.csv.gz", int, delimiter=",")
    part = array_part("digits", table[:, :-1].reshape(-1, 8, 8).astype(np.uint8), table[:, -1])
    return Source(part, notes=("Read scikit-learn's handwritten digits of 8 by 8 pixels.",))


def read_published(name: str, data_dir: str | None) -> Source:
    published, folder = PUBLISHED[name], data_folder(data_dir) / name
    paths = []
    for file_name in published.content_md5 or published.archive_sha256:
        path = files.find(folder, file_name)
        if path is None:
            path = _download(published, file_name, folder)
        elif not _has_published_content(path, published, file_name):
            raise Error(f"{path} is damaged: it differs from the published file. Delete or replace it.")
        paths.append(path)
    return ocr.read_letters(paths[0]) if name == "ocr_letters" else idx.read_idx_files(paths)


def _has_published_content(path: Path, published: Published, file_name: str) -> bool:
    expected = published.content_md5.get(file_name)
    return expected in (None, hashlib.md5(files.read_bytes(path), usedforsecurity=False).hexdigest())


def _download(published: Published, file_name: str, folder: Path) -> Path:
    import pooch

    path = folder / f"{file_name}.gz"
    url = published.url + path.name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            try:
                pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT_SECONDS)(url, str(draft), None)
            except OSError as error:  # A failure of the network, which is not one of writing.
                raise Error(_cause(error)) from None
            problem = _problem_with_download(draft, published, file_name)
            if problem:
                raise Error(problem)
    except (OSError, Error) as error:
        names = published.content_md5 or published.archive_sha256
        missing = ", ".join(f"{name}.gz" for name in names if files.find(folder, name) is None)
        raise Error(
            f"Could not download {url}: {_cause(error)}. Get {missing} from {published.url} and put "
            f"them in {folder}, or set --data_dir to a folder that holds {folder.name}/."
        ) from None
    return path


def _problem_with_download(path: Path, published: Published, file_name: str) -> str | None:
    try:
        if files.first_bytes(path, 256).lstrip().startswith(b"<"):
            return "the server sent an HTML page"
        is_intact = _has_published_content(path, published, file_name)
    except Error:
        return "it is damaged or cut short"
    if expected := published.archive_sha256.get(file_name):
        is_intact = hashlib.sha256(path.read_bytes()).hexdigest() == expected
    return None if is_intact else "it is cut short or differs from the published file"


def _cause(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if getattr(error, "filename", None) or isinstance(error, PermissionError):
        return "the folder cannot be written"
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return getattr(error, "strerror", None) or "there is no connection, or the transfer was cut short"
