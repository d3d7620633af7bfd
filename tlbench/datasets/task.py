"""Tasks: the source experiments and the target experiment of an evaluation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tlbench.datasets.samples import sort_names
from tlbench.exceptions import InputError, check_known_names, format_list

ALL_PAIRS = "pairs"
EVERY_EXPERIMENT = "*"


class Task(NamedTuple):
    """A target experiment, whose held-out rows are scored, and the source experiments that may help."""

    sources: tuple[str, ...]
    target: str
    is_only_experiment: bool = False

    def __str__(self) -> str:
        if self.is_only_experiment:
            return self.target
        return f"{'&'.join(self.sources) or self.target}->{self.target}"

    @property
    def experiments(self) -> tuple[str, ...]:
        """The sources, followed by the target."""
        return (*self.sources, self.target)


def split_task(text: str) -> list[list[str]]:
    """Return the experiment names on each side of the arrow."""
    return [[name.strip() for name in side.split("&")] for side in re.split("->|→", text)]


def parse_sources_and_target(task: str) -> tuple[list[str], str]:
    """Return the sources and the target of `task`. A task within one experiment has no sources."""
    *sources, target = (name for side in split_task(task) for name in side)
    return [name for name in sources if name != target], target


def parse_task(text: str, experiments: Sequence[str]) -> Task:
    """Parse `SOURCE[&SOURCE...]->TARGET`, `A->A`, or the bare name of a dataset's only experiment."""
    sides = split_task(text)
    names = [name for side in sides for name in side]
    example = f'"{experiments[0]}->{experiments[-1]}"' if len(experiments) > 1 else experiments[0]
    if len(names) == 1 and len(experiments) > 1:
        raise InputError(
            f"Task '{text}' has no target. Put the task in quotes, as in --task {example}: "
            "without them the shell cuts it at & and >."
        )
    if len(sides) > 2 or len(sides[-1]) > 1 or not all(names):
        raise InputError(f"Malformed task '{text}'. Write SOURCE[&SOURCE...]->TARGET, such as {example}.")
    check_known_names("experiment", names, experiments)
    *sources, target = names
    if sources in ([], [target]):
        return Task((), target, is_only_experiment=len(experiments) == 1)
    if target in sources:
        raise InputError(f"Task '{text}' has its target {target} among the sources. Remove it from the left side.")
    if len(set(sources)) < len(sources):
        raise InputError(f"Task '{text}' names a source twice: {format_list(sources)}.")
    return Task(tuple(sort_names(sources)), target)


def expand_task(text: str, experiments: Sequence[str]) -> list[str]:
    """Expand `pairs`, or a task with `*` as one side, to a list of tasks. Any other task expands to itself."""
    if text == ALL_PAIRS and ALL_PAIRS not in experiments:
        return [f"{source}->{target}" for source in experiments for target in experiments]
    sides = split_task(text)
    wildcard = [EVERY_EXPERIMENT]
    if len(sides) != 2 or wildcard not in sides or EVERY_EXPERIMENT in experiments:
        return [text]
    if len(experiments) < 2:
        raise InputError(
            f"Task '{text}' needs several experiments. To make each site one, add --column experiment=site."
        )
    source_side, target_side = sides
    targets = ["&".join(target_side)]
    if target_side == wildcard:
        targets = [name for name in experiments if name not in source_side]
    tasks = []
    for target in targets:
        sources = source_side
        if source_side == wildcard:
            sources = [name for name in experiments if name != target]
        tasks.append(f"{'&'.join(sources)}->{target}")
    return tasks
