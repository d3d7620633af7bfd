"""Shallow domain adaptation methods from skada: subspace alignment, optimal transport and reweighting."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import tlbench
from tlbench.rules import COUNT, PENALTY, POSITIVE

RowFunction = Callable[[tlbench.Rows], np.ndarray]


@contextmanager
def _import_skada() -> Iterator[Any]:
    """Import skada lazily, and confine its change of scikit-learn's global configuration to this context."""
    import sklearn

    with sklearn.config_context(enable_metadata_routing=True):
        import skada

        yield skada


def _encode_domains(rows: tlbench.Rows) -> np.ndarray:
    return np.where(rows.is_target, -2, 1)  # skada marks a target domain with a negative code.


class SubspaceAlignment(tlbench.EmbeddingMethod):
    name = "subspace-alignment"
    summary = "Rotate the source's PCA subspace onto the target's (skada)"
    reference = "Fernando, Habrard, Sebban and Tuytelaars (2013), ICCV"
    sizes = {"dim": (5, 10, 20, 40)}
    allowed = {"dim": COUNT}
    inner_products = True
    needs_sources = True
    row_wise = True

    @staticmethod
    def _get_max_dim(rows: tlbench.Rows) -> int:
        def compute_min_rank() -> int:
            domains = rows.X[rows.is_target], rows.X[~rows.is_target]
            return min(int(np.linalg.matrix_rank(X - X.mean(axis=0))) for X in domains)

        return rows.once("minimum domain rank", compute_min_rank)

    def usable(self, rows: tlbench.Rows, name: str, grid: Sequence[Any]) -> Sequence[Any]:
        return sorted({min(dim, self._get_max_dim(rows)) for dim in grid}) if name == "dim" else grid

    def fit(self, rows: tlbench.Rows, labels: None, dim: int) -> RowFunction:
        with _import_skada() as skada:
            adapter = skada.SubspaceAlignmentAdapter(n_components=min(dim, self._get_max_dim(rows)), random_state=0)
            adapter.fit(rows.X, sample_domain=_encode_domains(rows))

        def embed_rows(new_rows: tlbench.Rows) -> np.ndarray:
            with _import_skada():
                return adapter.transform(new_rows.X, sample_domain=_encode_domains(new_rows), allow_source=True)

        return embed_rows


class Transport(tlbench.EmbeddingMethod):
    name = "ot"
    summary = "Move source rows onto the target by optimal transport (skada)"
    reference = "Courty, Flamary, Tuia and Rakotomamonjy (2017), IEEE TPAMI"
    inner_products = True
    needs_sources = True
    row_wise = True

    def create_adapter(self, skada: Any, **parameters: float) -> Any:
        return skada.OTMappingAdapter()

    def fit(self, rows: tlbench.Rows, labels: None, **parameters: float) -> RowFunction:
        with _import_skada() as skada:
            adapter = self.create_adapter(skada, **parameters)
            X_transported = adapter.fit_transform(rows.X.copy(), sample_domain=_encode_domains(rows))

        def embed_rows(new_rows: tlbench.Rows) -> np.ndarray:
            from sklearn.metrics import pairwise_distances_argmin

            # A transport plan covers only its training rows, so a new row takes its nearest neighbour's displacement.
            source_indices = np.flatnonzero(~rows.is_target)
            neighbor_indices = source_indices[pairwise_distances_argmin(new_rows.X, rows.X[source_indices])]
            return np.where(
                new_rows.is_target[:, None], new_rows.X, new_rows.X + (X_transported - rows.X)[neighbor_indices]
            )

        return embed_rows


class EntropicTransport(Transport):
    name = "entropic-ot"
    summary = "Optimal transport with entropic smoothing (skada)"
    stages = [{"reg": (1.0, 0.3, 0.1, 0.03)}]
    defaults = {"reg": 0.1}
    allowed = {"reg": POSITIVE}

    def create_adapter(self, skada: Any, **parameters: float) -> Any:
        return skada.EntropicOTMappingAdapter(reg_e=parameters["reg"], norm="median")


class LinearTransport(EntropicTransport):
    name = "linear-ot"
    summary = "The optimal transport map between Gaussians fitted to source and target (skada)"
    reference = "Flamary, Lounici and Ferrari (2019), arXiv:1905.10155"
    stages = [{"reg": (1.0, 0.1, 0.01, 0.001)}]

    def create_adapter(self, skada: Any, **parameters: float) -> Any:
        return skada.LinearOTMappingAdapter(reg=parameters["reg"])


class MeanMatchingReweighting(tlbench.ClassifierMethod):
    name = "kmm-reweight"
    summary = "Linear SVM with source rows weighted by kernel mean matching (skada)"
    reference = "Huang, Gretton, Borgwardt, Schölkopf and Smola (2006), NeurIPS"
    stages = [{"C": (0.01, 0.1, 1.0, 10.0, 100.0)}]
    allowed = {"C": PENALTY}
    inner_products = True
    needs_sources = True
    row_wise = True

    def compute_sample_weights(self, rows: tlbench.Rows) -> np.ndarray:
        """Return a weight for each row. Target rows have weight 1, and the source weights average 1."""
        with _import_skada() as skada:
            adapter = skada.KMMReweightAdapter(gamma=1.0, solver="frank-wolfe")
            _, fit_parameters = adapter.fit_transform(rows.X.copy(), sample_domain=_encode_domains(rows))
        weights = np.maximum(
            fit_parameters["sample_weight"], 1e-6
        )  # LIBSVM drops rows of weight 0, even an entire class.
        return np.where(rows.is_target, 1.0, weights / weights[~rows.is_target].mean())

    def fit(self, rows: tlbench.Rows, labels: tlbench.Labels, C: float) -> RowFunction:
        from sklearn.svm import SVC

        X = rows.X[labels.mask]
        weights = rows.once("sample weights", lambda: self.compute_sample_weights(rows))[labels.mask]
        classes = range(labels.y.max() + 1) if labels.y.max() > 1 else [1]
        svms = [SVC(kernel="linear", C=C, tol=1e-5).fit(X, labels.y == code, weights) for code in classes]
        return lambda new_rows: np.column_stack([svm.decision_function(new_rows.X) for svm in svms])


@tlbench.hookimpl
def tlbench_methods() -> list[tlbench.Method]:
    return [
        SubspaceAlignment(),
        Transport(),
        EntropicTransport(),
        LinearTransport(),
        MeanMatchingReweighting(),
    ]
