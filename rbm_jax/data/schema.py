"""What must travel with a saved model so that it can read new rows and answer in the user's terms."""

import dataclasses
import math
from typing import Any

import numpy as np

from rbm_jax.data.options import TASKS
from rbm_jax.errors import Error
from rbm_jax.maths.rows import Scaling


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """How the training data was understood.

    Attributes:
      feature_names: None unless the source named its columns.
      classes: the user's labels in sorted order; a class number is a position in it.
      ignored_columns: ids and dropped columns, which new rows may hold or leave out.
      file_columns: every column of a table in file order, to match new rows that have no header.
        A table without a header has its column numbers as names.
    """

    num_features: int
    feature_names: tuple[str, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    scaling: Scaling = dataclasses.field(default_factory=Scaling)
    classes: tuple[Any, ...] | None = None
    label_name: str | None = None
    task: str = "classification"
    ignored_columns: tuple[str, ...] = ()
    file_columns: tuple[str, ...] = ()

    def decode(self, class_numbers: Any) -> np.ndarray:
        """Returns the user's labels for class numbers."""
        if self.classes is None:
            raise Error("This model was trained without class labels, so it cannot name classes.")
        return np.asarray(self.classes)[np.asarray(class_numbers)]

    def to_raw(self, scaled: Any) -> np.ndarray:
        """Returns model inputs of shape (..., features) in the units of the user's data."""
        return np.asarray(scaled, np.float64) * self.scaling.scale + self.scaling.offset

    def to_json(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        fields["scaling"] = {
            "offset": np.asarray(self.scaling.offset, np.float64).tolist(),
            "scale": np.asarray(self.scaling.scale, np.float64).tolist(),
            "clip": bool(self.scaling.clip),
            "threshold": None if self.scaling.threshold is None else float(self.scaling.threshold),
        }
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}

    @classmethod
    def from_json(cls, saved: Any) -> "Schema":
        names = [field.name for field in dataclasses.fields(cls)]
        _require(isinstance(saved, dict) and set(names) <= set(saved), "list of fields")
        count = saved["num_features"]
        _require(type(count) is int and count > 0, "num_features")
        _require(saved["task"] in TASKS, "task")
        _require(isinstance(saved["label_name"], str | None), "label_name")
        features = _optional_tuple(saved, "feature_names", str)
        _require(features is None or len(features) == count, "feature_names")
        shape = _optional_tuple(saved, "image_shape", int)
        _require(shape is None or (math.prod(shape) == count and min(shape, default=0) > 0), "image_shape")
        classes = _optional_tuple(saved, "classes", str | int | float)
        _require(classes is None or 0 < len(classes) == len(set(classes)), "classes")
        return cls(
            num_features=count,
            feature_names=features,
            image_shape=shape,
            scaling=_scaling_from_json(saved["scaling"], count),
            classes=classes,
            label_name=saved["label_name"],
            task=saved["task"],
            ignored_columns=_optional_tuple(saved, "ignored_columns", str) or (),
            file_columns=_optional_tuple(saved, "file_columns", str) or (),
        )


def _require(condition: bool, field: str) -> None:
    if not condition:
        raise Error(f"The saved description of the data is damaged (bad {field}). Copy or train it again.")


def _optional_tuple(saved: dict[str, Any], field: str, item_type: Any) -> tuple[Any, ...] | None:
    items = saved[field]
    if items is None:
        return None
    _require(isinstance(items, list) and all(isinstance(item, item_type) for item in items), field)
    return tuple(items)


def _is_finite_float(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _scaling_from_json(saved: Any, num_features: int) -> Scaling:
    _require(isinstance(saved, dict) and {"offset", "scale", "clip", "threshold"} <= set(saved), "scaling")
    for value in (saved["offset"], saved["scale"]):
        is_row = isinstance(value, list) and len(value) == num_features
        _require(all(map(_is_finite_float, value if is_row else [value])), "scaling")
    offset, scale, threshold = np.float64(saved["offset"]), np.float64(saved["scale"]), saved["threshold"]
    _require(bool(np.all(scale > 0)) and isinstance(saved["clip"], bool), "scaling")
    _require(threshold is None or _is_finite_float(threshold), "scaling")
    return Scaling(offset, scale, saved["clip"], threshold)
