"""Fills a run's folder from its result."""

from typing import Any

import jax
import numpy as np

from rbm_jax.data.dataset import Dataset
from rbm_jax.errors import Error
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.report import page
from rbm_jax.result import Result
from rbm_jax.storage.model_file import MODEL_FILE
from rbm_jax.storage.run_folder import REPORT_FILE, RunFolder
from rbm_jax.trained import TrainedModel

_SHOWN = 30


def write_outputs(
    folder: RunFolder, result: Result, dataset: Dataset, command: str, records: dict[str, Any] | None
) -> None:
    from rbm_jax.report import figures, style  # matplotlib is slow to import.

    schema, examples, model = dataset.schema, dataset.train.at_most(_SHOWN), result.model
    filters = samples = None
    if model is not None:
        _save(model, folder)
        first = [leaf for leaf in jax.tree.leaves(model.params) if leaf.shape == (examples.num_features, model.width)]
        filters = np.asarray(first[0]).T if first else None
        if isinstance(model.params, RBMParams) and schema.image_shape:
            samples = schema.scaling(model.sample(_SHOWN))
    labels = [str(label) for label in schema.decode(examples.targets)] if examples.has_classes else None
    pictures = figures.Pictures(schema.image_shape, schema.input_labels(), examples.inputs(), labels, filters, samples)
    with style.styled([dataset.name, *(labels or ()), *(schema.input_labels() or ())]):
        drawn = {name: style.png(figure) for name, figure in figures.draw(result.record, pictures).items()}
    outputs = {f"{name}.png": image for name, image in drawn.items()}
    report = page.render(result.record, drawn, command).encode(errors="replace")
    folder.finish(result.record, outputs | {REPORT_FILE: report}, records)


def _save(model: TrainedModel, folder: RunFolder) -> None:
    try:
        model.save(folder.path / MODEL_FILE)
    except Error as error:
        # A caller's own code has no file format, and the records keep its weights. A failed write is another matter.
        if isinstance(error.__context__, OSError):
            raise
