"""The figures of reports and curves. None of them encodes information by colour alone."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tlbench.datasets.dataset import format_dataset_name
from tlbench.datasets.samples import sort_names
from tlbench.metrics.base import Metric
from tlbench.reporting.benchmark import BenchmarkResult
from tlbench.reporting.comparison import SIGNIFICANCE_LEVEL, Comparison
from tlbench.reporting.panels import CHANCE_STYLE, TITLE_CHARACTERS_PER_INCH, create_panel_grid, wrap_label
from tlbench.reporting.score_tables import AVERAGE
from tlbench.tracking.ranking import PRIMARY_METRIC, ScoreKeys
from tlbench.utils.arrays import Array
from tlbench.utils.number_formatting import format_difference, format_percent
from tlbench.utils.plotting import COLORS, MARKERS, escape_label

_SCORE_STYLE: dict[str, Any] = {"color": COLORS[0], "marker": "o", "markersize": 5}
_NULL_STYLE: dict[str, Any] = {"color": COLORS[1], "marker": "x", "linestyle": "none"}
_LUMA_WEIGHTS = (0.3, 0.59, 0.11)
_MAX_CLASSES = 30
_MAX_METHODS_BY_DATASET = 5
# Dimensions in inches.
_LABEL_LINE_HEIGHT = 0.155
_TITLE_LINE_HEIGHT = 0.17
_CHARACTER_WIDTH = 0.08


def plot_scores(comparison: Comparison, tasks: Sequence[str]) -> Figure:
    """Plot each method's score and interval, beside chance and any null level, in a panel for each task or AVERAGE."""
    metric = comparison.group.metric
    intervals = comparison.intervals
    scored_methods = set(intervals["method"][intervals["task"].isin(tasks)])
    methods = [method for method in comparison.score_table.ranking.index if method in scored_methods]
    null_scores = comparison.frame(ScoreKeys.from_metric(metric).null).fillna(comparison.frame("permutation_mean"))
    chance_levels = comparison.frame("chance").mean()
    # All figures of a comparison have the same limits, so that they can be read side by side.
    lower_limit = 100 * np.nanmin([intervals["low"].min(), chance_levels.min(), null_scores.min(axis=None)]) - 3
    upper_limit = 100 * np.nanmax([intervals["high"].max(), chance_levels.max(), null_scores.max(axis=None)]) + 3

    labels = [wrap_label(method) for method in methods]
    row_edges, row_centers = _compute_row_positions(labels, padding=0.06)
    average_title = f"average of {len(comparison.score_table.averaged_tasks)} tasks"
    titles = [wrap_label(average_title if task == AVERAGE else task.replace("->", " → "), 22) for task in tasks]
    panel_size = (2, row_edges[-1] + 0.7 + _measure_extra_title_height(titles))
    figure, panels = create_panel_grid(
        len(tasks), 5, panel_size, _format_title(comparison), label_width=1.6, sharex=True, sharey=True
    )
    for axes, task, title in zip(panels, tasks, titles):
        estimates = comparison.intervals_on(task).reindex(methods)
        axes.hlines(row_centers, 100 * estimates["low"], 100 * estimates["high"], color=COLORS[0])
        axes.plot(100 * estimates[metric.name], row_centers, linestyle="none", **_SCORE_STYLE)
        axes.plot(100 * null_scores.loc[methods, task], row_centers, **_NULL_STYLE)
        axes.axvline(100 * chance_levels[task], **CHANCE_STYLE)
        axes.set_title(title, fontsize=10)
        axes.set_yticks(row_centers, labels)
        axes.set(xlim=(lower_limit, upper_limit), ylim=(row_edges[-1], 0))
        axes.tick_params(labelbottom=True)
        _draw_row_grid(axes)

    handles = [Line2D([], [], **_SCORE_STYLE, label=f"{metric.label} (%), 95% interval")]
    if null_scores[list(tasks)].notna().any(axis=None):
        handles.append(Line2D([], [], **_NULL_STYLE, label="on noise or shuffled labels"))
    handles.append(Line2D([], [], **CHANCE_STYLE, label="chance"))
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=9, columnspacing=1)
    return figure


