"""Delimited text that escapes a quote with a backslash, as MySQL and Spark write it."""

import io
import re
from functools import partial

import pyarrow as pa

_SCAN_BYTES = 1 << 20


def has_backslash_escapes(stream: pa.NativeFile, delimiter: str) -> bool:
    """Return whether a quoted cell of the UTF-8 `stream` is valid only with backslash escapes.

    No cell of an RFC 4180 file is, even one that ends in a backslash or holds escaped JSON.
    """
    separators = rf"{re.escape(delimiter)}\r\n"
    opening_quote = rf'"(?<![^{separators}]")'
    closing_quote = rf'"(?![^{separators}])'
    escaped_text = r'(?:[^"\\]++|\\[^"])*+\\"(?:[^"\\]++|\\.)*+'
    standard_text = r'(?:[^"]++|"")*+'
    pattern = f"(?s){opening_quote}(?={escaped_text}{closing_quote})"
    cell = re.compile(f"{pattern}(?!{standard_text}{closing_quote})".encode())
    with io.BufferedReader(stream) as file:
        for block in iter(partial(file.read, _SCAN_BYTES), b""):
            lines = block + file.readline(_SCAN_BYTES)
            if b"\\" in lines and b'\\"' in lines and cell.search(lines):  # fastest test first
                return True
    return False


def convert_backslash_escapes(stream: pa.NativeFile) -> pa.NativeFile:
    """Return the UTF-8 `stream` as RFC 4180 text.

    Arrow's `escape_char` is not used, because it would convert MySQL's null marker to N.
    """
    carry = b""  # a backslash at the end of the previous block

    def convert_block(block: pa.Buffer) -> bytes:
        nonlocal carry
        parts = (carry + block.to_pybytes()).split(b"\\\\")
        carry = b"\\" if block.size and parts[-1].endswith(b"\\") else b""
        parts[-1] = parts[-1].removesuffix(carry)
        return b"\\".join(part.replace(b'\\"', b'""').replace(b"\\\n", b"\n") for part in parts)

    return pa.TransformInputStream(stream, convert_block)
