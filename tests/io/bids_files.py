"""Simulated BIDS runs, under the file names that fMRIPrep writes."""

import nibabel
import numpy as np

EVENTS = "onset\tduration\ttrial_type\n4\t4\ta\n20\t4\tb\n36\t4\ta\n52\t4\tb\n"


def create_func_directories(root, subject):
    """Create and return a subject's raw and derivative `func` directories."""
    raw_directory = root / subject / "func"
    derived_directory = root / "derivatives/fmriprep" / subject / "func"
    raw_directory.mkdir(parents=True, exist_ok=True)
    derived_directory.mkdir(parents=True, exist_ok=True)
    return raw_directory, derived_directory


def add_run(root, stem, events=EVENTS, version=""):
    """Write a run of noise and, unless `events` is None, its events file. Return the BOLD file's path."""
    raw_directory, derived_directory = create_func_directories(root, stem.partition("_")[0])
    if events is not None:
        (raw_directory / f"{stem}_events.tsv").write_text(events)
    bold_path = derived_directory / f"{stem}{version}_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz"
    rng = np.random.default_rng(list(bold_path.name.encode()))
    nibabel.Nifti1Image(rng.normal(100, 1, (2, 2, 2, 40)), np.eye(4)).to_filename(bold_path)
    return bold_path
