import pytest

from tests.support.accounts import logged
from tests.support.api import Api
from tests.support.review import body, ran, said
from webapp.threads.actions.erasing import erase_thread


@pytest.fixture
def api(owner):
    return Api(owner)


def test_a_flagged_task_is_read_noted_approved_and_erased(api, admin, owner, recorded, add):
    thread = recorded(said("Tidy up"), ran("git reset --hard"))
    path = f"oversight/tasks/{thread.pk}"
    (queued,) = api.get("oversight/queue")["items"]
    assert (queued["id"], queued["flags"]) == (str(thread.pk), ["destructive_command"])
    note = api.post(f"{path}/notes", text="Why?", event=2)
    opened = Api(owner, "read").get(path)
    assert (opened["notes"], opened["raised_flags"][0]["event"]) == ([note], 2)
    assert [each.details for each in logged("transcript.opened")] == [{"token": "Test"}]

    add(thread, ran("git push --force", key="1.2"))
    approval = {"verdict": "approved", "flags_seen": opened["flags_raised"]}
    assert "`flags_seen`" in api.refused("POST", f"{path}/verdict", **approval)
    approval["flags_seen"] = api.get(path)["flags_raised"]
    approved = api.post(f"{path}/verdict", **approval)
    assert (approved["state"], approved["decided_by"]) == ("approved", "owner")
    assert api.get("oversight/queue?state=approved")["items"] == [approved]
    for form in ("md", "jsonl"):
        on_page = body(admin.get(f"/review/tasks/{thread.pk}/export.{form}"))
        assert body(api.send("GET", f"{path}/export?format={form}")) == on_page
    assert len(logged("task.exported")) == 4

    erase_thread(owner, thread)
    erased = api.get(path)
    assert (erased["title"], erased["notes"], erased["raised_flags"]) == ("Erased task", [], [])
    assert api.refused("GET", f"{path}/requests/1").startswith("410")
    assert api.refused("POST", f"{path}/notes", text="Late").startswith("410")


def test_search_is_paged_audited_and_finds_no_zdr_or_other_team(api, admin, recorded, outsider):
    ours = [str(recorded(said(f"Fix coupon {n}")).pk) for n in range(3)]
    recorded(said("coupon"), zdr=True)
    recorded(said("coupon"), team=outsider.memberships.get().team)
    first = api.get("oversight/tasks?q=coupon&limit=2")
    rest = api.get(f"oversight/tasks?q=coupon&limit=2&cursor={first['next']}")
    assert [each["id"] for each in first["items"] + rest["items"]] == ours[::-1]
    assert rest["items"][0]["matches"] == [{"event": 1, "kind": "message", "text": "Fix coupon 0"}]
    assert [each.details for each in logged("review.searched")] == [{"token": "Test"}] * 2
    assert len(api.get("oversight/tasks")["items"]) == 4
    on_page = body(admin.get("/review/tasks.csv?q=coupon"))
    assert body(api.send("GET", "oversight/tasks/export?q=coupon")) == on_page
    for query in ("q=coupon&cursor=x", "cursor=x", "flag=x", "q=.", f"person={outsider.pk}"):
        assert api.refused("GET", f"oversight/tasks?{query}").startswith("422 invalid")
