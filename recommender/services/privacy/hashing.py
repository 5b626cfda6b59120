"""The hashes that are stored in place of erased ids."""

from hashlib import sha256

# `hash_event_id` of the column event_id.
EVENT_ID_HASH_SQL = r"encode(sha256('\x00'::bytea || convert_to(event_id, 'UTF8')), 'hex')"


def hash_text(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def hash_event_id(event_id: str, user_id: str = "") -> str:
    """Return the `Erasure.user_hash` of an event. Only release 0.1.0 included a `user_id`."""
    return hash_text(f"{user_id}\0{event_id}")
