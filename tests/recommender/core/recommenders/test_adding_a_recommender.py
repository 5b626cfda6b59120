"""One module and one registration add a recommender to training, the API and experiments."""

import subprocess
import sys
import time

import numpy as np
import pytest
from django.core.management import call_command

from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.models import Arm, ModelVersion
from recommender.services.live import reset_runtime
from recommender.services.registry.compaction import load_model
from tests.support.datasets import build_dataset, build_replayer
from tests.support.example_recommender import NextListingRecommender
from tests.support.experiments import create_draft_experiment
from tests.support.processes import REPOSITORY_ROOT

IMPORT_PATH = "tests.support.example_recommender:NextListingRecommender"


@pytest.fixture(autouse=True)
def _register_next_listing():
    RECOMMENDERS.register("next_listing", IMPORT_PATH)
    yield
    RECOMMENDERS.unregister("next_listing")


def test_a_new_recommender_is_trained_saved_loaded_and_served(api, settings):
    # Ann last opened pianos-1. After it, two other users opened drums-7, and one opened lamps-20.
    api.post_rows("events", {"user_id": "ann", "item_id": "pianos-1", "timestamp": time.time() - 9})
    for user_id, next_id in [("bob", "drums-7"), ("cy", "drums-7"), ("di", "lamps-20")]:
        api.post_rows(
            "events",
            {"user_id": user_id, "item_id": "pianos-1", "timestamp": time.time() - 20},
            {"user_id": user_id, "item_id": next_id, "timestamp": time.time() - 10},
        )
    response = api.get(user_id="ann", recommender="next_listing")
    assert (response["recommender"], response["fallback"]) == ("tfidf", "untrained")

    settings.AUCTION_RECS = {"DEFAULT_RECOMMENDER": "next_listing"}
    call_command("train", "--recommenders=next_listing")
    arrays = load_model(ModelVersion.get_active()).model.recommender_arrays["next_listing"]
    assert set(arrays) == {"from_keys", "to_keys", "counts"}

    reset_runtime()  # like a restart: the next request loads the saved artifact
    response = api.get(user_id="ann", n=5, exclude="pianos-0,pianos-1")
    items = response["items"]
    assert (response["recommender"], response["fallback"]) == ("next_listing", None)
    assert [(item["item_id"], item["score"]) for item in items[:2]] == [
        ("drums-7", 2),
        ("lamps-20", 1),
    ]
    assert items[0]["reason"]["text"] == "Opened after the “toy piano farm model1” you viewed"
    assert [item["reason"]["kind"] for item in items] == ["covisit"] * 2 + ["trending"] * 3
    assert api.get_item_ids(user_id="ann", n=1, category_id="lamps") == ["lamps-20"]


def test_an_experiment_accepts_it_without_a_migration(db):
    experiment = create_draft_experiment()
    Arm(experiment=experiment, name="next", recommender="next_listing").full_clean()
    call_command("makemigrations", "--check", "--dry-run")


def test_settings_and_evaluation_accept_it_without_importing_it():
    code = f"""
import sys
from recommender.core.recommenders.registry import RECOMMENDERS
RECOMMENDERS.register("next_listing", "{IMPORT_PATH}")

from evaluation.replay.protocol import ReplayProtocol
from recommender.option_parsing import read_options
from recommender.options import TrainingOptions
assert "next_listing" in ReplayProtocol().recommenders
assert read_options(TrainingOptions, {{"ALSO_TRAIN": "next_listing"}}).also_train
print(*{{"numpy", "numba"}} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY_ROOT, text=True)
    assert output.split() == []


@pytest.mark.parametrize("value", [np.array(["text"]), np.array([None]), [1.0]])
def test_training_rejects_anything_but_numeric_arrays(monkeypatch, value):
    monkeypatch.setattr(NextListingRecommender, "train", lambda *_: {"weights": value})
    with pytest.raises(TypeError, match="'weights' of the recommender 'next_listing' must be"):
        build_replayer(build_dataset(), ["next_listing"])
