"""Overwrite protection: a command replaces only unmodified files that tlbench wrote for the same purpose.

Tables and figures have no field for a signature, so a marker file in the user's cache records each output's digest.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tlbench.exceptions import InputError
from tlbench.utils.cache import get_cache_directory


def _get_marker_path(path: Path, purpose: str) -> Path:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return get_cache_directory("written") / f"{purpose}-{digest}"


def is_registered_output(path: Path, purpose: str) -> bool:
    """Return whether the contents of `path` were registered for `purpose`."""
    with suppress(OSError):
        return path.is_file() and _get_marker_path(path, purpose).exists()
    return False


def check_outputs(paths: Iterable[Path], purpose: str, overwrite: bool) -> None:
    """Raise `InputError` if one of `paths` exists and is not registered for `purpose`, unless `overwrite` is true."""
    if overwrite:
        return
    for path in paths:
        if path.exists() and not is_registered_output(path, purpose):
            raise InputError(
                f"{path} exists and is not a {purpose} as tlbench wrote it. Choose another name, or pass --overwrite."
            )


def register_outputs(paths: Iterable[Path], purpose: str) -> None:
    """Record the digests of `paths`, so that a later command with the same `purpose` may replace them."""
    with suppress(OSError):  # Without a writable cache, replacing these files requires --overwrite.
        for path in paths:
            marker_path = _get_marker_path(path, purpose)
            marker_path.parent.mkdir(parents=True, exist_ok=True)
            marker_path.touch()


@contextmanager
def guard_outputs(paths: Sequence[Path], purpose: str, overwrite: bool) -> Iterator[None]:
    """Check `paths` on entry, and register them if the block succeeds."""
    check_outputs(paths, purpose, overwrite)
    yield
    register_outputs(paths, purpose)
