"""Scores, intervals and paired tests for a group of comparable sweeps."""

import logging
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, product
from pathlib import Path
from typing import Any

import pandas as pd

from tlbench.datasets.task import parse_sources_and_target, parse_task, split_task
from tlbench.evaluation.result import EvaluationMetadata
from tlbench.evaluation.statistics import UnitScores, estimate_score, tabulate_differences
from tlbench.exceptions import InputError, check_known_names, make_unknown_name_error
from tlbench.methods.builtin import PAPER, PAPER_METHODS
from tlbench.metrics.base import CONFIDENCE_LEVEL
from tlbench.reporting.score_tables import AVERAGE, ScoreTable, sort_tasks, sort_variants, tabulate_metric
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.leaderboard import load_active_sweeps
from tlbench.tracking.ranking import PRIMARY_METRIC, get_direction, rank_methods
from tlbench.tracking.run_reader import RunReader
from tlbench.tracking.sweep_groups import DESIGN_FIELDS, SweepGroup, group_sweeps

logger = logging.getLogger(__name__)

DEFAULT_BASELINE = "svm-t"
SIGNIFICANCE_LEVEL = round(1 - CONFIDENCE_LEVEL, 10)


def has_same_preprocessing(first: EvaluationMetadata, second: EvaluationMetadata) -> bool:
    """Return whether two sweeps have the same preprocessing, and the same steps before their methods."""
    return first.preprocess == second.preprocess and first.method.split("+")[:-1] == second.method.split("+")[:-1]


