"""The sections that present a comparison. Each output format only has to lay them out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import pandas as pd

from tlbench.evaluation.statistics import get_unit_column
from tlbench.exceptions import format_list
from tlbench.metrics.base import Metric
from tlbench.reporting.comparison import DEFAULT_BASELINE, SIGNIFICANCE_LEVEL, Comparison, has_same_preprocessing
from tlbench.reporting.layout import Section
from tlbench.reporting.score_tables import (
    AVERAGE,
    NOISE_BEATS_CHANCE,
    build_score_tables,
    build_train_test_matrix,
    tabulate_metric,
)
from tlbench.tracking.ranking import PRIMARY_METRIC, ScoreKeys, format_heading
from tlbench.utils.number_formatting import (
    format_decimal,
    format_difference,
    format_interval,
    format_p_value,
    format_percent,
)
from tlbench.utils.text_formatting import format_count, join_with_and

INDUCTIVE_NOTE = "Alone is for samples that are predicted one at a time."
_MIN_LISTED_LOSS = 0.05  # A smaller loss is listed only if it is significant.


class _MetricDisplay(NamedTuple):
    """How the logged metric `key` is presented."""

    key: str
    title: str
    note: str = ""
    format_value: Callable[[float], str] = format_percent


def _list_secondary_metrics(metric: Metric) -> list[_MetricDisplay]:
    """List the metrics that get a column in the summary."""
    hsic_note = "HSIC, from 0 to 1, is how much the decision values depend on the experiment or the subject."
    format_hsic = partial(format_decimal, digits=3)
    displays = [
        _MetricDisplay(ScoreKeys.from_metric(metric).inductive, "alone", INDUCTIVE_NOTE),
        _MetricDisplay("chance", "chance", "Chance is the share of the largest class."),
        _MetricDisplay("balanced_accuracy", "balanced", "Balanced accuracy weighs all classes alike."),
        _MetricDisplay("roc_auc", "AUC", "AUC is the area under the ROC curve."),
        _MetricDisplay("cell_auc", "cell AUC", "Cell AUC ranks samples within one experiment and subject."),
        _MetricDisplay("hsic_experiment", "HSIC experiment", hsic_note, format_hsic),
        _MetricDisplay("hsic_subject", "HSIC subject", hsic_note, format_hsic),
    ]
    return [display for display in displays if display.key != metric.name]


def _list_control_metrics(metric: Metric) -> list[_MetricDisplay]:
    """List the results of control analyses, each of which gets a table."""
    keys = ScoreKeys.from_metric(metric)
    heading = format_heading(metric)
    permutation_note = "These test decodability, not the benefit of transfer; uncorrected."
    return [
        _MetricDisplay(keys.null, f"{heading} (%) on pure noise", NOISE_BEATS_CHANCE),
        _MetricDisplay(keys.confound, f"{heading} (%) of the site and covariates, without any feature"),
        _MetricDisplay(
            "above_confounds_p_value", "P-values of the difference from that", "Uncorrected.", format_p_value
        ),
        _MetricDisplay("p_value", "Permutation p-values", permutation_note, format_p_value),
    ]


def build_all_sections(comparison: Comparison) -> list[Section]:
    """Build every section that `tlbench compare` prints."""
    sections = build_score_sections(comparison) + build_training_sections(comparison)
    for part in comparison.parts:
        sections.append(build_summary_section(part))
        sections += build_pair_sections(part)
    return sections + build_transfer_sections(comparison)


def build_score_sections(comparison: Comparison) -> list[Section]:
    """Build the tables of scores, of control analyses, and of train × test matrices."""
    metric = comparison.group.metric
    title = f"{format_heading(metric)} (%)"
    if comparison.score_table.stds is not None:
        title += ", mean ± std over repeats"
    sections = []
    for table in build_score_tables(comparison.group):
        headers, cells = table.build_cells()
        sections.append(Section(f"{title}: {table.heading}" if table.heading else title, headers, cells, table.note))
    for display in _list_control_metrics(metric):
        values = tabulate_metric(comparison.group, display.key).dropna(how="all").dropna(axis=1, how="all")
        if not values.empty:
            rows = [[method, *map(display.format_value, row)] for method, row in values.iterrows()]
            sections.append(Section.from_texts(display.title, ["method", *values.columns], rows, display.note))
    for method, scores in comparison.score_table.means.iterrows():
        sections += build_matrix_sections(method, scores.dropna().to_dict(), metric)
    return sections


def build_matrix_sections(method: str, scores: Mapping[str, float], metric: Metric = PRIMARY_METRIC) -> list[Section]:
    """Build a method's train × test matrix from its `scores` by task, or nothing if too few tasks were run."""
    matrix = build_train_test_matrix(scores)
    if matrix is None:
        return []
    headers, rows = matrix
    heading = f"{method}: {metric.label} (%), trained on the row and tested on the column"
    return [Section.from_texts(heading, headers, rows)]


def build_training_sections(comparison: Comparison) -> list[Section]:
    """Build the table of the labels that each method was trained on, or nothing if no sweep recorded them."""
    methods_by_description: dict[tuple[str, str], list[str]] = {}
    for task in comparison.tasks:
        for method in comparison.methods:
            run = comparison.runs.get((method, task))
            if run and run.metadata.trained_on:
                sentences = [f"{run.metadata.trained_on.removeprefix('trained on ')}.", *run.metadata.notes]
                methods_by_description.setdefault((task, " ".join(sentences)), []).append(method)
    rows = [
        [task, "all" if methods == comparison.methods else format_list(methods, 3), description]
        for (task, description), methods in methods_by_description.items()
    ]
    if not rows:
        return []
    return [Section.from_texts("Trained on", ["task", "methods", "labels"], rows, text_column_count=3)]


