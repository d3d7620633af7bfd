"""The commands that a report offers for reproduction."""

import shlex

import tlbench
from tests.helpers import make_data, save_npz
from tlbench.reporting.provenance import build_sweep_commands


def test_reported_command_reuses_all_sweeps(cli, working_directory):
    save_npz(working_directory / "my data.npz", make_data())
    options = (
        "--method svm --method disvm --task A->B --repeats 1 --inner-splits 2 --seed 3 --set C=1,10 --preprocess zscore"
    )
    cli("sweep", "--dataset", "my data.npz", *options.split())
    (command,) = build_sweep_commands(tlbench.comparisons()[0])
    assert "Reused from MLflow: 2 of 2" in cli(*shlex.split(command)[1:]).stdout
