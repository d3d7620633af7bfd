"""SVG figures of a sweep's folds and of its search.

They are drawn for every sweep, so they use a fixed layout and few ticks and artists.
"""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from tlbench.evaluation.result import EvaluationResult
from tlbench.methods.grids import format_value
from tlbench.model_selection.columns import PARAMETER_PREFIX
from tlbench.tracking.ranking import PRIMARY_METRIC
from tlbench.utils.plotting import COLORS

# Dimensions in inches.
_FIGURE_WIDTH = 6.25
_LEFT_MARGIN = 0.55
_HEADER_HEIGHT = 0.8
_PANEL_WIDTH = 5.5
_PANEL_HEIGHT = 1.8
_PANEL_SPACING = 0.6

_MAX_X_TICKS = 7
_MAX_Y_INTERVALS = 3
_MAX_TICK_LENGTH = 14
_HIGHLIGHT_STYLE: dict[str, Any] = {
    "linestyle": "none",
    "marker": "o",
    "markersize": 6,
    "markeredgewidth": 0,
    "color": COLORS[1],
}
_POINT_STYLE = {**_HIGHLIGHT_STYLE, "markersize": 4, "color": COLORS[0], "alpha": 0.55}
# These also override the settings of a user's matplotlibrc that would slow the drawing or interpret text.
_RC_PARAMS = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.bottom": False,
    "ytick.left": False,
}


class _Panel(NamedTuple):
    """A strip plot of `scores` against the sorted distinct values of `categories`."""

    label: str
    categories: pd.Series
    scores: pd.Series
    highlight_mask: pd.Series


def render_sweep_figures(title: str, result: EvaluationResult) -> dict[str, str]:
    """Return a sweep's figures, as a mapping of file name → SVG."""
    folds = result.get_typed_table("folds")
    chance = result.metrics["chance"]
    figures = {"folds.svg": render_folds_svg(title, folds, chance)}
    if search_figure := render_search_svg(title, folds, result.get_typed_table("trials"), chance):
        figures["search.svg"] = search_figure
    return figures


def render_folds_svg(title: str, folds: pd.DataFrame, chance: float) -> str:
    """Return an SVG of the held-out score of each fold and of each repeat."""
    fold_scores = folds[PRIMARY_METRIC.name]
    weighted_sums = (fold_scores * folds["n_test"]).groupby(folds["repeat"]).sum()
    repeat_scores = weighted_sums / folds["n_test"].groupby(folds["repeat"]).sum()
    repeats = pd.concat([folds["repeat"], repeat_scores.index.to_series()], ignore_index=True)
    scores = pd.concat([fold_scores, repeat_scores], ignore_index=True)
    panel = _Panel("repeat", repeats, scores, pd.Series(scores.index >= len(folds)))
    caption = f"Held-out {PRIMARY_METRIC.label} of each fold. Large dots: of the whole repeat."
    return _render_svg(title, caption, [panel], chance)


def render_search_svg(title: str, folds: pd.DataFrame, trials: pd.DataFrame, chance: float) -> str | None:
    """Return an SVG with a slice plot for each searched parameter, or None if no parameter was searched."""
    panels = []
    for column in trials.columns:
        if not column.startswith(PARAMETER_PREFIX) or trials[column].nunique() < 2:
            continue
        best_trials = trials.groupby(["repeat", "fold", column], as_index=False)["inner_score"].max()
        merged = best_trials.merge(folds, how="left", on=["repeat", "fold"], suffixes=("", " chosen"))
        is_chosen = best_trials[column] == merged.get(f"{column} chosen")
        label = column.removeprefix(PARAMETER_PREFIX)
        panels.append(_Panel(label, best_trials[column], best_trials["inner_score"], is_chosen))
    if not panels:
        return None
    return _render_svg(title, "Each fold's best validation score by value. Large dots: chosen.", panels, chance)