def plot_average_scores(comparison: Comparison) -> Figure | None:
    """Plot each method's average score. Return None if the average covers a single task."""
    if len(comparison.score_table.averaged_tasks) == 1:
        return None
    return plot_scores(comparison, [AVERAGE])


def plot_benchmark(result: BenchmarkResult) -> Figure:
    """Plot each method's mean among its datasets and, beside it, each dataset's scores for the best methods."""
    metric = result.sweeps.metric
    keys = ScoreKeys.from_metric(metric)
    table = result.table
    summary = result.summary
    datasets = table.mean(axis=1).sort_values(ascending=not metric.greater_is_better, kind="stable").index
    method_labels = [wrap_label(method, 24) for method in table.columns]
    dataset_labels = [wrap_label(dataset, 24) for dataset in datasets]
    method_edges, method_centers = _compute_row_positions(method_labels, padding=0.1)
    dataset_edges, dataset_centers = _compute_row_positions(dataset_labels, padding=0.08)
    axes_height = max(method_edges[-1], dataset_edges[-1], 1.2)
    label_width = _measure_label_width(method_labels) + _measure_label_width(dataset_labels)
    figure, (method_axes, dataset_axes) = create_panel_grid(2, 2, (3.2, axes_height + 1.3), result.title, label_width)
    legend_style = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.5 / axes_height), "frameon": False, "fontsize": 9}

    dataset_lines = method_axes.plot(
        100 * table.to_numpy().T, method_centers, linestyle="none", marker="|", color="0.6"
    )
    (inductive_line,) = method_axes.plot(
        100 * summary[keys.inductive], method_centers, linestyle="none", markerfacecolor="white", **_SCORE_STYLE
    )
    (mean_line,) = method_axes.plot(100 * summary[keys.score], method_centers, linestyle="none", **_SCORE_STYLE)
    method_axes.set_yticks(method_centers, method_labels)
    method_axes.set_ylim(method_edges[-1], 0)
    value_axis = method_axes.secondary_yaxis("right")
    value_axis.set_yticks(method_centers, [format_percent(score) for score in summary[keys.score]], fontsize=9)
    value_axis.tick_params(length=0)
    value_axis.spines["right"].set_visible(False)
    method_axes.legend(
        [mean_line, inductive_line, dataset_lines[0]], ["mean", "mean, one row at a time", "a dataset"], **legend_style
    )

    for method, colour, marker in zip(table.columns[:_MAX_METHODS_BY_DATASET], COLORS, MARKERS):
        style = {"color": colour, "marker": marker, "markersize": 5, "markerfacecolor": "none", "linestyle": "none"}
        dataset_axes.plot(100 * table.loc[datasets, method], dataset_centers, **style, label=wrap_label(method, 36))
    dataset_axes.plot(
        100 * result.chance[datasets], dataset_centers, linestyle="none", marker="|", color="0.2", label="chance"
    )
    dataset_axes.set_yticks(dataset_centers, dataset_labels)
    dataset_axes.set_ylim(dataset_edges[-1], 0)
    dataset_axes.legend(**legend_style)

    dataset_title = "By dataset"
    if len(method_labels) > _MAX_METHODS_BY_DATASET:
        dataset_title = f"The best {_MAX_METHODS_BY_DATASET} by dataset"
    for axes, title in ((method_axes, "By method"), (dataset_axes, dataset_title)):
        axes.set_title(title, fontsize=10)
        axes.set_xlabel(f"{metric.label} (%)", fontsize=9)
        _draw_row_grid(axes)
    return figure


