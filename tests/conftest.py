import os
import tempfile
from pathlib import Path

import pytest

# Set before JAX loads, and inherited by the processes that tests start.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
# The tests' processes compile the same few programs, so they share a cache that lasts for one run.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="rbm-jax-tests-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"


@pytest.fixture(scope="session")
def data_dir():
    """The folder with the real MNIST and OCR letters."""
    folder = os.environ.get("RBM_JAX_DATA_DIR")
    if not folder:
        pytest.skip("RBM_JAX_DATA_DIR is not set")
    return Path(folder)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder. Returns its output, or its error message."""
    from rbm_jax.commands.main import execute

    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        status = execute([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert bool(status) == fails, output.err
        return output.err if fails else output.out

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of a small run's time, and has its own tests."""
    monkeypatch.setattr("rbm_jax.report.style.png", lambda figure: b"")
