"""A digest of an object's state and code, which decides whether a stored result can be reused."""

import copyreg
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

from tlbench.methods.base import Part
from tlbench.methods.bytecode import list_imported_modules, list_referenced_names, normalize_code
from tlbench.methods.source_hashing import DIGEST_LENGTH, hash_packages, is_importable, is_third_party, is_user_module

# Metadata that does not affect behaviour. Python adds some of these to a class lazily, after it has been defined.
_IGNORED_ATTRIBUTES = frozenset(
    {
        "__doc__",
        "__slotnames__",  # Added when an instance is first pickled.
        "__annotations__",
        "__firstlineno__",  # Python 3.13
        "__static_attributes__",  # Python 3.13
        "__annotate__",  # Python 3.14
        "__annotate_func__",  # Python 3.14
        "__annotations_cache__",  # Python 3.14: added when the annotations are first read.
    }
)


class Identity(NamedTuple):
    """The digest of an object, and the source digests that it includes."""

    digest: str
    sources: dict[str, str]
    """The digest of each package whose files must be the same on every worker."""


def compute_identity(root: object) -> Identity:
    """Compute an identity that is equal between processes for equal state and code.

    Libraries contribute their version. The user's code contributes twice: as it is in memory, which is what this
    process runs, and as it is in its files, which is what workers run. Comments and docstrings are ignored.
    """
    module_names = _find_plugin_modules(root) if isinstance(root, Part) else set()
    hasher = hashlib.sha256()
    stack = [root]
    # Maps each id to its visit index. Holding the object prevents the reuse of its id.
    visited: dict[int, tuple[int, object]] = {}
    while stack:
        value = stack.pop()
        if isinstance(value, bytes):
            hasher.update(hashlib.sha256(value).digest())
        elif isinstance(value, str | int | float | complex | None):
            hasher.update(f"{value!r},".encode())
        elif type(value) is tuple:
            stack += [*value, len(value)]
        elif id(value) in visited:
            visit_index, _ = visited[id(value)]
            stack += [visit_index, "back reference"]
        else:
            visited[id(value)] = len(visited), value
            stack.append(_get_state(value))
            module_name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(module_name, str) and module_name not in module_names and is_user_module(module_name):
                module_names.add(module_name)
    sources = hash_packages(filter(is_importable, module_names))
    hasher.update(repr(sources).encode())
    return Identity(hasher.hexdigest()[:DIGEST_LENGTH], sources)


def _find_plugin_modules(part: Part) -> set[str]:
    """Return the modules that define or register `part`.

    Their files are hashed even if they are installed, because a plugin can change without a new version number.
    """
    module_names = {base_class.__module__ for base_class in type(part).__mro__}
    module_names.add(getattr(part, "_offered_by", "tlbench"))
    return set(filter(is_third_party, module_names))


def _get_state(value: Any) -> tuple[Any, ...]:
    """Return the objects that determine the behaviour of `value`."""
    if type(value) is list:
        return tuple(value)
    if type(value) in (dict, MappingProxyType):
        return tuple((key, item) for key, item in value.items() if key not in _IGNORED_ATTRIBUTES)
    if type(value) in (set, frozenset):
        return tuple(sorted(value, key=repr))
    if isinstance(value, CodeType):
        return normalize_code(value)
    if isinstance(value, ModuleType):
        return value.__name__, _get_package_version(value.__name__)
    if isinstance(value, type | FunctionType):
        return _get_definition(value)
    for attribute_name in ("__func__", "fget", "__wrapped__"):  # Methods, properties and decorated functions.
        function = getattr(value, attribute_name, None)
        if function:
            return type(value), function, getattr(value, "__self__", None)
    return _get_pickled_state(value)


def _get_pickled_state(value: Any) -> tuple[Any, ...]:
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        state = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # It cannot be pickled, like a lock or an open file.
        return type(value), getattr(value, "__dict__", None)
    if isinstance(state, str):
        return type(value), state
    return tuple(tuple(item) if isinstance(item, Iterator) else item for item in state)


def _get_package_version(module_name: str) -> str:
    package = sys.modules.get(module_name.partition(".")[0])
    return str(getattr(package, "__version__", ""))


def _get_definition(definition: type | FunctionType) -> tuple[Any, ...]:
    """Return the name and version of a library's class or function, and the content of any other."""
    module_name = definition.__module__ or ""
    is_local = "<" in definition.__qualname__
    if is_importable(module_name) and not is_user_module(module_name) and not is_local:
        return module_name, definition.__qualname__, _get_package_version(module_name)
    if isinstance(definition, type):
        return definition.__bases__, vars(definition)
    closure_values = tuple(cell.cell_contents for cell in definition.__closure__ or ())
    dependencies = tuple(_iter_dependencies(definition, closure_values))
    return definition.__code__, definition.__defaults__, definition.__kwdefaults__, closure_values, dependencies


def _iter_dependencies(function: FunctionType, closure_values: tuple[Any, ...]) -> Iterator[Any]:
    """Yield the globals that `function` references, and the attributes that it references in the user's modules."""
    names = list_referenced_names(function.__code__)
    stack = [*closure_values, *(function.__globals__[name] for name in names if name in function.__globals__)]
    for module_name in filter(is_user_module, list_imported_modules(function.__code__)):
        with suppress(ImportError):
            stack.append(import_module(module_name))
    visited_modules = set()
    while stack:
        value = stack.pop()
        yield value
        if isinstance(value, ModuleType) and value not in visited_modules and is_user_module(value.__name__):
            visited_modules.add(value)
            stack += [vars(value)[name] for name in names if name in vars(value)]