class Comparison:
    """Sweeps on the same data, protocol and folds. Accuracies are fractions.

    Attributes
    ----------
    title : str
    methods, tasks : list of str
    kind : str
        "across experiments" or "within experiments" for one of two `parts`, and else empty.
    """

    def __init__(self, group: SweepGroup, kind: str = "") -> None:
        self.group = group
        self.kind = kind
        self.title = group.title
        self.methods = sort_variants(group)
        self.tasks = sort_tasks(group)
        self.runs = {key: group.runs[key] for key in product(self.methods, self.tasks) if key in group.runs}
        self.score_table = ScoreTable.from_group(group)

    def frame(self, metric: str = PRIMARY_METRIC.name) -> pd.DataFrame:
        """Tabulate a metric.

        Parameters
        ----------
        metric : str
            The name of any logged metric.

        Returns
        -------
        DataFrame
            Methods × tasks, and the average of each method that is ranked.
        """
        return pd.concat([tabulate_metric(self.group, metric), self.group.average(metric).rename(AVERAGE)], axis=1)

    @cached_property
    def parts(self) -> list["Comparison"]:
        """A comparison of the tasks across experiments and one of those within, or else this one alone.

        An average over both kinds answers no question, so findings and tests are made for each part.
        """
        across_tasks = [task for task in self.tasks if parse_sources_and_target(task)[0]]
        within_tasks = [task for task in self.tasks if task not in across_tasks]
        if not across_tasks or not within_tasks:
            return [self]
        parts = [
            Comparison(self.group.select_tasks(across_tasks), "across experiments"),
            Comparison(self.group.select_tasks(within_tasks), "within experiments"),
        ]
        for part in parts:  # Fill the caches, so that each table is read once.
            part.predictions = {key: self.predictions[key] for key in part.runs}
        return parts

    @cached_property
    def predictions(self) -> dict[tuple[str, str], pd.DataFrame]:
        """(method, task) → the table of its held-out predictions."""
        return {key: run.read_table("predictions") for key, run in self.group.runs.items()}

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """95% intervals for each method on each task, and on the `average`."""
        metric = self.group.metric
        scopes = [(task, [task]) for task in self.tasks]
        scopes.append((AVERAGE, self.score_table.averaged_tasks))
        rows = []
        for (scope_name, tasks), method in product(scopes, self.methods):
            if all((method, task) in self.group.runs for task in tasks):
                estimate = estimate_score(self._get_unit_scores(method, tasks), metric=metric)
                rows.append((method, scope_name, estimate.value, estimate.low, estimate.high, estimate.units))
        return pd.DataFrame(rows, columns=["method", "task", metric.name, "low", "high", "units"])

    def intervals_on(self, task: str) -> pd.DataFrame:
        """Return the 95% intervals on one task.

        Parameters
        ----------
        task : str
            A task, or "average".

        Returns
        -------
        DataFrame
            A row for each method.
        """
        return self.intervals[self.intervals["task"] == task].set_index("method")

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Every two methods, the better first, over the tasks that both have. Holm's correction covers all pairs."""
        rankings: dict[tuple[str, ...], pd.Index] = {}
        rows = []
        score_pairs = []
        for pair in combinations(self.methods, 2):
            tasks = tuple(task for task in self.tasks if all((method, task) in self.group.runs for method in pair))
            if not tasks:
                continue
            if tasks not in rankings:
                rankings[tasks] = rank_methods(self.score_table.means[list(tasks)], self.group.metric).index
            better, worse = sorted(pair, key=rankings[tasks].get_loc)
            rows.append((better, worse, len(tasks)))
            score_pairs.append((self._get_unit_scores(better, tasks), self._get_unit_scores(worse, tasks)))
        return pd.DataFrame(rows, columns=["better", "worse", "tasks"]).join(tabulate_differences(score_pairs))

    @cached_property
    def transfer(self) -> pd.DataFrame:
        """Each method that uses the sources, less a `baseline` that ignores them, on each task.

        The baseline has the method's steps and preprocessing if there is such a one, and `svm-t` is preferred.
        Holm's correction covers all rows.
        """
        rows = []
        score_pairs = []
        for (method, task), run in self.runs.items():
            baseline = self._find_baseline(run.metadata) if run.metadata.uses_sources else None
            if baseline:
                rows.append((method, task, baseline))
                score_pairs.append((self._get_unit_scores(method, [task]), self._get_unit_scores(baseline, [task])))
        table = pd.DataFrame(rows, columns=["method", "task", "baseline"]).join(tabulate_differences(score_pairs))
        return table.assign(negative=get_direction(self.group.metric) * table["difference"] < 0)

    @property
    def mean_ranks(self) -> pd.Series:
        """Each method's mean rank over the averaged tasks, where 1 is best. NaN for a method that lacks one of them."""
        return self.score_table.ranking["mean_rank"].reindex(self.methods).rename(None)

    @cached_property
    def _unit_scores(self) -> dict[tuple[str, str], UnitScores]:
        protocol = self.group.metadata.protocol
        return {
            key: UnitScores.from_predictions(table, protocol, metric=self.group.metric)
            for key, table in self.predictions.items()
        }

    def _get_unit_scores(self, method: str, tasks: Sequence[str]) -> list[UnitScores]:
        return [self._unit_scores[method, task] for task in tasks]

    def _find_baseline(self, metadata: EvaluationMetadata) -> str | None:
        """Return the most similar method that ran on the same task without the sources."""
        distances = {}
        for (method, task), run in self.runs.items():
            if task == metadata.task and not run.metadata.uses_sources:
                *steps, classifier = run.metadata.method.split("+")
                differs_in_preprocessing = not has_same_preprocessing(run.metadata, metadata)
                distances[method] = (differs_in_preprocessing, len(steps), classifier != DEFAULT_BASELINE)
        return min(distances, key=lambda method: distances[method], default=None)


