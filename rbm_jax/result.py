"""What a run hands to its caller."""

import dataclasses
from typing import TYPE_CHECKING, Any

from rbm_jax.errors import Error
from rbm_jax.report import page, text
from rbm_jax.trained import TrainedModel

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure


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

    def to_frame(self) -> "pandas.DataFrame":
        """Returns `rows` as a data frame."""
        import pandas

        return pandas.DataFrame(self.rows)

    def plot(self) -> "Figure":
        """Returns a matplotlib figure of the score against the width or, for `train`, of the learning curve."""
        from rbm_jax.report import curves, style

        with style.styled([self.record["data"]["name"]]):
            figure = curves.learning(self.record) if self.record["command"] == "train" else curves.score(self.record)
        if figure is None:
            raise Error('There is no curve to plot: the run has one width, and its model\'s monitor gives no "loss".')
        return figure

    def _repr_html_(self) -> str:
        return page.fragment(self.record)

    def __repr__(self) -> str:
        return text.terminal_report(self.record)
