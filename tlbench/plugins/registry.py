"""Find the methods, steps and loaders that are built in, installed, or named as files."""

import logging
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

from tlbench.datasets.loader import Loader, Source
from tlbench.exceptions import InputError, check_known_names, format_list
from tlbench.methods.builtin import PAPER
from tlbench.methods.source_hashing import hash_source
from tlbench.plugins import hookspecs

if TYPE_CHECKING:
    from tlbench.methods.base import Method, Step
    from tlbench.methods.pipeline import Pipeline

log = logging.getLogger(__name__)

_BUILT_IN_PLUGINS = ("tlbench.methods.builtin", "tlbench.datasets.builtin.loaders")


class Registry:
    """Every available method, step and loader. A broken plugin is reported and otherwise ignored."""

    def __init__(self, plugin_files: Iterable[Source] = ()) -> None:
        self._manager = pluggy.PluginManager(hookspecs.PROJECT)
        self._manager.add_hookspecs(hookspecs)
        for module_name in _BUILT_IN_PLUGINS:
            self._manager.register(import_module(module_name), module_name)
        for entry_point in sorted(entry_points(group=hookspecs.PROJECT), key=lambda entry_point: entry_point.name):
            self._register_plugin(f"{entry_point.name} ({entry_point.value})", entry_point.load)
        for path in dict.fromkeys(Path(file).resolve() for file in plugin_files):
            if not path.is_file():
                raise InputError(f"Plugin file not found: {path}")
            self._register_plugin(str(path), partial(_import_file, path))

    def _register_plugin(self, name: str, load: Callable[[], object]) -> None:
        try:
            plugin = load()
            self._manager.register(plugin, name)
        except (Exception, SystemExit) as error:
            log.warning("Plugin %s failed to load and is skipped: %s: %s", name, type(error).__name__, error)
            return
        if not self._manager.get_hookcallers(plugin):
            log.warning("Plugin %s has no @tlbench.hookimpl function tlbench_methods, _steps or _loaders.", name)

    def _collect_items(self, hook: pluggy.HookCaller, item_type: type) -> dict[str, Any]:
        """Call each plugin by itself, so that its failure affects no other. The first to use a name keeps it."""
        items: dict[str, Any] = {}
        for implementation in hook.get_hookimpls():
            plugin = implementation.plugin_name
            try:
                offered = list(implementation.function() or ())  # type: ignore[call-overload]
            except Exception as error:
                log.warning("Plugin %s failed and is skipped: %s: %s", plugin, type(error).__name__, error)
                continue
            for item in offered:
                name = getattr(item, "name", "")
                if not isinstance(item, item_type) or not name:
                    log.warning("Plugin %s offers %r, not a named %s instance.", plugin, item, item_type.__name__)
                elif name in items or name == PAPER:
                    log.warning("Plugin %s offers '%s', a name already in use; that one is skipped.", plugin, name)
                else:
                    items[name] = item
                    vars(item)["_offered_by"] = implementation.function.__module__  # Part of the item's identity.
        return items

    @cached_property
    def methods(self) -> dict[str, "Method"]:
        from tlbench.methods.base import Method

        return self._collect_items(self._manager.hook.tlbench_methods, Method)

    @cached_property
    def steps(self) -> dict[str, "Step"]:
        from tlbench.methods.base import Step

        return self._collect_items(self._manager.hook.tlbench_steps, Step)

    @cached_property
    def loaders(self) -> dict[str, Loader]:
        return self._collect_items(self._manager.hook.tlbench_loaders, Loader)

    def build_pipeline(self, *parts: "str | Step | Method | Pipeline") -> "Pipeline":
        """Join steps and a last method, each given by name or as an object."""
        from tlbench.methods.base import Method, Step
        from tlbench.methods.pipeline import Pipeline

        flat_parts: list[Any] = []
        for part in parts:
            if isinstance(part, Pipeline):
                flat_parts += [*part.named_steps, part.method]
            elif isinstance(part, str) and part not in self.methods:
                flat_parts += [name.strip() for name in part.split("+")]
            else:
                flat_parts.append(part)
        *steps, method = flat_parts
        if method in self.steps and method not in self.methods:
            raise InputError(f"{method} is a step, and a pipeline ends in a method, as in {method}+svm.")
        check_known_names("step", (step for step in steps if not isinstance(step, Step)), self.steps)
        check_known_names("method", [] if isinstance(method, Method) else [method], self.methods)
        steps = [self.steps[step] if isinstance(step, str) else step for step in steps]
        if len({step.name for step in steps}) < len(steps):
            raise InputError(f"A pipeline cannot hold a step twice: {format_list(step.name for step in steps)}.")
        return Pipeline(steps, self.methods[method] if isinstance(method, str) else method)


def _import_file(path: Path) -> ModuleType:
    """Execute a plugin file as a module whose classes are sent to the workers by value."""
    import cloudpickle

    source = path.read_bytes()
    module = ModuleType(f"tlbench_plugin_{hash_source(source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), module.__dict__)
    cloudpickle.register_pickle_by_value(module)
    return module


def pipeline(*parts: "str | Step | Method", plugins: Iterable[Source] = ()) -> "Pipeline":
    """Join steps and a last method, for `sweep` or `fit`.

    Parameters
    ----------
    *parts : str, Step or Method
    plugins : list of paths
        Python files with further methods or steps.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> tlbench.pipeline("center", "svm").name
    'center+svm'
    """
    return Registry(plugins).build_pipeline(*parts)
