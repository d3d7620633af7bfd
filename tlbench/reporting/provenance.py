"""The commands that reproduce a comparison or a benchmark."""

import shlex
from collections.abc import Sequence

from tlbench.config import format_arguments
from tlbench.reporting.benchmark import BenchmarkResult
from tlbench.reporting.comparison import Comparison

# The options in which the methods of one benchmark may differ.
_METHOD_OPTIONS = ("plugins", "reference", "set", "search", "trials", "preprocess", "zscore_by")


def build_benchmark_commands(result: BenchmarkResult) -> list[str]:
    """Return one command for each set of methods that have the same options."""
    methods_by_arguments: dict[tuple[str, ...], set[str]] = {}
    for run, *_ in result.sweeps.complete_runs.values():
        options = {name: value for name, value in run.options.items() if name in _METHOD_OPTIONS}
        methods_by_arguments.setdefault(tuple(format_arguments(options)), set()).add(run.metadata.method)
    return [
        _format_command(result.sweeps.benchmark.command, arguments, sorted(methods))
        for arguments, methods in methods_by_arguments.items()
    ]


def build_sweep_commands(comparison: Comparison) -> list[str]:
    """Return one command for each set of methods that have the same options and tasks."""
    tasks_by_method: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for (_, task), run in comparison.runs.items():
        arguments = tuple(format_arguments(run.options))
        tasks_by_method.setdefault((arguments, run.metadata.method), []).append(task)
    methods_by_command: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for (arguments, method), tasks in tasks_by_method.items():
        methods_by_command.setdefault((arguments, tuple(tasks)), []).append(method)
    return [
        _format_command("tlbench sweep", arguments, methods, tasks)
        for (arguments, tasks), methods in methods_by_command.items()
    ]


def _format_command(prefix: str, arguments: Sequence[str], methods: Sequence[str], tasks: Sequence[str] = ()) -> str:
    return f"{prefix} {shlex.join([*arguments, *format_arguments({'method': methods, 'task': tasks})])}"
