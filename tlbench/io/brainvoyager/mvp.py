"""BrainVoyager's multi-voxel pattern files (.mvp): three header lines, then a label and the features in each row."""

import re
from pathlib import Path

import numpy as np

from tlbench.exceptions import InputError
from tlbench.io.number_parsing import STRING_DTYPE, parse_numbers
from tlbench.io.text import read_text
from tlbench.utils import limits
from tlbench.utils.arrays import Array
from tlbench.utils.files import write_atomically

_HEADER_LINE = re.compile(r'\W*(FileVersion|NrOfExemplars|NrOfFeatures)[\s:;,"=]*(\d+)[\s;,"]*', re.IGNORECASE)
_BYTES_PER_CELL = 32  # For the memory check.


def _split_cells(line: str, expected_count: int) -> list[str]:
    """Split a row. Commas are separators only if that gives `expected_count` cells, and decimal marks otherwise."""
    cells = line.replace(";", " ").replace('"', " ").split()
    comma_separated_cells = " ".join(cells).replace(",", " ").split()
    may_be_comma_separated = len(cells) == 1 or cells[0].endswith(",")
    if may_be_comma_separated and len(comma_separated_cells) == expected_count:
        return comma_separated_cells
    return cells


def _read_header_and_rows(path: Path) -> tuple[dict[str, int], dict[int, list[str]]]:
    """Return the header fields by lowercase name, and the cells of each row by line number."""
    header: dict[str, int] = {}
    rows: dict[int, list[str]] = {}
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if match := _HEADER_LINE.fullmatch(line):
            if rows:
                raise InputError(
                    f"{path}, line {line_number} starts a second header. Pass each file as its own --dataset."
                )
            header[match[1].lower()] = int(match[2])
        elif "nrofexemplars" in header and "nroffeatures" in header and line.strip(" \t;,\xa0"):
            rows[line_number] = _split_cells(line, header["nroffeatures"] + 1)
    for field in ("NrOfExemplars", "NrOfFeatures"):
        if not header.get(field.lower()):
            raise InputError(f"{path} is not an .mvp file: it has no line such as '{field}: 6'.")
    if header.get("fileversion", 1) != 1:
        raise InputError(f"{path} has FileVersion {header['fileversion']}; only version 1 is supported.")
    return header, rows


def read_mvp(path: Path) -> tuple[Array, Array]:
    """Read an .mvp file.

    Returns
    -------
    X : array of float, shape (n_samples, n_features)
    labels : array of float, shape (n_samples,)
        All values are integers.
    """
    header, rows = _read_header_and_rows(path)
    sample_count = header["nrofexemplars"]
    feature_count = header["nroffeatures"]
    for line_number, cells in rows.items():
        if len(cells) != feature_count + 1:
            raise InputError(
                f"{path}, line {line_number} has {len(cells) - 1} features after its label, "
                f"but NrOfFeatures is {feature_count}."
            )
    if len(rows) != sample_count:
        raise InputError(f"{path} has {len(rows)} rows, but NrOfExemplars is {sample_count}.")
    limits.check_matrix(path.name, sample_count, feature_count, _BYTES_PER_CELL)
    line_numbers = list(rows)
    values = parse_numbers(
        np.array(list(rows.values()), STRING_DTYPE), lambda row, _: f"{path}, line {line_numbers[row]}"
    )
    labels = values[:, 0]
    non_integer_rows = np.flatnonzero(labels % 1)
    if non_integer_rows.size:
        row = non_integer_rows[0]
        raise InputError(f"{path}, line {line_numbers[row]} starts with {labels[row]}, which is not a class number.")
    return values[:, 1:], labels


def write_mvp(path: Path, X: Array, labels: Array) -> None:
    """Write `X` of shape (n_samples, n_features), with integer `labels` of shape (n_samples,)."""
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="ascii") as file:
        file.write(f"FileVersion:   1\nNrOfExemplars: {len(X)}\nNrOfFeatures:  {X.shape[1]}\n")
        for label, row in zip(labels, X):
            print(f"{label:+d}", *row, file=file)
