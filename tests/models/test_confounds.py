import numpy as np
import pytest

from tests.helpers import make_data, plan_sweep
from tlbench import Dataset, InputError
from tlbench.models.bootstrap import compute_bootstrap_maps
from tlbench.models.training import FinalFit

SIGNAL_COUNT = 10


def simulate_confounded_study(seed, confound, effect, feature_count=100):
    """Simulate 160 people. The confound shifts every feature, and the label only the first `SIGNAL_COUNT`."""
    rng = np.random.default_rng(seed)
    group = np.repeat([0, 1], 80)
    y = np.where(group, np.arange(160) % 4 > 0, np.arange(160) % 4 == 0).astype(int)
    values = y + rng.normal(size=160) if confound == "age" else group
    X = rng.normal(size=(160, feature_count)) + np.outer(values, 2 * rng.normal(size=feature_count))
    X[:, :SIGNAL_COUNT] += effect * y[:, None]
    samples = {"label": y, "subject": range(160), "experiment": ["1"] * 160, confound: values}
    covariates = {"age": {"age": "continuous"}, "sex": {"sex": "categorical"}}.get(confound, {})
    return Dataset(X, samples, covariates=covariates)


def train_model(data, method="rls"):
    task = "0->1" if len(data.experiments) > 1 else "1->1"
    sweep = plan_sweep(data, method, task, set={"C": 1.0} if method == "svm" else {}, inner_splits=2)
    return FinalFit(sweep.design, sweep.tuner, for_bootstrap=True)


@pytest.mark.parametrize("confound", ["site", "age", "sex", "experiment"])
@pytest.mark.parametrize(("method", "feature_count"), [("rls", 40), ("svm", 400)])
def test_only_true_effect_is_significant(confound, method, feature_count):
    training = train_model(simulate_confounded_study(0, confound, 1.5, feature_count), method)
    result = compute_bootstrap_maps(training, 40, 0.05)
    assert f"adjusted for {confound}" in result.description
    assert result.kept("pattern")[0, :SIGNAL_COUNT].mean() >= 0.9
    assert result.maps["weights"].z[0, :SIGNAL_COUNT].mean() > 2
    for kind in result.maps:
        assert result.kept(kind)[0, SIGNAL_COUNT:].sum() <= 2
    pattern = training.compute_pattern()[0]
    assert pattern[:SIGNAL_COUNT].mean() > 3 * np.abs(pattern[SIGNAL_COUNT:]).mean()


def test_site_effect_alone_is_not_significant():
    result = compute_bootstrap_maps(train_model(simulate_confounded_study(0, "site", 0)), 60, 0.05)
    assert not result.kept("pattern").any() and not result.kept("weights").any()


def test_balanced_design_is_not_adjusted():
    data = make_data()
    data.samples["site"] = data.samples["subject"].astype(int) % 2
    sweep = plan_sweep(data, "rls")
    assert FinalFit(sweep.design, sweep.tuner).confounds is None


def test_label_determined_by_site_is_rejected():
    data = simulate_confounded_study(0, "site", 0)
    data.samples["site"] = data.samples["label"]
    with pytest.raises(InputError, match="determined by site"):
        train_model(data)
