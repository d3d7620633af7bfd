"""The loader of BrainVoyager's .mvp files."""

from pathlib import Path

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.io.brainvoyager.mvp import read_mvp


class MvpLoader(Loader):
    name = "mvp"
    summary = "BrainVoyager patterns; several files are the experiments of one dataset"
    suffixes = (".mvp",)

    def load(self, source: str, options: LoadOptions) -> Dataset:
        path = Path(source)
        X, labels = read_mvp(path)
        return Dataset(X, {"label": labels}, path.name)
