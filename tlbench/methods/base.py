"""The interface of steps and methods, which is independent of folds, searches, clusters and tracking.

`fit(rows, labels, **parameters)` receives every row of a task, but only the training labels. It returns a function
of rows, either the same ones or new ones. If that function is a `Linear`, a saved model has weight maps.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tlbench import rules
from tlbench.methods.classifiers import ClassifierHead, EmbeddingHead, KernelSvmHead, PassthroughHead
from tlbench.methods.grids import C_GRID, GAMMA_GRID, Stage
from tlbench.methods.rows import Labels, Rows
from tlbench.utils.arrays import Array

RowFunction: TypeAlias = Callable[[Rows], Array]


@dataclass(frozen=True)
class Linear:
    """A fitted function that equals `rows.X @ W` plus an offset. `Linear.of(W)` builds one from an explicit W.

    Parameters
    ----------
    function : callable
        Maps rows to (q, outputs).
    times : callable
        Multiplies W by weights on the outputs (outputs, k), which gives weights on the features (d, k).
    offset_varies : bool
        True if the offset depends on a row's design, such as its subject.
    """

    function: RowFunction
    times: Callable[[Array], Array]
    offset_varies: bool = False

    def __call__(self, rows: Rows) -> Array:
        return self.function(rows)

    @classmethod
    def of(cls, W: Array, offset: Array | float = 0.0) -> "Linear":
        """Build the function `rows.X @ W + offset`.

        Parameters
        ----------
        W : (d,) or (d, outputs)
        offset : float or (outputs,)

        Returns
        -------
        Linear
        """

        def project_rows(rows: Rows) -> Array:
            output = (rows.X @ W).astype(np.result_type(rows.X, W, offset), copy=False)
            output += offset
            return output

        return cls(project_rows, lambda weights: W.reshape(len(W), -1) @ weights)


IDENTITY_FUNCTION = Linear(lambda rows: rows.X, lambda weights: weights)


class Part:
    """The base class of steps and methods.

    Attributes
    ----------
    name, summary, reference : str
        Shown by `tlbench methods`, and cited in reports.
    stages : sequence of dict
        Grids or Optuna distributions, searched in turn from the best parameters so far. Ties go to the
        earliest value, so list each grid from most to least regularised.
    defaults : dict
        The initial values of searched parameters, and the values of the others. A searched parameter without a
        default starts at its grid's first value.
    allowed : dict of `tlbench.rules.Rule`
        The values that `--set` accepts for each parameter. Without a rule, any value of the default's type.
    inner_products : bool
        True if the result is invariant to rotations of the features. `rows.X` then holds far fewer coordinates with
        exactly the same inner products.
    uses_labels : bool
        If false, `labels` is None, and one fit serves all folds.
    columns : sequence of str
        Additional columns of the samples for `rows.design`. A parameter called `by` also names one.
    row_wise : bool
        True if the fitted function maps each new row independently of the others. If false, it receives one row at a
        time.
    feature_wise : bool
        True if it uses no labels and maps each feature to one feature, independently of the others. A searchlight
        then applies it once for all spheres.
    uses_reference, needs_reference : bool
        Whether it receives `rows.noise` when the user names a reference, and whether it requires one.
    """

    name: str
    summary: str = ""
    reference: str = ""
    stages: Sequence[Stage] = ()
    defaults: Mapping[str, Any] = {}
    allowed: Mapping[str, rules.Rule] = {}
    inner_products: bool = False
    uses_labels: bool = False
    columns: Sequence[str] = ()
    row_wise: bool = False
    feature_wise: bool = False
    uses_reference: bool = False
    needs_reference: bool = False

    fit: Callable[..., RowFunction]  # Each subclass declares its parameters as arguments.

    def usable(self, rows: Rows, name: str, grid: Sequence[Any]) -> Sequence[Any]:
        """Restrict a parameter's grid to the values that `rows` supports, such as dimensions up to the rank.

        Parameters
        ----------
        rows : Rows
        name : str
            The parameter's name.
        grid : sequence

        Returns
        -------
        sequence
            The values to search.
        """
        return grid


class Step(Part):
    """A transformer that precedes a pipeline's method. The fitted function returns new features (q, d).

    These are rescaled like the input, unless `keeps_units` is true. The other attributes are those of `Part`.
    """

    keeps_units: bool = False

    def refusal(self, rows: Rows, labels: Labels, **parameters: Any) -> str | None:
        """Return the reason why the step cannot run on this design. It is called before `rows.X` has columns.

        Parameters
        ----------
        rows : Rows
        labels : Labels
        **parameters
            The step's parameters.

        Returns
        -------
        str or None
            None if the step can run.
        """
        return None


class Method(Part):
    """The last part of a pipeline. Subclass `ClassifierMethod`, `KernelMethod` or `EmbeddingMethod`.

    Attributes
    ----------
    target_only : bool
        True to receive only the rows of the target experiment.
    needs_sources : bool
        True if the method is undefined without a source experiment.
    needs_kernel : bool
        True if `fit` forms rows × rows matrices for any number of features, which limits the number of rows.
    nested_size : str
        A parameter, such as `dim`, whose smaller values give the leading columns of the embedding at a larger value.
        A search then fits only the largest.
    steps : sequence of Step
        Steps that always precede the method. The other attributes are those of `Part`.
    """

    target_only: bool = False
    needs_sources: bool = False
    needs_kernel: bool = False
    nested_size: str = ""
    steps: Sequence[Step] = ()
    classifier_head: ClassifierHead

    def search_stages(self) -> Sequence[Stage]:
        """Return the stages of the search.

        Returns
        -------
        sequence of dict
            Parameter → grid, for each stage.
        """
        return self.stages

    def refusal(self, rows: Rows, labels: Labels) -> str | None:
        """Return the reason why the method cannot run on this design. It is called before `rows.X` has columns.

        Parameters
        ----------
        rows : Rows
        labels : Labels

        Returns
        -------
        str or None
            None if the method can run.
        """
        return None


class ClassifierMethod(Method):
    """A method that is a classifier itself.

    The fitted function returns class codes (q,), a score for each class (q, classes) or, for two classes, one
    floating-point decision value (q,) that is positive for class 1.
    """

    uses_labels = True
    classifier_head = PassthroughHead()


class KernelMethod(Method):
    """A method that computes a kernel for an SVM.

    The fitted function returns the kernel (q, n) between its rows and those passed to `fit`.
    """

    stages: Sequence[Stage] = ({"C": C_GRID},)
    classifier_head = KernelSvmHead()


class EmbeddingMethod(Method):
    """A method that computes an embedding for a classifier.

    The fitted function returns coordinates (q, d), which are scaled to unit total variance. The search tries a linear
    SVM, then an RBF SVM, then `stages`. The grids in `sizes` are searched together with the linear SVM's C.
    """

    sizes: Stage = {}
    classifier_head = EmbeddingHead()

    def search_stages(self) -> Sequence[Stage]:
        """Return the stages of the search.

        Returns
        -------
        sequence of dict
            The stages of the linear and the RBF classifier, then `stages`.
        """
        linear_stage = {"classifier": ("linear",), **self.sizes, "C": C_GRID}
        rbf_stage = {"classifier": ("rbf",), "C": C_GRID, "gamma": GAMMA_GRID}
        return linear_stage, rbf_stage, *self.stages
