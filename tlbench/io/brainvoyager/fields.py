"""The syntax of BrainVoyager's text files: `Name: value` lines, and rows of numbers."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tlbench.exceptions import InputError
from tlbench.io.file_errors import require_fetched
from tlbench.io.number_parsing import STRING_DTYPE, parse_numbers
from tlbench.io.text import read_lines
from tlbench.utils.arrays import Array

_MAX_COUNT_DIGITS = 12


class FieldReader:
    """A cursor over a file's non-empty lines.

    bvbabel's text readers are not used, because they depend on the locale and drop rows silently.
    """

    def __init__(self, path: Path) -> None:
        require_fetched(path)
        self._path = path
        self._position = 0
        self._lines = []
        self._line_numbers = []
        for line_number, line in enumerate(read_lines(path), 1):
            if line.strip():
                self._lines.append(line.strip())
                self._line_numbers.append(line_number)

    def format_location(self, offset: int = -1) -> str:
        """Name the line at `offset` from the cursor: -1 is the last line read, and 0 the next one."""
        return f"{self._path}, line {self._line_numbers[self._position + offset]}"

    def has_more_lines(self) -> bool:
        return self._position < len(self._lines)

    def read_line(self, description: str) -> str:
        """Return the next line. `description` names it in the error for a truncated file."""
        if not self.has_more_lines():
            raise InputError(f"{self._path} ends before {description}.")
        self._position += 1
        return self._lines[self._position - 1]

    def read_header(self, last_field: str) -> dict[str, str]:
        """Return the fields up to and including `last_field`, keyed by lowercase name."""
        fields: dict[str, str] = {}
        while last_field.lower() not in fields:
            name, _, value = self.read_line(f"a line '{last_field}: ...'").partition(":")
            fields[name.strip().lower()] = value.strip()
        return fields

    def read_field(self, expected_name: str) -> str:
        """Return the value on the next line, which must be the field `expected_name`."""
        line = self.read_line(f"a line '{expected_name}: ...'")
        name, _, value = line.partition(":")
        if name.strip().lower() != expected_name.lower():
            raise InputError(
                f"{self.format_location()} should be '{expected_name}: ...', not '{line[:40]}'. "
                "Check the count above it."
            )
        return value.strip()

    def parse_count(self, text: str, item_name: str) -> int:
        """Parse `text`, which is from the last line read, as the number of `item_name`."""
        if not text.isdecimal() or len(text) > _MAX_COUNT_DIGITS:
            raise InputError(f"{self.format_location()} should give the number of {item_name}, not '{text[:40]}'.")
        return int(text)

    def split_at_minus_signs(self) -> None:
        """Separate fixed-width columns in which a long negative number touches the preceding one."""
        self._lines = [re.sub(r"(?<=\d)-", " -", line) for line in self._lines]

    def read_matrix(self, row_count: int, allowed_widths: Sequence[int], description: str) -> Array:
        """Return the next `row_count` rows of numbers. All must have the same width, one of `allowed_widths`."""
        rows: list[list[str]] = []
        for _ in range(row_count):
            line = self.read_line(f"the last of {description}")
            if ":" in line:
                raise InputError(f"{self.format_location()}: {description} end after {len(rows)} of {row_count}.")
            cells = line.split()
            if len(cells) not in allowed_widths:
                raise InputError(
                    f"{self.format_location()} should contain {allowed_widths[0]} numbers, not '{line[:40]}'."
                )
            rows.append(cells)
            allowed_widths = [len(cells)]
        if not rows:
            return np.empty((0, allowed_widths[0]))
        return parse_numbers(np.array(rows, STRING_DTYPE), lambda row, _: self.format_location(row - row_count))
