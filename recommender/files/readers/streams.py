"""Opens a text file that may be compressed."""

import codecs
import lzma
from pathlib import Path

import pyarrow as pa

CODECS_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}


def get_format_suffix(path: Path) -> str:
    """Return `.csv` for `ITEMS.CSV.GZ`."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in CODECS_BY_SUFFIX else name).suffix


def open_stream(path: Path) -> pa.NativeFile:
    """Return a stream of the decompressed bytes."""
    codec = CODECS_BY_SUFFIX.get(path.suffix.lower())
    if codec == "xz":  # which Arrow lacks
        return pa.PythonFile(lzma.open(path), "r")
    return pa.input_stream(path, codec)


def select_encoding(path: Path, encoding: str) -> str:
    """Return `encoding`, unless the file declares UTF-8 or UTF-16 with a byte-order mark."""
    with open_stream(path) as stream:
        prefix = stream.read(4)
    if prefix.startswith(codecs.BOM_UTF8):
        return "utf-8"
    is_utf16 = prefix[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if is_utf16 and prefix != codecs.BOM_UTF32_LE else encoding
