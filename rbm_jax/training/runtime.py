"""What the trainings of one run share: the hardware, the journal and the progress display."""

import dataclasses

from rbm_jax.settings import check_settings, setting
from rbm_jax.training import devices
from rbm_jax.training.feed import Feed
from rbm_jax.training.journal import Journal
from rbm_jax.training.progress import Progress


@dataclasses.dataclass(frozen=True)
class ExecutionSettings:
    """How a run uses the hardware. These change its results only by rounding."""

    layout: str = setting(
        "auto",
        "vmap trains models of similar widths as a stack, and serial trains each alone in a thread. "
        "auto is serial on a CPU and vmap elsewhere.",
        choices=("auto", "vmap", "serial"),
    )
    data_parallel: bool = setting(False, "Split every batch over all devices, for one large model.")
    memory_gb: float | None = setting(
        None, "The memory to plan for on each device. By default, 60% of what it has.", above=0
    )

    def __post_init__(self) -> None:
        check_settings(self)


class Runtime:
    def __init__(
        self,
        execution: ExecutionSettings | None = None,
        journal: Journal | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.execution = execution or ExecutionSettings()
        self.journal = journal or Journal()
        self.progress = progress or Progress()
        gigabytes = self.execution.memory_gb
        self.memory = int(gigabytes * 1e9 if gigabytes else 0.6 * devices.device_memory())
        self.feed = Feed(self.memory // 3)
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        """Shows a warning at once, and keeps it for the result."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.progress.say(f"Note: {message}")

    @property
    def device_work(self) -> dict[str, int]:
        """Returns the cost of the training that each device has done, by device id."""
        return self.journal.records.get("device_work", {})
