"""The layout that figures have in common: a grid of panels under a wrapped title."""

import math
import re
from typing import Any

from matplotlib.figure import Figure

from tlbench.utils.plotting import escape_label

CHANCE_STYLE: dict[str, Any] = {"color": "0.35", "linestyle": "dashed", "linewidth": 1}
TITLE_CHARACTERS_PER_INCH = 11
_MIN_FIGURE_WIDTH = 3.6  # inches; the width of a phone's screen
_LABEL_LINE_LENGTH = 20  # characters


def create_panel_grid(
    panel_count: int,
    max_columns: int,
    panel_size: tuple[float, float],
    title: str,
    label_width: float = 1.3,
    **subplot_options: Any,
) -> tuple[Figure, list[Any]]:
    """Create a figure and return it with its axes.

    `panel_size` (width, height) and `label_width`, the space for the tick labels on the left, are in inches.
    """
    panel_width, panel_height = panel_size
    column_count = min(max_columns, panel_count)
    row_count = math.ceil(panel_count / column_count)
    width = max(panel_width * column_count + label_width, _MIN_FIGURE_WIDTH)
    title = wrap_label(title, int(TITLE_CHARACTERS_PER_INCH * width))
    height = panel_height * row_count + 0.7 + 0.2 * title.count("\n")
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, fontsize=10)
    panels = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for axes in panels[panel_count:]:
        axes.set_visible(False)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return figure, panels[:panel_count]


def wrap_label(text: str, line_length: int = _LABEL_LINE_LENGTH) -> str:
    """Escape `text` and break it after spaces and commas, and inside a word only if that exceeds `line_length`."""
    lines = [""]
    for word in re.findall(rf"[^ ,]{{0,{line_length}}}[ ,]*", text):
        if lines[-1] and len((lines[-1] + word).rstrip()) > line_length:
            lines.append("")
        lines[-1] += word
    return "\n".join(escape_label(line.rstrip()) for line in lines if line)
