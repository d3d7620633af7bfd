"""The sentences that state a comparison's main finding."""

from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import make_data
from tests.reporting.in_memory_runs import InMemoryRun, build_comparison
from tlbench.reporting.headline import build_headline


@pytest.mark.parametrize(
    ("is_confounded", "expected"), [(True, "may explain its accuracy"), (False, "no better than chance")]
)
def test_confound_baseline_is_assessed(is_confounded, expected):
    data = make_data(subjects=6, experiments="A", cell=lambda _, subject: [subject % 2] * 2, effect=0)
    age = data.samples["label"].astype(int) * 20 + np.arange(12) // 2 if is_confounded else np.arange(12) // 4
    data = replace(data, samples=data.samples.assign(age=age), covariates={"age": "continuous"})
    assert expected in build_headline(build_comparison(InMemoryRun(data, task="A")))[-1]


def test_tie_is_reported():
    data = make_data(effect=3, offsets=0)
    text = " ".join(build_headline(build_comparison(InMemoryRun(data), InMemoryRun(data, "svm-t"))))
    for phrase in ("tied for the highest", "above chance (50.0%)", "not significantly better"):
        assert phrase in text


def test_simulated_noise_is_reported_at_chance():
    sentences = build_headline(build_comparison(InMemoryRun(replace(make_data(effect=0), simulated=True))))
    assert "of simulated data" in sentences[0]
    assert sentences[1:] == ["That cannot be told apart from chance (50.0%)."]
