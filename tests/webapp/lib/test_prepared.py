from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from webapp.accounts.models import Membership, Role, Team
from webapp.lib.db.prepared import any_where, prepared, rows_where
from webapp.threads.models import Status, Thread


def test_it_is_built_once_and_gives_the_rows_for_each_calls_values(start):
    built = []

    @prepared
    def find(pk, since, *, listed):
        built.append(listed)
        threads = Thread.objects.filter(status=Status.QUEUED, listed=listed)
        return threads.filter(pk=pk, created_at__gt=since).select_related("repository")

    one, two = start("One"), start("Two")
    earlier, later = (timezone.now() + timedelta(minutes=each) for each in (-5, 5))
    assert [each.title for each in find(one.pk, earlier, listed=True)] == ["One"]
    [found] = find(two.pk, earlier, listed=True)
    assert (found.title, found.created_at) == ("Two", two.created_at)
    assert vars(found._state)["fields_cache"]["repository"].name == two.repository.name
    assert find(two.pk, later, listed=True) == find(two.pk, earlier, listed=False) == []
    assert built == [True, False]


def test_each_python_thread_reads_through_its_own_connection(team):
    def look():
        try:
            return any_where(Team, name="Renamed")
        finally:
            connection.close()

    with transaction.atomic(), ThreadPoolExecutor(1) as other:
        Team.objects.update(name="Renamed")
        assert any_where(Team, name="Renamed")
        assert not other.submit(look).result()


def test_lookups_find_what_filter_finds(start, team, member, viewer, outsider):
    thread = start()
    for table, lookups in [
        (Membership, {"team": team}),
        (Membership, {"team": outsider.memberships.get().team_id}),
        (Membership, {"team": team, "role__gte": Role.MEMBER}),
        (Team, {"memberships__user": viewer, "memberships__role__gte": Role.MEMBER}),
        (Team, {"name": "' OR 1 = 1 -- %s"}),
        (Thread, {"pk": thread.pk, "erased_at": None}),
        (Thread, {"pk": thread.pk, "erased_at__isnull": False}),
        (Thread, {"pk": str(thread.pk)}),
        (Thread, {"zdr": True}),
        (Thread, {"zdr": False}),
    ]:
        expected = list(table.objects.filter(**lookups).order_by("pk"))
        assert rows_where(table, **lookups) == expected
        assert any_where(table, **lookups) == bool(expected)
    assert all(each.team is team for each in rows_where(Membership, team=team))


def test_a_value_that_would_need_other_sql_is_refused(team):
    with pytest.raises(TypeError, match="cannot take a list"):
        rows_where(Team, pk__in=[team.pk])
    with pytest.raises(TypeError, match="cannot take a NoneType"):
        prepared(lambda name: Team.objects.filter(name=name))(None)


def test_its_constants_stay_text(team):
    name = "50% 'off' %s %% \\ $1"
    Team.objects.update(name=name)

    @prepared
    def find(pk):
        return Team.objects.filter(name=name, pk=pk, name__contains="% '").values_list("name")[:1]

    for _ in range(8):  # PostgreSQL keeps a plan from the sixth run on.
        assert (find(team.pk), find(team.pk + 1)) == ([(name,)], [])