def build_summary_section(comparison: Comparison) -> Section:
    """Build the ranking of the methods, with intervals and secondary metrics."""
    metric = comparison.group.metric
    methods = comparison.score_table.ranked_scores.index
    intervals = comparison.intervals_on(AVERAGE).loc[methods].round(12)
    columns = {
        "method": methods,
        metric.label: intervals[metric.name].map(format_percent),
        "95% interval": intervals["low"].combine(intervals["high"], format_interval),
    }
    if len(methods) > 1:
        columns["mean rank"] = comparison.mean_ranks[methods].apply(format_decimal, digits=1)
    sample = format_count(intervals["units"].max(), describe_sampling_unit(comparison))
    notes = [f"Intervals take the {sample} as the sample."]
    for display in _list_secondary_metrics(metric):
        values = comparison.group.average(display.key)[methods]
        if values.notna().any():
            columns[display.title] = values.map(display.format_value)
            notes.append(display.note)
    tasks = comparison.score_table.averaged_tasks
    scope = tasks[0] if len(tasks) == 1 else f"{len(tasks)} tasks {comparison.kind}".strip()
    note = " ".join(dict.fromkeys(notes))
    return Section.from_texts(f"Summary (%) over {scope}", list(columns), zip(*columns.values()), note)


def describe_sampling_unit(comparison: Comparison) -> str:
    """Return the unit that intervals and tests count, such as "held-out subject"."""
    metadata = comparison.group.metadata
    columns = {get_unit_column(table, metadata.protocol) for table in comparison.predictions.values()}
    units = {"subject" if column == "subject" else metadata.group_by for column in columns}
    return f"held-out {units.pop() if len(units) == 1 else 'unit'}"


def get_pair_headers(metric: Metric) -> list[str]:
    """Return the headers of the columns that name the better and the worse method."""
    return ["higher", "lower"] if metric.greater_is_better else ["lower", "higher"]


def build_pair_sections(comparison: Comparison) -> list[Section]:
    """Build the table of paired differences, or nothing if no two methods have a task in common."""
    pairs = comparison.pairs
    if pairs.empty:
        return []
    headers = [*get_pair_headers(comparison.group.metric), "tasks", "difference", "95% interval", "Holm p"]
    rows = [
        [
            pair.better,
            pair.worse,
            str(pair.tasks),
            format_difference(pair.difference),
            format_interval(pair.low, pair.high),
            format_p_value(pair.p_holm),
        ]
        for pair in pairs.sort_values("p_value", kind="stable").itertuples()
    ]
    if len(pairs) == 1:
        note = "With one pair, Holm's correction changes nothing."
    else:
        note = f"{describe_significant_pairs(pairs)} The intervals are corrected too."
    heading = f"Paired differences (points) {comparison.kind}".strip()
    return [Section.from_texts(heading, headers, rows, note, text_column_count=2)]


def describe_significant_pairs(pairs: pd.DataFrame) -> str:
    """Return a sentence that counts the rows of `pairs` with a significant `p_holm`."""
    significant_count = (pairs["p_holm"] < SIGNIFICANCE_LEVEL).sum()
    return f"Pairs with Holm p < {SIGNIFICANCE_LEVEL}: {significant_count} of {len(pairs)}."


def build_transfer_sections(comparison: Comparison) -> list[Section]:
    """Build the table of negative transfer, or nothing if no baseline without the sources is possible."""
    transfer = comparison.transfer
    runs = comparison.runs
    if transfer.empty:
        uses_sources = any(run.metadata.uses_sources for run in runs.values())
        if uses_sources and comparison.group.metadata.protocol.uses_target_labels:
            advice = f"Not checked: sweep --method {DEFAULT_BASELINE} too, which ignores the sources."
            return [Section("Negative transfer", [], [], advice)]
        return []

    losses = transfer[transfer["negative"]]
    listed_losses = losses[(losses["p_holm"] < SIGNIFICANCE_LEVEL) | (losses["difference"].abs() >= _MIN_LISTED_LOSS)]
    rows = [
        [method, baseline, format_list(method_losses.apply(_format_loss, axis=1), 100)]
        for (method, baseline), method_losses in listed_losses.groupby(["method", "baseline"], sort=False)
    ]
    note = f"Significant means Holm p < {SIGNIFICANCE_LEVEL}; the rest may be noise." if rows else "None."
    omitted_count = len(losses) - len(listed_losses)
    if omitted_count:
        note += (
            f" Left out, as under {100 * _MIN_LISTED_LOSS:g} points and not significant: "
            f"{format_count(omitted_count, 'loss')}."
        )
    if not all(
        has_same_preprocessing(runs[loss.method, loss.task].metadata, runs[loss.baseline, loss.task].metadata)
        for loss in listed_losses.itertuples()
    ):
        note += " Where a baseline has other steps or preprocessing, these may explain the loss, and not the sources."
    heading = f"Negative transfer: worse than without the sources ({join_with_and(transfer['baseline'].unique())})"
    return [Section.from_texts(heading, ["method", "baseline", "tasks (points)"], rows, note, text_column_count=3)]


def _format_loss(loss: pd.Series) -> str:
    suffix = ", significant" if loss["p_holm"] < SIGNIFICANCE_LEVEL else ""
    return f"{loss['task']} ({format_difference(loss['difference'])}{suffix})"
