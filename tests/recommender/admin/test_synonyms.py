import pytest
from django.core.exceptions import ValidationError

from recommender.admin.base import reverse_admin_url
from recommender.models import Synonym
from tests.support.waiting import wait_until


def test_a_synonym_applies_to_every_query_without_training(empty_site_api, make_staff_client):
    api = empty_site_api
    titles = {"pram": "Blue pram", "buggy": "Baby buggies", "other": "Blue cot", "seed": "Old pram"}
    api.post_rows("items", *({"item_id": key, "title": title} for key, title in titles.items()))
    assert api.get_item_ids("search", query="stroller") == []

    url = reverse_admin_url("synonym_add")
    form = {"phrases": "stroller", "also_finds": "pram, baby buggy"}
    assert make_staff_client("view_synonym").post(url, form).status_code == 403
    client = make_staff_client("add_synonym", "view_synonym")
    assert "pram, baby buggy" in client.post(url, form, follow=True).text
    assert set(api.get_item_ids("search", query="strollers")) == {"pram", "buggy", "seed"}
    assert "buggy" not in api.get_item_ids("search", query="pram")
    assert api.get("alternatives", item_id="seed", query="stroller")["kept_terms"] == ["pram"]

    Synonym.objects.update(also_finds="cot")  # sends no signal, like a write on another node
    wait_until(lambda: api.get_item_ids("search", query="stroller") == ["other"])


@pytest.mark.parametrize(
    ("phrases", "also_finds", "expected_message"),
    [
        ("sofa", "", "at least two phrases"),
        ("T-shirt, t shirt", "", "at least two phrases"),
        ("sofa", "Sofa", "at least two phrases"),
        ("sofa, !!", "", "“!!” has no letter or digit"),
        ("sofa", ",", "Enter 1 to 20 phrases, not 0"),
        ("a b c d e f g, sofa", "", "has 7 words, and the limit is 6"),
    ],
)
def test_a_synonym_without_effect_is_refused(phrases, also_finds, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        Synonym(phrases=phrases, also_finds=also_finds).full_clean()


def test_a_decimal_comma_does_not_separate_phrases():
    pairs = Synonym(phrases="0,5 l,pint").iter_pairs()
    assert list(pairs) == [("0,5 l", "pint"), ("pint", "0,5 l")]
