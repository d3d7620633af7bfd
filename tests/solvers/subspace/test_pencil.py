"""Equivalence of the two pencil implementations."""

from hypothesis import given
from hypothesis import strategies as st

from tests.solvers.problems import assert_embeddings_close, transfer_problems
from tlbench.solvers.subspace.pencil import DiagonalPencil, DirectPencil
from tlbench.solvers.subspace.projections import MidaSolver, SstcaSolver, TcaSolver


@given(
    problem=transfer_problems,
    dim=st.sampled_from([3, 1000]),
    label_weight=st.sampled_from([0, 0.5, 1]),
    mu=st.sampled_from([1e-3, 1e3]),
    normalize=st.booleans(),
)
def test_direct_pencil_matches_diagonal_pencil(problem, dim, label_weight, mu, normalize):
    X, y, target, labeled, covariates = problem
    labels = (labeled, y[labeled])

    def compute_embeddings(pencil_class):
        tca = TcaSolver(X, target, normalize, pencil_class)
        sstca = SstcaSolver(X, target)
        mida = MidaSolver(X, covariates, True, X.shape[1])
        projections = (
            tca.compute_projection(dim, mu, y),
            sstca.compute_projection(sstca.build_pencil(mu, 100, pencil_class), dim, label_weight, *labels),
            mida.compute_projection(mida.build_pencil(mu, pencil_class), dim, label_weight, labels),
        )
        return [projection(X, covariates) for projection in projections]

    for direct, diagonal in zip(compute_embeddings(DirectPencil), compute_embeddings(DiagonalPencil)):
        assert_embeddings_close(direct, diagonal)
