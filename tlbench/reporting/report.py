"""The `report` function, which writes an HTML page and optionally its figures."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tlbench import rules
from tlbench.datasets.loader import Source
from tlbench.exceptions import InputError
from tlbench.reporting.benchmark import BenchmarkResult
from tlbench.reporting.comparison import Comparison, comparisons
from tlbench.reporting.figures import (
    plot_average_scores,
    plot_benchmark,
    plot_confusion_matrices,
    plot_differences,
    plot_scores,
)
from tlbench.reporting.html_page import render_page
from tlbench.tracking.benchmarks import BenchmarkSweeps, load_benchmarks
from tlbench.tracking.client import ExperimentClient
from tlbench.utils.files import write_text
from tlbench.utils.outputs import guard_outputs
from tlbench.utils.plotting import FIGURE_FORMATS, save_figure


def report(
    output: Source = "report.html",
    *,
    figures: Source | None = None,
    figure_format: str = "pdf",
    overwrite: bool = False,
    **filters: Any,
) -> list[Path]:
    """Write finished sweeps as one HTML page.

    Parameters
    ----------
    output : path
    figures : path, optional
        A directory, in which each figure is saved too.
    figure_format : {"pdf", "svg", "png"}
    overwrite : bool
        Allows replacing files that tlbench did not write.
    **filters
        Those of `comparisons`.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> _ = tlbench.sweep("simulated", "adaptive-rls", "A&B->C", repeats=1, workers=0)
    >>> [file.name for file in tlbench.report("report.html", task="A&B->C")]
    ['report.html']
    """
    rules.one_of(*FIGURE_FORMATS).check("The figure format", figure_format)
    page_path = Path(output)
    if page_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the report as {output}: the name must end in .html.")
    selected_comparisons = comparisons(**filters)
    benchmarks = _load_benchmark_results(selected_comparisons, filters.get("mlflow_experiment"))
    figures_by_path = {}
    if figures:
        for stem, figure in _plot_standalone_figures(selected_comparisons, benchmarks).items():
            figures_by_path[Path(figures) / f"{stem}.{figure_format}"] = figure
    output_paths = [page_path, *figures_by_path]
    with guard_outputs(output_paths, "report", overwrite):
        write_text(page_path, render_page(selected_comparisons, benchmarks))
        for path, figure in figures_by_path.items():
            save_figure(figure, path)
    return output_paths


def _load_benchmark_results(comparisons: Sequence[Comparison], experiment: str | None) -> list[BenchmarkResult]:
    """Return the stored benchmarks that some method has completed within the sweeps of `comparisons`."""
    runs = [run for comparison in comparisons for run in comparison.group.runs.values()]
    results = []
    for benchmark in load_benchmarks(ExperimentClient(experiment, create=False)):
        sweeps = BenchmarkSweeps.from_runs(runs, benchmark)
        if sweeps.complete_runs:
            results.append(BenchmarkResult(sweeps))
    return results


def _plot_standalone_figures(
    comparisons: Sequence[Comparison], benchmarks: Sequence[BenchmarkResult]
) -> dict[str, Figure]:
    """Return the figures to save, by the stem of their file name."""
    figures: dict[str, Figure | None] = {}
    for number, result in enumerate(benchmarks, 1):
        figures[f"benchmark-{number}"] = plot_benchmark(result)
    for number, comparison in enumerate(comparisons, 1):
        dataset = re.sub(r"[^\w-]+", "_", comparison.group.metadata.dataset)[:60]
        prefix = f"{number}-{dataset}"
        for part in comparison.parts:
            suffix = f"-{part.kind.split()[0]}" if part.kind else ""
            figures[f"{prefix}-average{suffix}"] = plot_average_scores(part)
            figures[f"{prefix}-differences{suffix}"] = plot_differences(part)
        figures[f"{prefix}-tasks"] = plot_scores(comparison, comparison.tasks)
        figures[f"{prefix}-confusions"] = plot_confusion_matrices(comparison, comparison.methods)
    return {stem: figure for stem, figure in figures.items() if figure is not None}
