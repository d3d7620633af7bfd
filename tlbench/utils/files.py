"""Atomic file writes, and CSV that spreadsheets do not evaluate as formulas."""

import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import pandas as pd

from tlbench.exceptions import StorageError

# Matches the start of a cell that a spreadsheet would evaluate, other than a plain number, or that begins with the
# escape character.
_FORMULA_START = re.compile(r"^(?![+-]?\d+\.?\d*(e[+-]?\d+)?\Z)(?=[=+\-@\t\r'])")


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError, such as a full disk or a read-only directory, to a StorageError that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes. On success, that file atomically replaces `path`."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_text(path: Path, text: str) -> Path:
    """Write `text` atomically as UTF-8, without newline translation, and return `path`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
    return path


def _escape_formula(cell: object) -> object:
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell


def _unescape_formula(cell: object) -> object:
    return cell.removeprefix("'") if isinstance(cell, str) else cell


def to_csv(table: pd.DataFrame) -> str:
    """Format `table` as CSV, with an apostrophe before each cell that a spreadsheet would evaluate as a formula."""
    escaped_table = table.rename(columns=_escape_formula)
    for column in escaped_table.select_dtypes(exclude=["number", "bool"]):
        replacements = {}
        for cell in escaped_table[column].unique():
            escaped_cell = _escape_formula(cell)
            if escaped_cell is not cell:
                replacements[cell] = escaped_cell
        if replacements:
            escaped_table[column] = escaped_table[column].replace(replacements)
    return escaped_table.to_csv(index=False, lineterminator="\n")


def from_csv(file: IO[bytes], text_columns: Collection[str] = ()) -> pd.DataFrame:
    """Parse the output of `to_csv`. `text_columns` are never parsed as numbers."""
    table = pd.read_csv(file, dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=[""])
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(_unescape_formula)
    return table
