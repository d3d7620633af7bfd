"""Duplicate rows are detected, and never trained on while one of them is held out."""

import numpy as np
import pytest

from tests.helpers import compute_accuracy, make_data, plan_sweep
from tlbench import Dataset, InputError
from tlbench.execution.executor import compute_result
from tlbench.model_selection.duplicates import find_duplicate_groups


def test_duplicates_are_never_in_both_training_and_test_sets():
    data = make_data(effect=0, features=200)
    duplicated = Dataset(np.vstack([data.X[:40], data.X[:40].astype(np.float32)]), data.samples)
    relabelled = Dataset(duplicated.X, data.samples.assign(subject=np.arange(80) // 4))
    doubled = Dataset(np.vstack([data.X[:40]] * 2), {"label": data.samples["label"]})
    for dataset, task in ((duplicated, "A->B"), (relabelled, "A->B"), (doubled, None)):
        sweep = plan_sweep(dataset, "knn", task)
        assert compute_result(sweep).metrics["accuracy"] < 0.7
        assert "40 rows are copies" in " ".join(sweep.metadata.notes)
        fold = sweep.design.fold_generator.build_fold(sweep.design.y, 0)
        for train, test in [(fold.train, fold.test), *zip(fold.inner_train, fold.inner_test)]:
            assert not np.isin(np.flatnonzero(train) % 40, np.flatnonzero(test) % 40).any()
    with pytest.raises(InputError, match="are copies of its other rows"):
        plan_sweep(relabelled, "svm", protocol="unsupervised")


DUPLICATE_TRANSFORMS = {
    "rescaled": lambda X: 7.3 * X,
    "rescaled per row": lambda X: X / X.std(axis=1, keepdims=True),
    "three decimals": lambda X: X.round(3),
    "half precision": lambda X: X.astype(np.float16),
}


@pytest.mark.parametrize("transform_name", DUPLICATE_TRANSFORMS)
@pytest.mark.parametrize("features", [30, 2000])
def test_near_duplicates_do_not_inflate_accuracy_on_noise(transform_name, features):
    data = make_data(subjects=20, effect=0, offsets=0, features=features)
    sweep = plan_sweep(
        Dataset(np.vstack([data.X[:80], DUPLICATE_TRANSFORMS[transform_name](data.X[:80])]), data.samples),
        "knn",
        "A->B",
    )
    assert "80 rows are copies" in " ".join(sweep.metadata.notes)
    assert compute_result(sweep).metrics["accuracy"] < 0.7


def test_similar_rows_are_not_duplicates():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(3000, 100))
    anatomy = rng.normal(size=(1500, 100)).repeat(2, axis=0)
    with_volumes = (10 + noise) * np.r_[1e5, 1e5, 1e5, np.ones(97)]
    padded = np.pad(noise[:, :3], [(0, 0), (0, 40)])
    for X in (noise, 1e4 + noise, 1000 + 100 * anatomy + noise, with_volumes, padded):
        assert (find_duplicate_groups(X, np.arange(3000)) == np.arange(3000)).all()
    rank_two = rng.normal(size=(3000, 2)) @ noise[:2]  # Their directions lie close together on a circle.
    assert len(set(find_duplicate_groups(rank_two, np.arange(3000)))) > 2900


def test_rows_that_coincide_by_chance_are_not_duplicates():
    X = np.random.default_rng(0).integers(0, 3, (100, 3))
    assert compute_accuracy(Dataset(X, {"label": X[:, 0] > 0}), "svm", None) == 1
