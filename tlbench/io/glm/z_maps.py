"""The z-maps of many runs as a feature matrix, fitted in parallel where they are not cached."""

import logging
from collections.abc import Sequence

import pandas as pd

from tlbench.datasets.bounding_box import BoundingBox
from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.space import ImageSpace
from tlbench.io.glm.model import RunModel
from tlbench.io.images.matrix import read_images
from tlbench.utils import limits
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

_MEMORY_FACTOR = 3  # The memory to reserve for one fit, relative to the size of its time courses.


def load_z_maps(
    map_table: pd.DataFrame, models: Sequence[RunModel], options: LoadOptions, box: BoundingBox | None = None
) -> tuple[Array, ImageSpace]:
    """Read z-maps from the cache, after fitting those that it lacks.

    Parameters
    ----------
    map_table : DataFrame, length n_maps
        The columns `model`, an index into `models`, and `regressor`.
    models : sequence of RunModel
    options : LoadOptions
    box : BoundingBox, optional
        The bounding box, if the runs are VTCs.

    Returns
    -------
    X : array of float32, shape (n_maps, n_features)
    space : ImageSpace
    """
    _fit_uncached_maps(map_table, models)
    map_paths = []
    bold_paths = []
    for model_index, regressor in zip(map_table["model"], map_table["regressor"]):
        map_paths.append(models[model_index].get_map_path(regressor))
        bold_paths.append(models[model_index].run.bold_path)
    return read_images(map_paths, options, bold_paths, box)


def _fit_uncached_maps(map_table: pd.DataFrame, models: Sequence[RunModel]) -> None:
    from joblib import Parallel, delayed

    from tlbench.utils.progress import show_progress

    regressors_by_model = map_table.groupby("model")["regressor"].agg(list)
    with show_progress(len(regressors_by_model), "runs") as advance:
        jobs = []
        for model_index, regressors in regressors_by_model.items():
            model = models[model_index]
            uncached_regressors = [regressor for regressor in regressors if not model.get_map_path(regressor).exists()]
            if uncached_regressors:
                jobs.append(delayed(model.fit)(uncached_regressors))
            advance("Checking the cache", 0 if uncached_regressors else 1, False)
        if not jobs:
            return
        log.info("Fitting the GLM of %d runs; the maps are cached.", len(jobs))
        bytes_per_job = _MEMORY_FACTOR * max(model.bold_byte_count for model in models)
        worker_count = min(limits.get_cpu_count(), len(jobs), limits.get_free_memory() // bytes_per_job)
        for _ in Parallel(max(worker_count, 1), return_as="generator_unordered")(jobs):
            advance("Fitting GLMs", 1, True)
