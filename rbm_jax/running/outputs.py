"""Fills a run's folder from its result."""

import concurrent.futures
from typing import Any

import jax
import numpy as np

from rbm_jax.data.dataset import Dataset
from rbm_jax.errors import Error
from rbm_jax.models import generative
from rbm_jax.models.rbm import RBM
from rbm_jax.report import page
from rbm_jax.result import Result
from rbm_jax.storage import files
from rbm_jax.storage.model_file import MODEL_FILE
from rbm_jax.storage.run_folder import REPORT_FILE, UNITS_FILE, RunFolder
from rbm_jax.trained import TrainedModel

_SHOWN = 30


def write_outputs(
    folder: RunFolder, result: Result, dataset: Dataset, command: str, records: dict[str, Any] | None
) -> None:
    schema, examples, model = dataset.schema, dataset.train.at_most(_SHOWN), result.model
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        sketching = pool.submit(_sketch, result)  # It compiles while matplotlib, which is slow to import, loads.
        from rbm_jax.report import figures, style
        from rbm_jax.running import rbm_outputs

    labels = [str(label) for label in schema.decode(examples.targets)] if examples.has_classes else None
    filters, samples, more, names = None, sketching.result(), {}, schema.input_labels()
    with style.styled([dataset.name, *(labels or ()), *(names or ())]):
        if model is not None:
            _save(model, folder)
            shape = examples.num_features, model.width
            filters = next((np.asarray(leaf).T for leaf in jax.tree.leaves(model.params) if leaf.shape == shape), None)
        if model is not None and isinstance(model._model, RBM):
            extras = rbm_outputs.extras(model, dataset, result.record)
            samples, more = extras.samples if samples is None else samples, extras.figures
            files.write_csv(folder.path / UNITS_FILE, rbm_outputs.UNITS_HEADER, extras.units)
        pictures = figures.Pictures(schema.image_shape, names, examples.inputs(), labels, filters, samples)
        drawn = {name: style.png(figure) for name, figure in (figures.draw(result.record, pictures) | more).items()}
    outputs = {f"{name}.png": image for name, image in drawn.items()}
    report = page.render(result.record, drawn, command).encode(errors="replace")
    folder.finish(result.record, outputs | {REPORT_FILE: report}, records)


def _sketch(result: Result) -> np.ndarray | None:
    """Returns samples to show for an RBM on images. A run by likelihood shows its checked ones instead."""
    model = result.model
    if model and isinstance(model._model, RBM) and model._schema.image_shape and result.record["score"] != "likelihood":
        return generative.sketch(model.params, model._survey, _SHOWN, not model._binary)
    return None


def _save(model: TrainedModel, folder: RunFolder) -> None:
    try:
        model.save(folder.path / MODEL_FILE)
    except Error as error:
        # A caller's own code has no file format, and the records keep its weights. A failed write is another matter.
        if isinstance(error.__context__, OSError):
            raise
