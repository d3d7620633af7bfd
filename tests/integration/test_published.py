"""Office-Caltech, against Table 2 of Wang et al. (2018). `python -m benchmarks published` runs all twelve tasks."""

import json

import pytest

from benchmarks.published import COMMANDS, PUBLISHED


@pytest.mark.parametrize(("method", "tolerance"), [("knn", 0.3), ("tca", 0.3), ("jda", 0.3), ("meda", 2.5)])
@pytest.mark.slow
def test_small_tasks_match_published_accuracies(cli, real_data, method, tolerance):
    tasks = ["W->D", "D->W"]
    output = cli(*COMMANDS[method].split(), *(f"--task={task}" for task in tasks), "--json").stdout
    accuracies = {result["task"]: 100 * result["accuracy"] for result in json.loads(output)}
    assert accuracies == pytest.approx({task: PUBLISHED[method][task] for task in tasks}, abs=tolerance)