def plot_differences(comparison: Comparison) -> Figure | None:
    """Plot the difference between every two methods, over the tasks that both have. Return None without any pair."""
    if comparison.pairs.empty:
        return None
    methods = comparison.score_table.ranking.index.tolist()
    shape = (len(methods), len(methods))
    values = np.full(shape, np.nan)
    annotations = np.full(shape, "", dtype=object)
    for pair in comparison.pairs.itertuples():
        better_index = methods.index(pair.better)
        worse_index = methods.index(pair.worse)
        suffix = "*" if pair.p_holm < SIGNIFICANCE_LEVEL else ""
        values[better_index, worse_index] = 100 * pair.difference
        values[worse_index, better_index] = -100 * pair.difference
        annotations[better_index, worse_index] = format_difference(pair.difference) + suffix
        annotations[worse_index, better_index] = format_difference(-pair.difference) + suffix

    labels = _format_numbered_labels(methods)
    row_edges, _ = _compute_row_positions(labels, padding=0.1)
    panel_size = (0.54 * len(methods), row_edges[-1] + 0.4)
    figure, (axes,) = create_panel_grid(1, 1, panel_size, _format_title(comparison), _measure_label_width(labels) + 0.2)
    limit = max(np.nanmax(values), 1)
    _draw_heatmap(axes, values, annotations, labels, cmap="RdBu", vmin=-limit, vmax=limit)
    figure.supxlabel(f"Row minus column, in points; * Holm p < {SIGNIFICANCE_LEVEL}", fontsize=9)
    return figure


def plot_confusion_matrices(comparison: Comparison, methods: Sequence[str]) -> Figure | None:
    """Plot a matrix for each method, pooled over tasks and repeats. Return None if there are too many classes."""
    predictions = comparison.predictions
    classes = sort_names(name for table in predictions.values() for name in {*table["label"], *table["predicted"]})
    if len(classes) > _MAX_CLASSES:
        return None
    labels = _format_numbered_labels(classes)
    row_edges, _ = _compute_row_positions(labels, padding=0.1)
    panel_width = max(0.33 * len(classes), 1.9)
    titles = [wrap_label(method, int(TITLE_CHARACTERS_PER_INCH * panel_width)) for method in methods]
    figure, panels = create_panel_grid(
        panel_count=len(methods),
        max_columns=max(int(10 / panel_width), 1),
        panel_size=(panel_width, row_edges[-1] + 0.6 + _measure_extra_title_height(titles)),
        title=_format_title(comparison),
        label_width=_measure_label_width(labels) + 0.2,
        sharey=True,
    )
    for axes, method, title in zip(panels, methods, titles):
        pooled = pd.concat(table for (variant, _), table in predictions.items() if variant == method)
        counts = pooled.groupby(["label", "predicted"]).size().unstack()
        counts = counts.reindex(index=classes, columns=classes).fillna(0)
        percentages = 100 * counts.div(counts.sum(axis=1), axis=0)
        annotations = percentages.map(lambda value: "" if np.isnan(value) else f"{value:.0f}")
        _draw_heatmap(axes, percentages.to_numpy(), annotations.to_numpy(), labels, cmap="Blues", vmin=0, vmax=100)
        axes.set_title(title, fontsize=10)
    figure.supxlabel("% of each true class (row) by prediction (column)", fontsize=9)
    return figure


