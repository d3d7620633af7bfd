"""The parameter values that the searches selected, and whether they lie on the boundary of a grid."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from tlbench.methods.grids import format_value
from tlbench.model_selection.columns import PARAMETER_PREFIX
from tlbench.reporting.comparison import Comparison
from tlbench.reporting.layout import Section
from tlbench.tracking.run_reader import RunReader

_MAX_LISTED_VALUES = 4
_BOUNDARY_TEXTS = {"lowest": "▼ mostly the lowest value", "highest": "▲ mostly the highest value", "": ""}


class ParameterSummary(NamedTuple):
    """The values of one parameter that one method selected, over all folds and tasks."""

    method: str
    parameter: str
    frequencies: list[tuple[str, float]]
    """Each selected value with its fraction of the folds, the most frequent first."""
    minimum_fraction: float
    maximum_fraction: float

    @property
    def boundary(self) -> str:
        """The end of the grid that most folds selected, beyond which a better value may lie; or else empty."""
        if self.minimum_fraction > 0.5:
            return "lowest"
        if self.maximum_fraction > 0.5:
            return "highest"
        return ""

    def format_frequencies(self) -> str:
        """List the most frequent values, as in `1 (80%), 10 (20%)`."""
        return ", ".join(
            f"{value} ({fraction:.0%})" if fraction >= 0.01 else f"{value} (<1%)"
            for value, fraction in self.frequencies[:_MAX_LISTED_VALUES]
        )


def build_parameter_sections(comparison: Comparison) -> list[Section]:
    """Build the table of selected parameters, or nothing if no parameter was searched."""
    rows = [
        [summary.method, summary.parameter, summary.format_frequencies(), _BOUNDARY_TEXTS[summary.boundary]]
        for summary in summarize_parameters(comparison)
    ]
    if not rows:
        return []
    headers = ["method", "parameter", "most often chosen (share of folds)", "edge of the grid"]
    note = (
        "At an edge, a better value may lie outside the grid: widen it with --set. Ties go to a grid's most "
        "regularised value, so that end also collects the folds in which the parameter made no difference."
    )
    return [Section.from_texts("Chosen parameters", headers, rows, note, text_column_count=4)]


def summarize_parameters(comparison: Comparison) -> list[ParameterSummary]:
    """Summarise each searched parameter of each method."""
    summaries = []
    for method in comparison.methods:
        runs = [run for (variant, _), run in comparison.group.runs.items() if variant == method]
        summaries += _summarize_method(method, runs)
    return summaries


def _summarize_method(method: str, runs: Iterable[RunReader]) -> list[ParameterSummary]:
    value_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    minimum_counts: Counter[str] = Counter()
    maximum_counts: Counter[str] = Counter()
    for run in runs:
        folds = run.read_table("folds")
        trials = run.read_table("trials")
        for column in trials.columns:
            if not column.startswith(PARAMETER_PREFIX) or column not in folds:
                continue
            parameter = column.removeprefix(PARAMETER_PREFIX)
            candidates = trials[column].dropna().drop_duplicates()
            selected_values = folds[column].dropna()
            if len(candidates) > 1:
                value_counts[parameter].update(map(format_value, selected_values.tolist()))
            # With two candidates, every value is on a boundary.
            if len(candidates) > 2 and pd.api.types.is_numeric_dtype(candidates):
                minimum_counts[parameter] += (selected_values == candidates.min()).sum()
                maximum_counts[parameter] += (selected_values == candidates.max()).sum()

    summaries = []
    for parameter, counts in value_counts.items():
        fold_count = counts.total()
        if fold_count:
            summaries.append(
                ParameterSummary(
                    method=method,
                    parameter=parameter,
                    frequencies=[(value, count / fold_count) for value, count in counts.most_common()],
                    minimum_fraction=minimum_counts[parameter] / fold_count,
                    maximum_fraction=maximum_counts[parameter] / fold_count,
                )
            )
    return summaries
