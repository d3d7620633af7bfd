"""Random problems and assertions that the tests of the solvers and of the estimators share."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 10**6)


class SvmProblem(NamedTuple):
    X: np.ndarray
    y: np.ndarray  # boolean
    covariates: np.ndarray
    labeled: np.ndarray


@st.composite
def generate_svm_problems(draw):
    """Draw a binary problem with subject effects, which may be imbalanced and may have duplicate rows."""
    rng = np.random.default_rng(draw(seeds))
    row_count = draw(st.integers(8, 70))
    feature_count = draw(st.sampled_from([1, 2, 5, 20, 150]))
    y = rng.permutation(np.arange(row_count) % draw(st.sampled_from([2, 4])) == 0)
    subject = rng.integers(0, 4, row_count)
    noise = rng.normal(size=(row_count, feature_count))
    subject_effects = rng.normal(size=(4, feature_count))
    X = (noise + subject_effects[subject] + 0.7 * y[:, None]) / np.sqrt(feature_count)
    if draw(st.booleans()):
        duplicate_count = row_count // 3
        X[:duplicate_count] = X[-duplicate_count:]  # Some duplicates have opposite labels.
    labeled = rng.random(row_count) < 0.8
    labeled[[y.argmax(), y.argmin()]] = True
    return SvmProblem(X, y, np.eye(4)[subject], labeled)


class TransferProblem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    target: np.ndarray
    labeled: np.ndarray
    covariates: np.ndarray

    @property
    def fit_arguments(self):
        """The positional arguments of `fit` for JDA, SSTCA and MEDA."""
        return self.X, self.y, self.target, self.labeled


def make_transfer_problem(seed=0, row_count=60, feature_count=90, class_count=2, labeled_target_fraction=0.5):
    """Return two sources and a target with interleaved rows. Some source rows are unlabelled."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(row_count) % class_count
    domain = rng.permutation(row_count) % 3
    is_target = domain == 2
    X = rng.normal(size=(row_count, feature_count))
    X += 0.5 * rng.normal(size=(3, feature_count))[domain]
    X += 0.3 * rng.normal(size=(class_count, feature_count))[y]
    labeled = rng.random(row_count) < np.where(is_target, labeled_target_fraction, 0.9)
    return TransferProblem(X / np.sqrt(feature_count), y, is_target, labeled, np.eye(3)[domain])


transfer_problems = st.builds(
    make_transfer_problem,
    seed=seeds,
    row_count=st.integers(50, 70),
    feature_count=st.sampled_from([12, 90]),
    class_count=st.sampled_from([2, 3, 6]),
    labeled_target_fraction=st.sampled_from([0, 0.5]),
)

spectrum_kinds = st.sampled_from(["normal", "repeated", "graded", "zero"])


def make_spectrum(rng, size, kind):
    """Return `size` eigenvalues of one of the `spectrum_kinds`, in descending order."""
    spectra = {
        "normal": rng.normal(size=size),
        "repeated": rng.integers(0, 3, size).astype(float),
        "graded": 10 ** rng.uniform(-16, 0, size),
        "zero": np.zeros(size),
    }
    return np.sort(spectra[kind])[::-1]


def assert_embeddings_close(actual, expected):
    """Compare two embeddings up to the sign of each column, which an eigenproblem does not determine."""
    assert actual.shape == expected.shape
    signs = np.sign((actual * expected).sum(axis=0))
    np.testing.assert_allclose(actual * signs, expected, atol=1e-6 * abs(expected).max())
