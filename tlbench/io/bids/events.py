"""BIDS events files."""

from pathlib import Path

import numpy as np
import pandas as pd

from tlbench.exceptions import InputError
from tlbench.io.glm.events import NoUsableEventsError
from tlbench.io.tabular.reader import read_sheet
from tlbench.io.text import read_text
from tlbench.utils.arrays import Array

_REQUIRED_COLUMNS = ("onset", "duration", "trial_type")
_MISSING_VALUES = ("", "n/a")


def read_events(path: Path) -> pd.DataFrame:
    """Return `onset`, `duration`, `trial_type` and `modulation` for the events that occurred.

    Rows without a type or an onset, placeholders, and rows with a modulation of 0 are dropped.
    """
    if len(read_text(path).strip().splitlines()) < 2:
        raise NoUsableEventsError("its events file has no rows")
    sheet = read_sheet(path, lambda cell: cell.casefold() in _REQUIRED_COLUMNS, "onset, duration and trial_type")
    column_indices = {name.casefold(): index for index, name in enumerate(sheet.header)}
    if "trial_type" not in column_indices:
        raise NoUsableEventsError("its events file has no trial_type")
    for name in _REQUIRED_COLUMNS:
        if name not in column_indices:
            raise InputError(f"{path} has no '{name}' column.")
    cells = np.array([sheet.get_strings(index) for index in range(len(sheet.header))], object).T
    is_present = ~np.isin(cells, _MISSING_VALUES)
    row_indices = np.flatnonzero(is_present[:, column_indices["trial_type"]] & is_present[:, column_indices["onset"]])

    def parse_column(name: str, default: float) -> Array:
        values = np.full(len(row_indices), default)
        if name in column_indices:
            present_mask = is_present[row_indices, column_indices[name]]
            if present_mask.any():
                values[present_mask] = sheet.parse_column(row_indices[present_mask], column_indices[name])
        return values

    events = pd.DataFrame(
        {
            "onset": parse_column("onset", 0.0),
            "duration": parse_column("duration", 0.0),
            "trial_type": cells[row_indices, column_indices["trial_type"]].tolist(),
            "modulation": parse_column("modulation", 1.0),
        }
    )
    if (events["duration"] < 0).any():
        location = sheet.format_location(row_indices[events["duration"].argmin()])
        raise InputError(f"{location} has a negative duration, {events['duration'].min():g}.")
    # OpenfMRI marks a condition that never occurred with onset and duration 0. If the condition has other
    # zero-duration events, such a row is a real event.
    is_impulse = (events["duration"] == 0) & (events["onset"] != 0)
    condition_has_impulses = is_impulse.groupby(events["trial_type"]).transform("any")
    has_occurred = (events["onset"] != 0) | (events["duration"] != 0) | condition_has_impulses
    return events[has_occurred & (events["modulation"] != 0)]
