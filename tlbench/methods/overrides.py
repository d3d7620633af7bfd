"""Parsing and validation of the values that `--set` gives a parameter."""

import math
import re
from typing import Any

import numpy as np

from tlbench import rules
from tlbench.exceptions import InputError
from tlbench.methods.grids import Grid, Range, to_grid

_KEYWORDS = {"true": True, "false": False, "none": None}
_RANGE_PATTERN = re.compile(r"(?P<low>[\d.eE+-]*\d)\s*\.\.\s*(?P<high>[\d.eE+-]+)(?::(?P<spacing>log|[\d.eE+-]+))?")


def parse_override(pipeline_name: str, name: str, override: Any, default: Any, rule: rules.Rule | None) -> Grid:
    """Return the validated grid that replaces a parameter's declared one.

    Parameters
    ----------
    pipeline_name, name : str
        The pipeline and its parameter, for error messages.
    override : object
        A value, a sequence, an Optuna distribution, or text such as "1,10" or "0.01..100:log".
    default : object
        The parameter's default, whose type the values take.
    rule : Rule or None
        The declared constraint. Without one, a number or a boolean must keep its type.
    """
    grid = _parse_grid(override, default)
    if not grid:
        raise InputError(f"No value is given for {name}.")
    if isinstance(grid, Range):
        lower_bound = 0 if grid.log else -math.inf
        if not lower_bound < grid.low < grid.high < math.inf:
            raise InputError(f"The range {grid} of {name} must be increasing, finite and, with :log, above 0.")
    if rule is None and isinstance(default, int | float):
        rule = rules.SWITCH if isinstance(default, bool) else rules.NUMBER
    if rule is not None:
        for value in grid:
            rule.check(f"{pipeline_name}'s {name}", value)
    if isinstance(grid, Range):
        return grid
    if isinstance(default, float):
        grid = tuple(float(value) if rules.is_number(value) else value for value in grid)
    return tuple(dict.fromkeys(grid))


def _parse_grid(override: Any, default: Any) -> Grid:
    if not isinstance(override, str):
        is_distribution = hasattr(override, "to_internal_repr")
        is_sequence = isinstance(override, list | tuple | range | np.ndarray)
        return to_grid(override if is_distribution or is_sequence else [override])
    match = _RANGE_PATTERN.fullmatch(override.strip())
    if match:
        return _parse_range(match, default)
    return tuple(_parse_value(text.strip()) for text in override.split(","))


def _parse_range(match: re.Match[str], default: Any) -> Range:
    low = _parse_value(match["low"])
    high = _parse_value(match["high"])
    is_log_scaled = match["spacing"] == "log"
    step = _parse_value(match["spacing"]) if match["spacing"] and not is_log_scaled else None
    is_valid_step = step is None or rules.POSITIVE.accepts(step)
    if not (rules.is_number(low) and rules.is_number(high) and is_valid_step):
        raise InputError(f"Cannot read the range '{match.string}'. Write LOW..HIGH, LOW..HIGH:log or LOW..HIGH:STEP.")
    if isinstance(default, int) and match["low"].lstrip("-").isdecimal():
        return Range(low, high, is_log_scaled, step)
    return Range(float(low), float(high), is_log_scaled, step)


def _parse_value(text: str) -> Any:
    try:
        number = float(text)
    except ValueError:
        return _KEYWORDS.get(text.lower(), text)
    return int(number) if number.is_integer() else number
