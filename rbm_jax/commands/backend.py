"""Starts JAX for a command: its compilation cache, and its other processes."""

import dataclasses
import os

import jax
import pooch

from rbm_jax.errors import Error
from rbm_jax.settings import SettingError, check_settings, setting


@dataclasses.dataclass(frozen=True)
class ClusterSettings:
    distributed: bool = setting(False, "Join the other processes of a Slurm job, an MPI job or a TPU pod.")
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


def use_compilation_cache() -> None:
    """Keeps compiled code in the user's cache, unless JAX's own settings name another place."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = pooch.os_cache("rbm_jax") / "compiled"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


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
            cluster_detection_method="deactivate" if address else None,
            coordinator_bind_address=address if is_loopback else None,
        )
    except (ValueError, RuntimeError) as error:
        raise Error(
            f"Cannot join the other processes: {error} Outside Slurm, MPI or a TPU pod, give "
            "--coordinator_address, --num_processes and --process_id."
        ) from None
