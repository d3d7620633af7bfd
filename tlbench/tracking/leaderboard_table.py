"""The content of a dataset's leaderboard: a row for each variant of a method, with links to its sweeps."""

import colorsys
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from tlbench.datasets.samples import sort_names
from tlbench.datasets.task import split_task
from tlbench.exceptions import format_list
from tlbench.tracking import ui_format
from tlbench.tracking.ranking import ScoreKeys, format_heading, rank_methods
from tlbench.tracking.run_description import format_score_with_interval
from tlbench.tracking.run_reader import RunReader
from tlbench.tracking.sweep_groups import SweepGroup
from tlbench.utils.number_formatting import format_percent
from tlbench.utils.plotting import COLORS

MAX_COLUMNS = 40  # A view must fit in one tag.
TRUNCATION_NOTICE = "The artifact folds.csv has the folds and run ids of all sweeps."
_MAX_LINKS = 20
_MAX_NAMED_SOURCES = 3
_SCOPE_TAG = "averaged over"
_GOLDEN_ANGLE = 0.382  # in turns


class LeaderboardRow(NamedTuple):
    """The values of the derived MLflow run that represents one variant, and the sweeps that they summarise."""

    name: str
    data_name: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    sweeps: list[RunReader]

    def read_folds(self) -> pd.DataFrame:
        """Concatenate the tables of folds of all sweeps."""
        tables = {(run.metadata.dataset, run.metadata.task, run.run_id): run.read_table("folds") for run in self.sweeps}
        key_columns = ["dataset", "task", "run_id"]
        folds = pd.concat(tables, names=key_columns).reset_index(key_columns)
        return folds if folds["dataset"].nunique() > 1 else folds.drop(columns="dataset")


class Leaderboard(NamedTuple):
    """The rows of a leaderboard, with its Markdown description and the JSON of its saved view."""

    title: str
    rows: list[LeaderboardRow]
    note: str
    view: str


def build_group_leaderboard(group: SweepGroup) -> Leaderboard:
    """Build the leaderboard of comparable sweeps, with a column for each task."""
    keys = ScoreKeys.from_metric(group.metric)
    task_columns = _format_task_columns(group.tasks)
    averaged_tasks = sort_names(group.averaged_tasks)
    scores = group.tabulate(keys.score)
    mean_scores = rank_methods(scores[group.averaged_tasks], group.metric)["score"].dropna()
    averaged_keys = (keys.score, keys.inductive, "chance", keys.confound, keys.null)
    averages = pd.DataFrame({key: group.average(key) for key in averaged_keys}).dropna(axis=1, how="all")
    table = averages.join(scores[list(task_columns)].rename(columns=task_columns)).round(4)

    rows = []
    for index, variant in enumerate(sort_names(group.variants)):
        sweeps = [group.runs[variant, task] for task in task_columns if (variant, task) in group.runs]
        if variant in group.ranked_variants:
            scope = averaged_tasks[0] if len(averaged_tasks) == 1 else f"{len(averaged_tasks)} tasks"
            summary = f"{format_heading(group.metric)} {format_percent(mean_scores[variant])}% over {scope}"
        else:
            scope = "not ranked"
            missing_tasks = [task for task in averaged_tasks if (variant, task) not in group.runs]
            summary = f"Not ranked, for lack of {format_list(missing_tasks)}"
        note = _format_row_note(f"{summary} on {group.data_name}.", sweeps)
        rows.append(
            LeaderboardRow(
                name=format_row_name(variant, group.metadata.simulated),
                data_name=group.data_name,
                params={"method": variant},
                metrics=table.loc[variant].dropna().to_dict(),
                tags={_SCOPE_TAG: scope, ui_format.COLOUR_TAG: get_row_colour(index), ui_format.NOTE_TAG: note},
                sweeps=sweeps,
            )
        )

    columns = [f"metrics.{name}" for name in table.columns[:MAX_COLUMNS]]
    columns.insert(1, f"tags.{_SCOPE_TAG}")
    view = ui_format.build_view(columns, group.metric, max(len(row.name) for row in rows))
    # The description repeats the ranking, because it is visible whichever columns the UI displays.
    note = (
        f"{format_top_scores(mean_scores)}. Click a method for its folds. "
        f"The mean is over {format_list(averaged_tasks, 20)[:500]}."
    )
    return Leaderboard(group.title, rows, ui_format.escape_markdown(note), view)


def format_row_name(variant: str, simulated: bool) -> str:
    """Return the name of a variant's row, which discloses simulated data."""
    return f"{variant} (simulated)" if simulated else variant


def format_top_scores(sorted_scores: pd.Series) -> str:
    """List the first five variants with their scores."""
    return format_list((f"{variant[:60]} {format_percent(score)}%" for variant, score in sorted_scores.items()), 5)


def deduplicate_column_names(names: Mapping[str, str]) -> dict[str, str]:
    """Append its index to each value of `names` that an earlier key already has."""
    unique_names: dict[str, str] = {}
    for index, (key, name) in enumerate(names.items()):
        unique_names[key] = f"{name} {index}" if name in unique_names.values() else name
    return unique_names


def get_row_colour(index: int) -> str:
    """Return a distinct colour for each `index`. Beyond the palette, hues advance by the golden angle."""
    if index < len(COLORS):
        return COLORS[index]
    hue = index * _GOLDEN_ANGLE % 1
    lightness = (0.3, 0.5, 0.7)[index % 3]
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in colorsys.hls_to_rgb(hue, lightness, 0.7))


def _format_task_columns(tasks: Sequence[str]) -> dict[str, str]:
    """Map tasks to metric names such as `on C from A and B`, sorted by name.

    The target comes first, so that it stays visible in a narrow column. A metric's name allows neither & nor >.
    """
    names = {}
    for task in tasks:
        *source_sides, target_side = split_task(task)
        description = target_side[0]
        for sources in source_sides:
            is_short = len(sources) <= _MAX_NAMED_SOURCES
            description += f" from {' and '.join(sources)}" if is_short else f" from {len(sources)} others"
        names[task] = "on " + re.sub(r"[^\w -]", "_", description)[:200]
    task_by_name = {name: task for task, name in deduplicate_column_names(names).items()}
    return {task_by_name[name]: name for name in sort_names(task_by_name)}


def _format_row_note(summary: str, sweeps: Sequence[RunReader]) -> str:
    # The UI collapses a description to its first lines, so the links come first.
    links = [ui_format.format_markdown_link(run.metadata.task, run.get_link()) for run in sweeps[:_MAX_LINKS]]
    lines = [f"{ui_format.escape_markdown(summary)} Its sweeps: {' · '.join(links)}", ""]
    for run in sweeps:
        folds_link = ui_format.format_markdown_link(f"Folds of {run.metadata.task}", run.get_link("folds.csv"))
        details = format_score_with_interval(run.metrics)
        if run.modal_parameters:
            details += f"; {run.modal_parameters}"
        lines.append(f"- {folds_link}: {ui_format.escape_markdown(details)}")
    return ui_format.format_note(lines, TRUNCATION_NOTICE)
