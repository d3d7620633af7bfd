"""A fitted model against an independent implementation."""

from numpy.testing import assert_allclose
from sklearn.svm import SVC

from tests.helpers import make_data
from tlbench import fit


def test_svm_rbf_equals_libsvm(working_directory):
    data = make_data(subjects=5, features=12)
    new_data = make_data(seed=1, subjects=2, features=12)
    result = fit(data, "svm-rbf", "A->B", set={"C": 3, "gamma": 0.05}, preprocess="none", inner_splits=2)
    libsvm = SVC(C=3, gamma=0.05, tol=1e-9).fit(data.X, data.samples["label"])
    assert_allclose(result.model.predict(new_data)["decision"], libsvm.decision_function(new_data.X), atol=1e-5)
