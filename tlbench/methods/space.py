"""A pipeline's search space, with the user's `--set` overrides applied."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tlbench.exceptions import InputError
from tlbench.methods.grids import Parameters, Range, Stage, format_value, iter_candidates, to_grid
from tlbench.methods.overrides import parse_override
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.rows import Rows
from tlbench.utils.arrays import Array


@dataclass(frozen=True)
class SearchSpace:
    """The stages of a search, and the parameters from which it starts."""

    stages: tuple[Stage, ...]
    initial_parameters: Parameters
    """The initial value of every parameter, searched or not."""
    overrides: Stage
    """The grids that the user set."""

    @property
    def grids(self) -> dict[str, Any]:
        """Each searched parameter's range, or its values from all stages in declared order."""
        grids: dict[str, Any] = {}
        for stage in self.stages:
            for name, grid in stage.items():
                if isinstance(grid, Range):
                    grids[name] = grid
                else:
                    earlier_values = tuple(grids.get(name, ()))
                    grids[name] = (*earlier_values, *(value for value in grid if value not in earlier_values))
        return grids

    def restrict_to_rows(self, pipeline: Pipeline, rows: Rows, y: Array) -> "SearchSpace":
        """Return the space with each declared grid restricted by its part's `usable`, on that part's input rows."""
        stages = [dict(stage) for stage in self.stages]
        for part, input_rows in pipeline.iter_part_inputs(rows, y, self.initial_parameters):
            for stage in stages:
                # The method also restricts the grids of its classifier.
                names = list(stage) if part is pipeline.method else pipeline.list_parameter_names(part, stage)
                for name in names:
                    if name not in self.overrides and not isinstance(stage[name], Range):
                        local_name = name.removeprefix(pipeline.get_prefix(part))
                        stage[name] = tuple(part.usable(input_rows, local_name, stage[name]))
        return replace(self, stages=tuple(stages))

    def find_fixed_parameters(self, pipeline: Pipeline) -> Parameters | None:
        """Return the active parameters if all candidates agree on them, or None if a search is needed."""
        parameters = (
            next(iter_candidates(self.stages[0], self.initial_parameters)) if self.stages else self.initial_parameters
        )
        active_parameters = pipeline.drop_inactive_parameters(parameters)
        for stage in self.stages:
            if any(
                pipeline.drop_inactive_parameters(candidate) != active_parameters
                for candidate in iter_candidates(stage, parameters)
            ):
                return None
        return active_parameters

    def restore_parameters(self, stored_parameters: Parameters) -> Parameters:
        """Complete `stored_parameters` with initial values, and replace each stored `repr` by the grid's object."""
        parameters = {**self.initial_parameters, **stored_parameters}
        grids = self.grids
        for name in stored_parameters.keys() & self.initial_parameters.keys():
            for value in (self.initial_parameters[name], *grids.get(name, ())):
                if repr(value) == stored_parameters[name]:
                    parameters[name] = value
                    break
        return parameters

    def describe_overrides(self) -> str:
        """Format the user's overrides, as in `C=1 lam=10,1`."""
        assignments = []
        for name, grid in self.overrides.items():
            text = str(grid) if isinstance(grid, Range) else ",".join(map(format_value, grid))
            assignments.append(f"{name}={text}")
        return " ".join(assignments)


def count_candidates(stage: Stage) -> int:
    """Return the number of combinations of the values in `stage`."""
    return math.prod(len(tuple(grid)) for grid in stage.values())


def build_search_space(pipeline: Pipeline, overrides: Mapping[str, Any] = {}) -> SearchSpace:
    """Build the pipeline's declared space, with those `overrides` that name one of its parameters.

    One value fixes a parameter. Several values, or a range, replace its grid, and the first becomes its initial value.
    """
    stages = [{name: to_grid(grid) for name, grid in stage.items()} for stage in pipeline.stages]
    initial_parameters = {}
    for stage in reversed(stages):
        for name, grid in stage.items():
            if not grid:
                raise InputError(f"Method '{pipeline.name}' declares an empty grid for {name}.")
            initial_parameters[name] = next(iter(grid))
    initial_parameters.update(pipeline.defaults)

    override_grids = {}
    for name in sorted(overrides.keys() & initial_parameters.keys()):
        rule = pipeline.allowed.get(name)
        grid = parse_override(pipeline.name, name, overrides[name], initial_parameters[name], rule)
        override_grids[name] = grid
        initial_parameters[name] = next(iter(grid))
        declaring_stages = [stage for stage in stages if name in stage]
        for stage in declaring_stages:
            stage[name] = grid
        if not declaring_stages and len(tuple(grid)) > 1:
            stages.append({name: grid})
    return SearchSpace(tuple(stages), initial_parameters, override_grids)
