from dataclasses import replace

import pytest

from tests.helpers import make_data
from tlbench.methods.svm import Svm


@pytest.fixture
def markup_names(sweep):
    """The label and the method of finished sweeps whose names are all markup in some output format."""
    label = "=<script>alert(1)</script>"
    method = type("MarkupSvm", (Svm,), {"name": "=[x]_&<script>|"})()
    data = make_data(experiments=("=a_1", "<b>$x^%#"), cell=(label, "R&D_$\\foo$"), effect=0.3)
    tasks = ["=a_1-><b>$x^%#", "<b>$x^%#->=a_1"]
    sweep(replace(data, name=label + "&_"), [method, "disvm", "svm-t"], tasks, repeats=2)
    return label, method.name
