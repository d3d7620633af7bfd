"""The formats of MLflow's UI: links, Markdown descriptions and saved views.

The format of a view is internal to the UI, so browser tests cover it.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from tlbench.metrics.base import Metric

NOTE_TAG = "mlflow.note.content"
COLOUR_TAG = "mlflow.runColor"
VIEW_TAG = "mlflow.sharedViewState.tlbench"
VIEW_FILTER = f"tags.`{VIEW_TAG}` LIKE '%'"
"""Matches the experiments that have a saved view."""

_WORKFLOW_QUERY = "?workflowType=machine_learning"  # Without it, the UI opens its pages for language models.
_MAX_NOTE_LENGTH = 7800  # A run's tag holds 8,000 characters.
_NAME_COLUMN = "attributes.`Run Name`"
_CREATED_COLUMN = "runDateAndNestInfo"
_CHARACTER_WIDTH = 7  # pixels


def format_runs_url(experiment_id: str) -> str:
    """Return the relative URL of an experiment's table of runs."""
    return f"#/experiments/{experiment_id}/runs{_WORKFLOW_QUERY}"


def format_view_url(experiment_id: str) -> str:
    """Return the relative URL of an experiment's saved view."""
    return f"{format_runs_url(experiment_id)}&viewStateShareKey=tlbench"


def format_run_url(experiment_id: str, run_id: str, artifact: str = "") -> str:
    """Return the relative URL of a run, or of one of its artifacts."""
    artifact_path = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{experiment_id}/runs/{run_id}{artifact_path}{_WORKFLOW_QUERY}"


def escape_markdown(text: str) -> str:
    """Collapse whitespace, and replace the special characters of Markdown and HTML with character references."""
    return re.sub(r"[\\`*_\[\]<>|&#~!:@]", lambda match: f"&#{ord(match[0])};", " ".join(text.split()))


def format_markdown_link(text: str, url: str) -> str:
    """Return a Markdown link with `text` escaped."""
    return f"[{escape_markdown(text)}]({url})"


def format_note(lines: Iterable[str], truncation_notice: str = "…") -> str:
    """Join lines of Markdown, and truncate them at a line break if they exceed the length of a description."""
    text = "\n".join(lines)
    if len(text) <= _MAX_NOTE_LENGTH:
        return text
    return text[:_MAX_NOTE_LENGTH].rpartition("\n")[0] + f"\n\n{truncation_notice}"


def build_view(
    columns: Sequence[str],
    metric: Metric,
    name_length: int,
    search_filter: str = "",
    column_lengths: Mapping[str, int] = {},
) -> str:
    """Return the JSON of a saved view that sorts runs by `metric`, the best first.

    Parameters
    ----------
    columns : sequence of str
        The columns beside the run names, such as `metrics.chance`.
    metric : Metric
    name_length : int
        The width of the run names, in characters.
    search_filter : str
        Selects the runs, in MLflow's search syntax.
    column_lengths : mapping
        Widths in characters. By default, a column is as wide as its header.
    """
    pixel_widths = {
        _NAME_COLUMN: min(60 + _CHARACTER_WIDTH * name_length, 420),
        _CREATED_COLUMN: 40,  # This column cannot be hidden or moved. The width leaves its status icon.
    }
    column_keys = []
    for column in columns:
        kind, _, name = column.partition(".")
        key = f"{kind}.`{name}`"
        column_keys.append(key)
        pixel_widths[key] = 45 + _CHARACTER_WIDTH * column_lengths.get(column, len(name))
    return json.dumps(
        {
            "searchFilter": search_filter,
            "selectedColumns": column_keys,
            "columnOrder": list(pixel_widths),
            "columnWidths": pixel_widths,
            "orderByKey": f"metrics.`{metric.name}`",
            "orderByAsc": not metric.greater_is_better,
            "runsHiddenMode": "SHOW_ALL",
        }
    )
