import subprocess
import sys

import pytest

from tests.support.datasets import NOW, build_dataset, build_replayer, make_event, make_listing
from tests.support.processes import REPOSITORY_ROOT

LIST_TRAINING_IMPORTS = """
import sys
from recommender.core.recommenders.registry import RECOMMENDERS, get_recommender
assert [get_recommender(name).name for name in RECOMMENDERS] == list(RECOMMENDERS)
print(*{"gensim", "sklearn"} & set(sys.modules))
"""


def test_loading_every_recommender_imports_no_training_library():
    command = [sys.executable, "-c", LIST_TRAINING_IMPORTS]
    assert subprocess.check_output(command, cwd=REPOSITORY_ROOT, text=True).split() == []


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        ([], []),
        (["lsi"], ["lsi"]),
        (["covisit"], ["covisit"]),
        (["hybrid"], ["covisit", "taste"]),  # whose tables its ranker reads
    ],
)
def test_only_the_required_components_are_trained(requested, expected):
    dataset = build_dataset([make_listing("a", "brass lamp")], [make_event("ann", NOW - 60, "a")])
    engine = build_replayer(dataset, requested).engine
    assert list(filter(engine.is_trained, ["lsi", "w2v", "covisit", "taste"])) == expected


def test_training_rejects_an_unknown_recommender():
    with pytest.raises(ValueError, match="Unknown recommender w3v"):
        build_replayer(build_dataset(), ["w3v"])
