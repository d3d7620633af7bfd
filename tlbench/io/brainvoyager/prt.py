"""BrainVoyager's protocols (.prt) as tables of events."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from tlbench.exceptions import InputError
from tlbench.io.brainvoyager.fields import FieldReader

_SECONDS_PER_UNIT = {"msec": 0.001, "seconds": 1.0}
_MAX_WEIGHT_COUNT = 100


def _parse_time_unit(header: Mapping[str, str], path: Path) -> str:
    unit = header.get("resolutionoftime", "volumes").lower()  # Version 1 has no such field, and uses volumes.
    if unit not in ("volumes", *_SECONDS_PER_UNIT):
        raise InputError(f"{path} has the ResolutionOfTime '{unit}', not Volumes, msec or Seconds.")
    if "resolutionoftime" not in header and header.get("fileversion") != "1":
        raise InputError(f"{path} has no line 'ResolutionOfTime: Volumes' or 'ResolutionOfTime: msec'.")
    return unit


def _convert_interval(start: float, end: float, unit: str, repetition_time: float) -> tuple[float, float]:
    """Return the onset and the duration in seconds."""
    if unit == "volumes":  # Volume numbers are one-based, and `end` is inclusive.
        return (start - 1) * repetition_time, (end - start + 1) * repetition_time
    return start * _SECONDS_PER_UNIT[unit], (end - start) * _SECONDS_PER_UNIT[unit]


def read_prt(path: Path, repetition_time: float) -> pd.DataFrame:
    """Return a row per interval: `onset` and `duration` in seconds, `trial_type`, and any `weight`, `weight2`, ..."""
    reader = FieldReader(path)
    header = reader.read_header("NrOfConditions")
    unit = _parse_time_unit(header, path)
    allowed_widths = [2]
    if header.get("parametricweights", "0") != "0":
        allowed_widths = [*range(3, 3 + _MAX_WEIGHT_COUNT), 2]

    events = []
    condition_count = reader.parse_count(header["nrofconditions"], "conditions")
    for condition_number in range(1, condition_count + 1):
        condition = reader.read_line(f"condition {condition_number} of {condition_count}")
        description = f"the intervals of '{condition}'"
        interval_count = reader.parse_count(reader.read_line(description), f"intervals of '{condition}'")
        intervals = reader.read_matrix(interval_count, allowed_widths, description)
        for row, (start, end, *weights) in enumerate(intervals):
            if end < start:
                location = reader.format_location(row - interval_count)
                raise InputError(f"{location}: the interval ends at {end:g}, before it starts at {start:g}.")
            onset, duration = _convert_interval(start, end, unit, repetition_time)
            event = {"onset": onset, "duration": duration, "trial_type": condition}
            for weight_number, weight in enumerate(weights, 1):
                event["weight" if weight_number == 1 else f"weight{weight_number}"] = weight
            events.append(event)
        reader.read_field("Color")
    if reader.has_more_lines():
        raise InputError(
            f"{reader.format_location(0)} follows the last of its {condition_count} conditions. Check NrOfConditions."
        )
    if not events:
        raise InputError(f"{path} has no intervals.")
    return pd.DataFrame(events)
