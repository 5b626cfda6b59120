from django.db import connection

from recommender.services.db import sql
from recommender.services.db.statements import PreparedStatement

_SCANS = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'growing'"


def test_a_plan_made_for_an_empty_table_is_not_kept_once_it_has_grown(
    transactional_db, monkeypatch
):
    def count_sequential_scans():
        database.execute("SELECT pg_stat_force_next_flush()")
        database.execute(_SCANS)
        return database.fetchone()[0]

    def count_scans_of_ten_calls():
        before = count_sequential_scans()
        for _ in range(10):
            assert statement.fetch_rows([-1]) == []
        return count_sequential_scans() - before

    statement = PreparedStatement("SELECT * FROM growing WHERE id = %s")
    monkeypatch.setattr(sql, "PLAN_SECONDS", 1e9)
    with connection.cursor() as database:
        database.execute("CREATE TEMPORARY TABLE growing (id int PRIMARY KEY, filler text)")
        database.execute("VACUUM ANALYZE growing")
        count_scans_of_ten_calls()
        database.execute("INSERT INTO growing SELECT n, n FROM generate_series(1, 20000) n")
        assert count_scans_of_ten_calls() == 10
        monkeypatch.setattr(sql, "PLAN_SECONDS", 0)
        assert count_scans_of_ten_calls() == 0
        database.execute("DROP TABLE growing")
