"""The `tlbench` program: its commands, its log messages and its exit status."""

import atexit
import gc
import logging
import os
import signal
import sys
from functools import wraps
from typing import Annotated, Any

import typer

from tlbench import __version__
from tlbench.cli import benchmark, comparison, curves, listing, models, searchlight, sources, sweep, ui
from tlbench.cli.commands import Command, build_command
from tlbench.exceptions import InputError, TlbenchError

COMMANDS: dict[str, Command] = {
    "sweep": sweep.run_sweep_command,
    "benchmark": benchmark.run_benchmark_command,
    "ui": ui.open_ui,
    "compare": comparison.compare_sweeps,
    "report": comparison.write_report,
    "searchlight": searchlight.run_searchlight_command,
    "sources": sources.run_sources_command,
    "sensitivity": curves.run_sensitivity_command,
    "learning-curve": curves.run_learning_curve_command,
    "fit": models.fit_model,
    "predict": models.predict_rows,
    "methods": listing.list_methods,
    "datasets": listing.list_datasets,
    "inspect": listing.inspect_dataset,
    "convert": listing.convert_dataset,
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"tlbench {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Fast, honest benchmarks of transfer learning for brain decoding."""


def _handle_cli_errors(command: Command) -> Command:
    """Exit without a traceback: with 2 for invalid input, 1 for any other failure and 130 when interrupted."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        try:
            command(**arguments)
        except TlbenchError as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
        except KeyboardInterrupt:
            message = "Stopped. Finished work is kept: run the same command again, without --rerun, to continue."
            print(message, file=sys.stderr)
            raise typer.Exit(130) from None

    return run_command


for _name, _function in COMMANDS.items():
    app.command(_name)(_handle_cli_errors(build_command(_function)))


class _DeduplicatingHandler(logging.Handler):
    """Prints each message once, to the current `sys.stderr`, which the progress bar redirects."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._printed:
            self._printed.add(message)
            print(message, file=sys.stderr)


def _skip_interpreter_teardown(exit_codes: list[int]) -> None:
    """Exit at once. All files are closed by now, and unloading the libraries' modules would take most of a second."""
    if exit_codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_codes[0])


def main() -> None:
    """Run the program."""
    gc.set_threshold(100_000)  # At the default of 700, collections would take a third of the time of imports.
    exit_codes: list[int] = []
    atexit.register(_skip_interpreter_teardown, exit_codes)  # Registered first, so it runs last.
    logger = logging.getLogger("tlbench")
    logger.addHandler(_DeduplicatingHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # Not every console has ± and ×.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        app(prog_name="tlbench")
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int):
            exit_codes.append(exit_request.code)
        raise
