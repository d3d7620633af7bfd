"""Tables of methods × tasks, laid out like Tables 4 and 5 of the DI-SVM paper."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tlbench.datasets.samples import sort_names
from tlbench.datasets.task import parse_sources_and_target, split_task
from tlbench.exceptions import format_list
from tlbench.methods.builtin import PAPER_METHODS
from tlbench.metrics.base import Metric
from tlbench.reporting.layout import Cell, Highlight
from tlbench.tracking.ranking import ScoreKeys, rank_methods
from tlbench.tracking.run_reader import RunReader
from tlbench.tracking.sweep_groups import SweepGroup
from tlbench.utils.number_formatting import format_mean_std, format_percent

AVERAGE = "average"
MIXED_VERSIONS = "These sweeps come from different versions of tlbench: run the older ones again."
NOISE_BEATS_CHANCE = "Under this protocol even noise can beat chance."


def sort_tasks(group: SweepGroup) -> list[str]:
    """Return the group's tasks: the dataset's standard tasks in their order, then the others by name."""
    tasks = group.tasks
    return [task for task in dict.fromkeys([*group.metadata.standard_tasks, *sort_names(tasks)]) if task in tasks]


def sort_variants(group: SweepGroup) -> list[str]:
    """Return the group's variants: the paper's methods in its order, then the others by name."""
    paper_indices = {method: index for index, method in enumerate(PAPER_METHODS)}
    return sorted(
        sort_names(group.variants),
        key=lambda variant: paper_indices.get(variant.partition(" (")[0], len(paper_indices)),
    )


def tabulate_metric(group: SweepGroup, key: str) -> pd.DataFrame:
    """Return the logged metric `key` as methods × tasks, both in display order."""
    return group.tabulate(key).loc[sort_variants(group), sort_tasks(group)]


def has_mixed_versions(runs: Iterable[RunReader]) -> bool:
    """Return whether the runs were computed by different versions of tlbench's numerics."""
    return len({run.metadata.core_digest for run in runs}) > 1


def assign_highlights(scores: pd.Series, greater_is_better: bool) -> list[Highlight]:
    """Mark the best and the second best score. Scores that print alike tie, and the worst of several is not marked."""
    displayed_scores = [np.nan if np.isnan(score) else float(format_percent(score)) for score in scores]
    distinct_scores = sorted({score for score in displayed_scores if not np.isnan(score)}, reverse=greater_is_better)
    highlights = dict(zip(distinct_scores, (Highlight.BEST, Highlight.SECOND)[: scores.count() - 1]))
    return [highlights.get(score, Highlight.NONE) for score in displayed_scores]


def build_score_cells(means: pd.Series, metric: Metric, stds: pd.Series | None = None) -> list[Cell]:
    """Format competing scores in percent, with the best two highlighted."""
    texts = map(format_percent, means) if stds is None else map(format_mean_std, means, stds)
    return list(map(Cell, texts, assign_highlights(means, metric.greater_is_better)))


@dataclass(frozen=True)
class ScoreTable:
    """The scores of a group of sweeps.

    Attributes
    ----------
    heading : str
        The kind of its tasks, if the group is split over several tables.
    metric : Metric
    means, stds : DataFrame
        Methods × tasks, over repeats. `stds` is None for a single repeat.
    ranking : DataFrame
        The result of `rank_methods` over `averaged_tasks`.
    averaged_tasks : list of str
    has_mixed_versions : bool
    """

    heading: str
    metric: Metric
    means: pd.DataFrame
    stds: pd.DataFrame | None
    ranking: pd.DataFrame
    averaged_tasks: list[str]
    has_mixed_versions: bool

    @classmethod
    def from_group(cls, group: SweepGroup, heading: str = "") -> Self:
        """Tabulate the group's metric."""
        keys = ScoreKeys.from_metric(group.metric)
        means = tabulate_metric(group, keys.score)
        return cls(
            heading=heading,
            metric=group.metric,
            means=means,
            stds=None if group.metadata.repeats == 1 else tabulate_metric(group, keys.std),
            ranking=rank_methods(means[group.averaged_tasks], group.metric),
            averaged_tasks=[task for task in means if task in group.averaged_tasks],
            has_mixed_versions=has_mixed_versions(group.runs.values()),
        )

    @property
    def ranked_scores(self) -> pd.Series:
        """The average score of each method that has all `averaged_tasks`, the best first."""
        return self.ranking["score"].dropna()

    @property
    def note(self) -> str:
        """The caveats to print below the table."""
        sentences = []
        if len(self.averaged_tasks) < len(self.means.columns):
            sentences.append(f"The average covers only {format_list(self.averaged_tasks, 20)}.")
        unranked_methods = self.means.index.difference(self.ranked_scores.index, sort=False)
        if len(unranked_methods):
            sentences.append(
                f"Not ranked, for lack of some of the averaged tasks: {format_list(unranked_methods, 20)}."
            )
        if self.has_mixed_versions:
            sentences.append(MIXED_VERSIONS)
        return " ".join(sentences)

    def build_cells(self) -> tuple[list[str], list[list[Cell]]]:
        """Return the headers, and a row in percent for each method."""
        headers = ["method", *self.means.columns]
        columns = [[Cell(method) for method in self.means.index]]
        for task in self.means.columns:
            stds = None if self.stds is None else self.stds[task]
            columns.append(build_score_cells(self.means[task], self.metric, stds))
        if len(self.means.columns) > 1:
            headers.append(AVERAGE)
            columns.append(build_score_cells(self.ranking["score"][self.means.index], self.metric))
        return headers, [list(row) for row in zip(*columns)]


def build_score_tables(group: SweepGroup) -> list[ScoreTable]:
    """Build separate tables for the tasks with one source, with several sources and with none."""
    source_counts = {task: len(parse_sources_and_target(task)[0]) for task in group.tasks}
    tasks_by_heading = {
        "one source": [task for task, count in source_counts.items() if count == 1],
        "several sources": [task for task, count in source_counts.items() if count > 1],
        "within an experiment": [task for task, count in source_counts.items() if count == 0],
    }
    tasks_by_heading = {heading: tasks for heading, tasks in tasks_by_heading.items() if tasks}
    if len(tasks_by_heading) == 1:
        return [ScoreTable.from_group(group)]
    return [ScoreTable.from_group(group.select_tasks(tasks), heading) for heading, tasks in tasks_by_heading.items()]


def build_train_test_matrix(scores: Mapping[str, float]) -> tuple[list[str], list[list[str]]] | None:
    """Return headers and rows, or None unless the tasks in `scores` cover most pairs of their experiments."""
    pairs = [sides for sides in map(split_task, scores) if len(sides) == 2 and len(sides[0]) == 1]
    experiments = sort_names(side[0] for sides in pairs for side in sides)
    if len(pairs) < 2 or 2 * len(pairs) <= len(experiments) ** 2:
        return None
    rows = []
    for source in experiments:
        row_scores = [scores.get(f"{source}->{target}", np.nan) for target in experiments]
        rows.append([source, *map(format_percent, row_scores)])
    return ["train \\ test", *experiments], rows
