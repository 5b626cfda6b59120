from importlib import import_module

from django.apps import AppConfig, apps
from django.db.models.signals import pre_migrate

from auction_recs.database.requirements import prepare_database


class AuctionRecsConfig(AppConfig):
    name = "auction_recs"

    def ready(self) -> None:
        # Shared tasks bind to whichever Celery app exists when they are first used.
        import_module("auction_recs.celery")
        pre_migrate.connect(prepare_database, sender=apps.get_app_config("recommender"))
