from django.db import connection

from evaluation.benchmarks.harness import impression_log
from recommender.models import Impression


def test_log_has_the_requested_rows_and_keeps_its_indexes(transactional_db, monkeypatch):
    def list_constraints():
        with connection.cursor() as cursor:
            return connection.introspection.get_constraints(cursor, Impression._meta.db_table)

    monkeypatch.setattr(impression_log, "_STATEMENT_ROW_COUNT", 10_000)
    constraints = list_constraints()
    impression_log.fill_impression_log(10_500, ["common"], ["rare"], "frequent")
    assert Impression.objects.count() == 10_500
    assert Impression.objects.filter(item_ids__contains=["rare"]).count() == 105
    assert Impression.objects.filter(user_id="frequent").count() == 2
    assert list_constraints() == constraints
