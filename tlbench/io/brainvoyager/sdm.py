"""BrainVoyager's design matrices (.sdm), such as that of motion correction, as confounds."""

from pathlib import Path

import pandas as pd

from tlbench.exceptions import InputError
from tlbench.io.brainvoyager.fields import FieldReader


def read_sdm(path: Path, volume_count: int) -> pd.DataFrame | None:
    """Return the non-constant predictors that the file marks as confounds, or None if there are none."""
    reader = FieldReader(path)
    header = reader.read_header("FirstConfoundPredictor")
    first_confound_number = reader.parse_count(header["firstconfoundpredictor"], "the first confound")
    predictor_count = header.get("nrofpredictors", "")
    row_count = header.get("nrofdatapoints", "")
    if not (predictor_count.isdecimal() and row_count.isdecimal()):
        raise InputError(
            f"{path} must give NrOfPredictors and NrOfDataPoints as integers, "
            f"not '{predictor_count}' and '{row_count}'."
        )
    if int(row_count) != volume_count:
        raise InputError(f"{path} has {row_count} data points, but its run has {volume_count} volumes.")
    reader.read_line("the predictors' colours")
    reader.read_line("the predictors' names")
    reader.split_at_minus_signs()
    values = reader.read_matrix(volume_count, [int(predictor_count)], "the data points")
    predictors = pd.DataFrame(values).add_prefix("confound")
    confounds = predictors.iloc[:, max(first_confound_number, 1) - 1 :]
    confounds = confounds.loc[:, confounds.nunique() > 1]
    return confounds if confounds.shape[1] else None
