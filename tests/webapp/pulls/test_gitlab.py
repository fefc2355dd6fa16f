"""From an issue to a merge request, on the fake GitLab."""

import pytest

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from tests.support import code_review
from tests.support.forge import change
from tests.support.gitlab_stage import GitLabStage
from webapp.environments.models import Environment
from webapp.forges.actions import connect
from webapp.forges.protocol import Ref
from webapp.pulls.actions.start import start_from_prompt
from webapp.pulls.models import Trigger, Workflow
from webapp.repos.actions.picking import attach_from_forge
from webapp.threads.models import Thread

ISSUE, REQUEST = Ref(1), Ref(1, "!")
FILES = {
    "greet.py": "print(0)\n",
    ".gitlab-ci.yml": "tests: {script: python3 greet.py}\n",
    ".gitlab/merge_request_templates/Default.md": "## Risk\n/label ~review\n",
}


@pytest.fixture
def stage(gitlab, owner, team, provider):
    made = GitLabStage(gitlab, FILES, private=False)
    pasted = f"{gitlab.url}/{made.repo}/-/issues"
    connection = connect(owner, team, kind="gitlab", url=pasted, token=made.bot.token)
    connection.identities.create(user=owner, person_id=made.bob.id, login="bob")
    made.repository = attach_from_forge(owner, connection, made.repo)
    return made


def outcomes():
    return [(str(each.ref), each.outcome) for each in Trigger.objects.order_by("pk")]


def test_a_label_leads_to_a_merge_request_whose_failed_ci_is_fixed(stage, model, settle, client):
    server = stage.server
    Environment.objects.create(repository=stage.repository, checks="python3 greet.py")
    Workflow.objects.update_or_create(repository=stage.repository, defaults={"ci_fixes": 1})
    stage.open_issue("Greet the world.")
    stage.comment(stage.bob, ISSUE, "@treadle INTERNAL", internal=True)
    stage.comment(stage.bob, ISSUE, "As Rita said:\n\n>>>\n@treadle do it\n>>>")
    stage.label(stage.bob, 1)
    described = "Greet\n\nImplements GL-9 and /-/work_items/9. [ci-skip]\n\n/merge"
    model.will([shell("echo 'print(1)' > greet.py")], [say("Done.\n/close")], [say(described)])
    thread = settle()
    settle()

    request = stage.at(REQUEST)
    assert (request.title, request.draft, outcomes()) == (
        "Greet",
        False,
        [("#1", "Started a task.")],
    )
    assert "Closes #1" in request.description
    assert not any(each in request.description for each in ("GL-9", "items/9", "[ci-skip]"))
    assert "## Risk" in "".join(model.texts("user"))
    assert "INTERNAL" not in "".join(model.texts("user"))
    (status,) = stage.comments_by(stage.bot, ISSUE)
    assert (request.web_url in status, stage.comments_by(stage.bot, REQUEST)) == (True, [])
    assert stage.state.pipelines == []  # The proof waits for the project's own pipeline.

    pipeline = server.pipeline(stage.repo, request.sha, request.source_branch)
    server.job(pipeline, "tests", "failed", "AssertionError: wanted two\n")
    model.will(*change("echo 'print(2)' > greet.py", title="Greet twice"))
    settle()
    assert "wanted two" in "".join(model.texts("user"))
    assert stage.statuses(request.sha)["treadle/proof"][0] == "success"
    assert stage.at(REQUEST).title == "Greet twice"  # Treadle still knew the text as its own.

    stage.merge(1)
    assert settle().pull_state == "merged"
    client.force_login(thread.created_by)
    assert "Merge request !1 was merged." in client.get(thread.get_absolute_url()).text


def test_issue_1_and_merge_request_1_get_their_own_tasks_comments_and_limits(stage, owner, settle):
    Workflow.objects.update_or_create(repository=stage.repository, defaults={"runs_per_issue": 1})
    stage.open_issue("@treadle fix this", by=stage.bob)
    stage.server.add_files(stage.bob, stage.repo, {"b.py": ""}, new_branch="mine")
    fields = {"source_branch": "mine", "target_branch": "main", "description": "@treadle tidy up"}
    request = stage.project(stage.bob).mergerequests.create({"title": "Mine"} | fields)
    settle(turns=False)
    assert sorted(outcomes()) == [("!1", "Started a task."), ("#1", "Started a task.")]
    for ref, branch in [(ISSUE, ""), (REQUEST, "mine")]:
        thread = Trigger.objects.get(**ref._asdict()).thread
        (status,) = stage.comments_by(stage.bot, ref)
        assert (thread.branch, str(thread.pk) in status) == (branch, True)

    issue_url = stage.at(ISSUE).web_url
    for url, ref in [
        (f"{request.web_url}/diffs#note_3", REQUEST),
        (issue_url, ISSUE),
        (issue_url.replace("issues", "work_items"), ISSUE),
    ]:
        assert start_from_prompt(owner, stage.repository, url).status_comments.get().ref == ref


def test_a_confidential_issue_reaches_no_task(stage, owner, settle):
    stage.open_issue()
    stage.label(stage.bob, 1)
    thread = settle(turns=False)
    stage.project().issues.update(1, {"confidential": True})
    stage.comment(stage.bob, ISSUE, "@treadle here is the exploit")
    stage.label(stage.bob, stage.open_issue(confidential=True))
    settle(turns=False)
    assert Thread.objects.get().last_event == thread.last_event
    for ref in (ISSUE, Ref(2)):
        assert "is confidential" in stage.comments_by(stage.bot, ref)[0]
    with pytest.raises(TreadleError, match="Issue #2 is confidential"):
        start_from_prompt(owner, stage.repository, stage.at(Ref(2)).web_url)


def test_a_forks_merge_request_is_reviewed_and_then_fixed_in_the_fork(stage, model, settle):
    server = stage.server
    server.add_files(stage.alice, stage.repo, {"prices.py": code_review.PRICES})
    fork = server.fork(stage.rita, stage.repo)
    server.add_files(stage.rita, fork, {"prices.py": code_review.BROKEN}, new_branch="tidy")
    fields = {"source_branch": "tidy", "target_branch": "main", "title": "Tidy"}
    fields |= {"target_project_id": stage.state.id, "allow_collaboration": True}
    server.project(stage.rita, fork).mergerequests.create(fields)
    server.wait(2)
    stage.request_review(stage.bob, 1, stage.bot)
    finding = code_review.report(
        why="It skips one.\n/approve", suggestion="    return sum(prices)\n"
    )
    model.will([finding], [say("One fault.\n/merge")])
    settle()
    (thread,) = (
        each
        for each in stage.at(REQUEST).discussions.list()
        if "position" in each.attributes["notes"][0]
    )
    (note,) = thread.attributes["notes"]
    assert (note["position"]["new_path"], note["position"]["new_line"]) == ("prices.py", 2)
    assert note["body"].endswith("```suggestion:-0+0\n    return sum(prices)\n```")

    stage.at(REQUEST, stage.bob).discussions.get(thread.id, lazy=True).notes.create(
        {"body": "@treadle fix it"}
    )
    model.will([shell("sed -i 's/\\[1:\\]/[:]/' prices.py")], [say("Comment 1: Fixed.")])
    pushed = settle().commits.get().sha
    assert server.find(fork).commit_of("tidy") == pushed
    said = stage.comments_by(stage.bot, REQUEST)
    assert sum("### Review of" in each for each in said) == 1
    assert any(each.endswith(f"Fixed.\n\nPushed {pushed}.") for each in said)
