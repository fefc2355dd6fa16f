"""A saved task's runs share one pull request, on a real Gitea and the fake forges."""

import base64

import pytest

from agent_worker.scripted.replies import Refusal, say, shell
from tests.support import eventually
from tests.support.forge import change
from tests.support.git import commit, git
from tests.support.threads import error, finished
from tests.webapp.pulls.conftest import hub, shop  # noqa: F401
from tests.webapp.pulls.test_gitlab import stage  # noqa: F401
from webapp.pulls.actions import publish
from webapp.repos.models import Repository
from webapp.saved_tasks import actions
from webapp.threads.actions import retry_turn
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.models import Thread


def push(forge, branch, name):
    content = base64.b64encode(b"by a person\n").decode()
    made = forge.call("POST", f"contents/{name}", branch=branch, content=content, message=name)
    return made["commit"]["sha"]


def test_runs_update_one_pull_request_and_keep_what_people_pushed(
    shop,  # noqa: F811
    at,
    save,
    model,
    member,
    provider,
):
    provider.zdr_approved = True
    provider.save()
    save(schedule="nightly", repositories=[shop.repository])
    days = iter(range(2, 10))

    def night(*answers):
        model.will(*answers)
        return finished(at(f"2031-01-0{next(days)}T03:00Z")[0].thread)

    assert night([say("All is current.")]).outcome == "unchanged"
    assert (shop.pulls(), len(shop.call("GET", "branches"))) == ([], 1)

    first = night(*change("echo 1 > one.txt", title="Add one"))
    (pull,) = shop.pulls()
    branch = pull["head"]["ref"]
    theirs = push(shop, branch, "theirs.txt")
    push(shop, "main", "newer.txt")
    turn_on_zdr(member, first)
    erase_thread(member, first)

    idle = night([shell("ls")], [say("Nothing more.")])
    assert {"one.txt", "theirs.txt", "newer.txt"} <= set(model.outputs()[-1].split())
    assert any(
        "An earlier run left pull request #1 open" in str(x) for x in model.requests[-1]["input"]
    )
    assert (idle.outcome, idle.zdr, idle.pull_state) == ("unchanged", True, "open")
    assert shop.commits(branch)[0]["sha"] == theirs

    second = night(*change("echo 2 > two.txt", title="Add one and two"))
    (pull,) = shop.pulls()
    assert (second.outcome, second.opened_pulls) == ("completed", 0)
    assert pull["title"].endswith("Add one and two")
    assert str(second.pk) in pull["body"]
    assert theirs in [each["sha"] for each in shop.commits(branch)]
    assert [each.path for each in second.changed_files()] == ["one.txt", "theirs.txt", "two.txt"]

    # Treadle has not heard of the merge when the next run begins.
    eventually(lambda: len(shop.call("GET", "pulls/1/files")) == 3)
    shop.merge(1)
    third = night(*change("echo 3 > three.txt"))
    assert [each["state"] for each in shop.pulls()] == ["closed", "open"]
    assert [each.path for each in third.changed_files()] == ["three.txt"]


@pytest.mark.parametrize("forge", ["hub", "stage"])
def test_an_old_run_that_is_retried_or_published_joins_the_open_pull_request(
    request, forge, save, model, member
):
    request.getfixturevalue(forge)
    server = request.getfixturevalue("github" if forge == "hub" else "gitlab")
    repository = Repository.objects.get()
    saved = save(repositories=[repository], publish=False)

    def run(*answers):
        model.will(*answers)
        return finished(actions.run_now(member, saved)[0].thread)

    kept = run([shell("echo 3 > three.txt")], [say("Done.")])
    saved = actions.change(member, saved, {"publish": True})
    failed = run([shell("echo 1 > one.txt")], Refusal(400, "No such model."))
    server.add_files(server.user("pat"), repository.name, {"newer.txt": "\n"})
    opened = run(*change("echo 3 > three.txt")).publications.get()

    publish(member, kept)
    assert (finished(kept).outcome, kept.publications.get().number) == ("unchanged", opened.number)

    model.will([say("Done.")], [say("Add one and three")])
    retry_turn(member, failed)
    failed = finished(failed)
    pull = repository.forge().pull(repository.name, opened.number)
    assert (failed.outcome, failed.publications.get().head) == ("completed", pull.head_commit)
    assert pull.title.endswith("Add one and three")
    assert [each.path for each in failed.changed_files()] == ["one.txt", "three.txt"]
    assert len(repository.remote().listing().branches) == 2


def test_a_red_branch_is_looked_at_once_and_a_green_one_never(shop, at, save, model):  # noqa: F811
    save(schedule="hourly", only_if_red=True, repositories=[shop.repository])
    head, runs = shop.call("GET", "branches/main")["commit"]["id"], []
    for hour, state in enumerate(["success", "pending", "failure", "failure"], 13):
        shop.call("POST", f"statuses/{head}", state=state, context="lint")
        runs += at(f"2031-01-01T{hour}:00Z")
        Thread.objects.update(status="completed")
    assert [run.reason.replace(head[:10], "X") for run in runs] == [
        "No CI job has failed on main at X.",
        "CI is still running on main at X.",
        "",
        "An earlier run has already looked at X.",
    ]
    thread = Thread.objects.get()
    assert '<untrusted source="job lint">' in thread.key.text(thread.inbox.get().sealed_text)


def test_without_a_forge_runs_share_a_branch_and_the_agent_gets_its_conflicts(
    save, model, member, origin
):
    saved = save()
    model.will([shell("echo ours > greet.py")], [say("Done.")])
    branch = finished(actions.run_now(member, saved)[0].thread).publications.get().branch
    commit(origin, {"greet.py": "theirs\n"})

    hidden = origin.rename(origin.with_name("away"))
    failed = finished(actions.run_now(member, saved)[0].thread)
    assert (failed.status, bool(error(failed)), len(model.requests)) == ("failed", True, 2)
    hidden.rename(origin)

    model.will([shell("cat greet.py; echo both > greet.py")], [say("Resolved.")])
    second = finished(actions.run_now(member, saved)[0].thread)
    assert "<<<<<<<" in model.outputs()[-1]
    assert (second.outcome, second.publications.get().branch) == ("completed", branch)
    assert git(origin, "show", f"{branch}:greet.py").strip() == "both"
    assert git(origin, "log", "-1", "--format=%s", branch).strip() == "Tidy, and merge trunk"
