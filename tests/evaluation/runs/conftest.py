import pytest

from recommender.services.ingestion.file_import import ImportOptions, import_paths
from tests.support.replays import generate_marketplace, write_marketplace


@pytest.fixture
def imported_directory(transactional_db, tmp_path):
    """A data directory whose contents have been imported into the database."""
    directory = write_marketplace(tmp_path / "shop", *generate_marketplace(0))
    assert not import_paths([directory], ImportOptions(), lambda *_: None).rejects.count
    return directory


@pytest.fixture
def list_run_artifacts(settings):
    """A function that lists the artifacts of evaluation runs."""
    return lambda: list(settings.HOME_DIR.glob("artifacts/replay-*"))