def comparisons(
    *,
    method: str | Sequence[str] = (),
    task: str | Sequence[str] = (),
    mlflow_experiment: str | None = None,
    **design: object,
) -> list[Comparison]:
    """Load the finished sweeps from MLflow, in groups that may be compared.

    Parameters
    ----------
    method, task : str or list of str
        Keep only these.
    mlflow_experiment : str, optional
    **design
        Filters: `dataset`, `data_fingerprint` (or its start), `protocol`, `group_by`, `repeats`, `folds`,
        `inner_splits` or `seed`.

    Returns
    -------
    list of Comparison
        The most recent first.

    Examples
    --------
    >>> _ = tlbench.sweep("simulated", "adaptive-rls", "A&B->C", repeats=1, workers=0)
    >>> tlbench.comparisons(task="A&B->C")[0].intervals["task"].tolist()
    ['A&B->C', 'average']
    """
    check_known_names("filter", design, DESIGN_FIELDS)
    client = ExperimentClient(mlflow_experiment, create=False)
    runs, excluded_count = load_active_sweeps(client)
    if excluded_count:
        logger.warning("Sweeps that are left out, since their leaderboard row was deleted: %d.", excluded_count)
    if not runs:
        raise InputError(f"The MLflow experiment '{client.name}' has no finished sweep. Run `tlbench sweep` first.")
    filters = {name: [str(value)] for name, value in design.items() if value is not None}
    filters["method"] = [method] if isinstance(method, str) else list(method)
    filters["task"] = [task] if isinstance(task, str) else list(task)
    for field_name, values in filters.items():
        if values:
            runs = _filter_runs(runs, field_name, values)
    return [Comparison(group) for group in group_sweeps(runs)]


def _filter_runs(runs: Sequence[RunReader], field_name: str, values: Sequence[str]) -> list[RunReader]:
    """Keep the runs whose metadata field matches any of `values`, each of which must match some run."""
    run_values = [str(getattr(run.metadata, field_name)) for run in runs]
    known_values = list(dict.fromkeys(run_values))
    accepted_values = set()
    for value in values:
        candidates = [value] if value in known_values else _expand_filter(field_name, value, known_values, runs)
        if set(candidates).isdisjoint(known_values):
            raise make_unknown_name_error(f"{field_name} among the matching sweeps:", value, known_values)
        accepted_values.update(candidates)
    return [run for run, value in zip(runs, run_values) if value in accepted_values]


def _expand_filter(field_name: str, value: str, known_values: Sequence[str], runs: Sequence[RunReader]) -> list[str]:
    """Return the values that a keyword, a path, a prefix or another spelling of a task may stand for."""
    if field_name == "method" and value == PAPER:
        return list(PAPER_METHODS)
    if field_name == "task" and value == PAPER:
        return [task for run in runs for task in run.metadata.standard_tasks]
    if field_name == "task":
        experiments = {name for task in known_values for side in split_task(task) for name in side}
        return [str(parse_task(value, sorted(experiments)))]
    if field_name == "dataset":
        return [Path(value).name, Path(value).stem]
    if field_name == "data_fingerprint":
        return [fingerprint for fingerprint in known_values if fingerprint.startswith(value)]
    return []


def compare(metric: str = PRIMARY_METRIC.name, **filters: Any) -> pd.DataFrame:
    """Tabulate finished sweeps.

    Parameters
    ----------
    metric : str
        The name of any logged metric, such as "accuracy_alone".
    **filters
        Those of `comparisons`.

    Returns
    -------
    DataFrame
        Methods × tasks, and the average of each method that is ranked.

    Examples
    --------
    >>> _ = tlbench.sweep("simulated", "adaptive-rls", "A&B->C", repeats=1, workers=0)
    >>> tlbench.compare(task="A&B->C").index.tolist()
    ['adaptive-rls']
    """
    latest, *earlier_comparisons = comparisons(**filters)
    conflicting = [comparison for comparison in earlier_comparisons if comparison.group.design != latest.group.design]
    if len(conflicting) < len(earlier_comparisons):
        logger.warning("Earlier sweeps on the same data had other folds, and are left out. `comparisons` has them.")
    if conflicting:
        titles = "".join(f"\n  {comparison.title}" for comparison in (latest, *conflicting))
        raise InputError(
            f"These sweeps cannot share a table. Choose with dataset=, protocol=, seed= or the like:{titles}"
        )
    logged_metrics = {name for run in latest.runs.values() for name in run.metrics}
    if metric not in logged_metrics:
        raise make_unknown_name_error("metric", metric, sorted(logged_metrics))
    if latest.score_table.note:
        logger.warning(latest.score_table.note)
    return latest.frame(metric)
