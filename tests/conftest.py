import os
from pathlib import Path

import pytest

# Set before JAX loads, and inherited by the processes that tests start.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"


@pytest.fixture(scope="session")
def data_dir():
    """The folder with the real MNIST and OCR letters."""
    folder = os.environ.get("RBM_JAX_DATA_DIR")
    if not folder:
        pytest.skip("RBM_JAX_DATA_DIR is not set")
    return Path(folder)
