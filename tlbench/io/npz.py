"""The native dataset format: an .npz with `X` and one array per column, read without pickle.

Names that start with an underscore are reserved for what tlbench adds: the image space and the JSON metadata.
"""

import json
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.space import deserialize_space, serialize_space
from tlbench.exceptions import InputError, format_list
from tlbench.utils import limits
from tlbench.utils.arrays import Array
from tlbench.utils.files import write_atomically

FORMAT_VERSION = 2

_METADATA_KEY = "_tlbench"  # Absent from files that users write.
# Format version 1 stores these outside the metadata: optional JSON, and an array whose presence is the flag.
_V1_DESCRIPTIONS_KEY = "_descriptions"
_V1_UNCHECKED_KEY = "_unchecked"


def _check_array_header(stream: IO[bytes], array_name: str, path: Path) -> None:
    """Reject an object array, or a matrix that exceeds the limits, from its .npy header."""
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if dtype.hasobject:
        raise InputError(
            f"{path}: '{array_name}' contains Python objects, and tlbench never unpickles. "
            "Save it as text or numbers, with np.asarray(values, dtype=str)."
        )
    if len(shape) == 2:
        limits.check_matrix(path.name, *shape, dtype.itemsize)


def read_arrays(path: Path) -> dict[str, Array]:
    """Read every array of an .npz, after checking all sizes against the limits."""
    try:
        with zipfile.ZipFile(path) as archive:
            for member_name in archive.namelist():
                with archive.open(member_name) as stream:
                    _check_array_header(stream, member_name.removesuffix(".npy"), path)
            byte_count = sum(member.file_size for member in archive.infolist())
        limits.check_memory(path.name, byte_count, "Use fewer rows or features.")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable {path.suffix or '.npz'} file: {error}.") from error


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """Write an .npz atomically. Unlike `numpy.savez`, accept any suffix and any array name, such as `file`."""
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.asarray(array), allow_pickle=False)


def _parse_v1_descriptions(arrays: dict[str, Array]) -> dict[str, Any]:
    if _V1_DESCRIPTIONS_KEY not in arrays:
        return {}
    descriptions = json.loads(arrays[_V1_DESCRIPTIONS_KEY].item())
    return {
        key: descriptions[key] for key in ("description", "credit", "experiment_descriptions") if key in descriptions
    }


def _parse_metadata(arrays: dict[str, Array], source_name: str) -> dict[str, Any]:
    """Return the stored metadata as keyword arguments of `Dataset`."""
    if _METADATA_KEY not in arrays:
        return _parse_v1_descriptions(arrays)
    metadata = json.loads(arrays[_METADATA_KEY].item())
    version = metadata.pop("format_version", 1)
    if version > FORMAT_VERSION:
        raise InputError(f"{source_name} was written by a newer tlbench (format {version}). Upgrade to read it.")
    if version == 1:
        metadata |= _parse_v1_descriptions(arrays)
        metadata["checked"] = _V1_UNCHECKED_KEY not in arrays
    return metadata


def split_arrays(arrays: dict[str, Array], source_name: str) -> tuple[Array, dict[str, Array], dict[str, Any]]:
    """Split a file's arrays into the feature matrix, the sample columns and the other arguments of `Dataset`."""
    fields = _parse_metadata(arrays, source_name)
    matrix_key = "x" if "X" not in arrays and "x" in arrays else "X"
    if matrix_key not in arrays:
        raise InputError(
            f"{source_name} has no array 'X' (samples × features). Its arrays are: {format_list(arrays, 12)}."
        )
    X = arrays[matrix_key]
    columns = {}
    for key, array in arrays.items():
        if key == matrix_key or key.startswith("_"):
            continue
        if X.ndim == 2 and array.shape not in ((len(X),), (len(X), 1)):
            raise InputError(
                f"{source_name}: '{key}' has shape {array.shape}, but needs one value for each of X's {len(X)} rows."
            )
        columns[key] = array.ravel()
    fields["space"] = deserialize_space(arrays)
    return X, columns, fields


def deserialize_dataset(arrays: dict[str, Array], name: str) -> Dataset:
    """Deserialise the output of `to_arrays`, without the ingestion checks."""
    X, columns, fields = split_arrays(arrays, name)
    return Dataset(X, columns, name, **fields)


def _serialize_column(column: pd.Series) -> Array:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy()
    return np.array(column.fillna("").tolist(), str)


def serialize_dataset(data: Dataset) -> dict[str, Any]:
    """Serialise a dataset for `write_arrays`."""
    metadata = {
        "format_version": FORMAT_VERSION,
        "tasks": list(data.tasks),
        "covariates": dict(data.covariates),
        "simulated": data.simulated,
        "feature_names": list(data.feature_names),
        "checked": bool(data.checked or data.simulated),
        "description": data.description,
        "credit": data.credit,
        "experiment_descriptions": dict(data.experiment_descriptions),
    }
    arrays: dict[str, Any] = {name: _serialize_column(column) for name, column in data.samples.items()}
    arrays |= serialize_space(data.space)
    arrays["X"] = data.X
    arrays[_METADATA_KEY] = json.dumps(metadata)
    return arrays
