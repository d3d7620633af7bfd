"""The content of a benchmark's leaderboard: a row for each complete variant, and a column for each dataset."""

import re
from collections.abc import Iterable, Mapping

from tlbench.datasets.samples import sort_names
from tlbench.exceptions import format_list
from tlbench.tracking import ui_format
from tlbench.tracking.benchmarks import BenchmarkSweeps
from tlbench.tracking.leaderboard_table import (
    MAX_COLUMNS,
    TRUNCATION_NOTICE,
    Leaderboard,
    LeaderboardRow,
    deduplicate_column_names,
    format_row_name,
    format_top_scores,
    get_row_colour,
)
from tlbench.tracking.ranking import format_heading
from tlbench.utils.number_formatting import format_percent
from tlbench.utils.text_formatting import format_count


def build_benchmark_leaderboard(sweeps: BenchmarkSweeps, leaderboard_ids: Mapping[str, str]) -> Leaderboard:
    """Build a benchmark's leaderboard. `leaderboard_ids` maps a sweep's run id to its dataset's leaderboard."""
    scores = sweeps.tabulate(sweeps.metric.name)
    table = sweeps.summary.join(scores.rename(index=_format_dataset_columns(scores.index)).T).round(4)
    scope = format_count(len(scores), "dataset")
    rows = []
    for index, variant in enumerate(sort_names(sweeps.complete_runs)):
        note = _format_row_note(sweeps, variant, scores[variant].to_dict(), leaderboard_ids)
        rows.append(
            LeaderboardRow(
                name=format_row_name(variant, sweeps.simulated),
                data_name=scope,
                params={"method": variant},
                metrics=table.loc[variant].dropna().to_dict(),
                tags={ui_format.COLOUR_TAG: get_row_colour(index), ui_format.NOTE_TAG: note},
                sweeps=sweeps.complete_runs[variant],
            )
        )

    note = (
        f"{format_top_scores(table[sweeps.metric.name])}. The mean is over {scope}. "
        "Click a method for the datasets' leaderboards and its sweeps."
    )
    if sweeps.incomplete_task_counts:
        incomplete_variants = format_list(variant[:60] for variant in sweeps.incomplete_task_counts)
        note += f" Not ranked, for lack of some tasks: {incomplete_variants}."
    columns = [f"metrics.{name}" for name in table.columns[:MAX_COLUMNS]]
    view = ui_format.build_view(columns, sweeps.metric, max(len(row.name) for row in rows))
    return Leaderboard(sweeps.benchmark.title, rows, ui_format.escape_markdown(note), view)


def _format_dataset_columns(datasets: Iterable[str]) -> dict[str, str]:
    """Map datasets to metric names, which allow few symbols."""
    names = {}
    for dataset in datasets:
        words = re.sub(r"[^\w-]", " ", dataset).split()
        names[dataset] = "on " + " ".join(words)[:200]
    return deduplicate_column_names(names)


def _format_row_note(
    sweeps: BenchmarkSweeps, variant: str, dataset_scores: Mapping[str, float], leaderboard_ids: Mapping[str, str]
) -> str:
    leaderboard_links: dict[str, str] = {}
    sweep_links: dict[str, list[str]] = {}
    for dataset, run in zip(sweeps.datasets, sweeps.complete_runs[variant]):
        url = (
            ui_format.format_view_url(leaderboard_ids[run.run_id]) if run.run_id in leaderboard_ids else run.get_link()
        )
        link = ui_format.format_markdown_link(dataset, url)
        leaderboard_links.setdefault(dataset, f"{link} {format_percent(dataset_scores[dataset])}")
        sweep_links.setdefault(dataset, []).append(ui_format.format_markdown_link(run.metadata.task, run.get_link()))

    # The UI collapses a description to its first lines, so the datasets' leaderboards come first.
    summary = sweeps.summary.loc[variant]
    first_line = (
        f"{format_heading(sweeps.metric)} {format_percent(summary[sweeps.metric.name])}%, "
        f"mean rank {summary['mean_rank']:.1f}. "
        f"Datasets' leaderboards: {' · '.join(list(leaderboard_links.values())[:MAX_COLUMNS])}"
    )
    lines = [
        f"- Sweeps on {ui_format.escape_markdown(dataset)}: {' · '.join(links)}"
        for dataset, links in sweep_links.items()
    ]
    return ui_format.format_note([first_line, "", *lines], TRUNCATION_NOTICE)
