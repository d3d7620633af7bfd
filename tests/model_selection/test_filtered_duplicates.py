"""Smoothed duplicates are recognised, and a subject's separate maps are not taken for them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import tlbench
from tests.helpers import compute_accuracy, make_data, plan_sweep
from tlbench import Dataset, InputError
from tlbench.datasets.builtin.studies import BENCHMARK_LOADERS
from tlbench.model_selection.reference import Reference


def count_duplicates(data, task="A->B"):
    groups = plan_sweep(data, "svm", task, set={"C": 1}, inner_splits=1).design.fold_generator.duplicate_group
    return len(groups) - len(set(groups))


@pytest.mark.parametrize("cell", [(0, 1), (0, 0, 1, 1), (0, 1, 2)])
@pytest.mark.parametrize(("feature_count", "sigma"), [(100, 0.7), (500, 2), (20_000, 4)])
def test_smoothed_source_scores_chance(cell, feature_count, sigma):
    data = make_data(subjects=20, cell=cell, effect=0, offsets=0, features=feature_count)
    target = data.X[len(data.X) // 2 :]
    data = Dataset(np.vstack([gaussian_filter1d(target, sigma), target]), data.samples)
    assert count_duplicates(data) == len(target)
    assert compute_accuracy(data, "svm", set={"C": 100}, inner_splits=1) < 0.7


def test_partial_duplicates_under_other_subject_ids_are_found():
    data = make_data(subjects=20, effect=0.2, features=500)
    data.X[:40] = 3 * gaussian_filter1d(data.X[120:], 1) + 5
    assert count_duplicates(Dataset(data.X, data.samples.assign(subject=np.arange(160) // 4))) == 40


@pytest.mark.parametrize("reliability", [0.3, 0.6, 0.8])
@pytest.mark.parametrize("feature_count", [100, 5000])
def test_separate_maps_with_individual_patterns_are_not_duplicates(reliability, feature_count):
    data = make_data(subjects=20, cell=(0, 1), features=feature_count, offsets=3)
    patterns = np.random.default_rng(1).normal(size=(40, feature_count))
    data.X += np.sqrt(reliability / (1 - reliability)) * np.vstack([patterns, patterns])
    assert count_duplicates(data) == 0


def test_smoothed_study_is_left_out_of_the_reference():
    data = make_data(subjects=20, experiments="B", effect=0, features=300)
    other = make_data(1, subjects=20, experiments="CD", features=300)
    other.X[:80] = gaussian_filter1d(data.X, 1.5)
    assert Reference(other, data).select_parts(np.arange(80)) == ("D",)
    with pytest.raises(InputError, match="only the task's own studies"):
        Reference(replace(other, X=other.X[:80], samples=other.samples[:80]), data).select_parts(np.arange(80))


@pytest.mark.slow
def test_real_maps_have_no_duplicates(real_data):
    for loader in BENCHMARK_LOADERS:
        data = tlbench.load_dataset(loader.name)
        assert not any(count_duplicates(data, task) for task in data.tasks), loader.name
    assert not count_duplicates(tlbench.load_dataset(real_data / "pain-rejection/samples.tsv"), "pain->rejection")
