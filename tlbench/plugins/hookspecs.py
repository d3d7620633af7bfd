"""The hooks through which methods, steps and dataset loaders, built-in or not, join tlbench."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from tlbench.datasets.loader import Loader
    from tlbench.methods.base import Method, Step

PROJECT = "tlbench"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def tlbench_methods() -> "Iterable[Method] | None":
    """Return the methods that this plugin offers."""


@hookspec
def tlbench_loaders() -> "Iterable[Loader] | None":
    """Return the dataset loaders that this plugin offers."""


@hookspec
def tlbench_steps() -> "Iterable[Step] | None":
    """Return the pipeline steps that this plugin offers."""
