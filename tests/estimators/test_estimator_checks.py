"""Conformance to the scikit-learn estimator API."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from tlbench import DISVM, JDA, MEDA, MIDA, RLS, SMIDA, SSTCA, SVM, TCA, AdaptiveRLS

ESTIMATORS = [
    SVM(),
    SVM(kernel="rbf"),
    DISVM(),
    DISVM(kernel="rbf"),
    TCA(),
    SSTCA(),
    JDA(),
    MEDA(),
    MIDA(),
    SMIDA(),
    RLS(),
    AdaptiveRLS(),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimator_passes_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    failures = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert failures == {}
