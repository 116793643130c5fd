"""What the trainings of one run share: the hardware, the journal and the progress display."""

from rbm_jax.training import devices
from rbm_jax.training.feed import Feed
from rbm_jax.training.journal import Journal
from rbm_jax.training.population import ExecutionSettings
from rbm_jax.training.progress import Progress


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

    @property
    def device_work(self) -> dict[str, int]:
        """Returns the cost of the training that each device has done, by device id."""
        return self.journal.records.get("device_work", {})
