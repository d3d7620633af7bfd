"""The benchmark's real datasets, as `studies.toml` describes them, and `studies`, which contains all their maps."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tlbench.datasets.builtin import cogspaces
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.datasets.samples import sort_names
from tlbench.datasets.task import expand_task

log = logging.getLogger(__name__)

REFERENCE_DATASET_NAME = "studies"
_SAMPLE_DESCRIPTION = (
    "Each sample is the fMRI z-map of one subject and {}, reduced to its loadings on a dictionary of brain networks."
)
_MATCHING_NOTE = "Conditions were matched across experiments by their names, and that matching is model-labelled."


class ExperimentSpec(NamedTuple):
    """An experiment's entry in studies.toml."""

    description: str
    study: str
    contrasts: Sequence[str]
    """One contrast for each class."""


def _format_credit(studies: Sequence[str]) -> str:
    return f"The maps are of the studies that cogspaces names {', '.join(studies)}. {cogspaces.CREDIT}"


def _warn_if_directory_exists(name: str) -> None:
    """Warn if a named dataset shadows a directory, which is likely because the names are common words."""
    if Path(name).is_dir():
        log.warning("Loading the named dataset %s. For the directory of that name, write ./%s.", name, name)


@dataclass
class MatchedStudiesLoader(Loader):
    """Experiments whose contrasts map to the same classes."""

    name: str
    classes: Sequence[str]
    experiments: dict[str, ExperimentSpec]
    topic: str

    def __post_init__(self) -> None:
        self.summary = f"Real maps, {self.topic[0].lower()}{self.topic[1:]}"

    def _select_samples(self, map_table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Select the first map of each class in experiment `name`, for the subjects who have every class."""
        experiment = self.experiments[name]
        label_by_contrast = dict(zip(experiment.contrasts, self.classes))
        rows = map_table[map_table["study"] == experiment.study]
        labels = rows["contrast"].str.removesuffix("_vs_baseline").map(label_by_contrast)
        rows = rows.assign(label=labels, experiment=name).dropna().drop_duplicates(["subject", "label"])
        is_complete = rows.groupby("subject")["label"].transform("size") == len(self.classes)
        return rows[is_complete].sort_values(["subject", "label"])

    def load(self, source: str, options: LoadOptions) -> Dataset:
        _warn_if_directory_exists(self.name)
        studies = sorted({experiment.study for experiment in self.experiments.values()})
        X, map_table = cogspaces.load_studies(studies, options.mirror)
        samples = pd.concat([self._select_samples(map_table, name) for name in self.experiments])
        return Dataset(
            X[samples.index],
            samples[["label", "experiment", "study", "subject"]],
            self.name,
            expand_task("*->*", sort_names(self.experiments)),
            description=f"{self.topic}. {_SAMPLE_DESCRIPTION.format('condition')} {_MATCHING_NOTE}",
            credit=_format_credit(studies),
            experiment_descriptions={name: spec.description for name, spec in self.experiments.items()},
        )


class AllStudiesLoader(Loader):
    name = REFERENCE_DATASET_NAME
    summary = "Every map of 25 real studies, as a --reference (29 MB download)"

    def load(self, source: str, options: LoadOptions) -> Dataset:
        _warn_if_directory_exists(self.name)
        studies = list(cogspaces.CATALOGUE["studies"])
        X, map_table = cogspaces.load_studies(studies, options.mirror)
        return Dataset(
            X,
            map_table.rename(columns={"contrast": "label"}).assign(experiment=map_table["study"]),
            self.name,
            description=f"{_SAMPLE_DESCRIPTION.format('contrast')} "
            "Each study is an experiment, with contrasts of its own.",
            credit=_format_credit(studies),
        )


def _build_benchmark_loader(name: str, entry: dict[str, Any]) -> MatchedStudiesLoader:
    experiments = {experiment: ExperimentSpec(**fields) for experiment, fields in entry["experiments"].items()}
    return MatchedStudiesLoader(name, entry["classes"], experiments, entry["summary"])


BENCHMARK_LOADERS = tuple(
    _build_benchmark_loader(name, entry) for name, entry in cogspaces.CATALOGUE["datasets"].items()
)
LOADERS = (*BENCHMARK_LOADERS, AllStudiesLoader())
