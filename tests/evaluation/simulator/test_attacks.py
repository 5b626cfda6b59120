from django.core.management import call_command

from evaluation.gaming import measure_attacks
from evaluation.simulator.attack_kinds import AttackKind
from evaluation.simulator.attacks import ATTACK_FILE_NAMES
from evaluation.simulator.size import SIZES, TINY
from recommender.core.model.ranker import Ranker
from recommender.core.structures.hashing import hash_id
from recommender.files.folder import read_log


def test_attack_files_load_and_the_next_simulation_removes_them(tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "demo", TINY)
    call_command("simulate", tmp_path, "--attack", "shills")
    dataset = read_log(tmp_path)
    assert sum(dataset.listings.seller == hash_id("seller-attacker")) == 10
    assert sum(dataset.events.user == hash_id("attacker-1")) == 10

    call_command("simulate", tmp_path)
    assert not any((tmp_path / name).exists() for name in ATTACK_FILE_NAMES)


def test_attacks_gain_at_most_the_seller_limit():
    kinds = [AttackKind.FRESH_IDS, AttackKind.AGED_BOTS, AttackKind.SIMILAR_LISTINGS]
    slots = measure_attacks(TINY, 0, kinds, Ranker())
    assert [slots[kind]["Most popular"] for kind in kinds] == [0, 5, 0]
    assert slots[AttackKind.SIMILAR_LISTINGS]["Ending soon"] == 5