def plot_curves(
    table: pd.DataFrame, x_column: str, title: str, *, is_categorical: bool, metric: Metric = PRIMARY_METRIC
) -> Figure:
    """Plot the score against `x_column`, with a panel for each task and a line for each method.

    The keyword-only flag spaces the values of `x_column` evenly, in their order of appearance.
    """
    keys = ScoreKeys.from_metric(metric)
    tasks = table["task"].drop_duplicates().tolist()
    methods = table["method"].drop_duplicates().tolist()
    x_values = table[x_column].drop_duplicates().tolist()

    def get_positions(rows: pd.DataFrame) -> Sequence[float]:
        return [x_values.index(value) for value in rows[x_column]] if is_categorical else rows[x_column]

    panel_size = (4.5 if len(tasks) == 1 else 3.4, 3)
    figure, panels = create_panel_grid(len(tasks), 3, panel_size, title, sharey=True)
    for axes, task in zip(panels, tasks):
        task_rows = table[table["task"] == task]
        for index, method in enumerate(methods):
            rows = task_rows[task_rows["method"] == method]
            positions = get_positions(rows)
            colour = COLORS[index % len(COLORS)]
            marker = MARKERS[index % len(MARKERS)]
            axes.fill_between(positions, 100 * rows["low"], 100 * rows["high"], color=colour, alpha=0.12, linewidth=0)
            axes.plot(positions, 100 * rows[keys.score], color=colour, marker=marker, label=escape_label(method))
        if task_rows[keys.null].notna().any():
            axes.plot(get_positions(task_rows), 100 * task_rows[keys.null], **_NULL_STYLE, label="on noise")
        axes.axhline(100 * task_rows["chance"].mean(), **CHANCE_STYLE, label="chance")
        if is_categorical:
            axes.set_xticks(range(len(x_values)), [escape_label(value) for value in x_values])
        else:
            axes.set_xticks(task_rows[x_column].unique())
        axes.set(title=escape_label(task.replace("->", "→")), xlabel=escape_label(x_column))
    panels[0].set_ylabel(f"{metric.label} (%), 95% interval")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _format_title(comparison: Comparison) -> str:
    metadata = comparison.group.metadata
    title = f"{format_dataset_name(metadata.dataset, metadata.simulated)}, protocol {metadata.protocol}"
    return f"{title}, {comparison.kind}" if comparison.kind else title


def _format_numbered_labels(names: Sequence[str]) -> list[str]:
    return [wrap_label(f"{name} [{number}]") for number, name in enumerate(names, 1)]


def _measure_label_width(labels: Sequence[str]) -> float:
    """Estimate the width of the longest line, in inches."""
    return _CHARACTER_WIDTH * max(len(line) for label in labels for line in label.split("\n"))


def _measure_extra_title_height(titles: Sequence[str]) -> float:
    """Return the height that the tallest title needs beyond its first line, in inches."""
    return _TITLE_LINE_HEIGHT * max(title.count("\n") for title in titles)


def _compute_row_positions(labels: Sequence[str], padding: float) -> tuple[Array, Array]:
    """Return the edges (n + 1,) and centres (n,), in inches, of rows that are each as high as their label."""
    heights = [padding + _LABEL_LINE_HEIGHT * (1 + label.count("\n")) for label in labels]
    edges = np.cumsum([0, *heights])
    return edges, (edges[:-1] + edges[1:]) / 2


def _draw_row_grid(axes: Axes) -> None:
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)


def _draw_heatmap(axes: Axes, values: Array, annotations: Array, labels: Sequence[str], **colour_options: Any) -> None:
    """Draw a square matrix. Its columns are numbered, because their names could overlap."""
    row_edges, row_centers = _compute_row_positions(labels, padding=0.1)
    mesh = axes.pcolormesh(np.arange(len(labels) + 1) - 0.5, row_edges, values, **colour_options)
    for row, column in product(range(len(labels)), repeat=2):
        text = annotations[row, column]
        if text:
            is_dark = np.dot(mesh.to_rgba(values[row, column])[:3], _LUMA_WEIGHTS) < 0.5
            colour = "white" if is_dark else "black"
            axes.text(
                column, row_centers[row], text, ha="center", va="center", fontsize=9, color=colour, in_layout=False
            )
    axes.set_yticks(row_centers, labels)
    axes.set_xticks(range(len(labels)), [f"[{index + 1}]" for index in range(len(labels))])
    axes.set_ylim(row_edges[-1], 0)
