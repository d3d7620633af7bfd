"""DI-SVM and the SVM baselines."""

from collections.abc import Sequence
from typing import Any

from tlbench import rules
from tlbench.methods.base import IDENTITY_FUNCTION, KernelMethod, Linear, RowFunction
from tlbench.methods.classifiers import KernelSvmHead, LinearSvmHead
from tlbench.methods.grids import C_GRID, GAMMA_GRID, make_log_grid
from tlbench.methods.rows import Rows
from tlbench.methods.steps import Center
from tlbench.solvers.linalg.kernels import compute_kernel_matrix, compute_rbf_kernel, compute_squared_distances
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.solvers.svm.independence import DualPenalty, PrimalPenalty, compute_excess_offset
from tlbench.utils.arrays import Array

_WEAK_PENALTIES = (0.01, 0.001, 0.0)


class Disvm(KernelMethod):
    name = "disvm"
    summary = "Domain-independent SVM, linear"
    reference = "Zhou, Li, Cox and Lu (2019), arXiv:1903.11020"
    stages = ({"C": C_GRID}, {"lam": make_log_grid(3, -1)})
    # The paper's Eq. 9 has no intercept, which fails on imbalanced classes.
    defaults = {"fit_intercept": "auto"}
    allowed = {"lam": rules.NON_NEGATIVE, "gamma": rules.POSITIVE}
    inner_products = True
    row_wise = True
    classifier_head: KernelSvmHead = LinearSvmHead()
    kernel = "linear"

    def usable(self, rows: Rows, name: str, grid: Sequence[Any]) -> Sequence[Any]:
        # If a site or a covariate correlates with the label, even a weak penalty removes much of the class signal.
        return (*grid, *_WEAK_PENALTIES) if name == "lam" and rows.confounds else grid

    def fit(self, rows: Rows, labels: None, lam: float, gamma: float = 0.0) -> RowFunction:
        offset = rows.once("excess offset", lambda: compute_excess_offset(rows.X))
        if self.kernel == "linear" and is_tall(*rows.X.shape):
            W = rows.once("primal penalty", lambda: PrimalPenalty(rows.X, rows.nuisance)).compute_feature_map(lam)
            return Linear.of(W, 0.0 if offset is None else -offset @ W)

        X = rows.X if offset is None else rows.X - offset
        K = rows.once(("kernel", self.kernel, gamma), lambda: compute_kernel_matrix(X, X, self.kernel, gamma))
        penalty = rows.once(("dual penalty", self.kernel, gamma), lambda: DualPenalty(K, rows.covariates))

        def compute_kernel(new_rows: Rows) -> Array:
            if new_rows is rows:
                return penalty.transform_kernel(K, lam)
            X_new = new_rows.X if offset is None else new_rows.X - offset
            return penalty.transform_kernel(compute_kernel_matrix(X_new, X, self.kernel, gamma), lam)

        if self.kernel != "linear":
            return compute_kernel
        return Linear(
            compute_kernel, lambda dual_weights: X.T @ penalty.compute_dual_coefficients(dual_weights.T, lam).T
        )


class DisvmRbf(Disvm):
    name = "disvm-rbf"
    summary = "Domain-independent SVM, RBF kernel"
    stages = ({"C": C_GRID, "gamma": GAMMA_GRID}, Disvm.stages[1])
    classifier_head = KernelSvmHead()
    kernel = "rbf"


class Svm(KernelMethod):
    name = "svm"
    summary = "Linear SVM on all labelled rows, without adaptation"
    classifier_head = LinearSvmHead()
    inner_products = True
    row_wise = True

    def fit(self, rows: Rows, labels: None) -> RowFunction:
        return IDENTITY_FUNCTION if is_tall(*rows.X.shape) else Linear.of(rows.X.T)


class SvmRbf(KernelMethod):
    name = "svm-rbf"
    summary = "SVM with an RBF kernel on all labelled rows, without adaptation"
    stages = ({"C": C_GRID, "gamma": GAMMA_GRID},)
    allowed = {"gamma": rules.POSITIVE}
    inner_products = True
    row_wise = True

    def fit(self, rows: Rows, labels: None, gamma: float) -> RowFunction:
        def compute_kernel(new_rows: Rows) -> Array:
            if new_rows is rows:
                return compute_rbf_kernel(
                    rows.once("squared distances", lambda: compute_squared_distances(rows.X, rows.X)), gamma
                )
            return compute_kernel_matrix(new_rows.X, rows.X, "rbf", gamma)

        return compute_kernel


class TargetSvm(Svm):
    name = "svm-t"
    summary = "Linear SVM on the target's labelled rows, without transfer"
    target_only = True


class CenteredSvm(Svm):
    name = "centered-svm"
    summary = "Linear SVM after centring each experiment × subject cell: center+svm"
    steps = (Center(),)
