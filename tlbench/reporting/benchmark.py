"""Rankings and tests of methods over a benchmark's datasets."""

from collections.abc import Collection
from functools import cached_property
from itertools import combinations
from typing import Any

import pandas as pd

from tlbench.evaluation.statistics import adjust_holm
from tlbench.exceptions import format_list
from tlbench.reporting.formats import to_json_data
from tlbench.reporting.layout import Cell, Section
from tlbench.reporting.score_tables import (
    MIXED_VERSIONS,
    NOISE_BEATS_CHANCE,
    assign_highlights,
    build_score_cells,
    has_mixed_versions,
)
from tlbench.reporting.sections import INDUCTIVE_NOTE, describe_significant_pairs, get_pair_headers
from tlbench.tracking.benchmarks import BenchmarkSweeps
from tlbench.tracking.ranking import PRIMARY_METRIC, ScoreKeys, format_heading, get_direction
from tlbench.utils.number_formatting import format_decimal, format_difference, format_p_value
from tlbench.utils.text_formatting import format_count

_MAX_PAIRS = 15  # Beyond this, the table has only the pairs that include the best method or a requested one.
_MAX_REQUESTED_METHODS = 3  # If more were requested, only the best method's pairs remain.
_MIN_DATASETS = 6  # With fewer, a two-sided signed-rank test cannot reach 0.05.
_MAX_EXACT_SAMPLE_SIZE = 50


