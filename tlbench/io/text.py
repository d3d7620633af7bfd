"""Text files in any common encoding, line ending and compression."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from tlbench.exceptions import InputError
from tlbench.utils import limits

_CHUNK_BYTES = 1 << 24


def _open_zip(path: Path) -> IO[bytes]:
    """Open the only member of a ZIP archive."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise InputError(f"{path} contains {len(names)} files; expected 1. Extract the one to read.")
        return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def _read_bytes(path: Path) -> bytes:
    """Read the decompressed content, enforcing the size limit before and during decompression."""
    limit_name = f"bytes in {path.name} (use .npz)"
    limits.check_count(limit_name, path.stat().st_size, limits.MAX_TEXT_BYTES)
    open_compressed = DECOMPRESSORS.get(path.suffix.lower())
    if open_compressed is None:
        return path.read_bytes()
    content = bytearray()
    with open_compressed(path) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            content += chunk
            limits.check_count(limit_name, len(content), limits.MAX_TEXT_BYTES)
    return bytes(content)


def read_text(path: Path) -> str:
    """Decode a file by its byte order mark, or else as UTF-8, or else as Windows-1252."""
    from bs4 import UnicodeDammit

    try:
        content = _read_bytes(path)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def read_lines(path: Path) -> list[str]:
    """Split a file at CR, LF and CRLF only, unlike `str.splitlines`."""
    text = read_text(path)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.split("\n")


def read_tsv(path: Path) -> pd.DataFrame:
    """Read a BIDS-style TSV file as strings, with lowercase column names."""
    table = pd.read_csv(io.StringIO(read_text(path)), sep="\t", dtype=str, keep_default_na=False)
    return table.rename(columns=lambda name: name.strip().casefold()).fillna("").map(str.strip)
