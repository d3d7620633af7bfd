"""MEDA as a scikit-learn classifier."""

from typing import Any, Self

from tlbench import rules
from tlbench.estimators.base import BaseClassifier
from tlbench.estimators.validation import encode_domains_and_labels, prepare_fit, project_new_rows
from tlbench.solvers.linalg.span import RowSpan
from tlbench.solvers.subspace.meda import ManifoldEmbedding, MedaSolver, compute_domain_axes, compute_meda_scores
from tlbench.utils.arrays import Array


class MEDA(BaseClassifier):
    """Manifold embedded distribution alignment (Wang et al., 2018).

    Parameters
    ----------
    dim : int
        Dimension of the source's and the target's PCA subspaces; smaller if either has lower rank.
    lam : float
        Weight of distribution alignment.
    eta : float
        Ridge penalty.
    rho : float
        Weight of the 10-NN graph.
    kernel : {"rbf", "linear"}
    passes : int
        Maximum number of pseudo-labelling iterations.

    Attributes
    ----------
    classes_ : (n_classes,)
    components_ : (2 dim, n_features)
        A square root of the geodesic flow kernel.
    dual_coef_ : (n_samples, n_classes)
        The coefficients β of the training rows in the decision function.

    Examples
    --------
    >>> data = tlbench.load_dataset("simulated")
    >>> target = (data.samples["experiment"] == "C").to_numpy()
    >>> predicted = tlbench.MEDA().fit(data.X, data.samples["label"], target=target).predict(data.X[target])
    """

    def __init__(
        self,
        dim: int = 20,
        lam: float = 10.0,
        eta: float = 0.1,
        rho: float = 1.0,
        kernel: str = "rbf",
        passes: int = 10,
    ) -> None:
        self.dim = dim
        self.lam = lam
        self.eta = eta
        self.rho = rho
        self.kernel = kernel
        self.passes = passes

    def fit(self, X: Any, y: Any, target: Any = None, labeled: Any = None) -> Self:
        """Fit on the rows of the source and the target.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : (n_samples,)
            Or the labels of the labelled rows only.
        target : boolean mask, optional
            The target's rows. All other rows are pooled as the source.
        labeled : boolean mask, optional
            The rows whose labels are used. By default, the source's.

        Returns
        -------
        self
        """
        with prepare_fit(self, rules.SUBSPACE, X, uses_kernel=True) as X:
            span = RowSpan(X)
            is_target, self.classes_, labeled_mask, codes = encode_domains_and_labels(y, target, labeled, len(X))
            axes_by_domain = compute_domain_axes(span.coordinates, is_target)
            embedding = ManifoldEmbedding(span.coordinates, is_target, axes_by_domain, self.dim)
            solver = MedaSolver(embedding, self.kernel, self.eta, self.rho)
            self.dual_coef_ = solver.fit(embedding, labeled_mask, codes, self.lam, self.passes).beta
            self.components_ = span.to_features(embedding.flow)
            self._training_embedding = embedding.Z
        return self

    def _compute_decisions(self, X: Any) -> Array:
        projected_rows = project_new_rows(self, X, "components_")
        scores = compute_meda_scores(projected_rows, self._training_embedding, self.kernel, self.dual_coef_)
        if len(self.classes_) == 2:
            return scores[:, 1:] - scores[:, :1]
        return scores
