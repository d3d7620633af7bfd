"""Detection of selected parameters on the boundary of their grid."""

import tlbench
from tests.helpers import make_data
from tests.reporting.in_memory_runs import InMemoryRun, build_comparison
from tlbench.reporting.parameters import build_parameter_sections, summarize_parameters


def test_selection_of_grid_maximum_is_flagged(sweep):
    sweep(make_data(effect=0.3, offsets=3), "svm", "A->B", set={"C": [1e-3, 0.1, 1000]})
    (summary,) = summarize_parameters(tlbench.comparisons()[0])
    assert summary.parameter == "C"
    assert summary.boundary == "highest"
    assert summary.frequencies[0][0] == "1000"


def test_selection_of_grid_minimum_is_flagged():
    run = InMemoryRun(make_data(effect=3, offsets=0), set={"C": [1, 10, 100]})
    (section,) = build_parameter_sections(build_comparison(run))
    assert section.rows[0][-1].text == "▼ mostly the lowest value"
