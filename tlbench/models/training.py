"""The search and the final fit on all labelled rows of a task."""

import numpy as np
from pandas.api.types import is_numeric_dtype

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.design import CELL
from tlbench.datasets.samples import find_site_column
from tlbench.evaluation.checks import check_memory, check_training_sets, find_refusal_reason
from tlbench.evaluation.design_description import describe_training_set
from tlbench.evaluation.nested import Tuner, serialize_parameters
from tlbench.exceptions import InputError, format_list
from tlbench.methods.fitted import Weights
from tlbench.methods.grids import iter_candidates
from tlbench.methods.moments import Moments
from tlbench.methods.preprocessing import Scale, compute_total_deviation
from tlbench.model_selection.layout import attach_features
from tlbench.model_selection.task_design import TaskDesign
from tlbench.models.confounds import Confounds
from tlbench.models.feature_profile import FeatureProfile
from tlbench.models.model import Model
from tlbench.models.resampling import HalfSampleResampler
from tlbench.models.subject_matching import compute_subject_means
from tlbench.solvers.linalg.kernels import combine_rows
from tlbench.utils.arrays import Array

_NEW_GROUP_NAME = "(new)"


class FinalFit:
    """One pipeline, searched and fitted on all labelled rows of one task.

    Parameters
    ----------
    design : TaskDesign
    tuner : Tuner
    for_bootstrap : bool
        Provide `resampler`, and reject a fit that cannot be bootstrapped, before the search if possible.

    Attributes
    ----------
    samples : DataFrame
        The m rows that are visible to the method.
    y : (m,)
        Their class codes, with -1 where the fit uses no label.
    decisions : (m, k)
        Their decision values.
    parameters : dict
        The parameters that the search selected.
    trials : list
    fitted : FittedPipeline
    confounds : Confounds or None
        Those of the m rows, if they are associated with the labels.
    resampler : HalfSampleResampler
    """

    def __init__(self, design: TaskDesign, tuner: Tuner, for_bootstrap: bool = False) -> None:
        self.design = design
        self.tuner = tuner
        pipeline = tuner.pipeline
        refusal_reason = find_refusal_reason(design, tuner)
        if refusal_reason:
            raise InputError(f"{pipeline.name} cannot run on {design.task}: {refusal_reason}.")
        check_memory(design, tuner, 1)

        train_mask = design.fold_generator.drop_surplus_labels(design.y) >= 0
        if not design.protocol.name.uses_target_labels:
            train_mask &= ~design.is_target
        empty_mask = np.zeros_like(train_mask)
        fold = design.fold_generator.add_inner_splits(design.y, train_mask, empty_mask, empty_mask, 0)
        check_training_sets(design, fold, tuner)

        self._nuisance = design.get_nuisance(tuner.columns)
        self._fit_mask = fold.inductive_mask
        self._is_labeled = train_mask[self._fit_mask]
        y = np.where(train_mask, design.y, -1)[self._fit_mask]
        layout, unmasked_layout = self._nuisance.split_rows(
            design.get_layout(tuner.columns), self._fit_mask, train_mask, self._fit_mask
        )
        dataset_indices = design.row_indices[self._fit_mask]
        X = design.data.X if len(dataset_indices) == len(design.data.X) else design.data.X[dataset_indices]
        self._rows = attach_features(layout, X, design.compute_noise(tuner.pipeline))
        visible_indices = pipeline.get_visible_indices(self._rows)
        self.samples = design.samples[self._fit_mask].iloc[visible_indices]
        self.y = y[visible_indices]
        self.confounds = Confounds.from_layout(unmasked_layout.take(visible_indices), self.y)

        if for_bootstrap:
            self._check_labels_vary_given_confounds()
            # The design's samples have a column for a unit that it derived, such as families or contiguous blocks.
            samples = design.study_design.samples[self._fit_mask].iloc[visible_indices]
            is_derived_unit = design.protocol.unit in samples.columns.difference(design.samples.columns)
            unit = design.protocol.unit if is_derived_unit else design.settings.group_by
            self.resampler = HalfSampleResampler(samples, self.y, design.classes, unit, self.confounds)
            self._check_first_candidate_is_linear(y)
        self.parameters, self.trials, _ = tuner.search_parameters(self._rows, y, fold.take(self._fit_mask), 0)
        self.fitted = pipeline.fit(self._rows, y, self.parameters)
        if for_bootstrap:
            self._check_final_fit_is_linear()

        self.decisions = self.fitted.decisions
        if self._nuisance.detached and not self._is_labeled.all():
            # The fit saw masked covariates on the unlabelled rows. Predict them with their true values.
            self.decisions = self.fitted(attach_features(unmasked_layout, self._rows.X).take(visible_indices))

    def _check_labels_vary_given_confounds(self) -> None:
        if self.confounds and self.confounds.determines_labels(self.y):
            raise InputError(
                f"The label is determined by {format_list(self.confounds.names)}, so --bootstrap cannot separate their "
                "effects on a feature. It needs groups that hold more than one class. Fit without --bootstrap."
            )

    def _check_first_candidate_is_linear(self, y: Array) -> None:
        pipeline = self.tuner.pipeline
        space = self.tuner.space.restrict_to_rows(pipeline, self._rows, y)
        first_candidate = next(iter_candidates(space.stages[0] if space.stages else {}, space.initial_parameters))
        if pipeline.fit(self._rows, y, first_candidate).compute_weights() is None:
            raise InputError(f"{self._describe_missing_weights()}. Use a linear method, such as svm or disvm.")

    def _check_final_fit_is_linear(self) -> None:
        if self.fitted.compute_weights() is None:
            hint = " Try --set classifier=linear." if "classifier" in self.parameters else ""
            raise InputError(f"{self._describe_missing_weights()} at the parameters that the search chose.{hint}")

    def _describe_missing_weights(self) -> str:
        return f"--bootstrap needs a weight for each feature, and {self.tuner.pipeline.name} gives none"

    def compute_pattern(self) -> Array:
        """Compute Haufe's activation pattern (k, features): each feature's regression on the decision value.

        The regression includes the confounds.
        """
        is_labeled = self.y >= 0
        decisions = self.design.sign * self.fitted.decisions
        if self.confounds:
            decisions = self.confounds.compute_residuals(decisions, np.arange(len(decisions)), is_labeled)
        centered = (decisions - decisions[is_labeled].mean(axis=0)) * is_labeled[:, None]
        sums_of_squares = np.maximum((centered**2).sum(axis=0), 1e-300)
        return combine_rows((centered / sums_of_squares).T, self.fitted.get_feature_rows().X)

    def _build_target_row(self, required_columns: list[str]) -> dict[str, str]:
        """Return the default design values of new rows: a new group of the target. Covariates have no default."""
        design = self.design
        samples = design.samples
        numeric_columns = [
            name for name in required_columns if name != design.settings.zscore_by and is_numeric_dtype(samples[name])
        ]
        target_row = {}
        for name in ("subject", "run", find_site_column(samples) or "", *self.tuner.columns):
            if name in samples and name not in design.data.covariates and name not in numeric_columns:
                target_row[name] = _NEW_GROUP_NAME
        if "study" in samples:
            target_row["study"] = samples["study"].iloc[design.is_target.argmax()]
        target_row["experiment"] = design.task.target
        return target_row

    def _compute_divisor(self) -> float | None:
        for fitted_part in self.fitted.parts:
            if isinstance(fitted_part.part, Scale):
                return compute_total_deviation(fitted_part.rows.X)
        return None

    def build_model(self) -> tuple[Model, Dataset]:
        """Build the model, and the dataset of its training rows."""
        design = self.design
        data = design.data
        settings = design.settings
        samples = design.samples[self._fit_mask]
        columns = [name for name in dict.fromkeys((*data.covariates, *self.tuner.columns)) if name in samples]
        target_row = self._build_target_row(columns)
        training_samples = samples.filter(dict.fromkeys([*target_row, *columns]))
        training_samples = training_samples.assign(label=samples["label"].where(self._is_labeled))
        training = Dataset(self._rows.X, training_samples, covariates=data.covariates)

        exact_weights = self.fitted.compute_exact_weights()
        needs_refit = exact_weights is None
        linear = self.fitted.compute_weights() if needs_refit else exact_weights
        if linear is not None:
            linear = Weights(design.sign * linear.weights, design.sign * linear.intercept)
        has_subject_moments = settings.preprocess == "zscore" and settings.zscore_by in ("subject", "run", CELL)
        model = Model(
            method=self.tuner.pipeline.name,
            parameters=serialize_parameters(self.parameters),
            classes=design.classes,
            sources=list(design.task.sources),
            target_row=target_row,
            columns=columns,
            nuisance=self._nuisance,
            trained_on=describe_training_set(design, self.tuner, is_final_model=True),
            dataset=data.name,
            simulated=data.simulated,
            n_features=data.X.shape[1],
            feature_names=list(data.feature_names),
            divisor=self._compute_divisor(),
            space=data.space,
            moments=Moments.from_rows(self._rows, settings.zscore_by) if settings.preprocess == "zscore" else None,
            linear=linear,
            training=training if needs_refit else None,
            training_fingerprint="" if needs_refit else training.fingerprint(),
            noise=self._rows.noise,
            sign=design.sign,
            profile=FeatureProfile.from_features(self._rows.X, self._rows.is_target),
            subject_means=compute_subject_means(training) if has_subject_moments and not needs_refit else None,
        )
        return model, training
