import csv
from datetime import UTC, datetime

from django.db import connection
from django.test.utils import CaptureQueriesContext

from agent_worker.events import HostSeen
from tests.support.accounts import logged
from tests.support.review import body, ran, said
from webapp.threads.actions.erasing import erase_thread

BLOCKED = HostSeen(host="a.test", allowed=False)


def titles(response):
    return [result.thread.title for result in response.context["results"]]


def test_each_filter_narrows_the_list(recorded, admin, member, team, owner, outsider):
    plain = recorded(title="plain")
    other = team.repositories.create(name="docs", url="/docs")
    large = plain.model.provider.models.create(name="large")
    recorded(title="person", created_by=member)
    recorded(title="repository", repository=other)
    recorded(title="model", model=large)
    recorded(title="status", status="failed")
    recorded(title="old", created_at=datetime(2024, 3, 5, 23, 59, tzinfo=UTC))
    recorded(BLOCKED, ran("rm -rf src"), title="host")
    erase_thread(owner, recorded(ran("rm -rf src")))
    recorded(BLOCKED, team=outsider.memberships.get().team)
    expected = {
        f"person={member.pk}": ["person"],
        f"repository={other.pk}": ["repository"],
        f"model={large.pk}": ["model"],
        "status=failed": ["status"],
        "status=erased": ["Erased task"],
        "since=2024-03-05&until=2024-03-05": ["old"],
        "until=2024-03-04": [],
        "flag=blocked_host": ["host"],
        "flag=any": ["Erased task", "host"],
        f"flag=any&person={member.pk}": [],
    }
    assert {query: titles(admin.get(f"/review/?{query}")) for query in expected} == expected
    assert len(titles(admin.get("/review/"))) == 8


def test_pages_take_the_same_queries_and_miss_nothing(recorded, admin):
    def queries_for(address):
        with CaptureQueriesContext(connection) as queries:
            assert admin.get(address).status_code == 200
        assert all("LIMIT" in each["sql"] for each in queries if "COUNT(" in str(each["sql"]))
        return len(queries)

    addresses = ("/review/", "/review/?flag=any", "/review/queue/")
    moment = recorded(BLOCKED, title="0").created_at
    few = [queries_for(address) for address in addresses]
    for number in range(1, 35):
        recorded(BLOCKED, title=str(number), created_at=moment)
    assert [queries_for(address) for address in addresses] == few
    assert max(few) <= 16
    for filters in ({}, {"flag": "any"}):
        first = admin.get("/review/", filters)
        second = admin.get("/review/", filters | {"after": first.context["next"]})
        assert sorted(map(int, titles(first) + titles(second))) == list(range(35))
    first = admin.get("/review/queue/").context
    second = admin.get("/review/queue/", {"after": first["next"]}).context
    assert [int(each.title) for each in first["threads"] + second["threads"]] == list(range(35))


def test_bad_filters_are_refused_with_a_reason(admin, outsider):
    reasons = {
        f"person={outsider.pk}": "The team has no such person",
        "since=soon": "From: Enter a valid date",
        "until=9999-12-31": "To: Ensure this value",
        "since=2024-02-02&until=2024-02-01": "The first day comes after the last",
    }
    for query, reason in reasons.items():
        for address in ("/review/", "/review/tasks.csv", "/review/usage/"):
            response = admin.get(f"{address}?{query}")
            assert (response.status_code, reason in response.text) == (400, True)
    for query in ("after=x", "q=a&after=x", "q=a%00b"):
        assert admin.get(f"/review/?{query}").status_code == 400


def test_the_csv_is_safe_in_a_spreadsheet(recorded, admin):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"]
    for title in [*risky, 'Say "é", twice']:
        recorded(said("Hello"), title=title)
    text = body(admin.get("/review/tasks.csv"))
    assert text.startswith("\ufeff")
    written = [row["title"] for row in csv.DictReader(text.splitlines())]
    assert written[::-1] == [*(f"'{title}" for title in risky), 'Say "é", twice']
    assert len(logged("tasks.exported")) == 1


def test_review_is_for_the_teams_admins(recorded, client, member, outsider):
    task = f"/review/tasks/{recorded(said('Hello')).pk}/"
    of_task = [task + end for end in ("", "export.md", "requests/", "requests/1.json")]
    client.force_login(member)
    for address in ["/review/", "/review/tasks.csv", "/review/queue/", "/review/usage/", *of_task]:
        assert client.get(address).status_code == 403
    assert client.post(f"{task}verdict/", {"verdict": "approved"}).status_code == 403
    assert "/review/" not in client.get("/").text
    client.force_login(outsider)
    assert {client.get(address).status_code for address in of_task} == {404}
    assert "/review/" in client.get("/").text
