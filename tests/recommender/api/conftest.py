import pytest

from tests.support.processes import run_web_server


@pytest.fixture(scope="module")
def shared_server(shared_database, tmp_path_factory):
    """The URL of two web processes whose broker is down."""
    no_broker = f"redis+socket://{tmp_path_factory.mktemp('broker')}/absent"
    with run_web_server(BROKER_URL=no_broker) as url:
        yield url
