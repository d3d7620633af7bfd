"""`tlbench.fit`: a final model with its maps, figures and predictions, saved and logged to MLflow."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.evaluation.planning import build_reference, resolve_single_task
from tlbench.evaluation.result import EvaluationMetadata, EvaluationResult
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.exceptions import FitError, InputError, capture_warnings, format_exception
from tlbench.execution.backends import run_single_task
from tlbench.model_selection.protocols import Protocol
from tlbench.model_selection.task_design import TaskDesign
from tlbench.models.bootstrap import Bootstrap, check_bootstrap_options, compute_bootstrap_maps
from tlbench.models.model import Model
from tlbench.models.prediction import build_prediction_table
from tlbench.models.training import FinalFit
from tlbench.workflows.configs import FitConfig
from tlbench.workflows.experiment import DatasetLike, Experiment, MethodLike
from tlbench.workflows.model_outputs import ModelOutputs
from tlbench.workflows.sweep_result import SweepResult

log = logging.getLogger(__name__)

KIND = "fit"


@dataclass(frozen=True)
class FitResult:
    """What `tlbench.fit` returns.

    Attributes
    ----------
    model : Model
    predictions : DataFrame
        For every row that the method saw. Only those of unlabelled rows are held out.
    inner_score : float or None
        The search's best validation score. It is optimistic: `sweep` estimates accuracy.
    files : list of Path
    run_id : str
    sweep : SweepResult or None
        Of the same method, data, task and protocol, with the most repeats. Its `accuracy_alone` applies to `predict`.
    bootstrap : Bootstrap or None
    """

    model: Model
    predictions: pd.DataFrame
    inner_score: float | None
    files: list[Path]
    run_id: str
    sweep: SweepResult | None
    bootstrap: Bootstrap | None = None


class _TrainedModel(NamedTuple):
    training: FinalFit
    model: Model
    training_data: Dataset
    bootstrap: Bootstrap | None


def fit(data: DatasetLike, method: MethodLike = "disvm", task: str | None = None, **options: Any) -> FitResult:
    """Search, fit on all labelled rows, and save the model, with its maps and predictions next to it.

    If the target has no labels, the search validates on the sources.

    Parameters
    ----------
    data : Dataset, name or path
    method : str, Method or pipeline
    task : str
    **options
        As for `sweep`, less those of its outer folds, `scheduler` and `rerun`.

    Other Parameters
    ----------------
    output : path
        The model's file; model.tlbench by default.
    overwrite : bool
        Allows replacing files that tlbench did not write.
    bootstrap : int
        Refit a linear model on this many random halves of the subjects, for z-maps.
    fdr : float
        The false discovery rate at which these are thresholded; 0.05 by default.

    Returns
    -------
    FitResult

    Examples
    --------
    >>> fitted = tlbench.fit("simulated", "adaptive-rls", "A->B", output="decoder.tlbench")
    >>> predictions = tlbench.Model.load("decoder.tlbench").predict("simulated")
    """
    return run_fit(FitConfig.from_options(dataset=data, method=method, task=task, **options))


def run_fit(config: FitConfig) -> FitResult:
    """Fit, save and log the model of a config."""
    check_bootstrap_options(config.bootstrap, config.fdr)
    experiment = Experiment(config)
    outputs = ModelOutputs(config.output, config.overwrite, has_bootstrap=bool(config.bootstrap))
    spec = _plan_fit(experiment)
    training, model, training_data, bootstrap = run_single_task(partial(_train_model, spec, config), config.workers)
    client = experiment.client  # Nothing is saved if it cannot be logged.

    from tlbench.tracking.run_writer import RunWriter

    design = spec.design
    predictions = build_prediction_table(training.samples, training.decisions, design.classes, design.sign)
    model = replace(model, path=outputs.model_path.absolute())
    shareable_files, private_files = outputs.write_files(model, training, training_data, predictions, bootstrap)
    inner_score = max((trial.score for trial in training.trials), default=None)
    metrics = {} if inner_score is None else {"inner_score": inner_score}
    result = EvaluationResult(_build_fit_metadata(spec, model, bootstrap), metrics, {})
    writer = RunWriter.create_for(client, result.metadata)
    writer.start(result.metadata, experiment.build_run_config(spec))
    writer.write_result(result, {path.name: path for path in shareable_files})
    sweep = _find_matching_sweep(experiment, spec)
    return FitResult(model, predictions, inner_score, shareable_files + private_files, writer.run_id, sweep, bootstrap)


def _plan_fit(experiment: Experiment) -> SweepSpec:
    reference_data = experiment.reference_data
    data = experiment.data
    task = resolve_single_task(experiment.config.task, data)
    settings = experiment.settings
    target_labels = data.samples["label"][data.samples["experiment"] == task.target]
    if task.sources and target_labels.isna().all() and settings.uses_target_labels:
        settings = replace(settings, protocol=Protocol.UNSUPERVISED.value)
    design = TaskDesign(data, task, settings, build_reference(reference_data, data, experiment.tuners, settings))
    if design.class_note:
        log.warning(design.class_note)
    return SweepSpec(design, experiment.tuner, experiment.data_fingerprint, KIND)


def _train_model(spec: SweepSpec, config: FitConfig) -> _TrainedModel:
    method = spec.tuner.pipeline.name
    try:
        with capture_warnings() as warnings:
            training = FinalFit(spec.design, spec.tuner, for_bootstrap=bool(config.bootstrap))
            model, training_data = training.build_model()
            bootstrap = (
                compute_bootstrap_maps(training, config.bootstrap, config.fdr, config.progress)
                if config.bootstrap
                else None
            )
    except InputError:
        raise
    except Exception as error:
        raise FitError(f"{method} failed on {spec.design.task}: {format_exception(error)}") from error
    for warning in warnings.values():
        log.warning("%s: %s", method, warning)
    return _TrainedModel(training, model, training_data, bootstrap)


def _build_fit_metadata(spec: SweepSpec, model: Model, bootstrap: Bootstrap | None) -> EvaluationMetadata:
    """Return the sweep's metadata without what describes its outer folds."""
    details = {"trained_on": model.trained_on, "chosen": model.describe_parameters()}
    if bootstrap:
        details |= {"bootstrap": str(bootstrap.resamples), "bootstrap_unit": bootstrap.unit, "fdr": str(bootstrap.fdr)}
    return replace(spec.metadata, repeats=None, folds=None, trained_on=model.trained_on, notes=(), details=details)


def _find_matching_sweep(experiment: Experiment, spec: SweepSpec) -> SweepResult | None:
    """Find the stored sweep of the same code, data, task, protocol and reference that has the most repeats."""
    from tlbench.tracking.run_reader import RunReader

    def get_key(metadata: EvaluationMetadata) -> tuple[Any, ...]:
        return metadata.task, metadata.data_fingerprint, metadata.protocol, metadata.reference

    runs = RunReader.list_finished(experiment.client, code=spec.metadata.code_digest)
    matches = [run for run in runs if get_key(run.metadata) == get_key(spec.metadata)]
    best = max(matches, key=lambda run: run.metadata.repeats or 0, default=None)
    return SweepResult.of(best, reused=True) if best else None
