"""The loader of BIDS directories, which gives one z-map for each run and condition, or for each trial."""

from pathlib import Path

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.datasets.selection import reject_options


class BidsLoader(Loader):
    name = "bids"
    summary = "A BIDS directory with fMRIPrep output in derivatives/: a GLM gives a z-map for each run and condition"
    suffixes = ("/",)
    selects = True

    def claims(self, source: str) -> bool:
        root = Path(source)
        return (root / "dataset_description.json").is_file() or any(root.glob("sub-*/"))

    def load(self, source: str, options: LoadOptions) -> Dataset:
        from tlbench.io.bids.samples import describe_maps
        from tlbench.io.glm.z_maps import load_z_maps

        reject_options("a BIDS directory", {"--labels": options.labels, "--features": options.features})
        root = Path(source)
        samples, models = describe_maps(root, options)
        X, space = load_z_maps(samples, models, options)
        return Dataset(X, samples.drop(columns=["model", "regressor"]), root.resolve().name, space=space)
