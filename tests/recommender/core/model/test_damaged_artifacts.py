import json

import pytest

from recommender.core.model import artifacts
from recommender.core.model.serving_state import ServingState
from tests.support.datasets import make_listing
from tests.support.serving_states import build_state


@pytest.mark.parametrize("damage", ["delete", "truncate", "version"])
def test_loading_a_damaged_artifact_raises_an_error_that_names_it(tmp_path, damage):
    artifacts.save_artifact(build_state([make_listing("a", "lamp")]), tmp_path)
    largest_file = max(tmp_path.glob("*.npy"), key=lambda path: path.stat().st_size)
    if damage == "delete":
        largest_file.unlink()
    elif damage == "truncate":
        largest_file.write_bytes(largest_file.read_bytes()[:200])
    else:
        (tmp_path / artifacts.MANIFEST).write_text(json.dumps({"format_version": 999}))
    with pytest.raises(artifacts.ArtifactError, match=tmp_path.name):
        artifacts.load_artifact(ServingState, tmp_path)
