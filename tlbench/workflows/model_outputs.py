"""The files of a fitted model: the model itself, and its sidecar files of maps, tables and figures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.exceptions import InputError
from tlbench.io.npz import serialize_dataset, write_arrays
from tlbench.models.bootstrap import Bootstrap
from tlbench.models.bootstrap_files import BOOTSTRAP_SUFFIXES, write_bootstrap, write_table
from tlbench.models.maps import MAP_SUFFIXES, get_header_description, write_maps
from tlbench.models.model import MODEL_SUFFIX, TRAINING_SUFFIX, Model
from tlbench.models.training import FinalFit
from tlbench.utils.outputs import check_outputs, is_registered_output, register_outputs
from tlbench.utils.plotting import save_figure

_PURPOSE = "model's side file"
_MAP_SUFFIXES = [f"_{kind}{ending}" for kind in ("weights", "pattern") for ending in MAP_SUFFIXES]
_SIDECAR_SUFFIXES = ("_predictions.csv", "_weights.csv", *_MAP_SUFFIXES, ".png", TRAINING_SUFFIX)


class ModelOutputs:
    """A model's output files. The constructor checks that they may be written.

    An earlier model may be replaced without `overwrite`, since MLflow has it too.
    """

    def __init__(self, path: Path, overwrite: bool, *, has_bootstrap: bool) -> None:
        if path.is_dir():
            path /= "model"
        self.model_path = path if path.suffix else path.with_suffix(MODEL_SUFFIX)
        if self.model_path.exists() and not overwrite:
            try:
                Model.load(self.model_path)
            except InputError:
                message = f"{self.model_path} exists and is not a model. Choose another name, or pass --overwrite."
                raise InputError(message) from None
        suffixes = [*_SIDECAR_SUFFIXES, *BOOTSTRAP_SUFFIXES] if has_bootstrap else _SIDECAR_SUFFIXES
        check_outputs(map(self._get_sidecar_path, suffixes), _PURPOSE, overwrite)

    def _get_sidecar_path(self, suffix: str) -> Path:
        return self.model_path.with_name(self.model_path.stem + suffix)

    def write_files(
        self,
        model: Model,
        training: FinalFit,
        training_data: Dataset,
        predictions: pd.DataFrame,
        bootstrap: Bootstrap | None,
    ) -> tuple[list[Path], list[Path]]:
        """Write all files, and delete those of a model that is replaced.

        Return the files to log, and those to keep local: a linear model sends no training rows to a tracking server.
        """
        model.save(self.model_path)
        sidecars = [write_table(self._get_sidecar_path("_predictions.csv"), predictions, model)]
        sidecars += self._write_weights_and_figure(model, training)
        if bootstrap:
            sidecars += write_bootstrap(self.model_path.with_suffix(""), model, bootstrap)
        private_files = []
        if not model.training:
            private_files.append(self._get_sidecar_path(TRAINING_SUFFIX))
            write_arrays(private_files[0], serialize_dataset(training_data))
        register_outputs(sidecars + private_files, _PURPOSE)
        for path in map(self._get_sidecar_path, [*_SIDECAR_SUFFIXES, *BOOTSTRAP_SUFFIXES]):
            if path not in sidecars + private_files and is_registered_output(path, _PURPOSE):
                path.unlink()
        return [self.model_path, *sidecars], private_files

    def _write_weights_and_figure(self, model: Model, training: FinalFit) -> Iterator[Path]:
        from tlbench.models.boundary import plot_decision_boundary
        from tlbench.models.brain_maps import plot_brain_maps

        title = f"{model.title}\n{model.describe_parameters()}"
        figure = plot_decision_boundary(training, model.feature_names, title) if model.n_features == 2 else None
        if model.linear:
            maps = {"weights": model.linear.weights, "pattern": training.compute_pattern()}
            named_maps = {
                f"{kind}: {name}": row for kind, rows in maps.items() for name, row in zip(model.map_names, rows)
            }
            if model.space:
                note = get_header_description(model.simulated)
                for kind, rows in maps.items():
                    yield from write_maps(self._get_sidecar_path(f"_{kind}"), rows, model.map_names, model.space, note)
                figure = figure or plot_brain_maps(named_maps, model.space, title)
            else:
                table = pd.DataFrame(
                    {"feature": model.feature_names or np.arange(1, model.n_features + 1), **named_maps}
                )
                yield write_table(self._get_sidecar_path("_weights.csv"), table, model)
        if figure:
            save_figure(figure, self._get_sidecar_path(".png"))
            yield self._get_sidecar_path(".png")
