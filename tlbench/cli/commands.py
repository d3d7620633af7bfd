"""Turn a function of a config into a Typer command, with an option for each field of the config's class."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING
from functools import wraps
from typing import Annotated, Any, TypeAlias

import typer

from tlbench.utils.options import OptionField, OptionSet

Command: TypeAlias = Callable[..., None]

Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def list_cli_options(config_class: type[OptionSet]) -> list[OptionField]:
    """List the options that the command line offers: the ungrouped ones first, then each group."""
    hidden = config_class.python_only
    option_fields = [
        field
        for field in config_class.list_options()
        if not field.option.is_python_only and field.name not in hidden and field.option.group not in hidden
    ]
    groups = list(dict.fromkeys(["", *(field.option.group for field in option_fields)]))
    return sorted(option_fields, key=lambda field: (groups.index(field.option.group), field.default is not MISSING))


def _build_parameter(field: OptionField) -> inspect.Parameter:
    """Declare a Typer option. Values stay text, which the config's class converts and validates."""
    option = field.option
    value_type: Any = str | None
    default: Any = option.cli_default or None
    if field.default is MISSING:
        default = inspect.Parameter.empty
    elif isinstance(field.default, bool):
        value_type = bool
        default = field.default
    elif field.default not in (None, (), {}) and not option.is_repeatable:
        default = str(field.default)
    if option.is_repeatable:
        value_type = list[str] | None
    declaration = typer.Option(
        field.flag,
        metavar=option.metavar or None,
        help=f"{option.help} Repeatable." if option.is_repeatable else option.help,
        show_default=option.default_text or True,
    )
    annotation = Annotated[value_type, declaration]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def build_command(function: Command) -> Command:
    """Replace the function's parameter `config`, if it has one, with the options of that parameter's class."""
    parameters = dict(inspect.signature(function).parameters)
    if "config" not in parameters:
        return function
    config_class = parameters.pop("config").annotation
    option_fields = list_cli_options(config_class)

    @wraps(function)
    def run_command(**arguments: Any) -> None:
        options = {field.name: arguments.pop(field.name) or None for field in option_fields}
        function(config=config_class.from_options(**options), **arguments)

    extra_parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters.values()]
    signature = inspect.Signature([*map(_build_parameter, option_fields), *extra_parameters])
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    run_command.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return run_command
