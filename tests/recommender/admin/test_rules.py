import time
from datetime import timedelta

from django.utils import timezone

from recommender.admin.base import reverse_admin_url
from recommender.models import Rule
from recommender.services.diagnostics.rule_effects import describe_rule_effects

FORM = {"action": "pin", "target": "listing", "target_id": "drums-29", "factor": 3, "slots": 1}


def test_a_rule_takes_effect_and_one_that_cannot_gets_a_warning(api, superuser_client):
    def submit_form(**fields):
        return superuser_client.post(reverse_admin_url("rule_add"), FORM | fields, follow=True).text

    page = submit_form(factor="0", slots="many")  # both are hidden for a pinned listing
    assert "no effect" not in page
    assert "toy drum wooden model29" in page
    assert api.get_item_ids(user_id="ann")[0] == "drums-29"
    assert "no effect. No listing has the id “drums-92”" in submit_form(target_id="drums-92")
    assert "between 0.01 and 100" in submit_form(action="boost", factor=0)
    assert "changes no rank" in submit_form(action="boost", factor=1)
    assert "Enter 1 to 100 slots" in submit_form(target="seller", slots=0)
    assert Rule.objects.count() == 2


def test_the_state_of_a_rule_says_whether_it_has_an_effect(api):
    closed = {"closed_at": time.time() - 5}
    sold = {"item_id": "sold", "title": "Clock", "seller_id": "retired"}
    api.post_rows("items", {"item_id": "lamps-1"} | closed, sold | closed)
    tomorrow = timezone.now() + timedelta(1)
    cases = [
        ("block category toys", {}, "Toys", "live", "Applies to 60 live listings."),
        ("boost seller seller1", {}, "seller1", "live", "Applies to 5 live listings."),
        ("pin listing lamps-0", {}, "brass lamp baby model0", "live", ""),
        ("pin listing lamps-1", {}, "brass lamp farm model1", "no effect", "not live: closed"),
        ("pin listing drums-0", {}, "toy drum baby model0", "no effect", "block rule overrides"),
        ("boost category pianos", {}, "Pianos", "no effect", "block rule overrides"),
        ("block listing sold", {}, "Clock", "live", "keeps ended ones out"),
        ("block seller retired", {}, "retired", "live", "keeps ended ones out"),
        ("boost seller retired", {}, "retired", "no effect", "No live listing has the seller id"),
        ("block listing absent", {}, None, "no effect", "No listing has the id"),
        ("block seller nobody", {}, "nobody", "no effect", "No live listing has the seller id"),
        ("pin category nothing", {}, None, "no effect", "No live listing has the category id"),
        ("boost category lamps", {"factor": 1}, "Lamps", "no effect", "factor of 1"),
        ("pin category lamps", {"slots": 0}, "Lamps", "no effect", "no slots"),
        ("block category lamps", {"starts_at": tomorrow}, "Lamps", "upcoming", ""),
        ("block category lamps", {"ends_at": timezone.now()}, "Lamps", "ended", ""),
    ]
    rules = [
        Rule.objects.create(
            **dict(zip(("action", "target", "target_id"), text.split(), strict=True)), **fields
        )
        for text, fields, *_ in cases
    ]
    for effect, (text, _, name, state, note) in zip(
        describe_rule_effects(rules), cases, strict=True
    ):
        assert (effect.target_name, effect.state) == (name, state), text
        assert note in effect.note, text


def test_a_listing_shows_its_rules_and_that_it_is_blocked(api, superuser_client, make_staff_client):
    block = Rule.objects.create(action="block", target="category", target_id="toys")
    boost = Rule.objects.create(action="boost", target="seller", target_id="seller0")
    Rule.objects.create(action="pin", target="listing", target_id="pianos-1")
    Rule.objects.create(
        action="block", target="seller", target_id="seller0", ends_at=timezone.now()
    )
    url = reverse_admin_url("listing_change", "pianos-0")
    assert [effect.rule for effect in superuser_client.get(url).context["rule_effects"]] == [
        block,
        boost,
    ]
    page = make_staff_client("view_listing").get(url).text
    assert "a rule blocks the category Toys" in page
    assert "Boost" not in page
    assert (
        "rule blocks"
        not in superuser_client.get(reverse_admin_url("listing_change", "lamps-0")).text
    )
    page = superuser_client.get(reverse_admin_url("listing_changelist", seller_id="seller0")).text
    assert page.count('data-tone="blocked"') == 12


def test_a_trace_shows_every_part_of_its_scores_and_the_served_list(api, superuser_client):
    request = {"item_id": "pianos-0", "query": "baby"}
    unboosted_ids = api.get_item_ids("alternatives", n=8, **request)
    Rule.objects.create(action="boost", target="listing", target_id=unboosted_ids[-1], factor=10)
    report = superuser_client.get(reverse_admin_url("cluster_trace", **request)).context["report"]
    trace = report.trace
    for score in trace.scores:
        parts = trace.w1 * (score.similarity + score.search_boost) + trace.w2 * score.quality
        assert abs(parts - score.score) < 1e-5
    assert trace.scores[0].search_boost > 0
    served = sorted(
        (candidate.served_rank, candidate.score.item_id, candidate.rule_factor)
        for candidate in report.candidates
        if candidate.served_rank
    )
    assert [item_id for _, item_id, _ in served] == api.get_item_ids("alternatives", **request)
    assert served[0] == (1, unboosted_ids[-1], 10)
