import numpy as np
import pandas as pd
import pytest

from tlbench.models.resampling import HalfSampleResampler


def test_half_samples_are_stratified_by_subject_and_seeded():
    samples = pd.DataFrame({"subject": np.repeat(range(24), 2), "experiment": np.repeat(["A", "B"], [32, 16])})
    y = (samples["subject"] % 4 == 0).to_numpy(int)
    resampler = HalfSampleResampler(samples, y, ["control", "patient"], "subject")
    resamples = list(resampler.draw_resamples(10, 0))
    for rows in resamples:
        assert set(samples["subject"][rows].value_counts()) == {2}
        assert pd.crosstab(samples["experiment"][rows], y[rows]).to_numpy().tolist() == [[12, 4], [6, 2]]
    assert np.array_equal(resamples, list(resampler.draw_resamples(10, 0))) and not np.array_equal(
        resamples, list(resampler.draw_resamples(10, 1))
    )
    assert resampler.degrees_of_freedom == 5
    assert (
        HalfSampleResampler(samples.assign(run=samples["subject"], subject=0), y, ["a", "b"], "subject").unit == "run"
    )


@pytest.mark.parametrize("group_sizes", [(12,), (13,), (40,), (15, 30)])
def test_balanced_halves_give_seed_independent_moments(group_sizes):
    subject_count = sum(group_sizes)
    samples = pd.DataFrame({"subject": np.repeat(range(subject_count), 2)})
    samples["experiment"] = np.repeat(range(len(group_sizes)), 2 * np.array(group_sizes))
    resampler = HalfSampleResampler(samples, np.tile([0, 1], subject_count), ["a", "b"], "subject")
    X = np.random.default_rng(0).normal(size=(len(samples), 200))
    means = np.array([[X[rows].mean(axis=0) for rows in resampler.draw_resamples(300, seed)] for seed in (0, 1)])
    assert not np.allclose(means[0], means[1])
    np.testing.assert_allclose(means[0].mean(axis=0), X.mean(axis=0), atol=0.01)
    # With independent halves, this is 1 / sqrt(300) = 0.058.
    assert np.log(means[0].std(axis=0) / means[1].std(axis=0)).std() < 0.025


@pytest.mark.parametrize(("subject_count", "half_count"), [(6, 20), (7, 70), (12, 924)])
def test_few_halves_are_enumerated(subject_count, half_count):
    samples = pd.DataFrame({"subject": np.repeat(range(subject_count), 2), "experiment": "A"})
    resampler = HalfSampleResampler(samples, np.tile([0, 1], subject_count), ["a", "b"], "subject")
    resamples = [tuple(rows) for rows in resampler.draw_resamples(1000, 0)]
    assert len(set(resamples)) == len(resamples) == resampler.count_resamples(1000) == half_count
