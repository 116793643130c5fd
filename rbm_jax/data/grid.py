"""The typed frame that every table becomes, whatever its format."""

import collections
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rbm_jax.data import limits
from rbm_jax.data.source import quoted
from rbm_jax.errors import Error

_ROWS_A_LOOK_UP = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Named Arrow columns of text or of numbers.

    Attributes:
      names: a column without one has its number, and is listed in `unnamed`.
      declared: columns that the format itself calls categories.
      prefers_point: whether 1.234 may be taken to have a decimal point.
      locate: says where a row lies in the source.
    """

    origin: str
    columns: Sequence[pa.Array | pa.ChunkedArray]
    names: tuple[str, ...]
    unnamed: frozenset[int]
    has_header: bool
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    declared: frozenset[int] = frozenset()
    prefers_point: bool = True
    locate: Callable[[int], str] = "row {} (counting from 0)".format
    _distinct: dict[int, tuple[pa.Array, np.ndarray]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0])

    def place(self, row: int, column: int) -> str:
        return f"{self.origin}, {self.locate(row)}, column {quoted([self.names[column]])}"

    def text(self, column: int, rows: np.ndarray | None = None) -> pa.Array | pa.ChunkedArray:
        cells = self.columns[column]
        if rows is not None and len(cells) > _ROWS_A_LOOK_UP * len(rows):  # `take` would first join all the chunks.
            return trimmed(pa.array([cells[row] for row in rows], cells.type))
        return trimmed(cells if rows is None else cells.take(rows))

    def distinct(self, column: int) -> tuple[pa.Array, np.ndarray]:
        """Returns a column's distinct cells, and each row's position among them."""
        if column not in self._distinct:
            cells = self.columns[column].dictionary_encode(null_encoding="encode")
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            texts = trimmed(cells.dictionary).dictionary_encode()
            self._distinct[column] = texts.dictionary, np.asarray(texts.indices)[np.asarray(cells.indices)]
        return self._distinct[column]

    def is_text(self, column: int) -> bool:
        return self.columns[column].type in (pa.string(), pa.large_string())

    def sample(self, column: int, count: int = 200) -> list[str]:
        """Returns cells from all parts of a column."""
        return self.text(column, np.arange(0, len(self), max(1, len(self) // count))).to_pylist()

    def num_distinct(self, column: int) -> int:
        return len(self.distinct(column)[0])

    def is_blank(self, column: int) -> bool:
        if column not in self.unnamed or str(self.columns[column][0].as_py()).strip() not in ("", "None"):
            return False
        return pc.all(pc.equal(self.text(column), "")).as_py()


def trimmed(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Returns cells as text without surrounding spaces, and "" for a null."""
    return pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))


def row_of(columns: Sequence[pa.Array], row: int) -> list[str]:
    return [str(cell).strip() if (cell := column[row]).is_valid else "" for column in columns]


def named_grid(origin: str, columns: Sequence[pa.Array], names: Sequence[str] | None, **fields: object) -> Grid:
    """Checks a table's size and names. `names` is None without a header."""
    if not columns or not len(columns[0]):
        raise Error(f"{origin} has no rows; at least one row and one feature are needed.")
    limits.check_table(len(columns[0]), len(columns), origin)
    given = names or [""] * len(columns)
    fill = "unnamed {}" if names else "{}"
    unique = tuple(name or fill.format(column) for column, name in enumerate(given))
    if repeated := [name for name, count in collections.Counter(unique).items() if count > 1]:
        raise Error(f"{origin} has several columns named {quoted(repeated)}. Rename them.")
    unnamed = frozenset(column for column, name in enumerate(given) if not name)
    return Grid(origin, columns, unique, unnamed, bool(names), **fields)  # type: ignore[arg-type]
