"""Real processes: signals, resuming, several devices and several hosts."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, patterns, results, saved_arrays, write_patterns

import rbm_jax
from rbm_jax.errors import Error
from rbm_jax.storage import checkpoints

pytestmark = pytest.mark.slow

RUNS = {
    "train": ["train", "--width=8", "--epochs=60", "--score=likelihood"],
    "sweep": ["sweep", "--widths=2,4,8", "--num_seeds=2", "--epochs=60", "--model=mlp", "--patience=30"],
    "grow": ["grow", "--max_width=6", "--epochs=20", "--recipe=paper", "--retrain"],
    "choose": ["choose", "--max_width=8", "--updates=60", "--num_seeds=2"],
}
SWEEP = ["sweep", "--widths=2,4,8", "--num_seeds=2", "--epochs=20"]
ENDLESS = ["train", "--width=8", "--epochs=100000000", "--workdir=out"]


@pytest.fixture
def start(cli):
    """Starts commands on a small table, each in a new process."""
    write_patterns("table.csv")
    started = []

    def start(*arguments, devices=1):
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, ROOT / "launch" / f"{arguments[0]}.py", "--data=table.csv", *arguments[1:]]
        started.append(
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(process, status=0):
    output, errors = process.communicate(timeout=240)
    assert process.returncode == status, errors
    return output, errors


def wait_for(pattern, process):
    deadline = time.monotonic() + 240
    while not list(Path("out/checkpoints").glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.001)


def kill_during_a_save(process):
    """Freezes the process first, to be sure that the save is still unfinished when it dies."""
    while True:
        wait_for("*tmp*", process)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if list(Path("out/checkpoints").glob("*tmp*")):
            return process.kill()
        process.send_signal(signal.SIGCONT)


def two_hosts(start, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = [f"--coordinator_address=127.0.0.1:{probe.getsockname()[1]}", "--num_processes=2"]
    return [start(*arguments, *cluster, f"--process_id={number}") for number in range(2)]


@pytest.mark.parametrize("command", RUNS)
def test_a_killed_run_resumes_to_the_same_bits(cli, start, command, monkeypatch):
    process = start(*RUNS[command], "--workdir=out", "--checkpoint_seconds=0")
    wait_for("[3-9]", process)
    kill_during_a_save(process)
    finish(process, -signal.SIGKILL)
    loaded, load = [], checkpoints.Checkpoints.load
    monkeypatch.setattr(checkpoints.Checkpoints, "load", lambda *a: loaded.append(load(*a)) or loaded[-1])
    for folder in ("out", "unbroken"):
        cli(*RUNS[command], "--data=table.csv", f"--workdir={folder}")
    assert loaded[0] and not loaded[1]
    np.testing.assert_equal(saved_arrays("out"), saved_arrays("unbroken"))
    for name in ("rows", "device_work"):  # Equal work shows that none was done twice.
        assert results("out")[name] == results("unbroken")[name]


def test_a_checkpoint_from_four_devices_resumes_on_one_and_survives_damage(cli, start):
    process = start(*RUNS["sweep"], "--workdir=out", "--checkpoint_seconds=0", devices=4)
    wait_for("[3-9]", process)
    process.terminate()
    assert "Run the same command again to resume" in finish(process, 128 + signal.SIGTERM)[1]
    newest = max(Path("out/checkpoints").glob("[0-9]*"), key=lambda path: int(path.name))
    shutil.rmtree(newest / "arrays")
    _, errors = finish(start(*RUNS["sweep"], "--workdir=out"))
    assert "is damaged. Using the one before" in errors and "Resuming" in errors
    cli(*RUNS["sweep"], "--data=table.csv", "--workdir=unbroken")
    assert results("out")["devices_used"] == 4
    assert_same_run("out", "unbroken")


def test_ctrl_c_stops_a_long_run_and_says_how_to_resume(start):
    process = start(*ENDLESS, "--checkpoint_seconds=1")
    wait_for("1", process)
    process.send_signal(signal.SIGINT)
    _, errors = finish(process, 128 + signal.SIGINT)
    assert "Run the same command again to resume" in errors and "Traceback" not in errors


def assert_same_run(one, other):
    """A rounding can flip a sample, so scores may differ by a row or two of the 60."""
    scores = ([row["score"] for row in results(folder)["rows"]] for folder in (one, other))
    np.testing.assert_allclose(*scores, atol=0.035)
    first, second = saved_arrays(one), saved_arrays(other)
    for name in first:
        np.testing.assert_allclose(first[name], second[name], atol=1e-3)


@pytest.mark.parametrize(("devices", "layout"), [(2, "serial"), (3, "vmap")])
def test_several_devices_share_a_sweep_and_agree_with_one(cli, start, devices, layout):
    process = start(*SWEEP, "--workdir=out", f"--layout={layout}", devices=devices)
    cli(*SWEEP, "--data=table.csv", "--workdir=one")
    finish(process)
    assert_same_run("out", "one")
    (total,) = results("one")["device_work"].values()
    assert list(results("out")["device_work"].values()) == [total / devices] * devices


def test_two_hosts_share_a_sweep_stop_together_and_agree_with_one(cli, start):
    arguments = "sweep", "--widths=2,4,8", "--num_seeds=2", "--epochs=40", "--model=mlp"
    hosts = two_hosts(start, *arguments, "--workdir=out", "--checkpoint_seconds=0")
    wait_for("[1-9]", hosts[0])
    hosts[1].terminate()
    assert hosts[1].wait(240) > 128 and not list(Path("out/checkpoints").glob("*tmp*"))  # It waited for the save.
    assert hosts[0].wait(240) > 128 and not Path("out/results.json").exists()
    outputs = [finish(process) for process in two_hosts(start, *arguments, "--workdir=out")]
    assert "Resuming" in outputs[0][1] and "test accuracy" in outputs[0][0] and "test accuracy" not in outputs[1][0]
    cli(*arguments, "--data=table.csv", "--workdir=one")
    assert_same_run("out", "one")
    (total,) = results("one")["device_work"].values()
    assert list(results("out")["device_work"].values()) == [total / 2] * 2


@pytest.mark.parametrize("hosts", [False, True], ids=["three devices", "two hosts"])
def test_one_model_trains_data_parallel(cli, start, hosts):
    arguments = "train", "--width=8", "--epochs=5"
    parallel = *arguments, "--data_parallel", "--workdir=out"
    for process in two_hosts(start, *parallel) if hosts else [start(*parallel, devices=3)]:
        finish(process)
    cli(*arguments, "--data=table.csv", "--workdir=one")
    assert results("out")["devices_used"] == (2 if hosts else 3)
    assert_same_run("out", "one")


def python(program, **environment):
    command, path = [sys.executable, "-c", program], os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    environment = os.environ | {"PYTHONPATH": path} | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_library_run_resumes_to_the_same_bits(cli, number, capsys):
    settings = {"max_width": 4, "epochs": 20, "run_past_stop": True}
    seconds = 0 if number == signal.SIGKILL else 1000
    done = python(f"""
