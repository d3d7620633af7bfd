"""Tables of text, independent of the output format."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple, Self


class Highlight(IntEnum):
    """The emphasis of a cell. The values are written to the `place` columns of CSV files."""

    NONE = 0
    BEST = 1
    SECOND = 2


class Cell(NamedTuple):
    """The text of a table cell, not yet escaped."""

    text: str
    highlight: Highlight = Highlight.NONE


class Section(NamedTuple):
    """A table with its heading and a note."""

    heading: str
    headers: list[str]
    rows: list[list[Cell]]
    note: str = ""
    text_column_count: int = 1
    """The number of leading columns that hold text. The others hold numbers."""

    @classmethod
    def from_texts(
        cls,
        heading: str,
        headers: list[str],
        rows: Iterable[Iterable[str]],
        note: str = "",
        text_column_count: int = 1,
    ) -> Self:
        """Build a section without highlights."""
        return cls(heading, headers, [[Cell(text) for text in row] for row in rows], note, text_column_count)

    @property
    def has_highlights(self) -> bool:
        """Whether any cell is highlighted."""
        return any(cell.highlight for row in self.rows for cell in row)
