"""CORAL for tlbench, and a simulated dataset to demonstrate it."""

from collections.abc import Callable

import numpy as np

import tlbench
from tlbench.rules import POSITIVE


def compute_covariance_power(X: np.ndarray, reg: float, power: float) -> np.ndarray:
    """Return the matrix power of the covariance of `X` plus `reg` times the identity."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(X, rowvar=False)))
    return eigenvectors * (eigenvalues.clip(0) + reg) ** power @ eigenvectors.T


class Coral(tlbench.EmbeddingMethod):
    name = "coral"
    summary = "Give the source rows the target's mean and covariance"
    reference = "Sun, Feng and Saenko (2016), AAAI"
    stages = [{"reg": [1.0, 0.1, 0.01, 0.001]}]
    allowed = {"reg": POSITIVE}
    inner_products = True
    needs_sources = True
    row_wise = True

    def fit(self, rows: tlbench.Rows, labels: None, reg: float) -> Callable[[tlbench.Rows], np.ndarray]:
        X_source = rows.X[~rows.is_target]
        X_target = rows.X[rows.is_target]
        alignment = compute_covariance_power(X_source, reg, -0.5) @ compute_covariance_power(X_target, reg, 0.5)

        def embed_rows(new_rows: tlbench.Rows) -> np.ndarray:
            X_aligned = (new_rows.X - X_source.mean(axis=0)) @ alignment + X_target.mean(axis=0)
            return np.where(new_rows.is_target[:, None], new_rows.X, X_aligned)

        return embed_rows


class StretchedLoader(tlbench.Loader):
    name = "stretched"
    summary = "Simulated: two Gaussian classes, stretched and shifted in the second experiment"

    def load(self, source: str, options: tlbench.LoadOptions) -> tlbench.Dataset:
        rng = np.random.default_rng(0)
        experiment, subject, _, label = np.indices((2, 10, 4, 2)).reshape(4, -1)
        X = rng.normal(size=(len(label), 10)) + 0.7 * label[:, None]
        X[experiment == 1] = X[experiment == 1] * rng.uniform(0.2, 3, size=10) + 3
        samples = {"label": label, "experiment": np.array(["plain", "stretched"])[experiment], "subject": subject}
        return tlbench.Dataset(X, samples, self.name, tasks=["plain->stretched"], simulated=True)


@tlbench.hookimpl
def tlbench_methods() -> list[tlbench.Method]:
    return [Coral()]


@tlbench.hookimpl
def tlbench_loaders() -> list[tlbench.Loader]:
    return [StretchedLoader()]
