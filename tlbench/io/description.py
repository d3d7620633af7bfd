"""The schema and parser of TOML dataset descriptions."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    create_model,
    model_validator,
)

from tlbench.datasets.samples import ROLES
from tlbench.exceptions import InputError, check_known_names
from tlbench.io.text import read_text

FORMAT_VERSION = 1

# pydantic's error type → the expected value in TOML's terms.
_EXPECTED_BY_ERROR_TYPE = {
    "string_type": "a quoted string",
    "int_type": "an integer",
    "float_type": "a number",
    "bool_type": "true or false",
    "dict_type": "a table of name = value",
    "model_type": "a table of name = value",
}


def _normalize_keys(table: Any, *, to_snake_case: bool) -> Any:
    """Strip whitespace from a table's keys. A value of any other type is left for pydantic to reject."""
    if not isinstance(table, dict):
        return table
    normalized = {}
    for raw_key, value in table.items():
        key = raw_key.strip()
        if to_snake_case:
            key = key.lower().replace("-", "_")
        if key in normalized:
            raise InputError(f"'{key}' is set twice.")
        normalized[key] = value
    return normalized


def _strip_keys(table: Any) -> Any:
    return _normalize_keys(table, to_snake_case=False)


def _coerce_integer_to_string(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _coerce_to_list(value: Any) -> Any:
    return value if type(value) is list else [value]


Item = TypeVar("Item")
Text: TypeAlias = Annotated[str, BeforeValidator(_coerce_integer_to_string)]
ScalarOrList: TypeAlias = Annotated[list[Item], BeforeValidator(_coerce_to_list)]
NameMapping: TypeAlias = Annotated[dict[str, Item], BeforeValidator(_strip_keys)]


class _Section(BaseModel, strict=True, str_strip_whitespace=True):
    """A TOML table with a fixed set of case-insensitive keys."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, raw_table: Any) -> Any:
        table = _normalize_keys(raw_table, to_snake_case=True)
        if isinstance(table, dict):
            check_known_names("key", table, cls.model_fields)
        return table


_COLUMN_FIELDS: dict[str, Any] = dict.fromkeys(ROLES, (Text, ""))
_ColumnsSection = create_model("_ColumnsSection", __base__=_Section, **_COLUMN_FIELDS)


class _GlmSection(_Section):
    hrf_model: Text = ""
    smoothing_fwhm: float | None = None
    high_pass: float | None = None
    repetition_time: float | None = None
    single_trials: bool = False


class _BrainVoyagerSection(_GlmSection):
    baseline: ScalarOrList[Text] = []
    vmr_voxel_size: PositiveFloat | None = None
    vmr_framing_cube: PositiveInt | None = None


class _BidsSection(_GlmSection):
    task: Text = ""
    derivatives: Text = ""
    space: Text = ""
    rec: Text = ""
    echo: Text = ""
    confounds: ScalarOrList[Text] = []
    exclude_subjects: ScalarOrList[Text] = []


class _SourceSection(_Section):
    """The keys that are valid both at the top level and for one experiment."""

    source: ScalarOrList[Text] = []
    labels: Text = ""
    features: ScalarOrList[Text] = []
    columns: _ColumnsSection | None = None  # type: ignore[valid-type]
    conditions: NameMapping[Text] = {}
    bids: _BidsSection | None = None
    brainvoyager: _BrainVoyagerSection | None = None


class _ExperimentSection(_SourceSection):
    study: Text = ""
    description: Text = ""


class _RootSection(_SourceSection):
    format_version: int | None = None
    name: Text = ""
    description: Text = ""
    credit: Text = ""
    mask: Text = ""
    mask_labels: ScalarOrList[int] = []
    missing: ScalarOrList[Text] = []
    keep: ScalarOrList[Text] = []
    tasks: ScalarOrList[Text] = []
    simulated: bool = False
    covariates: NameMapping[Text] = {}
    experiments: NameMapping[_ExperimentSection] = {}


def _format_validation_error(error: ValidationError, path: Path) -> str:
    """Describe the first problem, with the keys that lead to it."""
    details = error.errors()[0]
    keys = [key for key in details["loc"] if isinstance(key, str)]
    location = ", ".join([str(path), *keys])
    if details["type"] in _EXPECTED_BY_ERROR_TYPE:
        return f"{location} must be {_EXPECTED_BY_ERROR_TYPE[details['type']]}, not {details['input']!r}."
    if details["type"] == "value_error":  # Raised by a validator of this module.
        return f"{location}: {details['ctx']['error']}"
    return f"{location}: {details['msg']}"


def read_description(path: Path) -> dict[str, Any]:
    """Return the keys that the file sets, with normalised spelling and types. No defaults are added."""
    text = "\n".join(read_text(path).replace("\xa0", " ").splitlines())
    try:
        content = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Strings need straight quotes, and paths need / for \\."
        ) from error
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version}, which is for a newer tlbench. Upgrade to read it.")
    try:
        return _RootSection.model_validate(content).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(_format_validation_error(error, path)) from None
