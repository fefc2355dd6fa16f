from decimal import Decimal

from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from tests.support.attempts import standing
from tests.support.model import escalated
from tests.support.threads import finished
from webapp.accounts.models import AuditEntry
from webapp.oversight.scanning import scan_due
from webapp.threads.models import Thread


def test_a_tasks_id_leads_to_no_attempts_work_but_the_picked_ones(
    api, member, admin, outsider, client, repository, provider, model
):
    provider.models.update(input_price=1, output_price=1)
    body = {"repository": repository.pk, "prompt": "Go", "models": ["test-model", "other-model"]}
    body["rules"] = {"policy": "on-request"}
    assert api.post("tasks/estimate", **body)["typical"] is None
    made, again = (api.send("POST", "tasks", body, **{"Idempotency-Key": "k"}) for _ in range(2))
    assert (made.status_code, again.status_code, Thread.objects.count()) == (201, 200, 2)
    task = made.json()
    assert again.json()["id"] == task["id"]
    path, (one, two) = f"tasks/{task['id']}", [each["id"] for each in task["attempts"]]
    model.will(
        [shell("echo first > a")], [say("One")], [escalated("echo second > a", "docs.example.test")]
    )
    finished(Thread(pk=one))
    finished(Thread(pk=two))
    task = api.get(path)
    assert (task["status"], task["question"]) == ("waiting", None)
    answer = {"key": task["attempts"][1]["question"]["key"], "decision": "once"}
    assert "409 needs_pick" in api.refused("POST", f"{path}/approvals", **answer)
    assert api.post(f"tasks/{two}/approvals", **answer)["attempt_of"] == task["id"]
    model.will([say("Two zebras")])
    standing(finished(Thread(pk=two)))

    task = Api(admin).get(path)
    opened = AuditEntry.objects.filter(action="transcript.opened")
    assert {each.target for each in opened} == {one, two}
    assert (task["status"], task["outcome"], task["answer"]) == ("completed", "unpicked", None)
    assert (task["changes"]["files"], task["last_event"]) == (0, 0)
    costs = [Decimal(each["cost"]) for each in task["attempts"]]
    assert Decimal(task["cost"]) == sum(costs) > max(costs)
    for way in ("GET diff", "GET changes", "GET events", "GET turns", "POST publish", "POST fork"):
        method, name = way.split()
        assert "409 needs_pick" in api.refused(method, f"{path}/{name}"), way
    assert "409 needs_pick" in api.refused("POST", f"tasks/{one}/messages", prompt="More")
    assert "404" in Api(outsider).refused("GET", path)
    scan_due()
    for query, ids in {
        "": [task["id"]],
        "status=completed&outcome=unpicked&q=zebras": [task["id"]],
        "outcome=completed": [],
        f"id_prefix={task['id'][:13]}": [task["id"]],
        f"id_prefix={one[:8]}": [one],
        f"id_prefix={two[:8]}": [two],
    }.items():
        assert [each["id"] for each in api.get(f"tasks?{query}")["items"]] == ids, query
    client.force_login(member)
    assert client.get(f"/{path}/").url == f"/{path}/attempts/"
    assert client.get(f"/{path}/patch/").status_code == 404
    assert client.post(f"/{path}/check/").status_code == 422

    assert "from 1 to 2" in api.refused("POST", f"{path}/pick", attempt=3)
    assert "attempt 1's" in api.refused("POST", f"tasks/{one}/pick", attempt=2)
    picked = api.post(f"{path}/pick", attempt=2)
    assert (picked["id"], picked["outcome"]) == (task["id"], "completed")
    assert (picked["answer"], picked["cost"]) == ("Two zebras", task["cost"])
    assert b"+second" in api.send("GET", f"{path}/diff").content
    assert b"+first" in api.send("GET", f"tasks/{one}/diff").content
    assert client.get(f"/{path}/").url == f"/tasks/{two}/"
    assert "Attempt 2 was picked" in api.refused("POST", f"tasks/{one}/pick")
    assert api.post(f"{path}/messages", prompt="More")["status"] == "queued"
    receipt = api.post(f"{path}/erase")["receipt"]
    assert [each["name"] for each in receipt["models"]] == body["models"]
    assert f"<code>{task['id']}</code>" in client.get(f"/{path}/", follow=True).text


def test_a_tasks_id_stops_and_retries_all_and_an_attempts_id_one(api, repository, provider):
    def statuses(task):
        return [each["status"] for each in task["attempts"]]

    body = {"repository": repository.pk, "prompt": "Go"}
    for words, more in {
        "number of attempts is 3": {"models": ["test-model", "other-model"], "attempts": 3},
        "either": {"models": ["test-model"], "model": "test-model"},
        "no model 'nope'": {"models": ["test-model", "nope"]},
        "422 invalid": {"attempts": 5},
    }.items():
        assert words in api.refused("POST", "tasks", **body, **more)
    single = api.post("tasks", **body, attempts=1)
    assert single["attempts"] == []
    assert "only one attempt" in api.refused("POST", f"tasks/{single['id']}/pick")

    task = api.post("tasks", **body, attempts=2, model="other-model")
    assert [each["model"]["name"] for each in task["attempts"]] == ["other-model"] * 2
    path, first = f"tasks/{task['id']}", task["attempts"][0]["id"]
    assert statuses(api.post(f"tasks/{first}/stop")) == ["cancelled", "queued"]
    assert api.post(f"{path}/stop")["status"] == "cancelled"
    assert statuses(api.post(f"{path}/retry")) == ["queued", "queued"]
