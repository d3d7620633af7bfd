"""The tables that present a comparison."""

from dataclasses import replace

from tests.helpers import make_data
from tests.reporting.in_memory_runs import InMemoryRun, build_comparison, get_row_texts
from tlbench.metrics.base import ProportionMetric
from tlbench.reporting.comparison import Comparison
from tlbench.reporting.headline import build_headline
from tlbench.reporting.html_page import render_page
from tlbench.reporting.layout import Highlight
from tlbench.reporting.sections import build_score_sections, build_summary_section, build_transfer_sections
from tlbench.utils.number_formatting import format_decimal, format_difference, format_p_value


class ErrorRate(ProportionMetric):
    name = "error_rate"
    label = "error rate"
    greater_is_better = False

    def score(self, y, predictions, mask=None):
        return (predictions.codes != y).mean(axis=-1, where=True if mask is None else mask)


def test_metric_determines_labels_and_direction():
    data = make_data(effect=0.3, offsets=3)
    runs = [InMemoryRun(data, method) for method in ("svm", "center+svm", "svm-t")]
    for run in runs:
        run.metrics["error_rate"] = 1 - run.metrics["accuracy"]
    by_accuracy = build_comparison(*runs)
    by_error = Comparison(replace(by_accuracy.group, metric=ErrorRate()))

    assert by_error.mean_ranks.equals(by_accuracy.mean_ranks)
    assert by_error.pairs[["better", "worse"]].equals(by_accuracy.pairs[["better", "worse"]])
    assert by_error.transfer["negative"].equals(by_accuracy.transfer["negative"])
    section = build_score_sections(by_error)[0]
    assert section.heading == "Error rate (%)"
    assert [row[0].text for row in section.rows if row[1].highlight == Highlight.BEST] == ["center+svm (C=1)"]
    assert get_row_texts(build_summary_section(by_error))[0]["method"] == "center+svm (C=1)"
    finding, verdict, *_ = build_headline(by_error)
    assert "center+svm (C=1) had the lowest error rate of 3 methods" in finding
    assert verdict == "That is below chance (50.0%)."
    assert "error rate was estimated by" in render_page([by_error], []).lower()


def test_significant_negative_transfer_is_listed(sweep, cli):
    data = make_data(subjects=16, experiments="ABCD", features=4, effect=1.5, offsets=0.1)
    is_source = data.samples["experiment"] != "D"
    data.samples.loc[is_source, "label"] = data.samples["label"][is_source].map({"0": "1", "1": "0"})
    sweep(data, ["svm", "svm-t"], "A&B&C->D")
    section_text = cli("compare").stdout.partition("Negative transfer")[2]
    assert "svm " in section_text
    assert ", significant)" in section_text


def test_any_target_only_method_serves_as_baseline():
    data = make_data(effect=0.3, offsets=3)
    svm = InMemoryRun(data, "svm")
    (section,) = build_transfer_sections(build_comparison(svm, InMemoryRun(data, "center+svm-t")))
    assert get_row_texts(section)[0]["baseline"] == "center+svm-t (C=1)"
    assert "other steps" in section.note
    assert "Not checked" not in section.note
    (section,) = build_transfer_sections(build_comparison(svm, InMemoryRun(data, "center+svm")))
    assert "Not checked" in section.note
    assert not build_transfer_sections(build_comparison(InMemoryRun(data, task="A->A")))


def test_small_insignificant_loss_is_omitted():
    run = InMemoryRun(make_data())
    comparison = build_comparison(run)
    losses = {"method": "svm", "task": list("XYZ"), "difference": [-0.002, -0.08, -0.02], "p_holm": [1, 1, 0.01]}
    comparison.transfer = comparison.transfer.reindex(range(3)).assign(**losses, baseline="svm", negative=True)
    comparison.runs = {("svm", task): run for task in "XYZ"}
    (section,) = build_transfer_sections(comparison)
    assert section.rows[0][-1].text == "Y (-8.0), Z (-2.0, significant)"


def test_rounding_neither_signs_zero_nor_hides_significance():
    assert format_difference(-1e-4) == format_difference(1e-4) == "0.0"
    assert format_decimal(-1e-9, 3) == "0.000"
    assert format_p_value(0.0499) == "<0.050"
