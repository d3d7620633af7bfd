"""The counts that a report needs of a task's data and splits. They are stored with each sweep."""

import json
from typing import NamedTuple, Self, TypedDict

import numpy as np
import pandas as pd

from tlbench.datasets.samples import compute_group_codes, sort_names
from tlbench.model_selection.task_design import TaskDesign

# The stored key of each field of DesignSummary, in the order of the fields.
_STORED_KEYS = (
    "features",
    "feature_kind",
    "experiments",
    "classes",
    "source_samples",
    "shared_subjects",
    "confounds",
    "are_folds_matched",
    "validation_share",
)


class ExperimentSummary(TypedDict):
    """One experiment's counts. `subjects` is 0 if the data names none; `classes` maps each to its row count."""

    studies: list[str]
    subjects: int
    classes: dict[str, int]
    unlabelled: int


class DesignSummary(NamedTuple):
    """The counts of a task."""

    feature_count: int
    feature_kind: str
    experiments: dict[str, ExperimentSummary]
    classes: list[str]
    source_sample_count: int
    shared_subject_count: int | None
    """The number of subjects in both the target and a source. None if the data names no subjects."""
    confounds: list[str]
    are_folds_matched: bool
    """True if folds keep the class proportions by matching units and by dropping surplus labels."""
    validation_fraction: float
    """The fraction of the divided units that an inner split of the first fold validates on."""

    def to_table(self) -> pd.DataFrame:
        """Return a table of JSON values, in which a name such as `01` stays text."""
        return pd.DataFrame({"name": _STORED_KEYS, "json": [json.dumps(value) for value in self]})

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Read what `to_table` returned."""
        stored = dict(zip(table["name"], table["json"]))
        return cls(*(json.loads(stored[key]) for key in _STORED_KEYS))


def summarize_design(design: TaskDesign) -> DesignSummary:
    """Count the features, subjects and classes of a task."""
    data = design.data
    subjects = design.layout.subject
    shared_count = len(np.intersect1d(subjects[design.is_target], subjects[~design.is_target]))
    return DesignSummary(
        feature_count=data.X.shape[1],
        feature_kind=data.space.elements if data.space else "features",
        experiments={
            name: _summarize_experiment(data.samples[data.samples["experiment"] == name])
            for name in design.task.experiments
        },
        classes=design.classes,
        source_sample_count=int(np.count_nonzero(~design.is_target & design.targets.is_labelled)),
        shared_subject_count=shared_count if "subject" in data.samples else None,
        confounds=design.confounds,
        are_folds_matched=design.fold_generator.strata is not None,
        validation_fraction=_compute_validation_fraction(design),
    )


def _summarize_experiment(samples: pd.DataFrame) -> ExperimentSummary:
    counts = samples["label"].value_counts()
    return ExperimentSummary(
        studies=sort_names(samples.get("study", [])),
        subjects=int(compute_group_codes(samples, "subject").max()) + 1 if "subject" in samples else 0,
        classes={name: int(counts[name]) for name in sort_names(counts.index)},
        unlabelled=int(samples["label"].isna().sum()),
    )


def _compute_validation_fraction(design: TaskDesign) -> float:
    fold = design.fold_generator.build_fold(design.y, 0)
    divided_mask = fold.train & np.isin(design.is_target, design.is_target[fold.inner_test.any(axis=0)])
    validation_count = np.mean([len(np.unique(design.unit[mask])) for mask in fold.inner_test])
    return float(validation_count / max(len(np.unique(design.unit[divided_mask])), 1))
