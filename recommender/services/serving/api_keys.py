"""API keys: created once, stored as digests, and authenticated from a cache."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

from django.db import OperationalError
from django.utils import timezone
from django.utils.crypto import salted_hmac

from recommender.conf import get_settings
from recommender.files.errors import DataError
from recommender.models import ApiKey, Scope
from recommender.options import KeyOptions
from recommender.services.db.table_cache import CachedQuery
from recommender.services.runtime.process import get_runtime
from recommender.services.serving.origins import SAME_ORIGIN, normalize_origins

_MAX_NAME_LENGTH = 200
_MAX_RATE_LIMIT = 2**31 - 1
_SECRET_KEY_MARKER = "ar_"  # noqa: S105
_PUBLISHABLE_KEY_MARKER = "arp_"
_PREFIX_LENGTH = 9  # of the part of a key that is stored and displayed


@dataclass(frozen=True)
class KeyGrant:
    """What an API key permits."""

    key_id: int
    scopes: frozenset[str]
    rate_limit: int | None  # requests a second; 0 for unlimited, None for the site's default
    actor: str  # names the key in the audit log
    origins: frozenset[str]
    is_signed_only: bool


class DuplicateSubmissionError(Exception):
    def __init__(self, stored_key: ApiKey) -> None:
        super().__init__(f"submission_id already created the key {stored_key.prefix}…")
        self.stored_key = stored_key


def create_api_key(
    name: str,
    scopes: Iterable[str],
    *,
    rate_limit: int | None = None,
    origins: Sequence[str] = (),
    is_signed_only: bool = False,
    submission_id: str | None = None,
) -> str:
    """Return a new key, which cannot be read back.

    Raise DuplicateSubmissionError if a key was already created with `submission_id`.
    """
    scopes = sorted(set(scopes))
    origins = validate_key_access(scopes, origins, is_signed_only=is_signed_only)
    if not 0 < len(name.strip()) <= _MAX_NAME_LENGTH:
        raise DataError(f"name must be 1 to {_MAX_NAME_LENGTH} characters.")
    if rate_limit is not None and not 0 <= rate_limit <= _MAX_RATE_LIMIT:
        raise DataError(
            f"rate_limit must be 0 (unlimited) to {_MAX_RATE_LIMIT:,} requests a second, "
            f"got {rate_limit}."
        )
    marker = _PUBLISHABLE_KEY_MARKER if Scope.TRACK in scopes else _SECRET_KEY_MARKER
    key = marker + secrets.token_urlsafe(32)
    fields = {
        "name": name.strip(),
        "prefix": key[:_PREFIX_LENGTH],
        "digest": _compute_digest(key),
        "scopes": scopes,
        "rate_limit": rate_limit,
        "origins": origins,
        "is_signed_only": is_signed_only,
    }
    if submission_id is None:
        ApiKey.objects.create(**fields)
        return key
    stored_key, is_new = ApiKey.objects.get_or_create(
        submission_digest=_compute_digest(submission_id), defaults=fields
    )
    if not is_new:
        raise DuplicateSubmissionError(stored_key)
    return key


def validate_key_access(
    scopes: Sequence[str], origins: Sequence[str], *, is_signed_only: bool
) -> list[str]:
    """Return the normalized `origins`, or raise DataError if the arguments do not fit together."""
    if not scopes or not set(scopes) <= set(Scope.values):
        raise DataError(f"Scopes must be one or more of {', '.join(Scope.values)}.")
    if Scope.TRACK not in scopes:
        if origins or is_signed_only:
            raise DataError("Origins and signed-only apply only to a key with the track scope.")
        return []
    if len(scopes) > 1:
        raise DataError("A key with the track scope is public, so it can have no other scope.")
    return normalize_origins(origins)


def get_same_origin_key(name: str) -> str | None:
    """Return the publishable key `name` for this server's own pages, or None if it is revoked.

    It is derived from SECRET_KEY, stored on first use, and takes only signed visitors.
    """
    digest = salted_hmac("recommender.same_origin_key", name, algorithm="sha256").hexdigest()
    key = _PUBLISHABLE_KEY_MARKER + digest
    if authenticate_key(key):
        return key
    fields = {
        "name": name,
        "prefix": key[:_PREFIX_LENGTH],
        "scopes": [Scope.TRACK],
        "origins": [SAME_ORIGIN],
        "is_signed_only": True,
    }
    stored_key, _ = ApiKey.objects.get_or_create(digest=_compute_digest(key), defaults=fields)
    return None if stored_key.revoked_at else key


def revoke_api_key(key: ApiKey) -> None:
    """Revoke `key`. Every process rejects it within a second."""
    key.revoked_at = key.revoked_at or timezone.now()
    key.save(update_fields=["revoked_at"])


def authenticate_key(key: str, *, allow_stale: bool = False) -> KeyGrant | None:
    """Return the grant of `key`, or None if it is unknown or revoked.

    With `allow_stale`, use the last loaded keys while the database is down.
    """
    digest = _compute_digest(key)
    caches = get_runtime().table_caches
    try:
        # Only an unknown key costs a query: it may have been created since the last refresh.
        return caches.get(_GRANTS).get(digest) or caches.refresh(_GRANTS).get(digest)
    except OperationalError:
        if allow_stale and (grants := caches.get_stale(_GRANTS)):
            return grants.get(digest)
        raise


def acquire_rate_limit_token(grant: KeyGrant) -> float:
    """Count a request against `grant`. Return 0.0 if it is allowed, or else the seconds to wait."""
    options = get_settings(KeyOptions)
    default_rate = options.track_rate_limit if Scope.TRACK in grant.scopes else options.rate_limit
    rate = default_rate if grant.rate_limit is None else grant.rate_limit
    return get_runtime().rate_limiter.acquire_tokens(grant.key_id, rate)


def _compute_digest(key: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return sha256(key.encode()).hexdigest()


def _build_grant(key: ApiKey) -> KeyGrant:
    return KeyGrant(
        key_id=key.pk,
        scopes=frozenset(key.scopes),
        rate_limit=key.rate_limit,
        actor=f"key {key.name} ({key.prefix})",
        origins=frozenset(key.origins),
        is_signed_only=key.is_signed_only,
    )


def _load_grants() -> dict[str, KeyGrant]:
    keys = ApiKey.objects.filter(revoked_at=None)
    return {key.digest: _build_grant(key) for key in keys}


_GRANTS = CachedQuery(_load_grants, ApiKey)
