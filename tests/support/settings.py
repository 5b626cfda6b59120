"""The product's settings with a temporary home, which isolates concurrent test runs."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    is_project_variable = name.startswith("AUCTION_RECS_") or name in {"DATABASE_URL", "BROKER_URL"}
    if is_project_variable and name not in {"AUCTION_RECS_CACHE", "AUCTION_RECS_CONDA_CHANNEL"}:
        del os.environ[name]
os.environ["AUCTION_RECS_HOME"] = tempfile.mkdtemp(prefix="auction-recs-test-")
os.environ["AUCTION_RECS_TEXT_MODEL"] = "off"  # see tests.support.text_model
atexit.register(shutil.rmtree, os.environ["AUCTION_RECS_HOME"], ignore_errors=True)

from auction_recs.settings import *  # noqa: E402, F403

# Otherwise each test client indexes all static files.
WHITENOISE_AUTOREFRESH = True
PASSWORD_HASHERS = ["tests.support.password_hasher.FastPasswordHasher"]
