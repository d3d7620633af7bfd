"""The cache directory for downloads and for maps that are slow to compute."""

import os
from pathlib import Path


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of $TLBENCH_CACHE or, if that is unset, of the user's cache directory."""
    import pooch

    return Path(os.environ.get("TLBENCH_CACHE") or pooch.os_cache("tlbench")) / name
