"""Registration of the built-in methods and steps, through the same hooks as any plugin."""

from typing import TYPE_CHECKING

from tlbench.plugins.hookspecs import hookimpl

if TYPE_CHECKING:
    from tlbench.methods.base import Method, Step

PAPER = "paper"  # An alias for PAPER_METHODS, or for a dataset's standard tasks.
PAPER_METHODS = ("pca-t", "pca", "tca", "sstca", "jda", "meda", "mida", "smida", "disvm", "disvm-rbf")


@hookimpl
def tlbench_methods() -> "list[Method]":
    from tlbench.methods import meda, rls, selection, subspace, svm

    return [
        rls.AdaptiveRls(),
        rls.Rls(),
        svm.Disvm(),
        svm.DisvmRbf(),
        subspace.TargetPca(),
        subspace.Pca(),
        subspace.Tca(),
        subspace.Sstca(),
        subspace.Jda(),
        meda.Meda(),
        subspace.Mida(),
        subspace.Smida(),
        svm.Svm(),
        svm.SvmRbf(),
        svm.TargetSvm(),
        svm.CenteredSvm(),
        subspace.NearestNeighbor(),
        selection.AnovaSvm(),
        selection.WeightSvm(),
    ]


@hookimpl
def tlbench_steps() -> "list[Step]":
    from tlbench.methods import steps

    return [steps.Center(), steps.Combat(), steps.Residualize(), steps.Whiten()]
