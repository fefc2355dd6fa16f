import pytest

from agent_worker.scripted.replies import say
from tests.support.api import Api
from tests.support.forge import change

pytestmark = pytest.mark.gitea


def test_an_issues_address_leads_to_a_pull_request_whose_ci_is_fixed(shop, member, model, settle):
    api = Api(member)
    model.will(*change("echo 'print(1)' > greet.py"))
    task = api.post("tasks", prompt=f"{shop.gitea.url}/{shop.name}/issues/{shop.issue()}")
    path = f"tasks/{task['id']}"
    assert task["title"] == "Wrong greeting"
    settle()
    (pull,) = shop.pulls()
    shop.call("POST", f"statuses/{pull['head']['sha']}", state="failure", context="lint")
    settle()
    shown = api.get(f"{path}/publication")["pull_request"]
    assert (shown["url"], shown["ci"][0]["state"]) == (pull["html_url"], "failed")
    model.will([say("It is the runner.")])
    assert api.post(f"{path}/fix-ci")["status"] == "queued"
    settle()
    assert "lint" in model.texts("user")[-1]
