"""A pytest plugin that orders the tests, and gives each xdist worker whole files."""

import pytest
from xdist.scheduler import LoadFileScheduling

# One worker runs all of these, because each worker would train the `market` fixture again.
_MARKET_PATHS = (
    "tests/recommender/core/recommenders/",
    "tests/recommender/core/training/",
    "tests/recommender/core/test_photos.py",
)
# In-process tests run first: they have no timeouts that the CI's concurrent wheel check could
# exceed. The longest files follow, so that the workers finish at about the same time.
_FIRST_PATHS = (
    _MARKET_PATHS,
    "tests/recommender/files/",
    "tests/evaluation/simulator/",
    "tests/recommender/core/",
    "tests/evaluation/replay/",
    "tests/recommender/services/ingestion/",
    "tests/evaluation/",
    "tests/auction_recs/",
    "tests/upgrade/",
    "tests/recommender/tasks/",
    "tests/recommender/api/",
    "tests/recommender/admin/",
)


class _Scheduler(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return "market" if nodeid.startswith(_MARKET_PATHS) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _Scheduler(config, log) if config.getoption("dist") == "loadfile" else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    def get_rank(item):
        return [*map(item.nodeid.startswith, _FIRST_PATHS), True].index(True)

    items.sort(key=get_rank)
