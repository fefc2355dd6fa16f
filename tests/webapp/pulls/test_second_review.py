from agent_worker.scripted.replies import Refusal, call, say, shell
from tests.support.api import Api
from tests.support.code_review import CLEAN, report
from tests.support.threads import events, finished, meanwhile
from webapp.accounts.models import Team
from webapp.api import present
from webapp.cli.results import exit_code
from webapp.providers.models import Model
from webapp.pulls.actions import publish
from webapp.repos.models import Repository
from webapp.reviews.models import ReviewSettings, second_review_of
from webapp.threads.actions import retry_turn, stop_turn
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.models import Thread

FINDING = report(
    path="greet.py", start_line=1, title="It greets @nobody", command="! grep wrong greet.py"
)


def test_blocking_findings_go_back_once_and_what_remains_is_on_the_pull_request(
    hub, model, settle, owner, team, client
):
    team.max_running = 1  # The review must not wait for the slot of the task that waits for it.
    team.save()
    path = f"repositories/{Repository.objects.get().pk}/review"
    assert Api(owner).ok("PATCH", path, reviews_own_changes=True, fix_rounds=1)["fix_rounds"] == 1
    model.will([shell("echo wrong > greet.py")], [say("Done.")], [FINDING], [say("It is wrong.")])
    model.will([shell("echo still wrong > greet.py")], [say("Fixed.")], CLEAN)
    model.will([say("Greet\n\nIt greets.")])
    settle()
    task = Thread.objects.get(listed=True)

    asked = [each["model"] for each in model.requests]
    assert asked[1:4] == ["test-model", "other-model", "other-model"]
    assert "It greets @nobody" in model.requests[4]["input"][-1]["content"][0]["text"]
    assert (task.outcome, exit_code(present.task(task))) == ("findings", 5)
    (pull,) = hub.pulls()
    assert pull["draft"]
    assert "1 blocking finding (1 shown by a reproduction)" in pull["body"]
    assert "@nobody" not in pull["body"]
    client.force_login(owner)
    assert "It greets @nobody" in client.get(f"/tasks/{task.pk}/publication/").text

    address = pull["html_url"]
    started = client.post("/code-review/", {"url": f" {address}/files "})
    assert started.url == f"/tasks/{Api(owner).post('reviews', url=address)['id']}/"
    of_issue = Api(owner).refused("POST", "reviews", url=address.replace("pull/2", "issues/1"))
    assert "#1 is an issue" in of_issue

    review = second_review_of(task)
    turn_on_zdr(owner, task)
    assert Thread.objects.get(pk=review.pk).zdr
    erase_thread(owner, task)
    assert Thread.objects.get(pk=review.pk).erased_at


def test_a_review_that_is_stopped_or_fails_is_no_pass_and_publishing_tries_again(
    start, repository, model, owner
):
    ReviewSettings.objects.create(repository=repository, reviews_own_changes=True)
    task = start()
    stop = meanwhile(lambda: stop_turn(owner, task), [shell("sleep 30")])
    model.will([shell("echo right > greet.py")], [say("Done.")], stop)
    task = finished(task)
    assert (task.outcome, second_review_of(task).outcome) == ("cancelled", "cancelled")

    model.will(Refusal(429, "You exceeded your quota.", "insufficient_quota"))
    retry_turn(owner, task)
    task = finished(task)
    assert (task.outcome, exit_code(present.task(task))) == ("unreviewed", 6)
    assert "The review failed before its end" in events(task, "notice")[-1].text

    model.will(CLEAN)
    publish(owner, task)
    assert finished(task).outcome == "completed"


def test_a_review_that_runs_out_of_budget_is_no_pass(hub, model, settle):
    ReviewSettings.objects.create(repository=Repository.objects.get(), reviews_own_changes=True)
    Model.objects.filter(name="other-model").update(input_price=100_000, output_price=0)
    Team.objects.update(monthly_budget=1)
    model.will([shell("echo wrong > greet.py")], [say("Done.")], [FINDING])
    settle()
    task = Thread.objects.get(listed=True)
    assert (task.outcome, exit_code(present.task(task))) == ("unreviewed", 6)
    (pull,) = hub.pulls()
    assert pull["draft"]
    assert "stopped before its end" in pull["body"]


def test_a_shown_finding_that_the_reviewer_withdraws_is_on_the_pull_request(hub, model, settle):
    ReviewSettings.objects.create(repository=Repository.objects.get(), reviews_own_changes=True)
    model.will([shell("echo wrong > greet.py")], [say("Done.")], [FINDING])
    model.will([call("resolve_finding", number=1, why="It is meant.")], CLEAN)
    model.will([say("Greet\n\nIt greets.")])
    settle()
    (pull,) = hub.pulls()
    assert "⚠️ **No blocking findings, 1 shown by a reproduction but withdrawn" in pull["body"]
    assert "It is meant" in pull["body"]
