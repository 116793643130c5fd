"""How long a training lasts, and how it takes its rows."""

import dataclasses

from rbm_jax.settings import check_settings, setting


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    epochs: int | None = setting(
        None, "Passes over the data, at each width when growing. Overrides --updates.", at_least=1
    )
    updates: int = setting(
        6000, "Without --epochs, train for as many whole epochs as make this many updates.", at_least=1
    )
    batch_size: int = setting(100, "Rows an update: 1 is online learning, and 0 is all rows.", at_least=0)
    target_error: float | None = setting(None, "Stop once the mean training loss is this small.", at_least=0)
    patience: int | None = setting(
        None, "Stop after this many epochs with no better validation loss, and keep the best.", at_least=1
    )
    data_seed: int = setting(0, "Seeds the test and validation splits, and the order of the rows.", at_least=0)

    def __post_init__(self) -> None:
        check_settings(self)

    def rows_per_batch(self, num_rows: int) -> int:
        return min(self.batch_size or num_rows, num_rows)

    def steps_per_epoch(self, num_rows: int) -> int:
        return -(-num_rows // self.rows_per_batch(num_rows))

    def num_epochs(self, num_rows: int) -> int:
        return self.epochs or -(-self.updates // self.steps_per_epoch(num_rows))

    def num_steps(self, num_rows: int) -> int:
        return self.num_epochs(num_rows) * self.steps_per_epoch(num_rows)
