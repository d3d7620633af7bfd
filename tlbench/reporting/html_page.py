"""Rendering of comparisons and benchmarks as one self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from tlbench.reporting import figures, provenance, sections
from tlbench.reporting.benchmark import BenchmarkResult, build_benchmark_sections
from tlbench.reporting.comparison import Comparison
from tlbench.reporting.data_tables import DataTables
from tlbench.reporting.headline import build_headline
from tlbench.reporting.layout import Section
from tlbench.reporting.methods_paragraph import build_methods_sentences
from tlbench.reporting.parameters import build_parameter_sections

_PRINTED_LINE_LENGTH = 115  # characters across a page of A4
_MAX_UNWRAPPED_LENGTH = 16  # characters in a cell
_PIXELS_PER_INCH = 96


class _Image(NamedTuple):
    data_uri: str
    width: int
    """In CSS pixels. At this width, its text has the font size that it was drawn with."""
    description: str


def render_page(comparisons: Sequence[Comparison], benchmarks: Sequence[BenchmarkResult]) -> str:
    """Return the HTML of a report."""
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    return template.render(
        benchmarks=[_build_benchmark_context(result) for result in benchmarks],
        chapters=[_build_chapter_context(comparison) for comparison in comparisons],
        split_for_printing=_split_for_printing,
        max_unwrapped_length=_MAX_UNWRAPPED_LENGTH,
    )


def _embed_figure(figure: Figure | None, description: str) -> list[_Image]:
    """Encode `figure`, if there is one. In an img element, an SVG can neither run scripts nor load resources."""
    if figure is None:
        return []
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    data_uri = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return [_Image(data_uri, round(_PIXELS_PER_INCH * figure.get_figwidth()), description)]


def _build_benchmark_context(result: BenchmarkResult) -> dict[str, Any]:
    description = f"Each method's {result.sweeps.metric.label} over the datasets"
    return {
        "title": result.title,
        "simulated": result.sweeps.simulated,
        "images": _embed_figure(figures.plot_benchmark(result), description),
        "sections": build_benchmark_sections(result),
        "commands": provenance.build_benchmark_commands(result),
    }


def _build_chapter_context(comparison: Comparison) -> dict[str, Any]:
    """Collect what the page shows of a comparison. Each panel is a separate image, so that panels wrap, not shrink."""
    task_images = []
    for task in comparison.tasks:
        description = f"Each method's {comparison.group.metric.label} on {task}"
        task_images += _embed_figure(figures.plot_scores(comparison, [task]), description)
    confusion_images = []
    for method in comparison.methods:
        figure = figures.plot_confusion_matrices(comparison, [method])
        confusion_images += _embed_figure(figure, f"The confusion matrix of {method}")
    data_tables = DataTables(comparison)
    return {
        "title": comparison.title,
        "data_name": comparison.group.data_name,
        "simulated": comparison.group.metadata.simulated,
        "data_fingerprint": comparison.group.metadata.data_fingerprint,
        "task_count": len(comparison.tasks),
        "parts": [_build_part_context(part) for part in comparison.parts],
        "data_paragraphs": data_tables.build_paragraphs(),
        "data_sections": [data_tables.build_experiment_section(), data_tables.build_task_section()],
        "score_sections": sections.build_score_sections(comparison),
        "task_images": task_images,
        "transfer_sections": sections.build_transfer_sections(comparison),
        "confusion_images": confusion_images,
        "parameter_sections": build_parameter_sections(comparison),
        "training_sections": sections.build_training_sections(comparison),
        "methods_sentences": build_methods_sentences(comparison),
        "commands": provenance.build_sweep_commands(comparison),
    }


def _build_part_context(part: Comparison) -> dict[str, Any]:
    average_description = f"Each method's average {part.group.metric.label}"
    return {
        "headline": build_headline(part),
        "average_images": _embed_figure(figures.plot_average_scores(part), average_description),
        "summary_section": sections.build_summary_section(part),
        "pair_sections": sections.build_pair_sections(part),
        "difference_images": _embed_figure(figures.plot_differences(part), "The differences between methods"),
    }


def _split_for_printing(section: Section) -> list[Section]:
    """Split a table into blocks of columns that fit on paper. Each block repeats the text columns."""
    text_indices = list(range(section.text_column_count))
    available_width = _PRINTED_LINE_LENGTH - _MAX_UNWRAPPED_LENGTH * len(text_indices)
    remaining_width = available_width
    blocks: list[list[int]] = [[]]
    for index in range(len(text_indices), len(section.headers)):
        longest_word_length = max(len(word) for word in section.headers[index].split())
        header_width = min(longest_word_length, _MAX_UNWRAPPED_LENGTH)
        width = 2 + max(header_width, *(len(row[index].text) for row in section.rows))
        if width > remaining_width and blocks[-1]:
            blocks.append([])
            remaining_width = available_width
        blocks[-1].append(index)
        remaining_width -= width
    return [
        section._replace(
            headers=[section.headers[index] for index in text_indices + block],
            rows=[[row[index] for index in text_indices + block] for row in section.rows],
        )
        for block in blocks
    ]
