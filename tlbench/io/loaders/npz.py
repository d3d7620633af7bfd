"""The loader of .npz files."""

from pathlib import Path

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.io.npz import read_arrays, split_arrays
from tlbench.io.selection import build_dataset


class NpzLoader(Loader):
    name = "npz"
    summary = "X (samples × features) and one array per column: label, experiment, subject, ..."
    suffixes = (".npz",)
    selects = True

    def load(self, source: str, options: LoadOptions) -> Dataset:
        path = Path(source)
        X, columns, fields = split_arrays(read_arrays(path), path.name)
        return build_dataset(X, columns, path.name, options, **fields)
