"""Image names as users write them: a path, optionally with a volume selector or a hemisphere pattern."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from tlbench.exceptions import InputError, format_list
from tlbench.io.file_errors import describe_unfetched_file

IMAGE_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".img", ".gii", ".gii.gz", ".head", ".brik", ".brik.gz", ".brik.bz2")
VTC_SUFFIXES = (".vtc", ".vtc.gz")

_COMMA_SELECTOR = re.compile(r"(.+\.(?:nii|gz|img|hdr|gii|mat|vtc))\s*,\s*([\w.]+'?)(?:,1)?", re.IGNORECASE)
_BRACKET_SELECTOR = re.compile(r"(.+?)['\"]?\[([^\[\]]+)\]['\"]?")
_AFNI_DATASET = re.compile(r"(.+\+(?:orig|acpc|tlrc))(?:\.|\.BRIK(?:\.gz|\.bz2)?)?")
_SELECTOR_OR_THRESHOLD = re.compile(r"(,[\w.']+$|\[[^\[]+\]$|>.*|!=.*)")
_INTENT_SUFFIX = re.compile(r"\.([dp](scalar|tseries|label)|func|shape|label)$")


class ImageName(NamedTuple):
    """A parsed image name."""

    paths: tuple[Path, ...]
    """One path, or the GIFTI files that a pattern such as `?h.map.gii` matches."""
    comma_selector: str = ""
    """SPM's one-based volume number, or a MATLAB variable."""
    bracket_selector: str = ""
    """AFNI's zero-based sub-brick index, or a sub-brick label."""

    def has_suffix(self, *suffixes: str) -> bool:
        return self.paths[0].name.lower().endswith(suffixes)

    def find_missing_path(self) -> Path | None:
        """Return the first path that is not an existing file."""
        for path in self.paths:
            if not os.path.isfile(path):  # noqa: PTH113, since Path.is_file raises for a name that is too long
                return path
        return None

    def require_files(self, location: str = "") -> None:
        """Raise InputError if a file is missing. `location` is the table row that names the image, if any."""
        path = self.find_missing_path()
        if path is None:
            return
        unfetched_message = describe_unfetched_file(path) if os.path.islink(path) else None  # noqa: PTH114, as for isfile
        if location:
            raise InputError(f"{location}: {unfetched_message or f'image not found: {path}'}")
        raise InputError(unfetched_message or f"Image not found: {path}")


def parse_image_name(path: Path) -> ImageName:
    """Split a name such as `betas.nii,3` or `stats+tlrc[2]` into the file and the selector."""
    name = path.name
    comma_selector = ""
    bracket_selector = ""
    if not os.path.lexists(path):
        if match := _COMMA_SELECTOR.fullmatch(name):
            name, comma_selector = match.groups()
        elif match := _BRACKET_SELECTOR.fullmatch(name):
            name, bracket_selector = match.groups()
    if match := _AFNI_DATASET.fullmatch(name):
        name = f"{match[1]}.HEAD"
    paths = [path.parent / name]
    if ".gii" in name.lower() and ("?" in name or "*" in name):
        pattern = glob.escape(name).replace("[?]", "?").replace("[*]", "*")
        paths = sorted(path.parent.glob(pattern)) or paths
        if len(paths) > 2:
            raise InputError(f"{path} must match the two hemispheres of one map, and matches {format_list(paths)}.")
    return ImageName(tuple(paths), comma_selector, bracket_selector)


def is_existing_image(source: str, suffixes: tuple[str, ...]) -> bool:
    """Return whether the image name `source`, such as `betas.nii,3` or `?h.maps.gii`, refers to existing files."""
    name = parse_image_name(Path(source))
    return name.has_suffix(*suffixes) and name.find_missing_path() is None


def resolve_image_path(directory: Path, cell: str, location: str) -> Path:
    """Resolve the image name in a table's `cell` against `directory`, and check that it exists."""
    path = directory / cell.replace("\\", "/")
    parse_image_name(path).require_files(location)
    return path


def get_display_name(source: str | os.PathLike[str]) -> str:
    """Return the file name without its suffixes, keeping any selector or threshold that follows them."""
    file_name, *selector_parts = _SELECTOR_OR_THRESHOLD.split(Path(source).name, maxsplit=1)
    stem = Path(file_name.removesuffix(".gz")).stem
    return _INTENT_SUFFIX.sub("", stem) + "".join(selector_parts)
