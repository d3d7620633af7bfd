"""`tlbench benchmark`."""

from tlbench.cli.commands import Json
from tlbench.cli.printing import print_json, print_ui_command, run_workflow
from tlbench.workflows.configs import BenchmarkConfig


def run_benchmark_command(config: BenchmarkConfig, json: Json = False) -> None:
    """Rank methods over many datasets.

    Every task of every dataset is one sweep. Other methods whose stored sweeps cover all tasks are ranked too.
    """
    from tlbench.workflows.benchmark import BenchmarkFailedError, run_benchmark

    failure = None
    try:
        result = run_workflow(run_benchmark, config)
    except BenchmarkFailedError as error:
        failure = error
        result = error.benchmark

    from tlbench.reporting.benchmark import build_benchmark_sections
    from tlbench.reporting.terminal import print_section

    with print_json(result.to_json(), json):
        print(f"== {result.title} ==\n")
        if result.summary.empty:
            print("No method has run every task. `tlbench compare` shows the sweeps that finished.")
        else:
            for section in build_benchmark_sections(result):
                print_section(section)
        print_ui_command(config.mlflow_experiment)
    if failure:
        raise failure
