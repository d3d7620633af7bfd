"""Convert a sweep's fold records to its tables."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tlbench.evaluation.confounds import predict_from_confounds
from tlbench.evaluation.nested import FoldRecord
from tlbench.methods.grids import Parameters, format_value
from tlbench.metrics.base import Metric, Predictions
from tlbench.metrics.classification import ACCURACY, BALANCED_ACCURACY, ROC_AUC
from tlbench.model_selection.columns import PARAMETER_PREFIX
from tlbench.model_selection.task_design import TaskDesign
from tlbench.solvers.groups import split_indices_by_group
from tlbench.solvers.svm.solver import predict_codes
from tlbench.utils.arrays import Array

_FOLD_METRICS = (ACCURACY, BALANCED_ACCURACY, ROC_AUC)


class HeldOutPredictions(NamedTuple):
    """The held-out predictions of all folds, concatenated. `row_indices` refer to the task's rows."""

    fold_indices: Array
    row_indices: Array
    y: Array
    decisions: Array

    @classmethod
    def from_records(cls, records: Sequence[FoldRecord], y: Array) -> Self:
        row_indices = np.concatenate([record["test_indices"] for record in records])
        fold_indices = np.repeat(np.arange(len(records)), [len(record["test_indices"]) for record in records])
        return cls(
            fold_indices, row_indices, y[row_indices], np.concatenate([record["decisions"] for record in records])
        )

    def score_groups(self, metric: Metric, groups: Array) -> pd.Series:
        """Score each group of predictions by itself."""
        predictions = Predictions.from_decisions(self.decisions)
        scores = [metric.score(self.y[rows], predictions.select_rows(rows)) for rows in split_indices_by_group(groups)]
        return pd.Series(scores, dtype=float)


def _build_fold_columns(design: TaskDesign, fold_indices: Array) -> dict[str, Array]:
    repeats, folds = np.divmod(fold_indices, design.fold_generator.fold_count)
    return {"repeat": repeats, "fold": folds}


def _build_parameter_columns(candidates: Sequence[Parameters]) -> dict[str, list[str | None]]:
    names = dict.fromkeys(name for candidate in candidates for name in candidate)
    return {
        PARAMETER_PREFIX + name: [
            format_value(candidate[name]) if name in candidate else None for candidate in candidates
        ]
        for name in names
    }


def build_decision_columns(decisions: Array, classes: Sequence[str], suffix: str = "") -> dict[str, Array]:
    """Name the columns of decision values (n, k)."""
    names = ["decision"] if decisions.shape[1] == 1 else [f"decision_{name}" for name in classes]
    return {name + suffix: values for name, values in zip(names, decisions.T)}


def build_fold_table(design: TaskDesign, records: Sequence[FoldRecord], held_out: HeldOutPredictions) -> pd.DataFrame:
    """Tabulate each fold's scores and selected parameters."""
    return pd.DataFrame(
        {
            **_build_fold_columns(design, np.arange(len(records))),
            "n_test": np.bincount(held_out.fold_indices),
            **{metric.name: held_out.score_groups(metric, held_out.fold_indices) for metric in _FOLD_METRICS},
            "inner_score": [max((score for *_, score in record["trials"]), default=np.nan) for record in records],
            "hsic_experiment": [record["hsic_experiment"] for record in records],
            "hsic_subject": [record["hsic_subject"] for record in records],
            **_build_parameter_columns([record["parameters"] for record in records]),
        }
    )


def build_trial_table(design: TaskDesign, records: Sequence[FoldRecord]) -> pd.DataFrame:
    """Tabulate every trial of every fold's search."""
    trials = [trial for record in records for trial in record["trials"]]
    fold_indices = np.repeat(np.arange(len(records)), [len(record["trials"]) for record in records])
    return pd.DataFrame(
        {
            **_build_fold_columns(design, fold_indices),
            "stage": [stage for stage, _, _ in trials],
            "inner_score": [score for _, _, score in trials],
            **_build_parameter_columns([candidate for _, candidate, _ in trials]),
        }
    )


def build_distribution_table(design: TaskDesign, records: Sequence[FoldRecord]) -> pd.DataFrame:
    """Tabulate the distribution of each parameter in each fold's search, in Optuna's JSON."""
    fold_indices = np.repeat(np.arange(len(records)), [len(record["distributions"]) for record in records])
    return pd.DataFrame(
        {
            **_build_fold_columns(design, fold_indices),
            "parameter": [name for record in records for name in record["distributions"]],
            "distribution": [text for record in records for text in record["distributions"].values()],
        }
    )


def build_prediction_table(
    design: TaskDesign, records: Sequence[FoldRecord], held_out: HeldOutPredictions
) -> pd.DataFrame:
    """Tabulate every held-out prediction."""
    classes = np.array(design.classes)
    rows = held_out.row_indices
    columns = {**_build_fold_columns(design, held_out.fold_indices), "row": design.row_indices[rows]}
    if "subject" in design.samples:
        columns["subject"] = design.study_design.get_group_names("subject")[rows]
    columns["unit"] = design.unit_names[rows]
    columns["label"] = classes[held_out.y]
    columns["predicted"] = classes[predict_codes(held_out.decisions)]
    columns |= build_decision_columns(design.sign * held_out.decisions, design.classes)
    if all(record["decisions_alone"] for record in records):
        decisions_alone = np.concatenate([record["decisions_alone"] or [] for record in records])
        columns["predicted_alone"] = classes[predict_codes(decisions_alone)]
        columns |= build_decision_columns(design.sign * decisions_alone, design.classes, "_alone")
    if design.fold_generator.strata and design.protocol.name.uses_target_labels:
        columns["stratum"] = design.fold_generator.strata.codes[rows]
    if design.confounds:
        folds = [design.fold_generator.build_fold(design.y, index) for index in range(len(records))]
        columns["predicted_by_confounds"] = classes[predict_from_confounds(design.layout, design.y, folds)]
    return pd.DataFrame(columns)
