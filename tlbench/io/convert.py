"""Export of a dataset as .npz, or as BrainVoyager patterns."""

import logging
import re
from pathlib import Path

import numpy as np

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Source
from tlbench.datasets.samples import sort_names
from tlbench.exceptions import InputError, format_list
from tlbench.io.brainvoyager.mvp import write_mvp
from tlbench.io.npz import serialize_dataset, write_arrays

log = logging.getLogger(__name__)


def save_dataset(data: Dataset, output: Source, *, overwrite: bool = False) -> list[Path]:
    """Write a dataset as one .npz, or as an .mvp for each experiment.

    Parameters
    ----------
    data : Dataset
    output : path
        Its ending chooses the format.
    overwrite : bool
        Allows replacing existing files.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> (file,) = tlbench.save_dataset(tlbench.load_dataset("simulated"), "copy.npz")
    """
    path = Path(output)
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".mvp"):
        raise InputError(f"Cannot write {path}: the name must end in .npz or .mvp.")
    paths = [path] if suffix == ".npz" else _build_mvp_paths(path, data.experiments)
    existing_paths = [file for file in paths if file.exists()]
    if existing_paths and not overwrite:
        raise InputError(f"{format_list(existing_paths)} already exists. Choose another name, or pass --overwrite.")
    if suffix == ".npz":
        write_arrays(path, serialize_dataset(data))
    else:
        _write_mvp_files(data, paths)
    return paths


def _build_mvp_paths(path: Path, experiments: list[str]) -> list[Path]:
    """Return one path for each experiment, with the experiment's name appended if there are several."""
    if len(experiments) == 1:
        return [path]
    paths = [path.with_stem(path.stem + "_" + re.sub(r"[^\w-]", "_", name)) for name in experiments]
    if len({file.name.casefold() for file in paths}) < len(paths):
        raise InputError(f"The experiments {format_list(experiments)} do not give distinct file names. Rename them.")
    return paths


def _write_mvp_files(data: Dataset, paths: list[Path]) -> None:
    labels = data.samples["label"].map(_assign_class_numbers(data)).to_numpy(int)
    for path, experiment in zip(paths, data.experiments):
        row_indices = np.flatnonzero(data.samples["experiment"] == experiment)
        write_mvp(path, data.X[row_indices], labels[row_indices])
    dropped_columns = data.samples.columns.difference(["label", "experiment"]).tolist()
    if dropped_columns:
        log.info(".mvp cannot store these columns: %s.", format_list(dropped_columns))


def _assign_class_numbers(data: Dataset) -> dict[str, int]:
    """Map each class to an integer: its own name if all are integers, else -1 and +1 for two, else 1, 2, 3, ..."""
    if data.samples["label"].isna().any():
        raise InputError(".mvp cannot store unlabelled rows. Write .npz, or remove them.")
    classes = sort_names(data.samples["label"])
    if all(re.fullmatch(r"[+-]?\d{1,9}", name) for name in classes):
        return {name: int(name) for name in classes}
    numbers = (-1, 1) if len(classes) == 2 else range(1, len(classes) + 1)
    class_numbers = dict(zip(classes, numbers))
    assignments = [f"{name} {number:+d}" for name, number in class_numbers.items()]
    log.info("Classes are numbered: %s.", format_list(assignments, 30))
    return class_numbers
