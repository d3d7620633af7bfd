"""The interface that the readers of all image formats share."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np
from nibabel.cifti2 import Cifti2HeaderError
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, ImageDataError

from tlbench.datasets.space import ImageSpace
from tlbench.exceptions import InputError
from tlbench.io.file_errors import describe_known_format, describe_unfetched_file
from tlbench.utils.arrays import Array

_CORRUPTION_ERRORS = (OSError, EOFError, ValueError, zlib.error, ExpatError, ParseError)
_NIBABEL_ERRORS = (ImageFileError, HeaderDataError, ImageDataError, Cifti2HeaderError)


@dataclass(frozen=True, eq=False)
class MapSource:
    """The maps in one file, or in the two files of a pair of hemispheres. Instances hash by identity."""

    space: ImageSpace
    map_count: int
    read_maps: Callable[[Sequence[int]], Iterator[Array]]
    """Yields the maps at ascending indices, each flattened in Fortran order."""
    map_names: Sequence[str] = ()
    is_oriented: bool = True
    """False if the header has no left-right orientation, so that the affine is nibabel's default."""


def make_full_mask(shape: Sequence[int]) -> Array:
    """Return an all-true mask as a read-only broadcast view, which takes no memory."""
    return np.broadcast_to(True, tuple(shape))


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert the errors from reading the image at `path` to InputError."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        missing_path = Path(error.filename or path)
        raise InputError(describe_unfetched_file(missing_path) or f"Image not found: {missing_path}") from error
    except (*_CORRUPTION_ERRORS, *_NIBABEL_ERRORS) as error:
        reason = str(error).partition("\n")[0]
        message = (
            describe_unfetched_file(path)
            or describe_known_format(path)
            or f"Image {path} is truncated or unreadable: {reason}"
        )
        raise InputError(message) from error
