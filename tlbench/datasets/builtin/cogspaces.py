"""Subject-level fMRI z-maps of public studies, reduced to 453 loadings by cogspaces (arXiv:1809.06035)."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files

import numpy as np
import pandas as pd

from tlbench.datasets.builtin.download import RemoteFiles
from tlbench.datasets.loader import Source
from tlbench.io.npz import read_arrays, write_arrays
from tlbench.utils.arrays import Array
from tlbench.utils.cache import get_cache_directory

CATALOGUE = tomllib.loads((files(__package__) / "studies.toml").read_text(encoding="utf-8"))
_BASE_URL = (
    "https://raw.githubusercontent.com/cogspaces/cogspaces.github.io/"
    "653a6901e7f756cb94092455dda6799dc42c8ccb/assets/data/loadings"
)
CREDIT = "The loadings are from cogspaces (Mensch et al., arXiv:1809.06035; Modified BSD licence)."
STOP_SIGNAL_STUDIES = ("ds007", "ds008", "ds009")


def _get_directory_name(study: str) -> str:
    """Return the study's subdirectory, in the cache and in a mirror."""
    return "stop-signal" if study in STOP_SIGNAL_STUDIES else "studies"


def _get_file_name(study: str) -> str:
    return f"data_{study}.pt"


def _load_study(study: str, requested_studies: Sequence[str], mirror: Source | None) -> dict[str, Array]:
    """Return the arrays `X`, `subject` and `contrast`, converting the download to .npz on first use."""
    directory_name = _get_directory_name(study)
    npz_path = get_cache_directory(directory_name) / f"{study}-1.npz"
    if not npz_path.exists():
        import joblib

        # With all requested files of this directory, the error for a failed download lists them all.
        checksums = {
            _get_file_name(name): CATALOGUE["studies"][name]
            for name in requested_studies
            if _get_directory_name(name) == directory_name
        }
        pickle_path = RemoteFiles(directory_name, _BASE_URL, checksums).fetch_file(_get_file_name(study), mirror)
        # Unpickling is safe only because fetch_file has verified the pinned checksum.
        X, table = joblib.load(pickle_path)
        contrasts = np.array(table["contrast"].tolist(), str)
        write_arrays(npz_path, {"X": X, "subject": table["subject"].to_numpy(), "contrast": contrasts})
    return read_arrays(npz_path)


def load_studies(studies: Sequence[str], mirror: Source | None) -> tuple[Array, pd.DataFrame]:
    """Load every map of `studies`, in file order.

    Returns
    -------
    X : array, shape (n_maps, 453)
    map_table : DataFrame, length n_maps
        The columns `study`, `subject` and `contrast`.
    """
    matrices = []
    tables = []
    for study in studies:
        arrays = _load_study(study, studies, mirror)
        matrices.append(arrays["X"])
        tables.append(pd.DataFrame({"study": study, "subject": arrays["subject"], "contrast": arrays["contrast"]}))
    return np.vstack(matrices), pd.concat(tables, ignore_index=True)
