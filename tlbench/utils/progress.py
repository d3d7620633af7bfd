"""The progress bar, on standard error."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

Advance = Callable[[str, int, bool], None]

_TERMINAL_INTERVAL = 3
_LOG_INTERVAL = 20


@contextmanager
def show_progress(
    total: int, unit: str, enabled: bool = True, get_fit_count: Callable[[], int] = int
) -> Iterator[Advance]:
    """Show a bar on a terminal, or periodic lines in a log.

    Yield `advance(description, step_count, was_computed)`. Steps that were not computed are removed from the total,
    so that they do not distort the time remaining. `get_fit_count` shows progress within a long step.
    """
    console = Console(stderr=True)
    is_interactive = console.is_terminal or console.is_jupyter
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn(unit),
        TimeElapsedColumn(),
        TextColumn("elapsed,"),
        TimeRemainingColumn(),
        TextColumn("left{task.fields[fits]}"),
        console=console,
        transient=True,
        disable=not (enabled and is_interactive),
        refresh_per_second=4,
        speed_estimate_period=300,
        redirect_stdout=False,
    )
    task_id = progress.add_task("Starting", total=total, fits="")
    task = progress.tasks[0]
    stop_event = threading.Event()

    def advance(description: str, step_count: int, was_computed: bool) -> None:
        nonlocal total
        if not was_computed:
            total -= step_count
        progress.update(task_id, description=description, total=total, advance=step_count if was_computed else 0)

    def report_periodically(initial_fit_count: int) -> None:
        while not stop_event.wait(_TERMINAL_INTERVAL if is_interactive else _LOG_INTERVAL):
            fit_count = get_fit_count() - initial_fit_count
            fits = f", {fit_count:,} models fitted" if fit_count > 0 else ""
            progress.update(task_id, fits=fits)
            if not is_interactive and not stop_event.is_set():
                remaining = f", about {task.time_remaining:.0f} s left" if task.time_remaining else ""
                console.out(f"{task.completed:.0f}/{total} {unit} after {task.elapsed:.0f} s{fits}{remaining}")

    with progress:
        if enabled:
            threading.Thread(target=report_periodically, args=(get_fit_count(),), daemon=True).start()
        try:
            yield advance
        finally:
            stop_event.set()
