"""Read runs of format version 1, which stored their options as one command line and not as a config."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from tlbench.config import ExperimentConfig
from tlbench.evaluation.result import EvaluationMetadata, SourceMasking, describe_selection
from tlbench.tracking.database import FORMAT_VERSION_TAG

_OPTIONS_TAG = "tlbench.options"


def parse_version_1_options(tags: Mapping[str, str]) -> dict[str, list[str]] | None:
    """Return the options of a version 1 run by their Python names, or None for a later run."""
    if tags[FORMAT_VERSION_TAG] != "1":
        return None
    names = {option_field.flag: option_field.name for option_field in ExperimentConfig.list_options()}
    arguments = shlex.split(tags.get(_OPTIONS_TAG, ""))
    options: dict[str, list[str]] = {}
    for flag, value in zip(arguments[::2], arguments[1::2]):
        options.setdefault(names[flag], []).append(value)
    return options


def migrate_version_1_metadata(metadata: EvaluationMetadata, options: Mapping[str, list[str]]) -> EvaluationMetadata:
    """Fill in the fields that version 1 stored only within its options and its sentences."""
    source_masking: SourceMasking = "none"
    if metadata.protocol.masks_source_subjects or "without the held-out subjects" in metadata.trained_on:
        source_masking = "all"
    elif any("source labels hidden" in note for note in metadata.notes):
        source_masking = "uneven"
    return replace(metadata, data_selection=describe_selection(options), source_masking=source_masking)
