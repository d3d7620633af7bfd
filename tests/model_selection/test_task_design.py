"""Composition of a task's design."""

import numpy as np

from tests.helpers import make_data
from tlbench.config import EvaluationSettings
from tlbench.model_selection.auxiliary import AuxiliaryData
from tlbench.model_selection.protocols import Protocol
from tlbench.model_selection.task_design import TaskDesign


class RowCounter(AuxiliaryData):
    """Auxiliary data whose only part is the number of rows for which it was selected."""

    kind = "row-count"
    name = "row counter"
    fingerprint = "0"

    def select_parts(self, row_indices):
        return (str(len(row_indices)),)

    def compute_array(self, parts):
        return np.array(parts, int)


def test_auxiliary_input_is_selected_for_the_rows_of_the_task():
    data = make_data(experiments="ABC")
    design = TaskDesign(data, data.task("A->C"), EvaluationSettings(), auxiliary_data=[RowCounter()])
    assert design.auxiliary_inputs["row-count"].compute_array().tolist() == [80]


def test_auxiliary_input_is_selected_for_the_rows_of_the_parent_task():
    data = make_data(experiments="ABC")
    design = TaskDesign(data, data.task("A->C"), EvaluationSettings(folds_of="A&B->C"), auxiliary_data=[RowCounter()])
    assert design.auxiliary_inputs["row-count"].compute_array().tolist() == [120]


def test_cross_protocol_within_one_experiment_resolves_automatically():
    data = make_data()
    design = TaskDesign(data, data.task("B->B"), EvaluationSettings(protocol="cross"))
    assert design.protocol.name is Protocol.SUBJECT
