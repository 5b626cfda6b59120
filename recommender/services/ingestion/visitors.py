"""Visitor tokens: signed, stateless proof that a browser may send events under a user id.

A token is SUBJECT.MILLISECONDS.SIGNATURE. An anonymous visitor's subject is the random part of
the user id, so a site can derive that id from a cookie without trusting the cookie.
"""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.core import signing
from django.utils import timezone

from recommender.core.structures.hashing import ANONYMOUS_ID_PREFIX
from recommender.models import Erasure
from recommender.services.privacy.hashing import hash_text
from recommender.services.privacy.id_validation import validate_id

_ANONYMOUS_LIFETIME = timedelta(days=365)
_SIGNED_LIFETIME = timedelta(days=1)
_SIGNED_MARKER = "~"  # begins the subject of an id that the site chose
_SEPARATOR = "."
_MAX_TOKEN_LENGTH = 1200  # fits an id of 200 four-byte characters


@dataclass
class Visitor:
    user_id: str
    token: str
    expires_at: datetime


class VisitorTokenError(Exception):
    """The token is invalid, so the browser needs a new one."""


def issue_anonymous_visitor() -> Visitor:
    subject = secrets.token_hex(16)
    return _build_visitor(ANONYMOUS_ID_PREFIX + subject, subject, _ANONYMOUS_LIFETIME)


def sign_visitor(user_id: str) -> Visitor:
    """Return a token for the site's own `user_id`. It runs no query."""
    user_id = validate_id("user_id", user_id)
    subject = _SIGNED_MARKER + signing.b64_encode(user_id.encode()).decode()
    return _build_visitor(user_id, subject, _SIGNED_LIFETIME)


@dataclass(frozen=True)
class VerifiedToken:
    user_id: str
    issued_at: datetime
    is_anonymous: bool


def verify_token(token: str) -> VerifiedToken:
    """Check the signature and the expiry of `token`, or raise VisitorTokenError."""
    try:
        payload = _create_signer().unsign(token[:_MAX_TOKEN_LENGTH])
    except signing.BadSignature as error:
        raise VisitorTokenError("visitor is not a token that this server signed.") from error
    subject, _, milliseconds = payload.partition(_SEPARATOR)
    issued_at = datetime.fromtimestamp(int(milliseconds) / 1000, UTC)
    is_anonymous = not subject.startswith(_SIGNED_MARKER)
    expires_at = issued_at + (_ANONYMOUS_LIFETIME if is_anonymous else _SIGNED_LIFETIME)
    if timezone.now() >= expires_at:
        raise VisitorTokenError(f"visitor expired at {expires_at:%Y-%m-%dT%H:%M:%SZ}.")
    if is_anonymous:
        return VerifiedToken(ANONYMOUS_ID_PREFIX + subject, issued_at, is_anonymous)
    user_id = signing.b64_decode(subject.removeprefix(_SIGNED_MARKER).encode()).decode()
    return VerifiedToken(user_id, issued_at, is_anonymous)


def check_token_not_revoked(token: VerifiedToken) -> None:
    """An erasure revokes earlier tokens, so that an open page cannot recreate the user."""
    erasures = Erasure.objects.filter(user_hash=hash_text(token.user_id))
    if erasures.filter(erased_until__gte=token.issued_at).exists():
        raise VisitorTokenError("visitor is revoked.")


def _build_visitor(user_id: str, subject: str, lifetime: timedelta) -> Visitor:
    now = timezone.now()
    token = _create_signer().sign(f"{subject}{_SEPARATOR}{int(now.timestamp() * 1000)}")
    return Visitor(user_id, token, now.replace(microsecond=0) + lifetime)


def _create_signer() -> signing.Signer:
    return signing.Signer(salt="recommender.visitor", sep=_SEPARATOR)
