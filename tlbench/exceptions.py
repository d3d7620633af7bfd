"""User-facing exceptions, which the CLI prints without a traceback, and helpers that format their messages."""

import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from traceback import walk_tb
from typing import Any

_NON_PLUGIN_PACKAGES = {"tlbench", "numpy", "scipy", "sklearn", "numba", *sys.stdlib_module_names}


class TlbenchError(Exception):
    """Base class of every error that tlbench raises deliberately."""


class InputError(TlbenchError, ValueError):
    """The data or the settings cannot be used. The message names the cause and the fix."""


class FitError(TlbenchError, RuntimeError):
    """A method failed, or a solver did not converge."""


class StorageError(TlbenchError, RuntimeError):
    """Results cannot be read or written."""


class ClusterError(TlbenchError, RuntimeError):
    """The Dask cluster cannot run the job."""


def make_unknown_name_error(kind: str, name: object, known_names: Iterable[str]) -> InputError:
    """Build the error for a `name` that is not in `known_names`, with the closest match as a hint."""
    choices = list(known_names)
    choices_by_casefold = {choice.casefold(): choice for choice in choices}
    close_matches = get_close_matches(str(name).casefold(), choices_by_casefold, n=1)
    hint = f" Did you mean '{choices_by_casefold[close_matches[0]]}'?" if close_matches else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {format_list(choices, 30) or 'none'}.")


def check_known_names(kind: str, names: Iterable[object], known_names: Collection[str]) -> None:
    """Raise `InputError` for the first of `names` that is not in `known_names`."""
    for name in names:
        if name not in known_names:
            raise make_unknown_name_error(kind, name, known_names)


def format_exception(error: BaseException) -> str:
    """Format an exception without its traceback, but with the file and line of its innermost plugin frame."""
    if isinstance(error, TlbenchError):
        return str(error)
    location = ""
    for frame, line_number in walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _NON_PLUGIN_PACKAGES:
            location = f" ({frame.f_globals.get('__file__', frame.f_code.co_filename)}, line {line_number})"
    return f"{type(error).__name__}: {str(error)[:2000]}{location}"


@contextmanager
def capture_warnings() -> Iterator[dict[str, str]]:
    """Suppress warnings, and yield a dict that maps each "file:line" to the first warning issued there."""
    messages_by_location: dict[str, str] = {}

    def record_warning(
        message: object, category: type, filename: str, lineno: int, file: Any = None, line: Any = None
    ) -> None:
        messages_by_location.setdefault(f"{filename}:{lineno}", f"{category.__name__}: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = record_warning
        yield messages_by_location


def format_list(items: Iterable[object], max_items: int = 5) -> str:
    """Join the first `max_items` items with commas, and append the number of omitted items."""
    texts = [str(item) for item in items]
    suffix = f" and {len(texts) - max_items} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + suffix
