"""The HTML report: its content, its escaping, and its layout on a phone and on paper."""

import base64
import re

import numpy as np
import pytest

from tests.helpers import make_data
from tests.reporting.in_memory_runs import InMemoryRun, build_comparison, get_row_texts
from tlbench.reporting import report
from tlbench.reporting.html_page import render_page
from tlbench.reporting.sections import build_all_sections, build_transfer_sections
from tlbench.utils.number_formatting import format_percent


@pytest.mark.slow
def test_tasks_within_and_across_experiments_are_averaged_separately(tmp_path, monkeypatch):
    data = make_data(effect=0.2)
    task_groups = [["A->B", "B->A"], ["A->A", "B->B"]]
    runs = {task: InMemoryRun(data, task=task, protocol="cross", folds=2) for tasks in task_groups for task in tasks}
    comparison = build_comparison(*runs.values())
    monkeypatch.setattr(report, "comparisons", lambda: [comparison])
    monkeypatch.setattr(report, "_load_benchmark_results", lambda *_: [])
    page_path, *figure_paths = report.report(tmp_path / "report.html", figures=tmp_path, figure_format="svg")

    means = [format_percent(np.mean([runs[task].metrics["accuracy"] for task in tasks])) for tasks in task_groups]
    assert means[0] != means[1]
    findings = re.findall(r"Averaged over (.*?), svm \(C=1\) had an accuracy of ([\d.]+)%", page_path.read_text())
    assert findings == list(zip(["2 tasks across experiments", "2 tasks within experiments"], means))
    assert {"1-toy-average-across", "1-toy-average-within"} <= {path.stem for path in figure_paths}
    sections = build_all_sections(comparison)
    summaries = [section for section in sections if section.heading.startswith("Summary")]
    assert [get_row_texts(section)[0]["accuracy"] for section in summaries] == means
    assert [get_row_texts(section)[0]["average"] for section in sections if "average" in section.headers] == means
    assert not build_transfer_sections(comparison)  # No method can ignore the sources under this protocol.


@pytest.mark.slow
def test_page_is_self_contained_and_escapes_markup(markup_names, cli, working_directory, browser):
    cli("report", "--figures", "figures", "--figure-format", "svg")
    page_uri = (working_directory / "report.html").as_uri()

    def inspect_page(page):
        image_count = page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length")
        return page.inner_text("body"), page.locator("script").count(), image_count

    (text, script_count, image_count), requests = browser(page_uri, inspect_page)
    assert script_count == 0
    assert image_count == 7
    assert len(list(working_directory.glob("figures/*.svg"))) == 4
    assert [request for request in requests if not request.startswith("data:")] == [page_uri]
    for expected in (*markup_names, "Paired differences", "Chosen parameters", "arXiv:1903.11020", "tlbench sweep"):
        assert expected in text


@pytest.mark.slow
def test_page_fits_phone_and_paper_with_legible_figures(tmp_path, browser):
    experiments = [f"experiment_{letter}_with_a_long_name" for letter in "ABC"]
    data = make_data(experiments=experiments)
    settings = {"folds": 2, "repeats": 2, "inner_splits": 1}
    tasks = [f"{source}->{target}" for source in experiments for target in experiments if source != target]
    runs = [InMemoryRun(data, task=task, **settings) for task in tasks]
    runs.append(InMemoryRun(data, task=tasks[0], set={"C": np.geomspace(1e-3, 7, 5).tolist()}, **settings))
    page_path = tmp_path / "report.html"
    page_path.write_text(render_page([build_comparison(*runs)], []), encoding="utf-8")

    def measure_page(page):
        page.set_viewport_size({"width": 390, "height": 800})
        images = page.evaluate("[...document.images].map(image => [image.src, image.width / image.naturalWidth])")
        phone_width = page.evaluate("document.documentElement.scrollWidth")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 703, "height": 1000})  # A4 without the margins
        right_edges = page.locator("td, th, img").evaluate_all(
            "nodes => nodes.filter(node => node.checkVisibility()).map(node => node.getBoundingClientRect().right)"
        )
        return images, phone_width, right_edges

    (images, phone_width, right_edges), _ = browser(page_path.as_uri(), measure_page)
    assert phone_width == 390
    assert max(right_edges) <= 703.5
    for data_uri, image_scale in images:
        # Matplotlib scales glyphs of 100 units to their size in points.
        svg = base64.b64decode(data_uri.partition(",")[2]).decode()
        glyph_scales = re.findall(r"scale\(([\d.]+) -[\d.]+\)", svg)
        assert min(map(float, glyph_scales)) * 100 * 96 / 72 * image_scale >= 11
