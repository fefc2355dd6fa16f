"""What only PostgreSQL does. `oversight/test_postgres.py` runs this file."""

import psycopg
import pytest
from django.db import NotSupportedError, connection

from webapp.accounts.models import Team
from webapp.lib.db.prepared import rows_where


def test_a_kept_plan_that_a_migration_has_outdated_fails_only_once(team):
    for _ in range(3):
        rows_where(Team, pk=team.pk)
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute("ALTER TABLE accounts_team ALTER name TYPE varchar(999)")
    with pytest.raises(NotSupportedError, match="cached plan"):
        rows_where(Team, pk=team.pk)
    assert rows_where(Team, pk=team.pk) == [team]
