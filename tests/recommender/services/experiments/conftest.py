import pytest

from tests.support.experiments import create_draft_experiment, create_started_experiment


@pytest.fixture
def draft(empty_site_api):
    return create_draft_experiment()


@pytest.fixture
def experiment(empty_site_api):
    """An experiment that started five days ago."""
    return create_started_experiment(days_ago=5)
