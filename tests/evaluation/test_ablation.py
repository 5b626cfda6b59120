import pytest

from evaluation.ablation import main
from evaluation.simulator.marketplace import simulate
from evaluation.simulator.size import TINY


@pytest.fixture
def dataset_directory(tmp_path):
    simulate(tmp_path / "tiny", TINY.scaled(1.5))
    return tmp_path / "tiny"


def test_the_table_shows_a_gain_from_user_item_features(dataset_directory, capsys):
    main([f"{dataset_directory}@2030-01-01"])
    rows = dict(line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:])
    assert float(rows["Everything"].split()[0]) > float(rows["features `user_item`"].split()[0]) > 0


def test_a_date_before_the_first_event_is_rejected(dataset_directory, capsys):
    with pytest.raises(SystemExit):
        main([f"{dataset_directory}@2000-01-01"])
    assert "too few sessions" in capsys.readouterr().err
