"""The site as a plain WSGI application, without the isolation of `auction-recs serve`."""

from auction_recs.server.startup import finish_startup, load_application

application = load_application()

from recommender.services.ingestion.temporary_files import migrate_rejects_files  # noqa: E402
from recommender.services.live import start_synchronization  # noqa: E402 (needs Django set up)

start_synchronization()
migrate_rejects_files()
finish_startup()
