import csv
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlencode

import pytest
from django.utils import timezone

from tests.support.accounts import logged
from tests.support.api import Api
from tests.support.review import body
from webapp.threads.actions.erasing import erase_thread

FIRST, SECOND = datetime(2024, 3, 1, 23, 59, tzinfo=UTC), datetime(2024, 3, 2, 0, 1, tzinfo=UTC)
PERIOD = {"since": "2024-03-01", "until": "2024-03-03"}


def spend(thread, user, moment, cost, model=None, cached=0):
    thread.turns.create(started_by=user).steps.create(
        **{"window": 1, "length": 1, "seconds": 1, "input_tokens": 1000, "output_tokens": 100},
        model=model or thread.model,
        created_at=moment,
        cost=cost,
        cached_tokens=cached,
    )


@pytest.fixture
def spent(recorded, owner, member, outsider):
    merged = recorded(created_at=FIRST, opened_pulls=1, merged_pulls=1)
    spend(merged, owner, FIRST, 1)
    spend(merged, member, SECOND, 2, merged.model.provider.models.create(name="large"), cached=900)
    erased = recorded(created_at=SECOND, created_by=member, opened_pulls=1)
    spend(erased, member, SECOND, 3, cached=600)
    erase_thread(owner, erased)
    spend(recorded(team=outsider.memberships.get().team, created_at=FIRST), outsider, FIRST, 50)


def test_the_figures_by_day_person_and_model(spent, admin, member):
    def table(group, *columns, **filters):
        text = body(admin.get("/review/usage.csv", PERIOD | {"by": group} | filters))
        rows = csv.DictReader(text.removeprefix("\ufeff").splitlines())
        return {row[group]: [row[c] and float(row[c]) for c in columns] for row in rows}

    assert table("day", "tasks", "cost", "cached_share", "merged_share") == {
        "2024-03-01": [1, 1, 0, 1],
        "2024-03-02": [1, 5, 0.75, 0],
        "2024-03-03": [0, 0, "", ""],
    }
    assert table("person", "tasks", "cost") == {"member": [1, 5], "owner": [1, 1]}
    assert table("model", "cost", person=member.pk) == {"small": [3], "large": [2]}
    assert table("repository", "merged_share", "cost_per_merged") == {"shop": [0.5, 6]}
    assert len(logged("usage.exported")) == 4


def test_the_charts_draw_those_figures(spent, admin):
    response = admin.get("/review/usage/", PERIOD)
    charts = {chart.title: chart for chart in response.context["charts"]}
    assert [each.total for each in charts.values()] == ["2", "3.3k", "50%", "$6.00", "50%", "$6.00"]
    assert [bar.length for bar in charts["Cost"].bars] == [20, 100, 0]
    assert "Sat 2 Mar: $5.00" in response.text
    assert "style=" not in response.text
    assert "large" in admin.get("/review/usage/", PERIOD | {"by": "model"}).text


def test_the_month_stands_against_the_budget(recorded, admin, owner, team):
    assert "Nothing in this period" in admin.get("/review/usage/").text
    thread = recorded()
    spend(thread, owner, FIRST, 100)
    spend(thread, owner, timezone.now(), 5)
    for budget, words in ((None, "no monthly budget"), (20, "25% of the budget"), (0, "used up")):
        team.monthly_budget = budget and Decimal(budget)
        team.save()
        assert words in admin.get("/review/usage/").text


def test_the_api_gives_the_same_figures(spent, admin, owner):
    api = Api(owner, "read")
    for group in ("day", "person", "repository", "model"):
        query = urlencode(PERIOD | {"by": group})
        text = body(admin.get(f"/review/usage.csv?{query}"))
        assert body(api.send("GET", f"usage/export?{query}")) == text
        report, table = api.get(f"usage?{query}"), csv.DictReader(text[1:].splitlines())
        for row, line in zip(report["rows"], table, strict=True):
            assert row.pop("name") == line.pop(group)
            numbers = {name: float(value) for name, value in row.items() if value is not None}
            assert numbers == pytest.approx({k: float(v) for k, v in line.items() if v}, abs=1e-6)
        assert Decimal(report["total"]["cost"]) == 6
    assert "at most a year" in api.refused("GET", "usage?since=2020-01-01")
    assert "until" in api.refused("GET", "usage?until=0001-01-01")
