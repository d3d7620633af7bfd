"""The model file: an .npz archive with one JSON document and plain arrays. Nothing is pickled.

This module spells out every stored key, so that renaming an attribute cannot change the format.

=======  ==========================================================================================
Version  Change
=======  ==========================================================================================
1        Stores "scaling/*", and training rows that are already z-scored.
2        Stores "moments/*", raw training rows, "nuisance" and the fingerprint of the training file.
3        Adds "sign" and "noise".
4        Adds "profile/*" and "subject_means/*".
=======  ==========================================================================================
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tlbench import __version__
from tlbench.datasets.samples import compute_group_names, find_site_column
from tlbench.datasets.space import deserialize_space, serialize_space
from tlbench.exceptions import InputError
from tlbench.io.npz import deserialize_dataset, read_arrays, serialize_dataset, write_arrays
from tlbench.methods.fitted import Weights
from tlbench.methods.moments import Moments
from tlbench.model_selection.layout import Nuisance
from tlbench.models.feature_profile import FeatureProfile
from tlbench.utils.arrays import Array

FORMAT_VERSION = 4

# Key in the JSON document → attribute of `Model`.
_METADATA_FIELDS = {
    "method": "method",
    "parameters": "parameters",
    "classes": "classes",
    "sources": "sources",
    "target_row": "target_row",
    "columns": "columns",
    "trained_on": "trained_on",
    "dataset": "dataset",
    "simulated": "simulated",
    "n_features": "n_features",
    "feature_names": "feature_names",
    "divisor": "divisor",
    "training_fingerprint": "training_fingerprint",
    "sign": "sign",
}


def write_model_fields(path: Path, fields: Mapping[str, Any]) -> None:
    """Write the attributes of a `Model` to `path`."""
    metadata = {"format_version": FORMAT_VERSION, "tlbench": __version__}
    metadata.update({key: fields[attribute] for key, attribute in _METADATA_FIELDS.items()})
    metadata["nuisance"] = _serialize_nuisance(fields["nuisance"])

    sections = {"space": {key.removeprefix("_"): array for key, array in serialize_space(fields["space"]).items()}}
    if fields["moments"] is not None:
        sections["moments"] = _serialize_moments(fields["moments"])
    if fields["linear"] is not None:
        sections["linear"] = _serialize_weights(fields["linear"])
    if fields["training"] is not None:
        sections["training"] = serialize_dataset(fields["training"])
    if fields["profile"] is not None:
        sections["profile"] = _serialize_profile(fields["profile"])
    if fields["subject_means"] is not None:
        sections["subject_means"] = serialize_dataset(fields["subject_means"])

    arrays: dict[str, Any] = {"model": json.dumps(metadata)}
    for section_name, section in sections.items():
        arrays.update({f"{section_name}/{key}": array for key, array in section.items()})
    if fields["noise"] is not None:
        arrays["noise"] = fields["noise"]
    write_arrays(path, arrays)


def read_model_fields(path: Path) -> dict[str, Any]:
    """Read a file of any format version, and return the attributes of a `Model`."""
    arrays = read_arrays(path)
    if "model" not in arrays or arrays["model"].shape:
        raise InputError(f"{path} is not a model saved by `tlbench fit`.")
    metadata = json.loads(arrays["model"].item())
    if metadata["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was saved by tlbench {metadata['tlbench']}. Upgrade to read it.")

    fields = {attribute: metadata[key] for key, attribute in _METADATA_FIELDS.items() if key in metadata}
    fields["noise"] = arrays.get("noise")
    fields["space"] = deserialize_space({f"_{key}": array for key, array in _get_section(arrays, "space").items()})
    training = _get_section(arrays, "training")
    fields["training"] = deserialize_dataset(training, str(path)) if training else None
    linear = _get_section(arrays, "linear")
    fields["linear"] = _deserialize_weights(linear) if linear else None
    if metadata["format_version"] == 1:
        return _migrate_version_1(fields, _get_section(arrays, "scaling"))
    moments = _get_section(arrays, "moments")
    fields["moments"] = _deserialize_moments(moments) if moments else None
    fields["nuisance"] = _deserialize_nuisance(metadata["nuisance"])
    profile = _get_section(arrays, "profile")
    fields["profile"] = _deserialize_profile(profile) if profile else None
    subject_means = _get_section(arrays, "subject_means")
    fields["subject_means"] = deserialize_dataset(subject_means, str(path)) if subject_means else None
    return fields


def _get_section(arrays: Mapping[str, Array], section_name: str) -> dict[str, Array]:
    prefix = f"{section_name}/"
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _serialize_nuisance(nuisance: Nuisance) -> dict[str, Any]:
    return {
        "columns": nuisance.columns,
        "cell": nuisance.cell,
        "detached": nuisance.detached,
        "smallest_group": nuisance.smallest_group,
    }


def _deserialize_nuisance(stored: Mapping[str, Any]) -> Nuisance:
    return Nuisance(
        columns=stored["columns"],
        cell=stored["cell"],
        detached=stored["detached"],
        smallest_group=stored["smallest_group"],
    )


def _serialize_moments(moments: Moments) -> dict[str, Any]:
    return {
        "column": moments.column,
        "groups": moments.groups,
        "experiments": moments.experiments,
        "means": moments.means,
        "deviations": moments.deviations,
    }


def _deserialize_moments(stored: Mapping[str, Array]) -> Moments:
    return Moments(
        column=stored["column"].item(),
        groups=stored["groups"],
        experiments=stored["experiments"],
        means=stored["means"],
        deviations=stored["deviations"],
    )


def _serialize_profile(profile: FeatureProfile) -> dict[str, Any]:
    return {
        "means": profile.means,
        "deviations": profile.deviations,
        "has_zero": profile.has_zero,
        "zero_fraction": profile.zero_fraction,
        "magnitude_range": profile.magnitude_range,
        "max_distance": profile.max_distance,
        "row_count": profile.row_count,
    }


def _deserialize_profile(stored: Mapping[str, Array]) -> FeatureProfile:
    return FeatureProfile(
        means=stored["means"],
        deviations=stored["deviations"],
        has_zero=stored["has_zero"],
        zero_fraction=stored["zero_fraction"].item(),
        magnitude_range=stored["magnitude_range"],
        max_distance=stored["max_distance"].item(),
        row_count=stored["row_count"].item(),
    )


def _serialize_weights(linear: Weights) -> dict[str, Any]:
    return {"weights": linear.weights, "intercept": linear.intercept}


def _deserialize_weights(stored: Mapping[str, Array]) -> Weights:
    return Weights(weights=stored["weights"], intercept=stored["intercept"])


def _migrate_version_1(fields: dict[str, Any], scaling: Mapping[str, Array]) -> dict[str, Any]:
    """Return `fields` completed with the attributes that version 1 lacks, and with raw training rows."""
    training = fields["training"]
    cell_columns = [name for name in ("experiment", "subject") if name in fields["target_row"]]
    covariates = []
    site_column = None
    if training is not None:
        covariates = [name for name in training.covariates if name not in cell_columns]
        site_column = find_site_column(training.samples)
    nuisance_columns = [*cell_columns, *("site" if name == site_column else name for name in covariates)]
    migrated = {
        **fields,
        "divisor": scaling["divisor"].item(),
        "columns": covariates,
        "trained_on": "",
        "nuisance": Nuisance(columns=nuisance_columns, cell=cell_columns, smallest_group=1),
        "moments": None,
    }
    zscore_column = scaling["column"].item()
    if not zscore_column:
        return migrated

    # Version 1 stores only the moments of groups, so the overall ones are pooled from those.
    groups = scaling["groups"]
    means = scaling["means"]
    deviations = scaling["deviations"]
    overall_deviation = np.sqrt((deviations**2).mean(axis=0) + means.var(axis=0))
    migrated["columns"] = [*covariates, zscore_column]
    migrated["moments"] = Moments(
        column=zscore_column,
        groups=groups,
        experiments=np.empty(0, str),
        means=np.vstack([means, means.mean(axis=0)]),
        deviations=np.vstack([deviations, overall_deviation]),
    )
    if training is not None:
        group_indices = np.searchsorted(groups, compute_group_names(training.samples, zscore_column))
        migrated["training"] = replace(training, X=training.X * deviations[group_indices] + means[group_indices])
    return migrated
