"""Starts JAX for a command: its compilation cache, and its other processes."""

import contextlib
import dataclasses
import glob
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import pooch

from rbm_jax.errors import Error
from rbm_jax.settings import SettingError, check_settings, setting

_CACHE_BYTES = 500_000_000
_BAD_ENTRY = r"Error \w+ persistent compilation cache entry for '(.*?)'"


@dataclasses.dataclass(frozen=True)
class ClusterSettings:
    distributed: bool = setting(False, "Join the other processes of a Slurm job, an Open MPI job or a TPU pod.")
    coordinator_address: str | None = setting(None, "HOST:PORT of process 0, to join processes by hand.")
    num_processes: int | None = setting(None, "With --coordinator_address: how many there are.", at_least=1)
    process_id: int | None = setting(None, "With --coordinator_address: this one, from 0.", at_least=0)

    def __post_init__(self) -> None:
        check_settings(self)
        explicit = self.coordinator_address, self.num_processes, self.process_id
        if None in explicit and explicit != (None, None, None):
            raise Error("--coordinator_address, --num_processes and --process_id go together. Give all three.")
        if self.num_processes and self.process_id and self.process_id >= self.num_processes:
            raise SettingError("process_id", f"must be below --num_processes, which is {self.num_processes}.")


def trim_cache(folder: Path, limit: int = _CACHE_BYTES) -> None:
    """Deletes the entries that were used longest ago. JAX's own limit fails on entries written without one."""
    entries = [(entry.stat(), entry) for entry in folder.glob("*-cache")]
    for status, entry in sorted(entries, key=lambda pair: -max(pair[0].st_atime, pair[0].st_mtime)):
        limit -= status.st_size
        if limit < 0:
            entry.unlink(missing_ok=True)


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Keeps compiled code in the user's cache, unless JAX's own settings name another place."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = pooch.os_cache("rbm_jax") / "compiled"
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", str(folder))
                trim_cache(folder)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    show = warnings.showwarning

    def drop_bad_entry(message: Any, *where: Any) -> None:
        """JAX warns of a damaged entry and compiles again, but never writes over a file."""
        if not (found := re.match(_BAD_ENTRY, str(message))):
            return show(message, *where)
        with contextlib.suppress(OSError):
            for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{glob.escape(found[1])}-*-cache"):
                entry.unlink()
        return None

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _BAD_ENTRY)
        warnings.showwarning = drop_bad_entry  # type: ignore[assignment]
        yield


def _has_its_devices_to_itself() -> bool:
    """JAX gives each task of a launcher the GPU of its local rank, which suits only tasks that share a node's."""
    given = os.environ.get
    alone = given("SLURM_NTASKS", "") == given("SLURM_STEP_NUM_NODES") or given("OMPI_COMM_WORLD_LOCAL_SIZE") == "1"
    bound_to_one = bool(visible := given("CUDA_VISIBLE_DEVICES", "")) and "," not in visible
    return (alone or bound_to_one) and not given("JAX_LOCAL_DEVICE_IDS")


def join_cluster(cluster: ClusterSettings) -> None:
    if not (cluster.distributed or cluster.coordinator_address):
        return
    # JAX's own SIGTERM handler would take the signal that asks the run to save.
    jax.config.update("jax_enable_preemption_service", False)
    address = cluster.coordinator_address
    is_loopback = address is not None and address.startswith(("127.", "localhost:", "[::1]"))
    try:
        jax.distributed.initialize(
            address,
            cluster.num_processes,
            cluster.process_id,
            local_device_ids=[] if _has_its_devices_to_itself() else None,  # An empty list hides none.
            cluster_detection_method="deactivate" if address else None,
            coordinator_bind_address=address if is_loopback else None,
        )
    except (ValueError, RuntimeError) as error:
        raise Error(
            f"Cannot join the other processes: {error} Outside Slurm, Open MPI 4 or a TPU pod, give "
            "--coordinator_address, --num_processes and --process_id."
        ) from None
