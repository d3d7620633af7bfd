"""Load datasets through the registered loaders."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tlbench.config import merge_options
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import LoadOptions, Source
from tlbench.datasets.roles import apply_roles
from tlbench.datasets.samples import DEFAULT_EXPERIMENT
from tlbench.exceptions import InputError, TlbenchError, format_exception, make_unknown_name_error
from tlbench.io.file_errors import describe_unfetched_file, describe_unsupported_path
from tlbench.io.images.image_names import get_display_name
from tlbench.io.selection import apply_selection
from tlbench.plugins.registry import Registry


def load_dataset(
    source: Source | Sequence[Source] = "simulated", *, plugins: Iterable[Source] = (), **options: Any
) -> Dataset:
    """Load a dataset.

    Parameters
    ----------
    source : str, path or list of them
        A name from `tlbench datasets`, or a file or directory. Several become the experiments of one dataset.
    plugins : list of paths
        Python files with further loaders.
    **options
        The fields of `LoadOptions`, such as `mask="insula.nii.gz"`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> tlbench.load_dataset("simulated").experiments
    ['A', 'B', 'C', 'D', 'E', 'F']
    """
    return load_sources(Registry(plugins), source, LoadOptions(**options))


def load_sources(registry: Registry, sources: Source | Sequence[Source], options: LoadOptions) -> Dataset:
    """Load one dataset. Several sources become its experiments."""
    names = [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if options.mask_labels and not options.mask and not names[0].lower().endswith(".toml"):
        raise InputError("--mask-label needs an atlas as --mask.")
    source_options = {"dataset": names, **options.to_dict()}  # This validates them before any file is read.
    data = _stack_sources(registry, names, replace(options, load_nested=partial(_stack_sources, registry)))
    data = apply_roles(data, options.column, options.covariate)
    data.name += _format_mask_suffix(options)
    data.source_options = source_options
    return data


def apply_read_options(data: Dataset, options: LoadOptions) -> Dataset:
    """Validate a dataset in memory, and return it as `load_sources` would with these options."""
    changed_options = options.to_dict()
    column_options = {name: values for name, values in changed_options.items() if name not in ("mask", "mask_labels")}
    source_options = merge_options(data.source_options, changed_options)
    if column_options:
        data = data.with_options(**column_options)
    elif not (data.checked or data.simulated):
        data.with_options()  # Without options this only raises an error for ambiguous columns.
    if changed_options:
        if "mask" in changed_options:
            data = apply_selection(data, LoadOptions(mask=options.mask, mask_labels=options.mask_labels))
        data = replace(data, name=data.name + _format_mask_suffix(options))
        data.source_options = source_options
    return data


def _format_mask_suffix(options: LoadOptions) -> str:
    if not options.mask or callable(options.mask):
        return ""
    labels = f" {','.join(map(str, options.mask_labels))}" if options.mask_labels else ""
    return f" [{get_display_name(options.mask)}{labels}]"


def _stack_sources(registry: Registry, sources: Sequence[str], options: LoadOptions) -> Dataset:
    if options.for_model or len(sources) == 1:
        return Dataset.stack([_load_source(registry, source, options) for source in sources])
    parts: dict[str, Dataset] = {}
    for source in sorted(sources):
        part = _load_source(registry, source, options)
        if part.experiments == [DEFAULT_EXPERIMENT]:
            part = replace(part, samples=part.samples.assign(experiment=get_display_name(source)))
        for previous_source, previous_part in parts.items():
            if shared := set(part.experiments).intersection(previous_part.experiments):
                raise InputError(f"Experiment '{min(shared)}' is in both {previous_source} and {source}. Rename one.")
        parts[source] = part
    return Dataset.stack(list(parts.values()))


def _load_source(registry: Registry, source: str, options: LoadOptions) -> Dataset:
    # Named datasets come first, so that a directory of the same name cannot shadow one.
    for loader in sorted(registry.loaders.values(), key=lambda loader: bool(loader.suffixes)):
        if loader.claims(source):
            try:
                data = loader.load(source, options)
            except Exception as error:
                if isinstance(error, TlbenchError) or type(loader).__module__.startswith("tlbench."):
                    raise
                raise InputError(f"The loader {loader.name} failed on {source}: {format_exception(error)}") from error
            return data if loader.selects else apply_selection(data, options)
    path = Path(source)
    if message := describe_unfetched_file(path):
        raise InputError(message)
    if path.exists():
        raise InputError(describe_unsupported_path(path))
    if path.suffix or path.parent != Path():
        raise InputError(f"Dataset not found: {source}")
    names = (name for name, loader in registry.loaders.items() if not loader.suffixes)
    raise make_unknown_name_error("dataset", source, names)
