"""The subspace methods of the paper's comparison, and the nearest-neighbour baseline."""

from collections.abc import Sequence
from typing import Any

from tlbench import rules
from tlbench.methods.base import IDENTITY_FUNCTION, EmbeddingMethod, Linear, RowFunction
from tlbench.methods.grids import Stage, clip_grid, make_log_grid
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.linalg.span import compute_principal_components
from tlbench.solvers.subspace.pencil import DiagonalPencil
from tlbench.solvers.subspace.projections import MidaSolver, Projection, SstcaSolver, TcaSolver
from tlbench.utils.arrays import Array

DIM_GRID = (20, 40, 50, 60, 80, 100)


def _to_row_function(projection: Projection) -> RowFunction:
    """Wrap `projection` as a fitted function, which is linear unless it normalises the rows."""

    def embed_rows(rows: Rows) -> Array:
        return projection(rows.X, rows.nuisance)

    if projection.normalize:
        return embed_rows
    offset_varies = projection.covariate_directions is not None
    return Linear(embed_rows, lambda weights: projection.directions @ weights, offset_varies)


def _get_principal_components(rows: Rows) -> Array:
    return rows.once("principal components", lambda: compute_principal_components(rows.X))


def _solve_tca(rows: Rows, dim: int, mu: float, normalize: bool) -> tuple[TcaSolver, Projection]:
    problem = rows.once(
        ("tca problem", normalize), lambda: TcaSolver(rows.X, rows.is_target, normalize, DiagonalPencil)
    )
    projection = rows.once(("tca projection", dim, mu, normalize), lambda: problem.compute_projection(dim, mu))
    return problem, projection


class NearestNeighbor(EmbeddingMethod):
    name = "knn"
    summary = "1-NN on all labelled rows, without adaptation"
    defaults = {"classifier": "knn"}
    inner_products = True
    row_wise = True

    def search_stages(self) -> Sequence[Stage]:
        return ()

    def fit(self, rows: Rows, labels: None) -> RowFunction:
        return IDENTITY_FUNCTION


class SubspaceMethod(EmbeddingMethod):
    """The base class of projections onto `dim` directions, where `dim` is at most the rank of the rows."""

    sizes = {"dim": DIM_GRID}
    allowed = rules.SUBSPACE
    inner_products = True
    row_wise = True

    def usable(self, rows: Rows, name: str, grid: Sequence[Any]) -> Sequence[Any]:
        return clip_grid(grid, _get_principal_components(rows).shape[1]) if name == "dim" else grid


class Pca(SubspaceMethod):
    name = "pca"
    summary = "PCA of all rows"

    def fit(self, rows: Rows, labels: None, dim: int) -> RowFunction:
        return _to_row_function(Projection(_get_principal_components(rows)[:, :dim]))


class TargetPca(Pca):
    name = "pca-t"
    summary = "PCA of the target's rows, without transfer"
    target_only = True


class Tca(SubspaceMethod):
    name = "tca"
    summary = "Transfer component analysis"
    reference = "Pan, Tsang, Kwok and Yang (2011), IEEE Transactions on Neural Networks"
    stages = ({"mu": make_log_grid(3, -3)},)
    defaults = {"mu": 1.0, "normalize": False}
    needs_sources = True

    def fit(self, rows: Rows, labels: Any, dim: int, mu: float, normalize: bool) -> RowFunction:
        _, projection = _solve_tca(rows, dim, mu, normalize)
        return _to_row_function(projection)


class Jda(Tca):
    name = "jda"
    summary = "Joint distribution adaptation"
    reference = "Long, Wang, Ding, Sun and Yu (2013), ICCV"
    defaults = {**Tca.defaults, "passes": 10}
    uses_labels = True
    needs_kernel = True

    def fit(self, rows: Rows, labels: Labels, dim: int, mu: float, normalize: bool, passes: int = 10) -> RowFunction:
        problem, initial_projection = _solve_tca(rows, dim, mu, normalize)
        return _to_row_function(
            problem.compute_jda_projection(initial_projection, dim, mu, labels.mask, labels.y, passes)
        )


class Sstca(SubspaceMethod):
    name = "sstca"
    summary = "Semi-supervised transfer component analysis"
    reference = Tca.reference
    stages = (*Tca.stages, {"lam": (1e6, 1e4, 1e2, 1.0)}, {"label_weight": (0.1, 0.5, 0.9)})
    defaults = {"mu": 1.0, "lam": 1.0, "label_weight": 0.5}
    allowed = {**rules.SUBSPACE, "label_weight": rules.FRACTION}
    uses_labels = True
    needs_kernel = True
    needs_sources = True
    nested_size = "dim"

    def fit(self, rows: Rows, labels: Labels, dim: int, mu: float, lam: float, label_weight: float) -> RowFunction:
        problem = rows.once("sstca problem", lambda: SstcaSolver(rows.X, rows.is_target))
        pencil = rows.once(("sstca pencil", mu, lam), lambda: problem.build_pencil(mu, lam, DiagonalPencil))
        return _to_row_function(problem.compute_projection(pencil, dim, label_weight, labels.mask, labels.y))


class Mida(SubspaceMethod):
    name = "mida"
    summary = "Maximum independence domain adaptation"
    reference = "Yan, Kou and Zhang (2018), IEEE Transactions on Cybernetics"
    stages: Sequence[Stage] = ({"mu": make_log_grid(-2, 2)},)
    defaults = {"mu": 1.0, "augment": True}

    def usable(self, rows: Rows, name: str, grid: Sequence[Any]) -> Sequence[Any]:
        if name != "dim":
            return grid
        max_dim = max(grid)

        def compute_rank() -> int:
            embed_rows = self.fit(rows, None, dim=max_dim, mu=1.0, augment=True)
            return embed_rows(rows).shape[1]

        return clip_grid(grid, rows.once(("mida rank", max_dim), compute_rank))

    def fit(
        self, rows: Rows, labels: Labels | None, dim: int, mu: float, augment: bool, label_weight: float = 0.0
    ) -> RowFunction:
        problem = rows.once(
            ("mida problem", augment), lambda: MidaSolver(rows.X, rows.nuisance, augment, rows.n_features)
        )
        pencil = rows.once(("mida pencil", augment, mu), lambda: problem.build_pencil(mu, DiagonalPencil))
        return _to_row_function(problem.compute_projection(pencil, dim, label_weight, labels))


class Smida(Mida):
    name = "smida"
    summary = "Semi-supervised maximum independence domain adaptation"
    stages = (*Mida.stages, {"label_weight": make_log_grid(-2, 2)})
    defaults = {**Mida.defaults, "label_weight": 0.1}
    uses_labels = True
    nested_size = "dim"
