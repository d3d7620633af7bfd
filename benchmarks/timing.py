"""Timers, a monitored command runner, and a Markdown table printer."""

import itertools
import json
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil


def time_call(function, *arguments, **options):
    """Return the wall-clock seconds of a call, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def measure_cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def time_best_of(repeat_count, function, *arguments, **options):
    """Return the seconds and the result of the fastest of `repeat_count` calls."""
    return min((time_call(function, *arguments, **options) for _ in range(repeat_count)), key=lambda timing: timing[0])


class CommandMeasurement(NamedTuple):
    seconds: float
    output: str
    driver_peak_bytes: int
    total_peak_bytes: int
    driver_cpu_seconds: float

    @property
    def accuracies(self):
        return [result["accuracy"] for result in json.loads(self.output)]


def run_cli(*arguments):
    """Run a tlbench command, and sample the peak resident memory of its driver and of all its processes."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        driver_peak_bytes = 0
        total_peak_bytes = 0
        cpu_seconds = 0.0
        process = psutil.Popen([sys.executable, "-m", "tlbench", *map(str, arguments)], stdout=stdout, stderr=stderr)
        for poll_index in itertools.count():
            if process.poll() is not None:
                break
            if poll_index % 20 == 0:
                with suppress(psutil.Error, OSError, IndexError):
                    total_bytes = sum(member.memory_info().rss for member in [process, *process.children()])
                    total_peak_bytes = max(total_peak_bytes, total_bytes)
                    driver_peak_bytes = max(driver_peak_bytes, _read_peak_bytes(process))
                    cpu_seconds = sum(process.cpu_times()[:2])
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise SystemExit(stderr.read())
        return CommandMeasurement(
            seconds, stdout.read(), driver_peak_bytes, max(total_peak_bytes, driver_peak_bytes), cpu_seconds
        )


def _read_peak_bytes(process):
    if sys.platform != "linux":
        return process.memory_info().rss
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


@contextmanager
def use_temporary_directory():
    """Change to an empty temporary directory, which receives MLflow's files."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield Path(directory)


def _format_cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def start_table(title, *headers):
    """Start a Markdown table, and return the function that prints a row."""

    def print_row(*cells):
        print(f"| {' | '.join(map(_format_cell, cells))} |", flush=True)

    print(f"\n{title}\n")
    print_row(*headers)
    print_row(*["---"] * len(headers))
    return print_row
