"""Comparisons as Markdown, LaTeX, CSV and JSON, with user-supplied text escaped for each format."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from tlbench.reporting.comparison import Comparison
from tlbench.reporting.layout import Cell, Highlight, Section
from tlbench.reporting.score_tables import assign_highlights, tabulate_metric
from tlbench.reporting.sections import build_all_sections, build_score_sections
from tlbench.tracking.ranking import ScoreKeys
from tlbench.utils.files import to_csv

_MARKDOWN_EMPHASIS = {Highlight.NONE: "", Highlight.BEST: "**", Highlight.SECOND: "_"}
_LATEX_EMPHASIS = {Highlight.BEST: r"\textbf", Highlight.SECOND: r"\underline"}
_LATEX_REPLACEMENTS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "->": r"$\to$",
    " ± ": r"$\pm$",
    "×": r"$\times$",
    "–": "--",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
    "\r": " ",
}
_LATEX_PATTERN = re.compile("|".join(map(re.escape, sorted(_LATEX_REPLACEMENTS, key=len, reverse=True))))
_MAX_LATEX_COLUMNS = 8  # A wider table gets a smaller font.


def to_markdown(comparisons: Sequence[Comparison]) -> str:
    """Format every section of each comparison as Markdown."""
    blocks = []
    for comparison in comparisons:
        blocks.append(f"## {_escape_markdown(comparison.title)}\n")
        blocks += map(_format_markdown_section, build_all_sections(comparison))
    return "\n".join(blocks)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def _format_markdown_cell(cell: Cell) -> str:
    emphasis = _MARKDOWN_EMPHASIS[cell.highlight]
    return f"{emphasis}{_escape_markdown(cell.text)}{emphasis}"


def _format_markdown_row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _format_markdown_section(section: Section) -> str:
    blocks = [f"### {_escape_markdown(section.heading)}"]
    if section.rows:
        alignments = ["---" if index < section.text_column_count else "---:" for index in range(len(section.headers))]
        lines = [_format_markdown_row(map(_escape_markdown, section.headers)), _format_markdown_row(alignments)]
        lines += [_format_markdown_row(map(_format_markdown_cell, row)) for row in section.rows]
        blocks.append("\n".join(lines))
    note = _escape_markdown(section.note)
    if section.has_highlights:
        note = f"Best in bold, second best in italics. {note}"
    if note:
        blocks.append(note)
    return "\n".join(block.strip() + "\n" for block in blocks)


def to_latex(comparisons: Sequence[Comparison]) -> str:
    r"""Format the tables of scores for `\input`. They need no package."""
    return "\n".join(
        _format_latex_table(section, comparison.title)
        for comparison in comparisons
        for section in build_score_sections(comparison)
    )


def _escape_latex(text: str) -> str:
    return _LATEX_PATTERN.sub(lambda match: _LATEX_REPLACEMENTS[match[0]], text)


def _format_latex_cell(cell: Cell) -> str:
    text = _escape_latex(cell.text)
    return f"{_LATEX_EMPHASIS[cell.highlight]}{{{text}}}" if cell.highlight else text


def _format_latex_table(section: Section, title: str) -> str:
    legend = "Best in bold, second best underlined. " if section.has_highlights else ""
    caption = f"{section.heading}. {title}. {legend}{section.note}".strip()
    font_size = r"\scriptsize" if len(section.headers) > _MAX_LATEX_COLUMNS else r"\small"
    alignments = "l" + "r" * (len(section.headers) - 1)
    lines = [
        r"\begin{table*}",
        rf"\centering{font_size}\setlength{{\tabcolsep}}{{2.5pt}}",
        rf"\caption{{{_escape_latex(caption)}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        " & ".join(map(_escape_latex, section.headers)) + r" \\ \hline",
        *(" & ".join(map(_format_latex_cell, row)) + r" \\" for row in section.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def to_wide_csv(comparisons: Sequence[Comparison]) -> str:
    """Format a row for each design and method, with each task's score, std, place and interval."""
    return to_csv(pd.concat(map(_build_wide_table, comparisons)))


def _build_wide_table(comparison: Comparison) -> pd.DataFrame:
    group = comparison.group
    keys = ScoreKeys.from_metric(group.metric)
    scores = comparison.frame(keys.score)
    highlights = scores.apply(assign_highlights, greater_is_better=group.metric.greater_is_better)
    tables_by_suffix = {
        "": scores,
        " std": tabulate_metric(group, keys.std),
        " place": highlights.astype(int).replace(0, None),
        " low": comparison.intervals.pivot_table("low", "method", "task"),
        " high": comparison.intervals.pivot_table("high", "method", "task"),
    }
    for key in (keys.null, "p_value"):
        tables_by_suffix[f" {key}"] = tabulate_metric(group, key).dropna(axis=1, how="all")

    columns = {**group.design, "simulated": group.metadata.simulated, "method": scores.index}
    for task in scores.columns:
        for suffix, table in tables_by_suffix.items():
            if task in table:
                columns[task + suffix] = table[task]
    columns["mean rank"] = comparison.mean_ranks
    columns["tasks averaged"] = " ".join(comparison.score_table.averaged_tasks)
    return pd.DataFrame(columns, index=scores.index)


def to_json_data(table: pd.DataFrame, orient: str = "records") -> Any:
    """Convert `table` to lists and dicts of JSON types, with None for NaN."""
    return json.loads(table.to_json(orient=orient, double_precision=15))


FORMATS = {"markdown": to_markdown, "latex": to_latex, "csv": to_wide_csv}
