"""What must travel with a saved model so that it can read new rows and answer in the user's terms."""

import dataclasses
import math
from typing import Any

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.encoder import Encoder
from rbm_jax.data.options import TASKS
from rbm_jax.data.source import Part
from rbm_jax.errors import Error

_FIELDS_OF_VERSION_1 = 9


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """How the training data was understood.

    Attributes:
      num_features: the columns that are used, before any one-hot coding.
      feature_names: None unless the source named its columns.
      classes: the user's labels in sorted order; a class number is a position in it.
      ignored_columns: ids, weights and dropped columns, which new rows may hold or leave out.
      file_columns: every column of a table in file order, to match new rows that have no header.
        A table without a header has its column numbers as names.
      missing: the user's own spellings of a hole.
      target_offset: to add to a regression's outputs.
      alphabet: the letters, if the rows are aligned sequences.
    """

    num_features: int
    scaling: Encoder
    feature_names: tuple[str, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    classes: tuple[Any, ...] | None = None
    label_name: str | None = None
    task: str = "classification"
    ignored_columns: tuple[str, ...] = ()
    file_columns: tuple[str, ...] = ()
    weight_name: str | None = None
    missing: tuple[str, ...] = ()
    target_offset: tuple[float, ...] | None = None
    multilabel: bool = False
    alphabet: str | None = None

    @classmethod
    def of(cls, part: Part, **fields: Any) -> "Schema":
        """Describes rows as they were read. That is enough to read test rows like them."""
        names = "feature_names", "image_shape", "label_name", "file_columns", "weight_name", "alphabet"
        count = part.values.shape[1]
        known = {name: getattr(part, name) for name in names} | {"ignored_columns": tuple(part.ignored_columns)}
        defaults: dict[str, Any] = {"scaling": Encoder(count, levels=part.levels), **known}
        return cls(count, **defaults | fields)

    def column_names(self) -> tuple[str, ...]:
        """Returns the features' names or, lacking those, their numbers in the source."""
        others = {self.label_name, *self.ignored_columns}
        numbers = tuple(name for name in self.file_columns if name not in others)
        return self.feature_names or numbers or tuple(map(str, range(self.num_features)))

    def output_names(self) -> tuple[str, ...]:
        """Returns the header of rows that we write."""
        return self.feature_names or tuple(f"feature_{column}" for column in range(self.num_features))

    def input_names(self) -> list[tuple[str, str | None]]:
        """Returns each input's column and level. A number has no level, and a flag has the level "(missing)"."""
        encoder, names = self.scaling, self.column_names()
        levels = [level for group in encoder.levels.values() for level in group]
        padded = [*[None] * len(encoder.numbers), *levels, *["(missing)"] * len(encoder.flagged)]
        return [(names[column], level) for column, level in zip(encoder.sources, padded, strict=True)]

    def input_labels(self) -> tuple[str, ...] | None:
        """Returns a name for each input, such as island=Dream, unless they are all unnamed numbers."""
        if self.feature_names is None and self.scaling.is_plain:
            return None
        return tuple(name if level is None else f"{name}={level}" for name, level in self.input_names())

    def decode(self, class_numbers: Any) -> np.ndarray:
        """Returns the user's labels for class numbers."""
        if self.classes is None:
            raise Error("This model was trained without class labels, so it cannot name classes.")
        return np.asarray(self.classes)[np.asarray(class_numbers)]

    def to_json(self) -> dict[str, Any]:
        fields = vars(self) | {"scaling": self.scaling.to_json()}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}

    @classmethod
    def from_json(cls, saved: Any) -> "Schema":
        names = [field.name for field in dataclasses.fields(cls)]
        _require(isinstance(saved, dict) and set(names[:_FIELDS_OF_VERSION_1]) <= set(saved), "list of fields")
        count = saved["num_features"]
        _require(type(count) is int and 0 < count <= limits.MAX_FEATURES, "num_features")
        _require(saved["task"] in TASKS, "task")
        texts = {name: saved.get(name) for name in ("label_name", "weight_name", "alphabet")}
        _require(all(isinstance(text, str | None) for text in texts.values()), "label_name")
        features = _optional_tuple(saved, "feature_names", str)
        _require(features is None or len(features) == count, "feature_names")
        shape = _optional_tuple(saved, "image_shape", int)
        _require(shape is None or (math.prod(shape) == count and min(shape, default=0) > 0), "image_shape")
        classes = _optional_tuple(saved, "classes", str | int | float)
        _require(classes is None or 0 < len(classes) == len(set(classes)), "classes")
        offset = _optional_tuple(saved, "target_offset", float)
        _require(all(map(math.isfinite, offset or ())), "target_offset")
        try:
            encoder = Encoder.from_json(saved["scaling"], count)
        except (TypeError, ValueError, LookupError, OverflowError):
            raise _damaged("scaling") from None
        lists = {
            name: _optional_tuple(saved, name, str) or () for name in ("ignored_columns", "file_columns", "missing")
        }
        fields: dict[str, Any] = {**texts, **lists, "task": saved["task"], "multilabel": bool(saved.get("multilabel"))}
        return cls(count, encoder, features, shape, classes, target_offset=offset or None, **fields)


def _damaged(field: str) -> Error:
    return Error(f"The saved description of the data is damaged (bad {field}). Copy or train it again.")


def _require(condition: bool, field: str) -> None:
    if not condition:
        raise _damaged(field)


def _optional_tuple(saved: dict[str, Any], field: str, item_type: Any) -> tuple[Any, ...] | None:
    items = saved.get(field)
    if items is None:
        return None
    _require(isinstance(items, list) and all(isinstance(item, item_type) for item in items), field)
    return tuple(items)
