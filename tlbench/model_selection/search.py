"""The hyperparameter search of one outer fold, run as an in-memory Optuna study."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import optuna
from optuna import Study, Trial
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial

from tlbench.config import EvaluationSettings
from tlbench.methods.grids import Parameters, Range, Stage, iter_candidates, to_primitive
from tlbench.methods.space import SearchSpace, count_candidates
from tlbench.utils.pickling import serialize

Objective = Callable[[Sequence[Parameters]], Sequence[float]]
ParameterFilter = Callable[[Parameters], Parameters]
Distributions = dict[str, BaseDistribution]

_GRID_SEARCHES = ("staged", "grid")
_SAMPLER_CLASSES = {"tpe": TPESampler, "random": RandomSampler}
_MAX_MERGED_STAGE_TRIALS = 1000
_CHANCE_MARGIN = 0.02
_SCORE_DECIMALS = 12  # Equal means must compare equal, whatever the order of summation.


class TrialRecord(NamedTuple):
    """One trial of a search."""

    stage: int
    parameters: Parameters
    score: float


class _ParameterCodec:
    """A mapping between a space's parameter values and Optuna's, which must be primitives."""

    def __init__(self, space: SearchSpace, drop_inactive: ParameterFilter) -> None:
        self.space = space
        self._drop_inactive = drop_inactive
        self._grids = space.grids
        self._decoded_values = {
            name: {to_primitive(value): value for value in grid} for name, grid in self._grids.items()
        }

    def encode_parameters(self, parameters: Parameters) -> Parameters:
        """Return the active, searched `parameters` as Optuna stores them."""
        active = self._drop_inactive(parameters)
        return {name: to_primitive(value) for name, value in active.items() if name in self._grids}

    def decode_parameters(self, trial_params: Parameters) -> Parameters:
        """Return a value for every parameter of the space, with `trial_params` overriding the initial ones."""
        decoded = {name: self._decoded_values[name].get(value, value) for name, value in trial_params.items()}
        return {**self.space.initial_parameters, **decoded}

    def decode_active_parameters(self, trial_params: Parameters) -> Parameters:
        return self._drop_inactive(self.decode_parameters(trial_params))

    def find_best_params(self, study: Study) -> Parameters:
        """Return the best trial's `params`. Ties go to the earliest grid values, which are the most regularised."""
        best_score = study.best_value
        tied_params = [trial.params for trial in study.get_trials(deepcopy=False) if trial.value == best_score]
        return min(tied_params, key=lambda params: [self._get_grid_rank(name, params) for name in self._grids])

    def _get_grid_rank(self, name: str, trial_params: Parameters) -> float:
        if name not in trial_params:
            return 0
        value = trial_params[name]
        if isinstance(self._grids[name], Range):
            return value
        # An initial value that is not in the grid ranks last.
        return [*self._decoded_values[name], value].index(value)


class _CachedObjective:
    """An objective that scores each distinct parameter set once, and records every trial."""

    def __init__(self, objective: Objective, codec: _ParameterCodec) -> None:
        self.history: list[TrialRecord] = []
        self._objective = objective
        self._codec = codec
        self._scores: dict[str, float] = {}

    def score_trials(self, trials: Sequence[Trial], stage_index: int = 0) -> list[float]:
        candidates = [self._codec.decode_active_parameters(trial.params) for trial in trials]
        unscored = {repr(candidate): candidate for candidate in candidates if repr(candidate) not in self._scores}
        if unscored:
            for key, score in zip(unscored, self._objective(list(unscored.values()))):
                self._scores[key] = round(float(score), _SCORE_DECIMALS)
        scores = [self._scores[repr(candidate)] for candidate in candidates]
        self.history += [TrialRecord(stage_index, candidate, score) for candidate, score in zip(candidates, scores)]
        return scores


