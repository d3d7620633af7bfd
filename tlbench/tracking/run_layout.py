"""The stored keys of an evaluation's MLflow run. They are spelled out, so that renaming a field breaks no file."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from textwrap import shorten
from typing import Any, NamedTuple

from tlbench.evaluation.result import EvaluationMetadata
from tlbench.model_selection.protocols import Protocol

TAG_PREFIX = "tlbench."
CHECKSUM_TAG_PREFIX = "tlbench.sha256."  # followed by a table's name
USED_AT_TAG = "tlbench.used_at"
ERROR_TAG = "tlbench.error"
MODAL_PARAMETERS_TAG = "tlbench.usual"
FIGURES_TAG = "tlbench.figures"  # "pending" or "drawn"
VERSION_TAG_PREFIX = "version."
CONFIG_ARTIFACT = "config.json"
MAX_TAG_LENGTH = 4000  # half of MLflow's limit
MAX_NAME_LENGTH = 250


class _Key(NamedTuple):
    """The stored name of a field, and the conversions between its value and text."""

    name: str
    parse: Callable[[str], Any] = str
    format: Callable[[Any], str] = str


def _format_text(text: str) -> str:
    return text[:MAX_TAG_LENGTH]


def _format_descriptions(descriptions: Mapping[str, str]) -> str:
    """Format one JSON line for each experiment, dropping whole lines that exceed the limit."""
    width = max(MAX_TAG_LENGTH // max(len(descriptions), 1), 10)
    lines = [json.dumps([name, shorten(text, width)], ensure_ascii=False) for name, text in descriptions.items()]
    return "".join(f"{line}\n" for line in lines)[: 2 * MAX_TAG_LENGTH].rpartition("\n")[0]


def _parse_descriptions(text: str) -> dict[str, str]:
    return dict(json.loads(line) for line in text.split("\n"))


def _format_tasks(tasks: Sequence[str]) -> str:
    """Format as many whole tasks as fit in a tag."""
    tasks = list(tasks[:100])
    while len(json.dumps(tasks)) > 2 * MAX_TAG_LENGTH:
        tasks.pop()
    return json.dumps(tasks)


def _make_boolean_key(name: str) -> _Key:
    return _Key(name, json.loads, json.dumps)


_PARAM_KEYS = {
    "method": _Key("method"),
    "task": _Key("task"),
    "dataset": _Key("dataset"),
    "simulated": _make_boolean_key("simulated"),
    "data_fingerprint": _Key("data_fingerprint"),
    "protocol": _Key("protocol", Protocol),
    "group_by": _Key("group_by"),
    "repeats": _Key("repeats", int),
    "folds": _Key("folds", lambda text: int(text) if text.isdecimal() else text),
    "inner_splits": _Key("inner_splits", int),
    "seed": _Key("seed", int),
    "search": _Key("search"),
    "trials": _Key("trials", int),
    "preprocess": _Key("preprocess"),
    "zscore_by": _Key("zscore_by"),
    "permutations": _Key("permutations", int),
    "target_groups": _Key("target_groups", int),
    "folds_of": _Key("folds_of"),
    "positive": _Key("positive"),
    "overrides": _Key("set"),
    "reference": _Key("reference"),
    "reference_fingerprint": _Key("reference_fingerprint"),
}
_DESCRIPTION_KEYS = {
    "data_description": _Key("data_description", format=lambda text: shorten(text, MAX_TAG_LENGTH)),
    "data_credit": _Key("data_credit", format=lambda text: shorten(text, MAX_TAG_LENGTH)),
    "experiment_descriptions": _Key("experiment_descriptions", _parse_descriptions, _format_descriptions),
}
_TAG_KEYS = {
    "kind": _Key("kind"),
    "identity": _Key("identity"),
    "code_digest": _Key("code"),
    "core_digest": _Key("core"),
    "fold_digest": _Key("units"),
    "protocol_reason": _Key("protocol_reason"),
    "trained_on": _Key("trained_on"),
    "shuffle_description": _Key("shuffled"),
    "notes": _Key("notes", str.splitlines, lambda notes: _format_text("\n".join(notes))),
    "uses_sources": _make_boolean_key("uses_sources"),
    "source_masking": _Key("source_masking"),
    "standard_tasks": _Key("standard_tasks", json.loads, _format_tasks),
    "method_summary": _Key("summary"),
    "method_citation": _Key("reference"),
    "data_selection": _Key("data_selection", format=_format_text),
    **_DESCRIPTION_KEYS,
}


def encode_params(metadata: EvaluationMetadata) -> dict[str, str]:
    """Return the run's MLflow parameters. Settings that do not apply are omitted."""
    values = {key: getattr(metadata, field) for field, key in _PARAM_KEYS.items()}
    params = {key.name: key.format(value) for key, value in values.items() if value not in (None, "")}
    return params | dict(metadata.details)


def encode_tags(metadata: EvaluationMetadata) -> dict[str, str]:
    """Return the run's tags, without their prefix."""
    return {key.name: key.format(getattr(metadata, field)) for field, key in _TAG_KEYS.items()}


def encode_descriptions(metadata: EvaluationMetadata) -> dict[str, str]:
    """Return the tags that describe the data in words, which may change while the run's identity stays."""
    return {TAG_PREFIX + key.name: key.format(getattr(metadata, field)) for field, key in _DESCRIPTION_KEYS.items()}


def decode_metadata(params: Mapping[str, str], tags: Mapping[str, str]) -> EvaluationMetadata:
    """Read the metadata from a run's parameters and prefixed tags."""
    values = {field: key.parse(params[key.name]) for field, key in _PARAM_KEYS.items() if key.name in params}
    for field, key in _TAG_KEYS.items():
        if text := tags.get(TAG_PREFIX + key.name):
            values[field] = key.parse(text)
    standard_names = {key.name for key in _PARAM_KEYS.values()}
    details = {name: text for name, text in params.items() if name not in standard_names}
    return EvaluationMetadata(**values, details=details)


def compute_checksum(content: bytes) -> str:
    """Return the checksum that is stored for a table."""
    return hashlib.sha256(content).hexdigest()
