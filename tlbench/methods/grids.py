"""Parameter grids and continuous ranges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np

Parameters: TypeAlias = dict[str, Any]
Stage: TypeAlias = Mapping[str, Any]  # parameter name → grid or Optuna distribution

_RANGE_GRID_SIZE = 9


def make_log_grid(first_exponent: int, last_exponent: int) -> tuple[float, ...]:
    """Return the powers of ten from `first_exponent` to `last_exponent` inclusive, ascending or descending."""
    step = 1 if last_exponent >= first_exponent else -1
    return tuple(float(f"1e{exponent}") for exponent in range(first_exponent, last_exponent + step, step))


C_GRID = make_log_grid(-3, 4)
GAMMA_GRID = make_log_grid(-6, 2)


@dataclass(frozen=True)
class Range:
    """A numeric interval, with the fields of Optuna's numeric distributions.

    Iteration yields evenly spaced values, which are those that a grid search tries.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def __iter__(self) -> Iterator[float]:
        make_values = np.geomspace if self.log else np.linspace
        values = make_values(self.low, self.high, _RANGE_GRID_SIZE)
        if self.step or self.is_integer:
            step = self.step or 1
            values = self.low + step * np.floor((values - self.low) / step + 1e-9)
        rounded_values = [round(value) if self.is_integer else float(f"{value:.12g}") for value in values]
        return iter(dict.fromkeys(rounded_values))

    def __str__(self) -> str:
        bounds = f"{self.low}..{self.high}"
        if self.log:
            return f"{bounds}:log"
        return f"{bounds}:{self.step}" if self.step else bounds


Grid: TypeAlias = tuple[Any, ...] | Range


def to_grid(values: Any) -> Grid:
    """Convert a sequence or an Optuna distribution to a grid, without importing Optuna."""
    if hasattr(values, "high"):
        return Range(values.low, values.high, values.log, values.step)
    values = getattr(values, "choices", values)
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


def iter_candidates(stage: Stage, base_parameters: Parameters) -> Iterator[Parameters]:
    """Yield `base_parameters` updated with each combination of the values in `stage`."""
    for values in product(*stage.values()):
        yield {**base_parameters, **dict(zip(stage, values))}


def group_candidates(candidates: Sequence[Parameters], names: Sequence[str]) -> list[tuple[Parameters, list[int]]]:
    """Group `candidates` by the parameters in `names`. Return each group's shared parameters and its indices."""
    groups: dict[str, tuple[Parameters, list[int]]] = {}
    for index, candidate in enumerate(candidates):
        shared_parameters = {name: candidate[name] for name in names if name in candidate}
        _, indices = groups.setdefault(repr(shared_parameters), (shared_parameters, []))
        indices.append(index)
    return list(groups.values())


def clip_grid(grid: Sequence[int], maximum: int) -> list[int]:
    """Clip the values of `grid` at `maximum`, and drop duplicates."""
    return list(dict.fromkeys(min(value, maximum) for value in grid))


def to_primitive(value: object) -> Any:
    """Return a primitive unchanged, and the `repr` of any other object, which a plugin's grid may hold."""
    return value if isinstance(value, str | int | float | None) else repr(value)


def format_value(value: object) -> str:
    """Format a parameter's value as `--set` reads it and as tables store it."""
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)
