"""The built-in loaders, registered through the same hook as third-party plugins."""

from tlbench.datasets.builtin import simulated, stop_signal, studies
from tlbench.datasets.builtin.office_caltech import OfficeCaltechLoader
from tlbench.datasets.loader import Loader
from tlbench.io.loaders.bids import BidsLoader
from tlbench.io.loaders.description import DescriptionLoader
from tlbench.io.loaders.image import ImageLoader
from tlbench.io.loaders.matlab import MatlabLoader
from tlbench.io.loaders.mvp import MvpLoader
from tlbench.io.loaders.npz import NpzLoader
from tlbench.io.loaders.table import TableLoader
from tlbench.io.loaders.vtc import VtcLoader
from tlbench.plugins.hookspecs import hookimpl


@hookimpl
def tlbench_loaders() -> list[Loader]:
    named_loaders = [*simulated.LOADERS, *stop_signal.LOADERS, *studies.LOADERS, OfficeCaltechLoader()]
    file_loaders = [NpzLoader(), TableLoader(), ImageLoader(), MatlabLoader(), MvpLoader(), VtcLoader()]
    return [*named_loaders, *file_loaders, DescriptionLoader(), BidsLoader()]