class BenchmarkResult:
    """The methods that have run every task of a benchmark, the most accurate first. Accuracies are fractions.

    Attributes
    ----------
    title : str
    table : DataFrame
        Datasets × methods: the mean accuracy over each dataset's tasks.
    summary : DataFrame
        Each method's `accuracy`, `accuracy_alone` and `mean_rank` over the datasets.
    pairs : DataFrame
        Every two methods, with Wilcoxon's signed-rank test over the datasets and Holm's correction.
    unranked : dict
        Method → the number of tasks that it has, if that is not all.
    asked : list of str
        The methods that were named in the request.
    """

    def __init__(self, sweeps: BenchmarkSweeps, requested_methods: Collection[str] = ()) -> None:
        self.sweeps = sweeps
        self.asked = list(requested_methods)
        self.title = sweeps.benchmark.title
        self.summary = sweeps.summary
        self.unranked = sweeps.incomplete_task_counts
        self.table = self.frame(sweeps.metric.name)

    def __repr__(self) -> str:
        return f"{self.title}\n{self.summary}"

    def frame(self, metric: str = PRIMARY_METRIC.name) -> pd.DataFrame:
        """Tabulate a metric.

        Parameters
        ----------
        metric : str
            The name of any logged metric.

        Returns
        -------
        DataFrame
            Datasets × methods.
        """
        return self.sweeps.tabulate(metric)[self.summary.index]

    @cached_property
    def chance(self) -> pd.Series:
        """Each dataset's chance level."""
        return self.frame("chance").mean(axis=1)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Every two methods, with their test."""
        rows = []
        for better, worse in combinations(self.table.columns, 2):
            differences = (self.table[better] - self.table[worse]).round(12)
            gains = get_direction(PRIMARY_METRIC) * differences
            win_count = int((gains > 0).sum())
            loss_count = int((gains < 0).sum())
            rows.append((better, worse, differences.mean(), win_count, loss_count, _compute_wilcoxon_p(differences)))
        pairs = pd.DataFrame(rows, columns=["better", "worse", "difference", "wins", "losses", "p_value"])
        return pairs.assign(p_holm=adjust_holm(pairs["p_value"]))

    def to_json(self) -> dict[str, Any]:
        """Return the result as `--json` prints it.

        Returns
        -------
        dict
        """
        scores = to_json_data(self.table, "columns")
        inductive_scores = to_json_data(self.frame(ScoreKeys.from_metric(self.sweeps.metric).inductive), "columns")
        methods = [
            {
                **row,
                "datasets": scores[row["method"]],
                "datasets_alone": inductive_scores[row["method"]],
                "run_ids": [run.run_id for run in self.sweeps.complete_runs[row["method"]]],
            }
            for row in to_json_data(self.summary.reset_index())
        ]
        return {
            "title": self.title,
            "simulated": self.sweeps.simulated,
            "chance": self.chance.to_dict(),
            "methods": methods,
            "pairs": to_json_data(self.pairs),
            "unranked": self.unranked,
        }


def _compute_wilcoxon_p(differences: pd.Series) -> float:
    from scipy.stats import wilcoxon

    nonzero_differences = differences[differences != 0]
    if nonzero_differences.empty:
        return 1.0
    # With tied differences, "auto" selects a slow permutation test. The exact test is conservative in that case.
    method = "exact" if len(nonzero_differences) <= _MAX_EXACT_SAMPLE_SIZE else "auto"
    return float(wilcoxon(nonzero_differences, method=method).pvalue)


def build_benchmark_sections(result: BenchmarkResult) -> list[Section]:
    """Build the table of scores and, for two methods or more, that of paired differences."""
    sections = [_build_score_section(result)]
    if not result.pairs.empty:
        sections.append(_build_pair_section(result))
    return sections


def _build_score_section(result: BenchmarkResult) -> Section:
    metric = result.sweeps.metric
    keys = ScoreKeys.from_metric(metric)
    summary = result.summary
    named_scores = [*result.table.iterrows(), ("mean", summary[keys.score]), ("mean alone", summary[keys.inductive])]
    rows = [[Cell(name), *build_score_cells(scores, metric)] for name, scores in named_scores]
    rank_texts = [format_decimal(rank, 1) for rank in summary["mean_rank"]]
    # Highlights compare percentages with one decimal, which is the precision of these texts.
    rank_highlights = assign_highlights(summary["mean_rank"] / 100, greater_is_better=False)
    rows.append([Cell("mean rank"), *map(Cell, rank_texts, rank_highlights)])

    task_count = len(result.sweeps.benchmark.tasks)
    notes = [
        f"A dataset's {metric.label} is the mean over its tasks, of which there are {task_count} in all.",
        INDUCTIVE_NOTE,
    ]
    if result.unranked:
        unranked_methods = [f"{method} ({count} of {task_count})" for method, count in result.unranked.items()]
        notes.append(f"Not ranked, for lack of some tasks: {format_list(unranked_methods, 10)}.")
    if any(keys.null in run.metrics for run in result.sweeps.runs):
        notes.append(NOISE_BEATS_CHANCE)
    if has_mixed_versions(result.sweeps.runs):
        notes.append(MIXED_VERSIONS)
    return Section(f"{format_heading(metric)} (%)", ["dataset", *summary.index], rows, " ".join(notes))


def _build_pair_section(result: BenchmarkResult) -> Section:
    pairs = result.pairs
    dataset_count = len(result.table)
    notes = [
        f"Wilcoxon's signed-rank test over {format_count(dataset_count, 'dataset')}.",
        describe_significant_pairs(pairs),
        "Datasets that share studies are not independent, which can make these p-values too small.",
    ]
    if dataset_count < _MIN_DATASETS:
        notes.append(f"With fewer than {_MIN_DATASETS} datasets, no difference can be significant.")
    if len(pairs) > _MAX_PAIRS:
        selected_methods = [result.summary.index[0]]
        if len(result.asked) <= _MAX_REQUESTED_METHODS:
            selected_methods += result.asked
        pairs = pairs[pairs["better"].isin(selected_methods) | pairs["worse"].isin(selected_methods)]
        notes.append(f"Only the pairs with {format_list(dict.fromkeys(selected_methods))} are shown.")
    headers = [*get_pair_headers(result.sweeps.metric), "difference", "wins", "losses", "Holm p"]
    rows = [
        [
            pair.better,
            pair.worse,
            format_difference(pair.difference),
            str(pair.wins),
            str(pair.losses),
            format_p_value(pair.p_holm),
        ]
        for pair in pairs.itertuples()
    ]
    heading = "Paired differences (points) over datasets"
    return Section.from_texts(heading, headers, rows, " ".join(notes), text_column_count=2)
