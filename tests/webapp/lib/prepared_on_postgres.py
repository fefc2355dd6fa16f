"""What only PostgreSQL does. `oversight/test_postgres.py` runs this file."""

import psycopg
import pytest
from django.db import NotSupportedError, connection
from django.utils import timezone

from webapp.accounts.models import Team
from webapp.lib.db.prepared import any_where, rows_where
from webapp.threads.models import Status, Thread


def test_a_plan_is_kept_for_an_id_but_not_for_a_status_or_a_time(start):
    thread = start()
    for _ in range(8):
        assert any_where(Thread, created_by=thread.created_by_id)
        assert any_where(Thread, status=Status.QUEUED)
        assert any_where(Thread, active_at__lte=timezone.now())
    rows = connection.connection.execute("SELECT statement FROM pg_prepared_statements")
    kept = " ".join(statement for (statement,) in rows)
    assert '"created_by_id" = $1' in kept
    assert '"threads_thread"."status" = $1' not in kept
    assert '"active_at" <= $1' not in kept


def test_the_first_use_of_a_query_makes_the_plan_that_is_kept(team):
    assert rows_where(Team, pk=team.pk, max_steps=team.max_steps) == [team]
    plans = connection.connection.execute(
        "SELECT generic_plans, custom_plans FROM pg_prepared_statements"
        """ WHERE statement LIKE '%"max_steps" = $2%'"""
    )
    assert plans.fetchall() == [(1, 0)]


def test_a_kept_plan_that_a_migration_has_outdated_fails_only_once(team):
    for _ in range(3):
        rows_where(Team, pk=team.pk)
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute("ALTER TABLE accounts_team ALTER name TYPE varchar(999)")
    with pytest.raises(NotSupportedError, match="cached plan"):
        rows_where(Team, pk=team.pk)
    assert rows_where(Team, pk=team.pk) == [team]


def test_an_outdated_plan_of_plain_sql_fails_only_once(team):
    def read():
        return connection.execute_prepared(
            "SELECT name FROM accounts_team WHERE id = %s", [team.pk]
        )

    for _ in range(3):
        read()
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute("ALTER TABLE accounts_team ALTER name TYPE varchar(998)")
    with pytest.raises(NotSupportedError, match="cached plan"):
        read()
    assert read() == (team.name,)