class StagedGridSampler(BaseSampler):
    """A sampler that enumerates each stage's grid, with the other parameters at their best values so far.

    If a stage scores no better than a constant prediction, its best parameters are arbitrary. The next stage then
    searches the Cartesian product of both grids.
    """

    def __init__(self, codec: _ParameterCodec, stages: Sequence[Stage], chance_score: float) -> None:
        self._codec = codec
        self._stages = stages
        self._chance_score = chance_score
        self._planned_params: list[Parameters] = []

    def plan_stages(self, study: Study) -> Iterator[list[Parameters]]:
        """Yield the `params` of each stage's new trials. The caller must finish these trials before it resumes."""
        planned_keys = set()
        for previous_stage, stage in zip([{}, *self._stages], self._stages):
            first_trial_number = len(self._planned_params)
            base_parameters = self._codec.space.initial_parameters
            if first_trial_number > 0:
                base_parameters = self._codec.decode_parameters(self._codec.find_best_params(study))
                merged_stage = {**previous_stage, **stage}
                if self._is_at_chance(study) and count_candidates(merged_stage) <= _MAX_MERGED_STAGE_TRIALS:
                    stage = merged_stage
            for parameters in iter_candidates(stage, base_parameters):
                trial_params = self._codec.encode_parameters(parameters)
                if repr(trial_params) not in planned_keys:
                    planned_keys.add(repr(trial_params))
                    self._planned_params.append(trial_params)
            yield self._planned_params[first_trial_number:]

    def _is_at_chance(self, study: Study) -> bool:
        constant_score = round(self._chance_score, _SCORE_DECIMALS)
        has_constant_trial = any(trial.value == constant_score for trial in study.get_trials(deepcopy=False))
        return has_constant_trial and study.best_value <= self._chance_score + _CHANCE_MARGIN

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Distributions:
        return {}

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: Distributions) -> Parameters:
        return {}

    def sample_independent(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        return self._planned_params[trial.number][name]


def _build_distributions(space: SearchSpace, settings: EvaluationSettings) -> Distributions:
    distributions: Distributions = {}
    for name, grid in space.grids.items():
        if not isinstance(grid, Range):
            # A staged search holds a parameter at its initial value until its stage, even if the grid lacks that value.
            choices = (*grid, space.initial_parameters[name]) if settings.search in _GRID_SEARCHES else grid
            distributions[name] = CategoricalDistribution(list(dict.fromkeys(map(to_primitive, choices))))
        elif grid.is_integer:
            distributions[name] = IntDistribution(int(grid.low), int(grid.high), grid.log, int(grid.step or 1))
        else:
            distributions[name] = FloatDistribution(grid.low, grid.high, grid.log, grid.step)
    return distributions


def serialize_distributions(space: SearchSpace, settings: EvaluationSettings) -> dict[str, str]:
    """Return the distribution from which `run_search` draws each parameter, in Optuna's JSON format."""
    distributions = _build_distributions(space, settings)
    return {name: distribution_to_json(distribution) for name, distribution in distributions.items()}


def run_search(
    space: SearchSpace,
    drop_inactive: ParameterFilter,
    objective: Objective,
    settings: EvaluationSettings,
    seed: int,
    chance_score: float = 0.5,
) -> tuple[Parameters, list[TrialRecord]]:
    """Search `space` for the parameters that maximise `objective`.

    Parameters
    ----------
    space : Space
    drop_inactive : callable
        Removes from a parameter set the parameters that have no effect in it.
    objective : callable
        Scores a batch of parameter sets in one call, so that they can share work.
    settings : EvaluationSettings
        Selects the sampler and the number of trials.
    seed : int
        Seeds a sampler that `settings` selects by name.
    chance_score : float
        The score of a constant prediction.

    Returns
    -------
    best_parameters : dict
    trials : list of Scored
    """
    codec = _ParameterCodec(space, drop_inactive)
    distributions = _build_distributions(space, settings)
    cached_objective = _CachedObjective(objective, codec)
    sampler = _create_sampler(codec, settings, seed, chance_score)
    with suppress_optuna_logs():
        study = optuna.create_study(direction="maximize", sampler=sampler)
        if isinstance(sampler, StagedGridSampler):
            _run_batched_trials(study, sampler, distributions, cached_objective)
        else:
            _run_sequential_trials(study, settings.trial_count, distributions, cached_objective)
    return codec.decode_active_parameters(codec.find_best_params(study)), cached_objective.history


def _create_sampler(
    codec: _ParameterCodec, settings: EvaluationSettings, seed: int, chance_score: float
) -> BaseSampler:
    if settings.search == "staged":
        return StagedGridSampler(codec, codec.space.stages, chance_score)
    if settings.search == "grid":
        return StagedGridSampler(codec, [codec.space.grids], chance_score)
    if isinstance(settings.search, str):
        return _SAMPLER_CLASSES[settings.search](seed=seed)
    # Copy the user's sampler, so that every fold starts from the same state.
    return pickle.loads(serialize(settings.search))


def _run_batched_trials(
    study: Study, sampler: StagedGridSampler, distributions: Distributions, objective: _CachedObjective
) -> None:
    """Score all trials of a stage in one call, through Optuna's ask-and-tell interface."""
    for stage_index, planned_params in enumerate(sampler.plan_stages(study)):
        trials = [study.ask({name: distributions[name] for name in params}) for params in planned_params]
        for trial, score in zip(trials, objective.score_trials(trials, stage_index)):
            study.tell(trial, score)


def _run_sequential_trials(
    study: Study, trial_count: int, distributions: Distributions, objective: _CachedObjective
) -> None:
    """Run up to `trial_count` trials. An exhausted sampler calls `Study.stop`, which only `Study.optimize` supports."""
    errors: list[BaseException] = []

    def run_trial(trial: Trial) -> float:
        try:
            for name, distribution in distributions.items():
                _suggest_value(trial, name, distribution)
            return objective.score_trials([trial])[0]
        except (Exception, KeyboardInterrupt) as error:
            # Defer the error: Optuna would log its traceback, although the caller reports it.
            errors.append(error)
            study.stop()
            raise optuna.TrialPruned from error

    study.optimize(run_trial, n_trials=trial_count)
    if errors:
        raise errors[0]


def _suggest_value(trial: Trial, name: str, distribution: BaseDistribution) -> None:
    if isinstance(distribution, CategoricalDistribution):
        trial.suggest_categorical(name, distribution.choices)
    elif isinstance(distribution, IntDistribution):
        trial.suggest_int(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)
    else:
        assert isinstance(distribution, FloatDistribution)
        trial.suggest_float(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)


@contextmanager
def suppress_optuna_logs() -> Iterator[None]:
    """Suppress Optuna's log messages below the warning level."""
    verbosity = optuna.logging.get_verbosity()
    if verbosity >= optuna.logging.WARNING:
        yield
        return
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
