"""MEDA, the only method in the paper's comparison that is a classifier itself."""

from collections.abc import Sequence
from typing import Any

from tlbench import rules
from tlbench.methods.base import ClassifierMethod, RowFunction
from tlbench.methods.grids import clip_grid, make_log_grid
from tlbench.methods.rows import Labels, Rows
from tlbench.methods.subspace import DIM_GRID
from tlbench.solvers.subspace.meda import ManifoldEmbedding, MedaSolver, compute_domain_axes, compute_meda_scores
from tlbench.utils.arrays import Array


def _get_domain_axes(rows: Rows) -> tuple[Array, Array]:
    return rows.once("domain axes", lambda: compute_domain_axes(rows.X, rows.is_target))


class Meda(ClassifierMethod):
    name = "meda"
    summary = "Manifold embedded distribution alignment"
    reference = "Wang, Feng, Chen, Yu, Huang and Yu (2018), ACM Multimedia"
    stages = (
        {"kernel": ("linear", "rbf"), "dim": DIM_GRID},
        {"lam": make_log_grid(2, -1)},
        {"eta": make_log_grid(1, -2)},
        {"rho": make_log_grid(1, -2)},
    )
    defaults = {"kernel": "rbf", "dim": 20, "lam": 10.0, "eta": 0.1, "rho": 1.0, "passes": 10}
    allowed = rules.SUBSPACE
    inner_products = True
    needs_kernel = True
    needs_sources = True
    row_wise = True

    def usable(self, rows: Rows, name: str, grid: Sequence[Any]) -> Sequence[Any]:
        return clip_grid(grid, _get_domain_axes(rows)[0].shape[1]) if name == "dim" else grid

    def fit(
        self, rows: Rows, labels: Labels, kernel: str, dim: int, lam: float, eta: float, rho: float, passes: int
    ) -> RowFunction:
        manifold = rows.once(
            ("manifold", dim), lambda: ManifoldEmbedding(rows.X, rows.is_target, _get_domain_axes(rows), dim)
        )
        smoother = rows.once(("smoother", dim, kernel, eta, rho), lambda: MedaSolver(manifold, kernel, eta, rho))
        training_scores, beta = smoother.fit(manifold, labels.mask, labels.y, lam, passes)

        def compute_scores(new_rows: Rows) -> Array:
            if new_rows is rows:
                return training_scores
            return compute_meda_scores(new_rows.X @ manifold.flow, manifold.Z, kernel, beta)

        return compute_scores
