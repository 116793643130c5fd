"""Fills a run's folder from its result."""

import jax
import numpy as np

from rbm_jax.data.dataset import Dataset
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.report import page
from rbm_jax.result import Result
from rbm_jax.storage.model_file import MODEL_FILE
from rbm_jax.storage.run_folder import RunFolder

_SHOWN = 30


def write_outputs(folder: RunFolder, result: Result, dataset: Dataset, command: str) -> None:
    from rbm_jax.report import figures  # matplotlib is slow to import.

    schema, examples, model = dataset.schema, dataset.train.at_most(_SHOWN), result.model
    filters = samples = None
    if model is not None:
        model.save(folder.path / MODEL_FILE)
        filters = np.asarray(jax.tree.leaves(model.params)[0]).T
        if isinstance(model.params, RBMParams) and schema.image_shape:
            samples = schema.scaling(model.sample(_SHOWN))
    labels = [str(label) for label in schema.decode(examples.targets)] if examples.has_classes else None
    pictures = figures.Pictures(schema.image_shape, schema.feature_names, examples.inputs(), labels, filters, samples)
    drawn = figures.draw(result.record, pictures)
    folder.finish(result.record, drawn, page.render(result.record, drawn, command))
