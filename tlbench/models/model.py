"""A fitted model and its predictions.

A model whose decision values are linear in the features is stored as its weights. Any other is stored as its training
rows and selected parameters, and is refitted at prediction time. Every method is deterministic, so none needs a
storage format. Adapting to new rows also requires the training rows, so a linear model keeps them in a sidecar file.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset, format_dataset_name
from tlbench.datasets.loader import LoadOptions, ModelInput, Source
from tlbench.datasets.samples import DEFAULT_EXPERIMENT
from tlbench.datasets.space import MATLAB, ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.npz import deserialize_dataset, read_arrays
from tlbench.methods.base import Method, Step
from tlbench.methods.fitted import Weights
from tlbench.methods.grids import format_value
from tlbench.methods.moments import Moments
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.preprocessing import Scale, Zscore
from tlbench.methods.rows import Rows
from tlbench.methods.space import build_search_space
from tlbench.model_selection.layout import (
    Nuisance,
    attach_features,
    build_layout_from_samples,
    extract_design_columns,
    find_confounds,
)
from tlbench.models.feature_profile import FeatureProfile
from tlbench.models.imputation import impute_missing_values
from tlbench.models.input_checks import check_column_units, check_constant_rows, check_distribution
from tlbench.models.prediction import (
    build_prediction_table,
    compute_inductive_decisions,
    compute_transductive_decisions,
    score_predictions,
    standardize_new_rows,
)
from tlbench.models.serialization import read_model_fields, write_model_fields
from tlbench.models.subject_matching import rename_unverified_subjects, sample_training_rows
from tlbench.plugins.loading import load_sources
from tlbench.plugins.registry import Registry
from tlbench.utils.arrays import Array

MODEL_SUFFIX = ".tlbench"
TRAINING_SUFFIX = "_training.npz"
_UNINFORMATIVE_VALUES = (None, "active-set")


@dataclass(frozen=True, eq=False)
class Model:
    """A model that `tlbench.fit` saves. `Model.load(path).predict(data)` applies it.

    Attributes
    ----------
    method : str
    parameters : dict
        The parameters that the search selected.
    classes, sources : list of str
    target_row : dict
        Default values of the experiment, the subject and other design columns, for new rows that lack them.
    columns : list of str
        The covariates, and the additional columns that the pipeline requires.
    nuisance : Nuisance
        The encoding of the design's columns as covariates.
    trained_on, dataset : str
    simulated : bool
    n_features : int
    feature_names : list of str
    divisor : float or None
        The divisor of the features, if they were scaled.
    space : ImageSpace or None
        The features' locations in the brain.
    moments : Moments or None
        The training rows' means and standard deviations, if they were z-scored.
    linear : Weights or None
        A linear model's `weights` (k, n_features) and `intercept` (k,).
    training : Dataset or None
        The training rows, unless `linear` fully determines the predictions.
    training_fingerprint : str
        The fingerprint of the training rows in the sidecar file.
    noise : array or None
        The reference noise, if the model was fitted with a reference.
    sign : int
        -1 if positive decision values and weights indicate the first of two `classes`, and 1 otherwise.
    profile : FeatureProfile or None
        Statistics of the training features, against which new rows are checked. None before format version 4.
    subject_means : Dataset or None
        The means that identify the training subjects, if a linear model z-scores within subjects or runs.
    path : Path or None
        The model's file.

    Examples
    --------
    >>> _ = tlbench.fit("simulated", "adaptive-rls", "A->B", output="decoder.tlbench")
    >>> tlbench.Model.load("decoder.tlbench").title
    'adaptive-rls on simulated (simulated data)'
    """

    method: str
    parameters: dict[str, Any]
    classes: list[str]
    sources: list[str]
    target_row: dict[str, str]
    columns: list[str]
    nuisance: Nuisance
    trained_on: str
    dataset: str
    simulated: bool
    n_features: int
    feature_names: list[str]
    divisor: float | None
    space: ImageSpace | None
    moments: Moments | None
    linear: Weights | None
    training: Dataset | None
    training_fingerprint: str = ""
    noise: Array | None = None
    sign: int = 1
    profile: FeatureProfile | None = None
    subject_means: Dataset | None = None
    path: Path | None = None

    @property
    def title(self) -> str:
        """The method and the dataset, which is marked if it is simulated."""
        return f"{self.method} on {format_dataset_name(self.dataset, self.simulated)}"

    @property
    def positive_classes(self) -> list[str]:
        """The class that a positive value indicates, for each decision column and each weight map."""
        if len(self.classes) != 2:
            return self.classes
        return [self.classes[1] if self.sign > 0 else self.classes[0]]

    @property
    def map_names(self) -> list[str]:
        """The name of each weight map, such as "stop > go"."""
        if len(self.classes) != 2:
            return self.classes
        negative_class, positive_class = self.classes if self.sign > 0 else reversed(self.classes)
        return [f"{positive_class} > {negative_class}"]

    def describe_parameters(self) -> str:
        """Format the selected parameters.

        Returns
        -------
        str
            Such as "C=1 lam=10".
        """
        return " ".join(
            f"{name}={format_value(value)}"
            for name, value in self.parameters.items()
            if value not in _UNINFORMATIVE_VALUES
        )

    def save(self, path: Source) -> None:
        """Write the model's file.

        Parameters
        ----------
        path : path
        """
        write_model_fields(Path(path), vars(self))

    @classmethod
    def load(cls, path: Source) -> "Model":
        """Read a model's file.

        Parameters
        ----------
        path : path

        Returns
        -------
        Model
        """
        return cls(**read_model_fields(Path(path)), path=Path(path).absolute())

    def predict(
        self,
        data: Dataset | Source | Sequence[Source],
        *,
        together: bool = False,
        scale: float = 1.0,
        trust_ids: bool = False,
        method: Method | Pipeline | None = None,
        plugins: Iterable[Source] = (),
        **options: Any,
    ) -> pd.DataFrame:
        """Predict each new row independently. A sweep's `accuracy_alone` estimates the accuracy.

        Missing voxels are imputed from the training mean. Rows that are empty, have another unit or lie far outside
        the training distribution raise an `InputError`.

        Parameters
        ----------
        data : Dataset, or what `load_dataset` takes
        together : bool
            Adapt to the new rows, as a sweep's `accuracy` does. This assumes that each of their subjects and
            sites holds the classes in about the proportions of the training rows.
        scale : float
            The factor that converts the new features to the unit of the training features.
        trust_ids : bool
            Treat every row with a training subject's id as that subject's. By default its features must confirm it.
        method, plugins
            Provide the model's method if it is not installed.
        **options
            The options of `load_dataset`.

        Returns
        -------
        DataFrame
            The new samples' table, with their predicted labels and decision values. If they have labels, its
            `attrs` hold `accuracy`, `balanced_accuracy`, `chance` and the number of rows `scored`.
        """
        if not 0 < scale < np.inf:
            raise InputError(f"--scale must be a positive number, not {scale!r}.")
        registry = Registry(plugins)
        if not isinstance(data, Dataset):
            data = load_sources(
                registry, data, LoadOptions(**options, for_model=ModelInput(self.space, self.feature_names))
            )
        X = self._align_features(data)
        samples = self._complete_samples(data.samples, together)
        if scale != 1:
            X = X * scale
        X = self._validate_features(data, X, samples, scale, together)
        training = self.training
        if training is None and together:
            training = self._load_sidecar_training()
        if self.profile is not None and not trust_ids:
            known = self.subject_means if training is None else sample_training_rows(training)
            if known is not None:
                samples = rename_unverified_subjects(samples, X, known, together)
        if training is None:
            decisions = self._apply_weights(X, samples, together)
        else:
            decisions = self._refit_and_apply(
                registry.build_pipeline(method or self.method), training, X, samples, together
            )
        table = build_prediction_table(data.samples, decisions, self.classes, self.sign)
        table.attrs.update(score_predictions(table, self.classes))
        return table

    def _load_sidecar_training(self) -> Dataset | None:
        if not self.training_fingerprint:  # A linear model of format version 1 stores only its weights.
            return None
        assert self.path
        sidecar_path = self.path.with_name(self.path.stem + TRAINING_SUFFIX)
        if sidecar_path.exists():
            training = deserialize_dataset(read_arrays(sidecar_path), sidecar_path.name)
            if training.fingerprint() == self.training_fingerprint:
                return training
        raise InputError(f"--together needs this model's training rows, which `fit` saved as {sidecar_path}.")

    def _align_features(self, data: Dataset) -> Array:
        """Return the features of `data` in the model's order, matched by voxel, by name or by index."""
        if self.space and data.space:
            mismatch = self.space.describe_difference(data.space)
            if mismatch:
                raise InputError(f"{data.name} is in another space than the model: {mismatch}.")
            missing_count = np.count_nonzero(self.space.mask & ~data.space.mask)
            if missing_count:
                raise InputError(f"{data.name} lacks {missing_count} of the model's {self.space.elements}.")
            return data.within(self.space.mask).X

        is_image = data.space and data.space.format != MATLAB  # A MATLAB matrix is matched like a table.
        if is_image or data.X.shape[1] != self.n_features:
            element_name = data.space.elements if data.space else "features"
            raise InputError(
                f"{data.name} has {data.X.shape[1]} {element_name}, "
                f"but the model was fitted on {self.n_features} features."
            )
        data_names = [name.casefold() for name in data.feature_names]
        model_names = [name.casefold() for name in self.feature_names]
        if not data_names or not model_names:
            return data.X
        if set(data_names) != set(model_names):
            raise InputError(f"{data.name} has other feature columns than the model.")
        return data.X[:, pd.Index(data_names).get_indexer(model_names)]

    def _validate_features(self, data: Dataset, X: Array, samples: pd.DataFrame, scale: float, together: bool) -> Array:
        """Return `X` with its missing values imputed, or raise an InputError if it is unlike the training features."""
        if self.profile is None:
            return X
        check_constant_rows(data, X, self.profile)
        weights = None
        if self.linear is not None:
            weights = self.linear.weights * (self.profile.deviations if self.moments is None else 1)
        is_target = ~samples["experiment"].isin(self.sources).to_numpy()
        X = impute_missing_values(data, X, is_target, self.profile, weights)
        # A linear model holds its training rows only if its intercept differs between groups.
        has_group_offsets = self.moments is not None or (self.linear is not None and self.training is not None)
        check_distribution(data, X, self.profile, scale, removes_offsets=together and has_group_offsets)
        check_column_units(data, X, self.profile, self.feature_names)
        return X

    def _complete_samples(self, samples: pd.DataFrame, together: bool) -> pd.DataFrame:
        """Return the design columns without labels. By default, rows are of one new subject and run of the target."""
        default_values = {name: value for name, value in self.target_row.items() if name not in samples}
        experiment = samples["experiment"].replace(DEFAULT_EXPERIMENT, self.target_row["experiment"])
        samples = samples.assign(experiment=experiment, label=None, **default_values)
        if self.training is not None or together:
            for name in self.columns:
                if name not in samples:
                    raise InputError(f"The model uses the covariate '{name}', and the new samples have no such column.")
        return samples.filter(dict.fromkeys(["label", *self.target_row, *self.columns]))

    def _build_layout(self, samples: pd.DataFrame, covariates: Mapping[str, str]) -> Rows:
        is_target = ~samples["experiment"].isin(self.sources).to_numpy()
        design = extract_design_columns(samples, covariates, [name for name in self.columns if name in samples])
        nuisance = replace(self.nuisance, columns=[name for name in self.nuisance.columns if name in design])
        return build_layout_from_samples(samples, design, is_target, nuisance, find_confounds(samples, covariates))

    def _apply_weights(self, X: Array, samples: pd.DataFrame, together: bool) -> Array:
        """Return a linear model's decision values, in the methods' sign convention."""
        assert self.linear is not None
        if self.moments is not None:
            rows = attach_features(self._build_layout(samples, {}), X)
            X = standardize_new_rows(rows, self.moments, together=together)
        return self.sign * self.linear(X)

    def _refit_and_apply(
        self, base_pipeline: Pipeline, training: Dataset, X: Array, samples: pd.DataFrame, together: bool
    ) -> Array:
        """Refit the pipeline on `training`, and return the decision values of `X`."""
        combined = Dataset(
            np.zeros((len(training.X) + len(X), 1)),
            pd.concat([training.samples, samples]),
            "the new rows",
            covariates=training.covariates,
        )
        # With `together`, preprocessing is refitted on all rows. Otherwise it uses the stored statistics.
        preprocessing: list[Step] = []
        if self.moments is not None:
            preprocessing.append(Zscore(self.moments.column, None if together else self.moments))
        if self.divisor:
            preprocessing.append(Scale(None if together else self.divisor))
        pipeline = Pipeline(base_pipeline.named_steps, base_pipeline.method, preprocessing)
        parameters = build_search_space(pipeline).restore_parameters(self.parameters)
        layout = replace(self._build_layout(combined.samples, combined.covariates), noise=self.noise)
        compute_decisions = compute_transductive_decisions if together else compute_inductive_decisions
        return compute_decisions(pipeline, parameters, training, X, layout, self.nuisance)
