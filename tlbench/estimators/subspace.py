"""The subspace methods as scikit-learn transformers. All use the linear kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from tlbench.estimators.covariates import CovariateEncoder
from tlbench.estimators.validation import (
    encode_domains_and_labels,
    encode_labels,
    prepare_fit,
    project_new_rows,
    validate_target_mask,
)
from tlbench.exceptions import InputError
from tlbench.rules import FRACTION, SUBSPACE
from tlbench.solvers.linalg.span import RowSpan
from tlbench.solvers.subspace.pencil import DiagonalPencil, DirectPencil
from tlbench.solvers.subspace.projections import MidaSolver, Projection, SstcaSolver, TcaSolver
from tlbench.utils.arrays import Array


class _BaseSubspace(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer that is solved in row-space coordinates, and stored as `components_` (≤ dim, n_features)."""

    _parameter_rules = SUBSPACE
    _requires_labels = False
    _uses_kernel = False

    @contextmanager
    def _prepare_row_span(self, X: Any) -> Iterator[RowSpan]:
        """Yield the row space of the validated X, in the context of `prepare_fit`."""
        with prepare_fit(self, self._parameter_rules, X, uses_kernel=self._uses_kernel) as X:
            yield RowSpan(X)

    def _store_projection(self, span: RowSpan, projection: Projection, covariates: Array | None = None) -> Self:
        """Set the fitted attributes from a projection of `span.coordinates`."""
        Z = projection(span.coordinates, covariates)
        # The sign of an eigenvector is arbitrary, so make the entry of largest magnitude positive in each column.
        signs = np.where(Z.max(axis=0) >= -Z.min(axis=0), 1.0, -1.0)
        self.components_ = span.to_features(projection.directions * signs)
        self.embedding_ = Z * signs
        covariate_directions = projection.covariate_directions
        if covariate_directions is not None:
            covariate_directions = covariate_directions * signs
        self._projection = Projection(self.components_.T, projection.normalize, covariate_directions)
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> Array:
        """Embed new rows.

        Parameters
        ----------
        X : (n_samples, n_features)

        Returns
        -------
        (n_samples, dim)
        """
        Z = project_new_rows(self, X, "components_")
        return self._projection.finalize_embedding(Z, None)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Array:
        """Fit, and embed the same rows.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : (n_samples,), optional
        **fit_params
            The other arguments of `fit`.

        Returns
        -------
        (n_samples, dim)
        """
        return self.fit(X, y, **fit_params).embedding_.copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._requires_labels
        return tags


class TCA(_BaseSubspace):
    """Transfer component analysis (Pan et al., 2011): maximise variance and minimise the source-target MMD.

    Parameters
    ----------
    dim : int
        Dimensions to keep; fewer if the data has lower rank.
    mu : float
        Regularisation. A large value approaches PCA.
    normalize : bool
        The convention of the published Office-Caltech tables: rows of the input and of the embedding
        have unit norm, and the MMD matrix has unit Frobenius norm.

    Attributes
    ----------
    components_ : (dim, n_features)
    embedding_ : (n_samples, dim)
        The training rows' embedding.

    Examples
    --------
    >>> data = tlbench.load_dataset("simulated")
    >>> target = (data.samples["experiment"] == "C").to_numpy()
    >>> tlbench.TCA(dim=20).fit_transform(data.X, target=target).shape[1]
    20
    """

    def __init__(self, dim: int = 30, mu: float = 1.0, normalize: bool = False) -> None:
        self.dim = dim
        self.mu = mu
        self.normalize = normalize

    def fit(self, X: Any, y: Any = None, target: Any = None) -> Self:
        """Fit on the rows of the source and the target.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : ignored
        target : boolean mask, optional
            The target's rows. All other rows are pooled as the source.

        Returns
        -------
        self
        """
        with self._prepare_row_span(X) as span:
            is_target = validate_target_mask(target, len(span.coordinates))
            solver = TcaSolver(span.coordinates, is_target, self.normalize, DirectPencil)
            return self._store_projection(span, solver.compute_projection(self.dim, self.mu))


class JDA(_BaseSubspace):
    """Joint distribution adaptation (Long et al., 2013): TCA that also matches each class's means.

    The attributes are those of `TCA`.

    Parameters
    ----------
    dim, mu, normalize
        As in `TCA`.
    passes : int
        Maximum number of iterations in which unlabelled target rows get their 1-NN label.

    Examples
    --------
    >>> data = tlbench.load_dataset("simulated")
    >>> target = (data.samples["experiment"] == "C").to_numpy()
    >>> tlbench.JDA(dim=20).fit_transform(data.X, data.samples["label"], target=target).shape[1]
    20
    """

    _requires_labels = True
    _uses_kernel = True

    def __init__(self, dim: int = 30, mu: float = 1.0, normalize: bool = False, passes: int = 10) -> None:
        self.dim = dim
        self.mu = mu
        self.normalize = normalize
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
        with self._prepare_row_span(X) as span:
            is_target, _, labeled_mask, codes = encode_domains_and_labels(y, target, labeled, len(span.coordinates))
            pencil_class = DiagonalPencil if self.passes > 2 else DirectPencil
            solver = TcaSolver(span.coordinates, is_target, self.normalize, pencil_class)
            tca_projection = solver.compute_projection(self.dim, self.mu)
            projection = solver.compute_jda_projection(
                tca_projection, self.dim, self.mu, labeled_mask, codes, self.passes
            )
            return self._store_projection(span, projection)


