"""Sites that are matched only over the source and the target together do not bias a score."""

import numpy as np
import pytest

from tests.helpers import compute_accuracy
from tests.simulation.dependent_designs import simulate_spanning_sites


@pytest.mark.parametrize("protocol", ["auto", "unsupervised"])
@pytest.mark.slow
def test_noise_scores_chance_and_an_effect_survives(protocol):
    options = {"set": {"C": 1}, "inner_splits": 1, "protocol": protocol}
    accuracies = [compute_accuracy(simulate_spanning_sites(seed), "svm", **options) for seed in range(30)]
    assert abs(np.mean(accuracies) - 0.5) < 0.04
    assert compute_accuracy(simulate_spanning_sites(0, effect=0.6), "svm", **options) > 0.8
