"""fMRIPrep's confounds files."""

from fnmatch import fnmatchcase

import pandas as pd

from tlbench.exceptions import InputError, make_unknown_name_error
from tlbench.io.glm.model import BoldRun

_DEFAULT_PATTERNS = ("trans_[xyz]", "rot_[xyz]", "white_matter", "csf", "non_steady_state_outlier*")


def read_confounds(run: BoldRun, patterns: list[str] | None, volume_count: int) -> pd.DataFrame | None:
    """Return the non-constant columns that match `patterns` (None for the defaults), or None if there are none."""
    path = run.confounds_path
    if patterns and not path:
        raise InputError(f"{run.bold_path} has no confounds file.")
    if patterns == [] or not path:
        return None
    try:
        table = pd.read_csv(path, sep="\t")
        names_by_pattern = {}
        for pattern in patterns or _DEFAULT_PATTERNS:
            names_by_pattern[pattern] = [name for name in table if fnmatchcase(name, pattern)]
        distinct_names = dict.fromkeys(name for names in names_by_pattern.values() for name in names)
        confounds = table[list(distinct_names)].astype(float)
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    for pattern in patterns or ():
        if not names_by_pattern[pattern] and "*" not in pattern:
            raise make_unknown_name_error(f"confound in {path}:", pattern, table.columns)
    if len(table) != volume_count:
        raise InputError(f"{path} has {len(table)} rows, but its run has {volume_count} volumes.")
    # Temporal derivatives are n/a in the first row.
    confounds = confounds.fillna(confounds.mean()).loc[:, confounds.nunique() > 1]
    return confounds if confounds.shape[1] else None
