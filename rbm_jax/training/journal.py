"""What a run has finished so far. A resumed run replays its code and skips what is recorded."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from rbm_jax.training import devices

#: Named trees of dicts, lists, NumPy arrays and JSON scalars.
Records = dict[str, Any]


class Keeper(Protocol):
    """Stores records, and says when to."""

    stop_requested: bool

    def is_due(self) -> bool: ...

    def save(self, records: Records) -> None: ...


class Journal:
    def __init__(self, records: Records | None = None, keeper: Keeper | None = None) -> None:
        self.records: Records = records or {}
        #: Gives the records of a training in progress, which are costly to fetch from the devices.
        self.in_progress: Callable[[], Records] = dict
        self._keeper = keeper

    def write(self, records: Records, drop: Iterable[str] = ()) -> None:
        """Adds and drops records in one assignment, so that an interrupt sees all of it or none."""
        dropped = set(drop)
        self.records = {name: record for name, record in self.records.items() if name not in dropped} | records

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self.records:
            self.write({name: compute()})
            self.tick()
        return self.records[name]

    def save(self) -> None:
        """Every process must call it."""
        if self._keeper:
            self._keeper.save(self.records | self.in_progress())

    def tick(self) -> None:
        """Marks a point at which all processes may save or stop together."""
        if self._keeper:
            votes = devices.from_every_host((self._keeper.stop_requested, self._keeper.is_due()))
            if any(stop for stop, _ in votes):
                raise KeyboardInterrupt
            if any(due for _, due in votes):
                self.save()
