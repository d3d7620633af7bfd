"""Selection of the events that a run's GLM models. Times are in seconds from the first volume."""

import pandas as pd

from tlbench.exceptions import InputError

_MIN_ONSET = -24.0  # nilearn ignores earlier events.
_RESPONSE_DELAY = 3.0  # Before this, the haemodynamic response to an event is negligible.


class NoUsableEventsError(InputError):
    """A run has no event to model, as in a rest run. The message is a clause that gives the reason."""


def has_recorded_response(events: pd.DataFrame, last_volume_time: float) -> pd.Series:
    """Return a mask of the events whose response overlaps the scan."""
    offsets = events["onset"] + events["duration"]
    return (offsets >= -_RESPONSE_DELAY) & (events["onset"] <= last_volume_time - _RESPONSE_DELAY)


def clip_events(events: pd.DataFrame, last_volume_time: float) -> tuple[pd.DataFrame, list[str]]:
    """Return the events to model, and the sorted conditions that have a recorded response and so get a map."""
    is_recorded = has_recorded_response(events, last_volume_time)
    if not is_recorded.any():
        raise NoUsableEventsError("none of its events falls within the scan; onsets must be in seconds")
    offsets = events["onset"] + events["duration"]
    is_modelled = (offsets >= _MIN_ONSET) & (events["onset"] < last_volume_time)
    clipped_seconds = (_MIN_ONSET - events["onset"]).clip(lower=0)
    clipped_events = events.assign(
        onset=events["onset"] + clipped_seconds, duration=events["duration"] - clipped_seconds
    )
    return clipped_events[is_modelled], sorted(set(events["trial_type"][is_recorded]))
