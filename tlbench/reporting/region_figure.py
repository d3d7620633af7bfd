"""The figure of scores by region, with a panel for each task and a marker for each method."""

from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tlbench.metrics.base import Metric
from tlbench.reporting.panels import CHANCE_STYLE, create_panel_grid
from tlbench.tracking.ranking import PRIMARY_METRIC, get_direction
from tlbench.utils.plotting import COLORS, MARKERS, escape_label

_MAX_REGIONS = 40
_MAX_COLUMNS = 3
_MAX_P_VALUE = 0.05  # A region with a greater p-value gets a hollow marker.


def plot_regions(table: pd.DataFrame, title: str, metric: Metric = PRIMARY_METRIC) -> Figure:
    """Plot the table that `tlbench.regions` returns, limited to the best regions if there are many."""
    regions = table["region"].unique().tolist()
    tasks = table["task"].unique().tolist()
    methods = table["method"].unique().tolist()
    if len(regions) > _MAX_REGIONS:
        title += f": the best {_MAX_REGIONS} of {len(regions)} regions"
        mean_scores = table.groupby("region")[metric.name].mean()
        regions = (get_direction(metric) * mean_scores).nlargest(_MAX_REGIONS).index.tolist()
    labels = [escape_label(shorten(region, 45) if " " in region else region) for region in regions]
    styles: list[dict[str, Any]] = [
        {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]} for index in range(len(methods))
    ]

    column_count = min(len(tasks), _MAX_COLUMNS)
    panel_size = (3.4, len(regions) * (0.12 + 0.11 * len(methods)) + 1.1)
    figure, panels = create_panel_grid(
        len(tasks), column_count, panel_size, title, label_width=3, sharex=True, sharey=True
    )
    for axes, task in zip(panels, tasks):
        task_rows = table[table["task"] == task]
        for index, (method, style) in enumerate(zip(methods, styles)):
            rows = task_rows[task_rows["method"] == method].set_index("region").reindex(regions)
            positions = np.arange(len(regions)) + 0.7 * ((index + 0.5) / len(methods) - 0.5)
            is_hollow = np.zeros(len(regions), bool)
            if "p_value" in rows:
                is_hollow = (rows["p_value"] > _MAX_P_VALUE).to_numpy()
            axes.hlines(positions, 100 * rows["low"], 100 * rows["high"], color=style["color"], linewidth=1)
            axes.scatter(
                100 * rows[metric.name],
                positions,
                s=28,
                c=np.where(is_hollow, "white", style["color"]),
                marker=style["marker"],
                edgecolors=style["color"],
                zorder=3,
            )
        axes.axvline(100 * task_rows["chance"].mean(), **CHANCE_STYLE)
        axes.set_title(escape_label(task.replace("->", "→")), fontsize=10)
        axes.set_yticks(range(len(regions)), labels)
        axes.set(ylim=(len(regions) - 0.5, -0.5), xlabel=f"{metric.label} (%), 95% interval")
        axes.tick_params(labelbottom=True)

    handles = [Line2D([], [], label=escape_label(method), **style) for method, style in zip(methods, styles)]
    handles.append(Line2D([], [], **CHANCE_STYLE, label="chance"))
    if "p_value" in table:
        label = f"corrected p > {_MAX_P_VALUE}"
        handles.append(Line2D([], [], color="0.2", marker="o", markerfacecolor="white", linestyle="none", label=label))
    figure.legend(handles=handles, loc="outside lower center", ncols=2 + column_count, frameon=False, fontsize=9)
    return figure
