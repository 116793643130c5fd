"""Where a run reports how far it has got."""

from typing import Any


class Progress:
    """Reports nothing. The commands subclass it to draw a bar."""

    def begin(self, label: str, total: int) -> None:
        """Starts a stage of at most `total` units of work."""

    def advance(self, work: int) -> None:
        """Counts work that was just done."""

    def skip(self, work: int) -> None:
        """Counts work that an earlier run did, or that is not needed."""

    def say(self, message: str) -> None:
        """Shows a line at once."""

    def row(self, row: dict[str, Any]) -> None:
        """Takes a row of the results, as soon as it is finished."""

    def close(self) -> None:
        """Ends the last stage."""
