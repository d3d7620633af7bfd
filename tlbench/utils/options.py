"""Declare options as dataclass fields, and validate them with pydantic.

A field is a Python keyword, a command-line option and an entry of the reference pages. Its annotation holds its type
and an `Option`, which describes it to users.
"""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from tlbench.exceptions import InputError, check_known_names


@dataclass(frozen=True)
class Option:
    """How a field appears on the command line and in the manual.

    Attributes
    ----------
    metavar : str
        The placeholder of its value. Empty for a switch.
    help : str
    group : str
        The section of the reference pages, for an option that several commands share.
    flag : str
        By default the field's name, with hyphens.
    is_repeatable : bool
    default_text : str
        Shown in place of the default value.
    cli_default : str
        The default on the command line, if it differs from Python's.
    is_python_only : bool
    """

    metavar: str
    help: str
    group: str = ""
    flag: str = ""
    is_repeatable: bool = False
    default_text: str = ""
    cli_default: str = ""
    is_python_only: bool = False


class OptionField(NamedTuple):
    """A field of a config class. `default` is `dataclasses.MISSING` if it is required."""

    name: str
    option: Option
    default: Any

    @property
    def flag(self) -> str:
        return self.option.flag or f"--{self.name.replace('_', '-')}"


def to_tuple(value: Any) -> tuple[Any, ...]:
    """Convert None, one value or a collection to a tuple."""
    if value is None:
        return ()
    is_collection = hasattr(value, "__iter__") and not isinstance(value, str)
    return tuple(value) if is_collection else (value,)


def to_strings(value: Any) -> tuple[str, ...]:
    return tuple(map(str, to_tuple(value)))


AsTuple = BeforeValidator(to_tuple)
Strings: TypeAlias = Annotated[Sequence[str], BeforeValidator(to_strings)]


@dataclass(frozen=True)
class OptionSet:
    """The base of all option classes."""

    python_only: ClassVar[tuple[str, ...]] = ()
    """Fields and groups that this command's CLI does not offer."""
    unsupported: ClassVar[tuple[str, ...]] = ()
    """Inherited fields that this command refuses."""

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Validate and convert keyword options. None stands for an option's default.

        Raises
        ------
        InputError
            If an option is unknown or its value is invalid.
        """
        options = {name: value for name, value in options.items() if value is not None}
        check_known_names("option", options, [field.name for field in cls.list_options()])
        try:
            return _build_adapter(cls).validate_python(options)  # type: ignore[arg-type]
        except ValidationError as error:
            raise _convert_validation_error(error) from None

    @classmethod
    def list_options(cls) -> list[OptionField]:
        """List the supported fields that have an `Option`."""
        option_fields = []
        for data_field in fields(cls):
            annotations = getattr(data_field.type, "__metadata__", ())
            option = next((item for item in annotations if isinstance(item, Option)), None)
            if option and data_field.name not in cls.unsupported:
                default = data_field.default if data_field.default_factory is MISSING else data_field.default_factory()
                option_fields.append(OptionField(data_field.name, option, default))
        return option_fields

    def select_options(self, base_class: "type[OptionSet]") -> dict[str, Any]:
        """Return the values of the fields that `base_class` declares."""
        return {data_field.name: getattr(self, data_field.name) for data_field in fields(base_class)}

    def get_changed_options(self) -> dict[str, Any]:
        """Return the options whose values differ from their defaults."""
        return {name: getattr(self, name) for name, _, default in self.list_options() if getattr(self, name) != default}


@cache
def _build_adapter(config_class: type) -> TypeAdapter[Any]:
    return TypeAdapter(config_class)


def _convert_validation_error(error: ValidationError) -> InputError:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
        return cause
    name = str(first["loc"][0])
    if first["type"] == "missing":
        return InputError(f"The option {name} is required.")
    # A union reports one error for each alternative.
    messages = [item["msg"] for item in error.errors() if item["loc"][0] == name]
    requirements = [message.removeprefix("Input should be ").partition(", ")[0] for message in messages]
    return InputError(f"{name.replace('_', '-')} must be {' or '.join(requirements)}, not {first['input']!r}.")
