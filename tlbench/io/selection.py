"""Application of the loading options that may name a mask file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.ingestion import ingest_matrix
from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.selection import reject_options, select_conditions
from tlbench.exceptions import InputError
from tlbench.utils.arrays import Array


def apply_selection(data: Dataset, options: LoadOptions) -> Dataset:
    """Apply the choice of conditions and the mask, for a loader that does not apply them itself."""
    table_options = {
        "--labels": options.labels,
        "--features": options.features,
        "--missing": options.missing,
        "[columns]": options.columns,
    }
    reject_options(data.name, table_options)
    if options.keep or options.conditions:
        samples = select_conditions(data.samples, options)
        data = replace(data, X=data.X[samples.index], samples=samples)
    return _apply_mask(data, options)


def build_dataset(X: Array, columns: Mapping[str, Any], name: str, options: LoadOptions, **fields: Any) -> Dataset:
    """Build a dataset from a matrix and the columns that describe its rows. `fields` are those of Dataset."""

    def build_masked_dataset(**dataset_fields: Any) -> Dataset:
        data = Dataset(**dataset_fields)
        reject_options(name, {"--labels": options.labels})
        return _apply_mask(data, options)

    return ingest_matrix(build_masked_dataset, X, columns, name, options, fields)


def _apply_mask(data: Dataset, options: LoadOptions) -> Dataset:
    if not options.mask:
        return data
    if data.space is None:
        raise InputError(f"A mask needs images, and {data.name} does not say where its features lie.")
    from tlbench.io.images.masks import read_region  # Deferred, because nibabel is slow to import.

    return data.within(read_region(options, data.space))
