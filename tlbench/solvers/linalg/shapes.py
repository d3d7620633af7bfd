"""Solver selection by matrix shape: row coordinates for wide data, and the primal problem for tall data."""

_TALL_ROW_THRESHOLD = 1500  # Up to this row count the kernel matrix is small, and the dual solver is faster.
_BLOCK_ENTRIES = 1 << 19


def is_wide(row_count: int, column_count: int) -> bool:
    """Return whether replacing the rows by their coordinates in the row space saves time."""
    return column_count > 2 * row_count


def is_tall(row_count: int, column_count: int) -> bool:
    """Return whether linear methods solve the primal problem, and so form no (n_samples, n_samples) matrix."""
    return row_count > max(_TALL_ROW_THRESHOLD, 2 * column_count)


def get_row_blocks(row_count: int, column_count: int) -> list[slice]:
    """Return row slices of a few megabytes, which bound the size of temporary arrays."""
    block_height = max(_BLOCK_ENTRIES // max(column_count, 1), 1)
    return [slice(start, start + block_height) for start in range(0, row_count, block_height)]
