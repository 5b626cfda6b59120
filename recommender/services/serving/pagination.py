"""Page cursors. Each holds the keys of all earlier pages, so any process can serve the next."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from zlib import crc32

import numpy as np

from recommender.conf import get_settings
from recommender.core.structures.arrays import Keys
from recommender.files.errors import DataError
from recommender.options import PagingOptions

_KEY_DTYPE = np.dtype("<i8")
_CHECKSUM_BYTES = 4


class CursorError(DataError):
    pass


def encode_cursor(keys: Keys) -> str | None:
    """Return a cursor that holds `keys`, or None if they reach `max_paging_depth`."""
    if len(keys) >= get_settings(PagingOptions).max_paging_depth:
        return None
    payload = keys.astype(_KEY_DTYPE).tobytes()
    checksum = crc32(payload).to_bytes(_CHECKSUM_BYTES)
    return urlsafe_b64encode(checksum + payload).decode().rstrip("=")


def decode_cursor(cursor: str) -> Keys:
    """Return the keys in `cursor`, which may be empty. Raise CursorError if it is invalid."""
    if not cursor:
        return np.zeros(0, _KEY_DTYPE)
    with suppress(ValueError):
        payload = urlsafe_b64decode(cursor + "==")[_CHECKSUM_BYTES:]
        keys = np.frombuffer(payload, _KEY_DTYPE)
        if cursor == encode_cursor(keys):
            return keys
    raise CursorError("This is not a cursor. Pass the `next` of the previous page, unchanged.")
