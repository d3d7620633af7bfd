"""The loader of a single BrainVoyager VTC."""

from pathlib import Path

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.io.images.image_names import VTC_SUFFIXES
from tlbench.io.loaders.image import ImageLoader


class VtcLoader(Loader):
    name = "vtc"
    summary = "A BrainVoyager run with its protocol (--labels FILE.prt): a GLM gives a z-map for each trial"
    suffixes = VTC_SUFFIXES
    selects = True

    def load(self, source: str, options: LoadOptions) -> Dataset:
        from tlbench.io.loaders.vtc_runs import load_single_run

        if options.labels and Path(options.labels).suffix.lower() != ".prt":
            return ImageLoader().load(source, options)  # A table labels the volumes themselves, so no GLM is fitted.
        return load_single_run(Path(source), options)
