"""Output that several commands share."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TypeVar

from tlbench.config import DEFAULT_MLFLOW_EXPERIMENT

Config = TypeVar("Config")
Result = TypeVar("Result")


def run_workflow(workflow: Callable[[Config], Result], config: Config) -> Result:
    """Run a workflow, with whatever its plugins print sent to standard error."""
    with redirect_stdout(sys.stderr):
        return workflow(config)


def print_json(content: object, is_requested: bool) -> AbstractContextManager[object]:
    """Print JSON if it is requested. What the `with` block prints then goes to standard error."""
    if is_requested:
        print(json.dumps(content, indent=2))
    return redirect_stdout(sys.stderr if is_requested else sys.stdout)


def print_written_files(paths: Iterable[Path]) -> None:
    print("Wrote:", *paths, sep="\n  ")


def print_ui_command(mlflow_experiment: str) -> None:
    option = (
        ""
        if mlflow_experiment == DEFAULT_MLFLOW_EXPERIMENT
        else f" --mlflow-experiment {shlex.quote(mlflow_experiment)}"
    )
    print(f"Open in MLflow: tlbench ui{option}")