class SSTCA(_BaseSubspace):
    """Semi-supervised TCA (Pan et al., 2011): TCA with terms for label dependence and a 5-NN graph.

    The attributes are those of `TCA`.

    Parameters
    ----------
    dim, mu
        As in `TCA`.
    lam : float
        Weight of the graph.
    label_weight : float
        From 0 to 1: weight of dependence on the labels, against variance.

    Examples
    --------
    >>> data = tlbench.load_dataset("simulated")
    >>> target = (data.samples["experiment"] == "C").to_numpy()
    >>> tlbench.SSTCA(dim=20).fit_transform(data.X, data.samples["label"], target=target).shape[1]
    20
    """

    _parameter_rules = {**SUBSPACE, "label_weight": FRACTION}
    _requires_labels = True
    _uses_kernel = True

    def __init__(self, dim: int = 30, mu: float = 1.0, lam: float = 1.0, label_weight: float = 0.5) -> None:
        self.dim = dim
        self.mu = mu
        self.lam = lam
        self.label_weight = label_weight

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
        with self._prepare_row_span(X) as span:
            is_target, _, labeled_mask, codes = encode_domains_and_labels(y, target, labeled, len(span.coordinates))
            solver = SstcaSolver(span.coordinates, is_target)
            pencil = solver.build_pencil(self.mu, self.lam, DirectPencil)
            projection = solver.compute_projection(pencil, self.dim, self.label_weight, labeled_mask, codes)
            return self._store_projection(span, projection)


class MIDA(_BaseSubspace):
    """Maximum independence domain adaptation (Yan et al., 2018): maximise variance, minimise dependence on covariates.

    The attributes are those of `TCA`.

    Parameters
    ----------
    dim : int
        Dimensions to keep; fewer if there are fewer positive eigenvalues, as the remaining directions
        are those of the covariates.
    mu : float
        Weight of variance against independence.
    augment : bool
        Append the covariates to the input, each at the scale of one feature. `transform` then needs them too.

    Examples
    --------
    >>> data = tlbench.load_dataset("simulated")
    >>> tlbench.MIDA(dim=20).fit_transform(data.X, covariates=data.samples[["experiment"]]).shape[1]
    20
    """

    def __init__(self, dim: int = 30, mu: float = 1.0, augment: bool = True) -> None:
        self.dim = dim
        self.mu = mu
        self.augment = augment

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:
        """Fit on all rows.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : ignored
        covariates : (n_samples, r), optional
            Numeric columns are used as given; text or categorical ones are one-hot encoded.

        Returns
        -------
        self
        """
        with self._prepare_row_span(X) as span:
            return self._fit(span, covariates)

    def _fit(
        self, span: RowSpan, covariates: Any, label_weight: float = 0.0, labels: tuple[Array, Array] | None = None
    ) -> Self:
        row_count = len(span.coordinates)
        self._encoder = None if covariates is None else CovariateEncoder(covariates)
        A = np.empty((row_count, 0)) if self._encoder is None else self._encoder.encode_table(covariates, row_count)
        solver = MidaSolver(span.coordinates, A, self.augment, self.n_features_in_)
        pencil = solver.build_pencil(self.mu, DirectPencil)
        return self._store_projection(span, solver.compute_projection(pencil, self.dim, label_weight, labels), A)

    def transform(self, X: Any, covariates: Any = None) -> Array:
        """Embed new rows.

        Parameters
        ----------
        X : (n_samples, n_features)
        covariates : (n_samples, r), optional
            Needed if `fit` had them and `augment` is true.

        Returns
        -------
        (n_samples, dim)
        """
        Z = project_new_rows(self, X, "components_")
        if self._encoder is None or not self.augment:
            return self._projection.finalize_embedding(Z, None)
        if covariates is None:
            raise InputError("With augment=True the covariates are part of the input: pass them to transform too.")
        return self._projection.finalize_embedding(Z, self._encoder.encode_table(covariates, len(Z)))


class SMIDA(MIDA):
    """Semi-supervised MIDA (Yan et al., 2018): MIDA that also rewards dependence on the labels.

    Parameters
    ----------
    dim, mu, augment
        As in `MIDA`.
    label_weight : float
        Weight of dependence on the labels.

    Examples
    --------
    >>> data = tlbench.load_dataset("simulated")
    >>> label, experiment = data.samples["label"], data.samples["experiment"]
    >>> Z = tlbench.SMIDA().fit_transform(data.X, label, covariates=experiment, labeled=experiment != "C")
    """

    _requires_labels = True

    def __init__(self, dim: int = 30, mu: float = 1.0, label_weight: float = 0.1, augment: bool = True) -> None:
        super().__init__(dim, mu, augment)
        self.label_weight = label_weight

    def fit(self, X: Any, y: Any, covariates: Any = None, labeled: Any = None) -> Self:  # type: ignore[override]
        """Fit on all rows, with the labels of the labelled ones.

        Parameters
        ----------
        X : (n_samples, n_features)
        y : (n_samples,)
            Or the labels of the labelled rows only.
        covariates : (n_samples, r), optional
            Numeric columns are used as given; text or categorical ones are one-hot encoded.
        labeled : boolean mask, optional
            The rows whose labels are used. By default, all.

        Returns
        -------
        self
        """
        with self._prepare_row_span(X) as span:
            _, labeled_mask, codes = encode_labels(y, labeled, len(span.coordinates))
            return self._fit(span, covariates, self.label_weight, (labeled_mask, codes))
