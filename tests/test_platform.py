"""What a run needs of its machine: limits, launchers, the cache, and plain trees on disk and between hosts."""

import gc
import os
import resource

import jax
import numpy as np
import pytest
from helpers import counting_compilations, patterns
from hypothesis import given, settings
from hypothesis import strategies as st

import rbm_jax
from rbm_jax.commands import backend, flags, run
from rbm_jax.packing import pack, unpack
from rbm_jax.running.flagfile import as_flags
from rbm_jax.storage.checkpoints import Checkpoints
from rbm_jax.training import devices

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
ARRAYS = [np.float32(1.5), np.eye(2, dtype=bool), np.zeros((0, 3)), np.arange(6, dtype=">i2").reshape(2, 3).T]
LEAVES = st.none() | st.integers() | st.text('é"') | st.sampled_from(ARRAYS)
KEYS = st.text("ab") | st.integers() | st.tuples(st.integers())


@QUICK
@given(st.recursive(LEAVES, lambda t: st.lists(t) | st.tuples(t, t) | st.dictionaries(KEYS, t), max_leaves=5))
def test_a_packed_tree_comes_back_the_same(tree):
    np.testing.assert_equal(unpack(*pack(tree)), tree)


def test_an_object_is_never_packed():
    with pytest.raises(TypeError, match="builtin_function"):
        pack({"code": print})


@QUICK
@given(st.text(' ,"\n\\#é[a', min_size=1), st.lists(st.text(' ,"\r\\a') | st.just('json:["'), min_size=1).map(tuple))
def test_any_text_survives_a_flagfile(tmp_path_factory, label, dropped):
    path, values = tmp_path_factory.getbasetemp() / "any.flags", {"label_column": label, "drop_columns": dropped}
    path.write_text("\n".join(as_flags(values)))
    assert flags.parse("train", run.flag_groups("train"), [f"--flagfile={path}"]) == values


def test_a_message_over_two_gigabytes_keeps_its_length(monkeypatch):
    """JAX would cut an int64 to 32 bits, so all that crosses must be bytes."""

    def gather(piece):
        assert piece.dtype == np.uint8
        sent.append(len(piece))
        if len(sent) == 3:
            raise EOFError(first[0].view("<i8"))
        first.append(piece)
        return np.asarray(jax.numpy.asarray(piece))[None]

    sent, first = [], []
    monkeypatch.setattr("jax.experimental.multihost_utils.process_allgather", gather)
    monkeypatch.setattr(devices, "_BYTES_AT_ONCE", 4096)
    with pytest.raises(EOFError, match=str(2**31 + 5)):
        devices._gather_bytes(np.broadcast_to(np.uint8(7), 2**31 + 5))
    assert sent == [8, 4096, 4096]


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "4096"}),
        ("0::/", {"memory.max": "4096\n"}),
        ("5:cpu:/x\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "4096"}),
        ("4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": "4096"}),
    ],
)
def test_a_control_groups_limit_is_read_in_either_layout(tmp_path, monkeypatch, own, limits):
    for name, content in (limits | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path)
    monkeypatch.setattr(devices, "_OWN_CGROUPS", tmp_path / "own")
    assert devices._cgroup_limits() == [4096]


@pytest.mark.parametrize(
    ("environment", "hides_gpus"),
    [
        ({"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2", "CUDA_VISIBLE_DEVICES": "0,1"}, False),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_NODES": "2", "CUDA_VISIBLE_DEVICES": "0,1"}, True),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_NODES": "2", "CUDA_VISIBLE_DEVICES": "1"}, False),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, False),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1", "JAX_LOCAL_DEVICE_IDS": "2"}, True),
    ],
)
def test_a_task_that_is_alone_on_its_node_keeps_every_gpu(monkeypatch, environment, hides_gpus):
    asked = {}
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: asked.update(options))
    backend.join_cluster(backend.ClusterSettings(distributed=True))
    assert asked["local_device_ids"] == (None if hides_gpus else [])


def test_the_cache_keeps_the_entries_used_last(tmp_path):
    for age in range(5):
        (tmp_path / f"{age}-cache").write_bytes(bytes(100))
        os.utime(tmp_path / f"{age}-cache", (1e9 - age, 1e9 - age))
    backend.trim_cache(tmp_path, 250)
    assert sorted(os.listdir(tmp_path)) == ["0-cache", "1-cache"]


def test_a_full_disk_during_a_checkpoint_gives_the_message_alone(tmp_path, caplog):
    store, before = Checkpoints(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    store.save({"step": 1})
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        with pytest.raises(rbm_jax.Error, match=r"Cannot write a checkpoint .*: File too large\. Earlier"):
            store.save({"step": np.random.default_rng(0).random(100_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    gc.collect()
    assert not caplog.records and os.listdir(tmp_path) == ["1"] and store.load(pytest.fail) == {"step": 1}


def test_running_out_of_memory_names_the_size(cli, monkeypatch):
    monkeypatch.setattr("rbm_jax.running.request.load", lambda *_, **__: np.empty(2**50, np.uint8))
    assert "Out of memory. Unable to allocate 1.00 PiB" in cli("train", fails=True)


def test_a_loop_over_learning_rates_compiles_nothing_and_keeps_nothing():
    def kept_after(rates):
        for rate in rates:
            rbm_jax.train(*patterns(), model="mlp", width=8, epochs=1, learning_rate=rate)
        gc.collect()
        return len(gc.get_objects()), len(jax.live_arrays())

    objects, buffers = kept_after([0.5, 0.6])
    with counting_compilations() as compiled:
        after = kept_after(np.geomspace(1e-4, 0.1, 100))
    assert not compiled and after[0] < objects + 100 and after[1] <= buffers
