"""Public files, downloaded once and verified against pinned checksums."""

import logging
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tlbench.datasets.loader import Source
from tlbench.exceptions import InputError
from tlbench.utils.cache import get_cache_directory
from tlbench.utils.files import translate_write_errors

log = logging.getLogger(__name__)

_DOWNLOAD_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class RemoteFiles:
    """Files under one base URL, which are cached in one directory."""

    directory_name: str
    """The subdirectory of the cache, and optionally of a local mirror."""
    base_url: str
    checksums: Mapping[str, str]
    """File name → SHA-256 digest."""

    def fetch_file(self, name: str, mirror: Source | None) -> Path:
        """Return the verified file's path in the cache, downloading it if necessary.

        `mirror` is a base URL, or a directory that contains the files either directly or under `directory_name`.
        """
        import pooch
        import requests

        cache_directory = get_cache_directory(self.directory_name)
        base = os.fspath(mirror or os.environ.get("TLBENCH_MIRROR") or self.base_url)
        is_remote = base.startswith(("http://", "https://"))
        if not is_remote and (Path(base) / self.directory_name).is_dir():
            base = str(Path(base) / self.directory_name)
        url = f"{base.rstrip('/')}/{name}"

        def download_file(source: str, destination: str, pooch_instance: object) -> None:
            log.info("Fetching %s", source)
            if is_remote:
                pooch.HTTPDownloader(timeout=_DOWNLOAD_TIMEOUT_SECONDS)(source, destination, pooch_instance)
            else:
                shutil.copyfile(source, destination)

        pooch.get_logger().setLevel(logging.WARNING)
        with translate_write_errors(cache_directory):
            cache_directory.mkdir(parents=True, exist_ok=True)
            try:
                return Path(pooch.retrieve(url, self.checksums[name], name, cache_directory, downloader=download_file))
            except (requests.RequestException, FileNotFoundError) as error:
                problem = f"Could not fetch {url} ({type(error).__name__})."
            except ValueError:
                problem = f"{url} does not match its pinned checksum, and was discarded."
        url_list = "".join(f"\n  {self.base_url}/{file_name}" for file_name in self.checksums)
        raise InputError(
            f"{problem} Put these files in {cache_directory}, "
            f"or name a directory that has them with --mirror:{url_list}"
        )