import os, helpers, rbm_jax
die = lambda row: row["width"] == 2 and os.kill(os.getpid(), {int(number)})
rbm_jax.grow(*helpers.patterns(), workdir="out", checkpoint_seconds={seconds}, callback=die, **{settings})
""")
    assert done.returncode == -number, done.stderr
    resumed = rbm_jax.grow(*patterns(), workdir="out", progress=True, **settings)
    unbroken = rbm_jax.grow(*patterns(), **settings)
    assert "Resuming" in capsys.readouterr().err and resumed.record == unbroken.record
    np.testing.assert_array_equal(rbm_jax.load("out").params.weights, unbroken.model.params.weights)


@pytest.mark.parametrize("imported", ["import rbm_jax", ""], ids=["imported before", "imported after"])
def test_a_forked_worker_is_told_to_use_spawn(imported):
    done = python(f"""
import multiprocessing, jax
{imported}
def work():
    import rbm_jax
    rbm_jax.train([[0, 1], [1, 0]], width=2)
jax.numpy.ones(2).block_until_ready()
worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
worker.start()
worker.join(100)
""")
    assert 'get_context("spawn")' in done.stderr


def test_a_worker_that_was_forked_before_jax_started_can_train():
    done = python("""
import multiprocessing
def work():
    import jax
    jax.devices()
    import rbm_jax
    print(rbm_jax.train([[0, 1], [1, 0]], width=2, updates=5, score="reconstruction").model.width)
multiprocessing.get_context("fork").Process(target=work).start()
""")
    assert done.stdout == "2\n", done.stderr


def test_a_damaged_entry_of_the_compilation_cache_is_replaced(tmp_path):
    program = """
import jax
from rbm_jax.commands import backend
with backend.compilation_cache():
    print(jax.jit(lambda x: x + 1)(1))
"""
    environment = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    python(program, **environment)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:20])
    done = python(program, **environment)
    assert (done.stdout, done.stderr) == ("2\n", "") and entry.stat().st_size > 20


def test_a_checkpoint_that_is_altered_is_skipped_and_a_newer_one_is_refused(tmp_path):
    store, warnings = checkpoints.Checkpoints(tmp_path), []
    for step in (1, 2, 3):
        store.save({"step": step, "arrays": [np.arange(3.0), np.uint32(7), np.zeros((0, 2), bool)]})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2", "3"]
    index = tmp_path / "3/index/metadata"
    index.write_text(index.read_text().replace('step\\": 3', 'step\\": 9'))
    np.testing.assert_equal(store.load(warnings.append), {"step": 2, "arrays": [np.arange(3.0), 7, np.zeros((0, 2))]})
    assert len(warnings) == 1
    (tmp_path / "2/index/metadata").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(Error, match="Upgrade"):
        store.load(warnings.append)
