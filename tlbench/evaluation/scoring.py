"""Compute a sweep's summary metrics from its records."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tlbench.evaluation.cross_validation import FOLD, NOISE, PERMUTATION, WorkItem, score_records
from tlbench.evaluation.design_summary import summarize_design
from tlbench.evaluation.records import (
    HeldOutPredictions,
    build_distribution_table,
    build_fold_table,
    build_prediction_table,
    build_trial_table,
)
from tlbench.evaluation.statistics import (
    UnitScores,
    compute_permutation_p_values,
    estimate_difference,
    estimate_score,
    score_forced_choices,
)
from tlbench.metrics.base import Estimate
from tlbench.metrics.classification import ACCURACY, BALANCED_ACCURACY, ROC_AUC
from tlbench.model_selection.task_design import TaskDesign


def summarize_records(
    design: TaskDesign, records: Mapping[WorkItem, Any]
) -> tuple[dict[str, float], dict[str, pd.DataFrame]]:
    """Return the metrics and the tables of a complete sweep. Metrics that are undefined are omitted."""

    def select_records(kind: str) -> list[Any]:
        return [records[item] for item in sorted(records) if item.kind == kind]

    fold_records = select_records(FOLD)
    held_out = HeldOutPredictions.from_records(fold_records, design.y)
    folds = build_fold_table(design, fold_records, held_out)
    tables = {
        "folds": folds,
        "trials": build_trial_table(design, fold_records),
        "distributions": build_distribution_table(design, fold_records),
        "predictions": build_prediction_table(design, fold_records, held_out),
        "design": summarize_design(design).to_table(),
    }
    repeats = held_out.fold_indices // design.fold_generator.fold_count
    cells = held_out.fold_indices * len(design.y) + design.layout.cell[held_out.row_indices]
    metrics = {
        "accuracy_std": round(held_out.score_groups(ACCURACY, repeats).std(ddof=0), 12),
        "balanced_accuracy": held_out.score_groups(BALANCED_ACCURACY, repeats).mean(),
        "roc_auc": folds["roc_auc"].mean(),
        "cell_auc": held_out.score_groups(ROC_AUC, cells).mean(),
        "chance": design.targets.problem_type.compute_baseline(held_out.y),
        "hsic_experiment": folds["hsic_experiment"].mean(),
        "hsic_subject": folds["hsic_subject"].mean(),
    }
    for name, estimate in _estimate_scores(tables["predictions"], design.protocol.name, held_out).items():
        # Round, so that equal scores are equal numbers in whatever order their rows were summed.
        metrics[name] = round(estimate.value, 14)
        metrics[f"{name}_low"] = round(estimate.low, 14)
        metrics[f"{name}_high"] = round(estimate.high, 14)
        metrics[f"{name}_p_value"] = estimate.p_value
    if noise_records := select_records(NOISE):
        metrics["null_accuracy"] = score_records(noise_records, design.y)
    if null_scores := select_records(PERMUTATION):
        metrics["p_value"] = float(compute_permutation_p_values(metrics["accuracy"], np.array(null_scores)))
        metrics["permutation_mean"] = np.mean(null_scores)
        tables["permutations"] = pd.DataFrame({"permutation": range(len(null_scores)), "accuracy": null_scores})
    # Fourteen significant digits turn 0.6499999999999999 into 0.65.
    return {name: float(f"{value:.14g}") for name, value in metrics.items() if not np.isnan(value)}, tables


def _estimate_scores(predictions: pd.DataFrame, protocol: str, held_out: HeldOutPredictions) -> dict[str, Estimate]:
    """Estimate the scores that have confidence intervals."""
    scores = UnitScores.from_predictions(predictions, protocol)
    estimates = {"accuracy": estimate_score([scores])}
    if "predicted_alone" in predictions:
        estimates["accuracy_alone"] = estimate_score(
            [UnitScores.from_predictions(predictions, protocol, "predicted_alone")]
        )
    if forced_choices := score_forced_choices(predictions, protocol, held_out.y, held_out.decisions):
        estimates["forced_choice"] = estimate_score([forced_choices], 0.5)
    if "predicted_by_confounds" in predictions:
        confound_scores = UnitScores.from_predictions(predictions, protocol, "predicted_by_confounds")
        estimates["confound_accuracy"] = estimate_score([confound_scores])
        estimates["above_confounds"] = estimate_difference([scores], [confound_scores])
    return estimates