def _render_svg(title: str, caption: str, panels: Sequence[_Panel], chance: float) -> str:
    height = _HEADER_HEIGHT + len(panels) * (_PANEL_HEIGHT + _PANEL_SPACING)
    sweep_name, _, data_name = title.partition(" on ")
    svg = io.StringIO()
    # Matplotlib warns of glyphs that its font lacks, but the browser's fonts render the text.
    with rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure(figsize=(_FIGURE_WIDTH, height))
        figure.text(0.02, 1 - 0.2 / height, sweep_name, fontweight="bold")
        figure.text(0.02, 1 - 0.38 / height, data_name)
        figure.text(0.02, 1 - 0.6 / height, f"{caption} Dashed: chance.", color="0.35")
        for index, panel in enumerate(panels):
            bottom = height - _HEADER_HEIGHT - _PANEL_HEIGHT - index * (_PANEL_HEIGHT + _PANEL_SPACING)
            axes = figure.add_axes(
                (_LEFT_MARGIN / _FIGURE_WIDTH, bottom / height, _PANEL_WIDTH / _FIGURE_WIDTH, _PANEL_HEIGHT / height)
            )
            _draw_panel(axes, panel, chance, index)
        FigureCanvasSVG(figure).print_svg(svg, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return svg.getvalue()


def _draw_panel(axes: Axes, panel: _Panel, chance: float, panel_index: int) -> None:
    codes, categories = pd.factorize(panel.categories, sort=True)
    highlight_mask = panel.highlight_mask.to_numpy()

    tick_codes = range(0, len(categories), math.ceil(len(categories) / _MAX_X_TICKS))
    axes.set_xticks(tick_codes, [_format_tick(categories[code]) for code in tick_codes])
    axes.set_xlim(-0.5, len(categories) - 0.5)
    # Fixed positions for the label and the empty title spare Matplotlib from measuring the ticks.
    axes.set_xlabel(panel.label, fontweight="bold")
    axes.xaxis.set_label_coords(0.5, -0.16)
    axes.yaxis.set_label_coords(0, 0.5)
    axes.set_title("", y=1)

    percent_ticks = _choose_percent_ticks(min(panel.scores.min(), chance), max(panel.scores.max(), chance))
    axes.set_yticks(np.array(percent_ticks) / 100, [f"{percent}%" for percent in percent_ticks])
    axes.set_ylim(percent_ticks[0] / 100 - 0.02, percent_ticks[-1] / 100 + 0.02)
    axes.grid(axis="y", color="0.9")
    axes.axhline(chance, color="0.35", linestyle="dashed", linewidth=1)

    # Spread the points of a category horizontally in their order, so that equal scores stay visible.
    order_in_category = panel.categories.groupby(codes).cumcount().to_numpy()
    x = codes + 0.6 * ((order_in_category + 0.5) / np.bincount(codes)[codes] - 0.5)
    # Drop points that coincide at screen resolution: a random search can have tens of thousands.
    resolution = np.array([len(categories) / 500, 0.002])
    points = np.round(np.column_stack([x, panel.scores]) / resolution) * resolution
    regular_points = np.unique(points[~highlight_mask], axis=0)
    highlighted_points = np.unique(points[highlight_mask], axis=0)
    axes.plot(*regular_points.T, **_POINT_STYLE, gid=f"points-{panel_index}")
    axes.plot(*highlighted_points.T, **_HIGHLIGHT_STYLE, gid=f"highlights-{panel_index}")


def _choose_percent_ticks(lowest_score: float, highest_score: float) -> range:
    """Return at least two round percentages that enclose the scores."""
    for step in (10, 20, 25, 50):
        first = step * math.floor(100 * min(lowest_score, 0.9) / step)
        last = max(step * math.ceil(100 * highest_score / step), first + step)
        if last - first <= _MAX_Y_INTERVALS * step:
            break
    return range(first, last + 1, step)


def _format_tick(value: object) -> str:
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.3g}"
    return format_value(value)[:_MAX_TICK_LENGTH]
