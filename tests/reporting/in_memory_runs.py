"""Real sweeps behind the interface of RunReader, which saves the time that MLflow takes."""

import io

from tests.helpers import plan_sweep
from tlbench.execution.executor import compute_result
from tlbench.reporting.comparison import Comparison
from tlbench.tracking.sweep_groups import group_sweeps
from tlbench.utils.files import from_csv, to_csv

FIXED_PARAMETERS = {"C": 1}
TEXT_COLUMNS = ["subject", "unit", "label", "predicted", "predicted_by_confounds"]


class InMemoryRun:
    version = "1.0"
    used_at = 0.0
    options = {}

    def __init__(self, data, method="svm", task="A->B", set=FIXED_PARAMETERS, **settings):
        sweep = plan_sweep(data, method, task, set, **settings)
        self.design = sweep.design
        result = compute_result(sweep)
        self.metadata = result.metadata
        self.metrics = result.metrics
        self.tables = result.tables

    def has_table(self, name):
        return name in self.tables

    def read_table(self, name):
        return from_csv(io.BytesIO(to_csv(self.tables[name]).encode()), TEXT_COLUMNS)


def build_comparison(*runs):
    (group,) = group_sweeps(runs)
    return Comparison(group)


def get_row_texts(section):
    """Return a dict of header → text for each row."""
    return [dict(zip(section.headers, [cell.text for cell in row])) for row in section.rows]
