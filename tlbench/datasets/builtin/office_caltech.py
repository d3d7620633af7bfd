"""Office-Caltech10 with SURF features (Gong, Shi, Sha and Grauman, CVPR 2012): ten classes in four domains."""

from itertools import permutations

import numpy as np

from tlbench.datasets.builtin.download import RemoteFiles
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions

_FILES = RemoteFiles(
    "office-caltech",
    "https://raw.githubusercontent.com/jindongwang/transferlearning/"
    "73cb050b7e8b969b9d0ebb04a9377aa033043eb2/code/BDA/data",
    {
        "Caltech10_SURF_L10.mat": "4f9334c8ced489d5054de97a5fd51a61f017f3bcd1f38c9a85c6d78cb9d7bda5",
        "amazon_SURF_L10.mat": "df32548b994e18d364c99e1f317e1fae100597259f0423a41b90f4f68187bb1f",
        "webcam_SURF_L10.mat": "a6a9c78b4b7181dfbb58bcfd351d4ebd737f171c31247b8884948aa156d3f700",
        "dslr_SURF_L10.mat": "44d673c68e1d07b837893aa74dba3b986e4a6cc3fd66f0dd357683bdef059216",
    },
)


class OfficeCaltechLoader(Loader):
    name = "office-caltech"
    summary = "Photographs of ten objects from Caltech, Amazon, a webcam and a DSLR (0.3 MB download)"

    def load(self, source: str, options: LoadOptions) -> Dataset:
        from scipy.io import loadmat

        matrices = []
        labels = []
        experiments = []
        for name in _FILES.checksums:
            variables = loadmat(_FILES.fetch_file(name, options.mirror))
            # Preprocess as the published tables do: normalise each histogram, then standardise within the domain.
            X = variables["fts"] / variables["fts"].sum(axis=1, keepdims=True)
            scale = np.where(X.any(axis=0), X.std(axis=0, ddof=1), 1)
            matrices.append((X - X.mean(axis=0)) / scale)
            labels += variables["labels"].ravel().tolist()
            experiments += [name[0].upper()] * len(X)
        tasks = [f"{source_domain}->{target_domain}" for source_domain, target_domain in permutations("CAWD", 2)]
        return Dataset(
            np.vstack(matrices),
            {"label": labels, "experiment": experiments},
            self.name,
            tasks,
            description="Each sample is a photograph of an object, as a histogram of SURF features that sums to 1. "
            "Features are standardised within each domain.",
            credit="Office-Caltech10, by Gong, Shi, Sha and Grauman (CVPR 2012).",
            experiment_descriptions={"A": "Amazon", "C": "Caltech", "D": "DSLR camera", "W": "Webcam"},
        )
