"""Writes the audit log of takedowns, exports and erasures."""

from django.utils import timezone

from recommender.models import PrivacyAction
from recommender.services.privacy.hashing import hash_text


def record_action(
    kind: PrivacyAction.Kind, id_field: str, id_value: str, actor: str, row_count: int = 0
) -> PrivacyAction:
    """Store a hash of `id_value`. It allows a look-up by id, and so confirms a guessed one too."""
    now = timezone.now()
    return PrivacyAction.objects.create(
        kind=kind,
        actor=actor,
        id_field=id_field,
        id_hash=hash_text(id_value),
        row_count=row_count,
        requested_at=now,
        finished_at=now if kind == PrivacyAction.Kind.EXPORT else None,
    )
