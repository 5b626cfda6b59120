import pytest
from django.db import close_old_connections, connection


@pytest.mark.django_db
def test_database_has_pgvector_and_no_tcp_port():
    with connection.cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        cursor.execute("SELECT '[3,4]'::halfvec <-> '[0,0]', current_setting('listen_addresses')")
        assert cursor.fetchone() == (5, "")


def test_next_request_reuses_a_healthy_connection_and_replaces_a_dropped_one(transactional_db):
    def get_next_backend_pid():
        close_old_connections()
        connection.ensure_connection()
        return connection.connection.execute("SELECT pg_backend_pid()").fetchone()[0]

    first = get_next_backend_pid()
    assert get_next_backend_pid() == first
    other = connection.copy()
    with other.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [first])
    other.close()
    assert get_next_backend_pid() != first
