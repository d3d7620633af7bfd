"""Side input that steps declare, in addition to the rows of a task."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from tlbench.utils.arrays import Array


class AuxiliaryData(ABC):
    """A source of side input, which all tasks on a dataset share.

    It consists of named parts, such as studies. Each task uses only those that cannot leak its labels.

    Attributes
    ----------
    kind : str
        The name by which a step declares this input, such as "reference".
    name : str
        The name of the data, which is shown with results.
    """

    kind: ClassVar[str]
    name: str

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the data."""

    @abstractmethod
    def select_parts(self, row_indices: Array) -> tuple[str, ...]:
        """Return the parts that the task on the dataset's rows `row_indices` may use, or raise an InputError."""

    @abstractmethod
    def compute_array(self, parts: tuple[str, ...]) -> Array:
        """Compute the array that steps receive from `parts`."""


class AuxiliaryInput(NamedTuple):
    """The parts of some auxiliary data that one task uses."""

    data: AuxiliaryData
    parts: tuple[str, ...]

    def compute_array(self) -> Array:
        """Compute the array that steps receive."""
        return self.data.compute_array(self.parts)
