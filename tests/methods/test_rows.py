from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import tlbench
from tests.helpers import BUILT_IN, build_sweep_rows, make_data, plan_sweep
from tlbench.methods.cache import ResultCache
from tlbench.methods.grids import iter_candidates


class RandomProjection(tlbench.EmbeddingMethod):
    """A method that uses the same cache key as PCA."""

    name = "random-projection"
    inner_products = True

    def __init__(self, seed):
        self.seed = seed

    def fit(self, rows, labels):
        shape = rows.X.shape[1], 3
        axes = rows.once("principal components", lambda: np.random.default_rng(self.seed).normal(size=shape))
        return lambda new_rows: new_rows.X @ axes


def test_cache_entries_are_scoped_to_their_method():
    def run_first_fold(sweep, rows):
        return sweep.cross_validation.run(sweep.items[0], rows)

    methods = (RandomProjection(0), "pca", RandomProjection(1), "center+pca")
    sweeps = [plan_sweep(make_data(), method, inner_splits=1) for method in methods]
    shared_rows = build_sweep_rows(sweeps[0])
    for sweep in sweeps:
        assert run_first_fold(sweep, shared_rows) == run_first_fold(sweep, build_sweep_rows(sweep))


def test_closure_values_distinguish_incomplete_keys():
    rows = build_sweep_rows(plan_sweep(make_data()))

    def compute_cached(dim, labels):
        return rows.once("incomplete key", lambda: dim + labels.y.sum())

    labels = [tlbench.Labels(np.ones(2, bool), np.array([0, code])) for code in (0, 1)]
    assert [compute_cached(10, labels[0]), compute_cached(20, labels[0]), compute_cached(20, labels[1])] == [10, 20, 21]


def test_code_distinguishes_equal_keys():
    rows = build_sweep_rows(plan_sweep(make_data()))
    assert rows.once("same key", lambda: 1) == 1
    assert rows.once("same key", lambda: 2) == 2


@pytest.mark.parametrize("method", BUILT_IN)
def test_builtin_cache_keys_do_not_rely_on_code_or_closure(monkeypatch, method):
    closure_keys = defaultdict(set)
    get_or_compute = ResultCache.get_or_compute

    def record_key(cache, full_key, compute, kernel_bytes):
        history, key, closure_key = full_key
        closure_keys[history, key].add(closure_key)
        return get_or_compute(cache, full_key, compute, kernel_bytes)

    monkeypatch.setattr(ResultCache, "get_or_compute", record_key)
    sweep = plan_sweep(make_data(subjects=5), method)
    pipeline = sweep.tuner.pipeline
    rows = build_sweep_rows(sweep)
    y = sweep.design.y
    space = sweep.tuner.space.restrict_to_rows(pipeline, rows, y)
    candidates = [space.initial_parameters]
    for stage in space.stages:
        candidates += iter_candidates({name: grid[:2] for name, grid in stage.items()}, space.initial_parameters)
    train_masks = np.array([rows.subject != subject for subject in (0, 1)])
    pipeline.compute_decisions(rows, y, train_masks, candidates, np.flatnonzero(rows.is_target))
    assert {len(variants) for variants in closure_keys.values()} == {1}


def test_unaligned_array_is_copied_to_aligned_memory():
    rows = build_sweep_rows(plan_sweep(make_data()))
    unaligned = np.frombuffer(b" " + rows.X.tobytes(), offset=1).reshape(rows.X.shape)
    stored = replace(rows, X=unaligned).X
    assert not unaligned.flags.aligned
    assert stored.flags.aligned
    assert (stored == rows.X).all()
