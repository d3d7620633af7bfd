"""`tlbench sweep`."""

from dataclasses import replace
from pathlib import Path

from tlbench.cli.commands import Json
from tlbench.cli.printing import print_json, run_workflow
from tlbench.workflows.configs import SweepConfig


def run_sweep_command(config: SweepConfig, json: Json = False) -> None:
    """Cross-validate methods on tasks.

    Each method and task is one nested search, and one run in MLflow. With several --mask or an --atlas, that
    run covers all the regions.
    """
    if config.has_regions:
        _run_regions_command(replace(config, output=config.output or Path("regions")), json)
        return

    from tlbench.workflows.sweep import run_sweep
    from tlbench.workflows.sweep_result import SweepsFailed

    failure = None
    try:
        results = run_workflow(run_sweep, config)
    except SweepsFailed as error:
        failure = error
        results = error.results
    with print_json([result.to_json() for result in results], json):
        if results:
            from tlbench.cli.sweep_output import print_results

            print_results(results, config.mlflow_experiment)
    if failure:
        raise failure


def _run_regions_command(config: SweepConfig, json: bool) -> None:
    from tlbench.cli.regions_output import print_regions
    from tlbench.workflows.regions import run_regions

    result = run_workflow(run_regions, config)
    with print_json([region.to_json() for region in result.results], json):
        print_regions(result)
