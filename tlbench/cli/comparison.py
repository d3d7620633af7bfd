"""`tlbench compare` and `report`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tlbench.cli.printing import print_written_files
from tlbench.config import DEFAULT_MLFLOW_EXPERIMENT, MlflowExperiment, Overwrite
from tlbench.exceptions import InputError, check_known_names
from tlbench.utils.options import Option, OptionSet, Strings

FILTERS = "Choosing sweeps"
_TERMINAL = "terminal"
_FORMAT_BY_SUFFIX = {".md": "markdown", ".tex": "latex", ".csv": "csv"}


@dataclass(frozen=True)
class SweepFilters(OptionSet):
    """Which stored sweeps to compare."""

    dataset: Annotated[str | None, Option("NAME", "Only sweeps on this dataset.", FILTERS)] = None
    protocol: Annotated[str | None, Option("NAME", "Only sweeps under this protocol.", FILTERS)] = None
    method: Annotated[Strings, Option("NAME", "Only these methods.", FILTERS, is_repeatable=True)] = ()
    task: Annotated[Strings, Option("TASK", "Only these tasks.", FILTERS, is_repeatable=True)] = ()
    repeats: Annotated[int | None, Option("N", "Only sweeps with this many repeats.", FILTERS)] = None
    seed: Annotated[int | None, Option("N", "Only sweeps with this seed.", FILTERS)] = None
    mlflow_experiment: MlflowExperiment = DEFAULT_MLFLOW_EXPERIMENT


@dataclass(frozen=True)
class CompareOptions(SweepFilters):
    """The options of `compare`."""

    format: Annotated[
        str | None, Option("NAME", "terminal, markdown, csv or latex.", default_text="terminal, or by --output")
    ] = None
    output: Annotated[Path | None, Option("FILE", "Write a .md, .csv or .tex file.")] = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class ReportOptions(SweepFilters):
    """The options of `report`."""

    output: Annotated[Path, Option("FILE", "The page to write.")] = Path("report.html")
    figures: Annotated[Path | None, Option("DIRECTORY", "Also save each figure here.")] = None
    figure_format: Annotated[str, Option("NAME", "pdf, svg or png.")] = "pdf"
    overwrite: Overwrite = False


def _refresh_leaderboards(mlflow_experiment: str) -> None:
    from tlbench.tracking.client import ExperimentClient
    from tlbench.tracking.leaderboard import try_refresh_leaderboards

    try_refresh_leaderboards(ExperimentClient(mlflow_experiment, create=False))


def compare_sweeps(config: CompareOptions) -> None:
    """Tabulate and test finished sweeps."""
    from tlbench.reporting.comparison import comparisons
    from tlbench.reporting.formats import FORMATS
    from tlbench.reporting.sections import build_all_sections
    from tlbench.reporting.terminal import print_section
    from tlbench.utils.files import write_text
    from tlbench.utils.outputs import guard_outputs

    output = config.output
    output_format = config.format or _FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", _TERMINAL)
    check_known_names("format", [output_format], (*FORMATS, _TERMINAL))
    if output and output_format == _TERMINAL:
        raise InputError(f"Name {output} with .md, .csv or .tex, or give --format markdown, csv or latex.")
    _refresh_leaderboards(config.mlflow_experiment)
    results = comparisons(**config.select_options(SweepFilters))
    if output:
        with guard_outputs([output], "comparison", config.overwrite):
            print(f"Wrote {write_text(output, FORMATS[output_format](results))}")
    elif output_format in FORMATS:
        print(FORMATS[output_format](results), end="")
    else:
        for comparison in results:
            print(f"== {comparison.title} ==\n")
            for section in build_all_sections(comparison):
                print_section(section)


def write_report(config: ReportOptions) -> None:
    """Write finished sweeps as one HTML page."""
    from tlbench.reporting.report import report

    _refresh_leaderboards(config.mlflow_experiment)
    print_written_files(report(**asdict(config)))
