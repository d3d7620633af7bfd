"""Inspection of code objects, for functions that may have no source file, such as those defined in a notebook."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType
from typing import Any

_PADDING_OPCODES = ("NOP", "EXTENDED_ARG")
_JUMP_OPCODES = frozenset((*dis.hasjrel, *dis.hasjabs))
_CLASS_METADATA_NAMES = ("__doc__", "__firstlineno__")


def normalize_code(code: CodeType) -> tuple[Any, ...]:
    """Return the signature and the instructions of `code`, in a form that ignores docstrings and line numbers.

    A docstring shifts the indices of constants and names and the offsets of jumps. So each operand is replaced by what
    it refers to. The code objects of nested functions and classes are left in the result for the caller to normalise.
    """
    instructions = _list_effective_instructions(code)
    offsets = [instruction.offset for instruction in instructions]
    operations: list[Any] = []
    for instruction in instructions:
        operand: Any = instruction.arg
        if instruction.opcode in dis.hasconst:
            operand = code.co_consts[operand]
        elif instruction.opcode in dis.hasname:
            operand = instruction.argrepr
        elif instruction.opcode in _JUMP_OPCODES:
            operand = bisect_left(offsets, instruction.argval)
        operations += [instruction.opname, operand]
    handlers = tuple(
        tuple(bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target))
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    )
    variadic_flags = code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, variadic_flags, code.co_varnames)
    return signature, tuple(operations), handlers


def _list_effective_instructions(code: CodeType) -> list[dis.Instruction]:
    """Return the instructions without padding, and without a class body's stores of its docstring and line number."""
    instructions: list[dis.Instruction] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME" and instruction.argval in _CLASS_METADATA_NAMES:
            instructions.pop()  # The instruction that loads the value.
        elif instruction.opname not in _PADDING_OPCODES:
            instructions.append(instruction)
    return instructions


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def list_referenced_names(code: CodeType) -> list[str]:
    """Return the global and attribute names that `code` and its nested code objects use."""
    names = dict.fromkeys(name for nested_code in _walk_code(code) for name in nested_code.co_names)
    return [name for name in names if name not in _CLASS_METADATA_NAMES]


def list_imported_modules(code: CodeType) -> list[str]:
    """Return the modules that `code` and its nested code objects import."""
    module_names = [
        instruction.argval
        for nested_code in _walk_code(code)
        for instruction in dis.get_instructions(nested_code)
        if instruction.opname == "IMPORT_NAME"
    ]
    return list(dict.fromkeys(module_names))
