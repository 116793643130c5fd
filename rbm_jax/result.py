"""What a run hands to its caller."""

import dataclasses
from typing import Any

from rbm_jax.report import text
from rbm_jax.trained import TrainedModel


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What a run found. Printing it gives the answer and a table.

    Attributes:
      record: all that results.json holds.
      model: the selected model. A sweep over several test folds has none.
    """

    record: dict[str, Any]
    model: TrainedModel | None

    @property
    def selected_width(self) -> int:
        return self.record["selected_width"]

    @property
    def test_score(self) -> float | None:
        """None if no test rows were given."""
        return self.record["test_score"]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each width and seed."""
        return self.record["rows"]

    def __repr__(self) -> str:
        return text.terminal_report(self.record)
