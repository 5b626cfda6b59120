"""Records that data was deleted, for the next run of `redaction.redact_versions`."""

from django.dispatch import receiver

from recommender.models import RedactionRequest
from recommender.services.signals import listings_deleted, user_erased


@receiver([listings_deleted, user_erased])
def request_redaction(**_: object) -> None:
    RedactionRequest.objects.create()
