"""Tables for the terminal. User-supplied text is never interpreted as markup."""

import sys
from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tlbench.reporting.layout import Cell, Highlight, Section

LEGEND = "* best, + second best."
_PREFIXES = {Highlight.NONE: " ", Highlight.BEST: "*", Highlight.SECOND: "+"}
_STYLES = {Highlight.NONE: "", Highlight.BEST: "bold", Highlight.SECOND: "underline"}
_UNLIMITED_WIDTH = 10_000


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], right_aligned_columns: Collection[int] = ()
) -> None:
    """Print a table. The last argument holds the indices of the columns that are right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(Text(header), justify="right" if index in right_aligned_columns else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    _create_console().print(table)


def print_cells(headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Print a table with highlights, split into as many blocks of columns as the terminal's width requires."""
    widths = []
    for index, header in enumerate(headers):
        cell_width = 1 + max(len(row[index].text) for row in rows)
        widths.append(2 + max(len(header), cell_width))
    block_size = max((_create_console().width - widths[0]) // max(widths[1:]), 1)
    for start in range(1, len(headers), block_size):
        block = slice(start, start + block_size)
        block_headers = [headers[0], *headers[block]]
        block_rows = [[Text(row[0].text), *map(_format_cell, row[block])] for row in rows]
        print_table(block_headers, block_rows, right_aligned_columns=range(1, len(block_headers)))
        print()


def print_section(section: Section) -> None:
    """Print a section's heading, table and note."""
    print(section.heading)
    note = section.note
    if section.has_highlights:
        print_cells(section.headers, section.rows)
        note = f"{LEGEND} {note}"
    elif section.rows:
        texts = [[cell.text for cell in row] for row in section.rows]
        print_table(
            section.headers, texts, right_aligned_columns=range(section.text_column_count, len(section.headers))
        )
    if note:
        print(note.strip())
    print()


def _create_console() -> Console:
    """Create a console that wraps lines only on a terminal, not in a file or a pipe."""
    return Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)


def _format_cell(cell: Cell) -> Text:
    return Text(_PREFIXES[cell.highlight] + cell.text, _STYLES[cell.highlight])
