"""Reconstruction of a fold's Optuna study from its stored trials."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna import Study
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    json_to_distribution,
)

from tlbench.methods.grids import format_value
from tlbench.model_selection.columns import PARAMETER_PREFIX
from tlbench.model_selection.search import Distributions, suppress_optuna_logs

_RELATIVE_TOLERANCE = 1e-11  # Tables store 12 significant digits.
_MIN_LOG_SCALE_RATIO = 100


def build_study(trials: pd.DataFrame, fold: pd.Series, name: str, distributions: Mapping[str, str] | None) -> Study:
    """Build the Optuna study of one fold.

    Parameters
    ----------
    trials : DataFrame
        The sweep's trial table.
    fold : Series
        A row of the sweep's fold table.
    name : str
        The study's name.
    distributions : mapping of str to str, or None
        The fold's result of `serialize_distributions`. None for a run that stores no distributions, which are then
        inferred from the values in `trials`.

    Returns
    -------
    optuna.Study
    """
    if distributions is None:
        search_space = _infer_distributions(trials)
    else:
        search_space = {parameter: json_to_distribution(text) for parameter, text in distributions.items()}
    with suppress_optuna_logs():
        study = optuna.create_study(direction="maximize", study_name=name)
    fold_trials = trials[(trials["repeat"] == fold["repeat"]) & (trials["fold"] == fold["fold"])]
    best_params = _parse_params(fold.to_dict(), search_space)
    for row in fold_trials.to_dict("records"):
        params = _parse_params(row, search_space)
        score = row["inner_score"]
        if params == best_params:
            # Optuna breaks ties by trial number, whereas the search chose the most regularised parameters.
            score = np.nextafter(score, np.inf)
        trial = optuna.trial.create_trial(
            params=params,
            distributions={parameter: search_space[parameter] for parameter in params},
            value=score,
            user_attrs={"stage": row["stage"]},
        )
        study.add_trial(trial)
    return study


def _parse_params(row: Mapping[Any, Any], search_space: Distributions) -> dict[str, Any]:
    """Return the parameters of a table row as values of their distributions.

    Inactive parameters are omitted. So is a value outside its distribution, which Optuna would reject: a staged search
    holds a parameter at its default until its stage, and the default need not lie in the searched range.
    """
    params = {}
    for name, distribution in search_space.items():
        cell = row.get(PARAMETER_PREFIX + name)
        if pd.notna(cell):
            with suppress(LookupError):
                params[name] = _parse_value(cell, distribution)
    return params


def _parse_value(cell: Any, distribution: BaseDistribution) -> Any:
    """Return the value of `distribution` that a table cell represents, or raise `LookupError`."""
    if isinstance(distribution, CategoricalDistribution):
        matches = [choice for choice in distribution.choices if format_value(choice) == format_value(cell)]
        # A CSV reader may have converted the text to another type.
        matches += [choice for choice in distribution.choices if _is_close(choice, cell)]
        return matches[0]
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    with suppress(ValueError):
        value = min(max(float(cell), distribution.low), distribution.high)
        if distribution.step:
            step_count = round((value - distribution.low) / distribution.step)
            value = min(distribution.low + step_count * distribution.step, distribution.high)
        if math.isclose(value, float(cell), rel_tol=_RELATIVE_TOLERANCE, abs_tol=1e-9 * (distribution.step or 0)):
            return distribution.to_external_repr(value)
    raise LookupError(f"{cell!r} is outside {distribution}.")


def _is_close(choice: Any, cell: Any) -> bool:
    try:
        return math.isclose(float(choice), float(cell), rel_tol=_RELATIVE_TOLERANCE)
    except (TypeError, ValueError):
        return str(choice).lower() == str(cell).lower()


def _infer_distributions(trials: pd.DataFrame) -> Distributions:
    return {
        column.removeprefix(PARAMETER_PREFIX): _infer_distribution(trials[column].dropna())
        for column in trials
        if column.startswith(PARAMETER_PREFIX) and trials[column].notna().any()
    }


def _infer_distribution(values: pd.Series) -> BaseDistribution:
    """Return a numeric distribution for finite numbers, log-scaled if they span decades, else a categorical one."""
    if values.dtype.kind not in "if" or not np.isfinite(values).all():
        return CategoricalDistribution(values.drop_duplicates().tolist())
    low = values.min()
    high = values.max()
    is_log_scaled = bool(0 < _MIN_LOG_SCALE_RATIO * low <= high)
    if (values % 1 == 0).all():
        return IntDistribution(int(low), int(high), is_log_scaled)
    return FloatDistribution(low, high, is_log_scaled)
