"""What starts a code review, and how it is posted, on the fake GitHub."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from agent_worker.scripted.replies import Refusal, call, say
from tests.support import eventually
from tests.support.api import Api
from tests.support.threads import finished, meanwhile
from webapp.accounts.models import Membership, Role, Team
from webapp.api import present
from webapp.cli import reviews
from webapp.cli.results import exit_code
from webapp.forges.actions import connect
from webapp.forges.github import GitHub
from webapp.forges.protocol import Forbidden, Unavailable
from webapp.providers.models import Model, Provider
from webapp.pulls.jobs import MAX_ATTEMPTS
from webapp.pulls.models import ReviewPost, Trigger, Workflow
from webapp.repos.actions.picking import attach_from_forge
from webapp.reviews.models import Round, StoredFinding
from webapp.reviews.report import report_of
from webapp.threads.actions import retry_turn, stop_turn
from webapp.threads.actions.erasing import erase
from webapp.threads.models import Cause, Thread
from webapp.threads.periodic import apply_retention

LINES = "".join(f"line {n}\n" for n in range(1, 21))
CLEAN = [say("No findings.")]


class Hub:
    """A repository of Ann's with a branch that changes lines 10 and 11 of a.txt."""

    def __init__(self, github, owner, team):
        self.github = github
        self.ann, self.bot, self.rita = map(github.user, ("ann", "bot", "rita"))
        self.name = github.repository(
            self.ann, {"a.txt": LINES}, {self.bot: "write"}, private=False
        )
        self.repository = self.attach(owner, team)
        self.text = LINES.replace("line 10\nline 11", "ten\neleven")
        self.head = github.add_files(self.ann, self.name, {"a.txt": self.text}, new_branch="work")

    def attach(self, owner, team):
        made = connect(owner, team, kind="github", url=self.github.url, token=self.bot.token)
        made.identities.create(user=owner, person_id=self.ann.id, login="ann")
        return attach_from_forge(owner, made, self.name)

    def post(self, path, by=None, **body):
        self.github.api(by or self.ann).post(f"/repos/{self.name}/{path}", json=body)

    def open(self, by=None, head="work", **fields):
        self.post("pulls", by, head=head, base="main", title="Spell numbers", **fields)
        self.pull = self.github.repos[self.name].issues[1]

    def say(self, text, by=None):
        self.post("issues/1/comments", by, body=text)

    def push(self, files):
        self.head = self.github.add_files(self.ann, self.name, files, branch="work")

    def review_in_treadle(self, user, **more):
        return Api(user).post("reviews", url=f"{self.github.url}/{self.name}/pull/1", **more)

    def comments(self):
        return [each["body"] for each in self.pull.comments if each["user"]["login"] == "bot"]


@pytest.fixture
def hub(github, owner, team, provider):
    return Hub(github, owner, team)


def finding(first, last, title="Wrong", **more):
    fields = {"path": "a.txt", "start_line": first, "end_line": last, "why": "It is wrong."}
    return call("report_finding", severity="blocking", title=title, **fields | more)


def retry(settle):
    ReviewPost.objects.update(due_at=timezone.now(), busy_until=timezone.now())
    settle()


def test_a_requested_review_is_posted_once_though_the_answer_is_lost(
    hub, model, settle, monkeypatch
):
    hub.open()
    hub.say("@treadle review", by=hub.rita)
    assert settle() is None

    def lose_answer(*arguments, post=GitHub.post_review):
        post(*arguments)
        raise Unavailable("The connection was reset.")

    monkeypatch.setattr(GitHub, "post_review", lose_answer)
    hub.post("pulls/1/requested_reviewers", reviewers=["bot"])
    why = "Fixes #7 <img src=x> @ann\n```suggestion\nnot this"
    model.will(
        [finding(10, 11, "Spelled", why=why, suggestion="```\n10\n")],
        [finding(13, 17, "Half outside", suggestion="x\n")],
        [say("Closes #7")],
    )
    settle()
    assert "reset" in ReviewPost.objects.get().problem
    retry(settle)
    (review,), (whole, half) = hub.pull.reviews, hub.pull.line_comments
    assert (review["state"], ReviewPost.objects.get().problem) == ("COMMENTED", "")
    assert (whole["start_line"], whole["line"], half["start_line"], half["line"]) == (
        10,
        11,
        13,
        14,
    )
    assert whole["body"].endswith("not this\n```\n\n````suggestion\n```\n10\n````")
    everything = review["body"] + whole["body"] + half["body"]
    assert everything.count("```suggestion") == 1
    assert not [each for each in ("#7", "<img", "@ann") if each in everything]

    hub.say("@treadle review again please")
    assert settle().rounds.count() == 1
    assert f"Commit {hub.head[:10]} has been reviewed" in hub.comments()[0]

    hub.say("@treadle fix these")
    task = settle(turns=False)
    prompt = task.key.text(task.inbox.get().sealed_text)
    assert "Spelled" in prompt
    assert "Half outside" in prompt


def test_pushes_during_a_review_make_one_more_round_and_one_post_on_the_new_lines(
    hub, model, settle
):
    def push_twice():
        hub.push({"b.txt": "b\n"})
        hub.push({"a.txt": f"first\n{hub.text}"})

    Workflow.objects.create(repository=hub.repository, review_pulls=True, runs_per_issue=2)
    hub.open()
    model.will([finding(10, 10)], meanwhile(push_twice, [say("One fault.")]), CLEAN)
    settle()
    assert hub.pull.reviews == []
    thread = settle()
    assert (len(hub.pull.reviews), [each["line"] for each in hub.pull.line_comments]) == (1, [11])
    assert thread.rounds.order_by("pk").last().head == hub.head

    hub.push({"c.txt": "c\n"})
    assert settle().rounds.count() == 2
    assert f"{hub.head[:10]}, has not been reviewed.** It has had 2 reviews" in hub.comments()[0]

    Workflow.objects.update(runs_per_issue=10)
    Membership.objects.update(role=Role.VIEWER)
    assert settle().rounds.count() == 2
    assert "It has had" not in hub.comments()[0]
    assert "has not been reviewed" in hub.comments()[0]

    hub.github.api(hub.ann).put(f"/repos/{hub.name}/pulls/1/merge")
    assert settle().pull_state == "merged"


def test_a_fork_is_reviewed_only_at_the_commit_that_a_writer_saw(hub, model, settle):
    Workflow.objects.create(repository=hub.repository, review_pulls=True)
    hub.open(by=hub.rita, head="rita:work", body="@treadle review")
    hub.say("@treadle review")
    hub.say("@treadle fix CI")
    hub.push({"unseen.txt": "x\n"})
    assert settle() is None
    assert f"ask again with its id: {hub.head}" in hub.comments()[0]

    seen = hub.head
    hub.say(f"@treadle review {seen}")
    model.will([finding(10, 10)], meanwhile(lambda: hub.push({"b.txt": "b\n"}), [say("A fault.")]))
    thread = settle()
    assert (thread.is_on_a_fork, thread.rounds.get().head, hub.pull.reviews) == (True, seen, [])
    status, review = sorted(hub.comments(), reverse=True)
    assert "has not been reviewed.** It is from a fork" in status
    assert "has changed since" in review
    assert "**Blocking: Wrong**" in review

    later = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    eventually(lambda: datetime.now(UTC) > later)  # Forges keep whole seconds.
    hub.say("@treadle review")
    model.will(CLEAN)
    assert settle().rounds.count() == 2
    assert (len(hub.pull.reviews), hub.pull.line_comments) == (1, [])


def test_a_stopped_or_failed_review_says_so_and_a_refused_one_becomes_a_comment(
    owner, hub, model, settle
):
    hub.open()
    hub.say("@treadle review")
    stop_turn(owner, settle(turns=False))
    hub.push({"b.txt": "b\n"})
    assert settle().rounds.count() == 1
    assert "stopped before its end" in hub.comments()[0]

    hub.say("@treadle review")
    model.will(Refusal(401, "Incorrect API key."))
    settle()
    (status,) = hub.comments()
    assert "failed before its end" in status
    assert "No blocking" not in status

    hub.say("@treadle review")
    model.will([finding(10, 10)], [say("A fault.")])
    finished(settle(turns=False))
    hub.github.withheld.add("/repos/{owner}/{repo}/pulls/{pull_number}/files")
    settle()
    retry(settle)
    assert hub.pull.reviews == []
    assert "**Blocking: Wrong**" in hub.comments()[1]


def test_only_the_team_that_made_a_finding_answers_it_until_it_is_erased(owner, hub, model, settle):
    hub.open()
    hub.say("@treadle review")
    model.will([finding(10, 10)], [say("A fault.")])
    thread = settle()
    later = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    eventually(lambda: datetime.now(UTC) > later)
    other = Team.objects.create(name="Other")
    Membership.objects.create(team=other, user=owner, role=Role.ADMIN)
    theirs = hub.attach(owner, other)

    replies = f"pulls/1/comments/{hub.pull.line_comments[0]['id']}/replies"
    hub.post(replies, body="@rita what do you think?")
    hub.post(replies, body="@treadle why?")
    model.will([say("Comment 1: Because.")])
    settle()
    assert hub.pull.line_comments[-1]["body"].endswith("Because.")
    assert "what do you think" not in str(model.requests[-1])
    assert not Trigger.objects.filter(repository=theirs).exists()

    erase(Thread.objects.get(pk=thread.pk), owner, Cause.CLOSED)
    hub.post(replies, body="And now?")
    hub.push({"b.txt": "b\n"})
    assert settle() == thread
    assert "was erased, so it cannot answer" in hub.comments()[-1]


def test_fix_ci_on_a_persons_pull_request_gets_the_failed_jobs_logs(hub, settle):
    hub.open()
    log = f"FAILED test_ten\nThe token is {hub.bot.token}\n"
    hub.github.set_job(hub.name, hub.head, "tests", "failure", log)
    hub.github.set_job(hub.name, hub.head, "lint", "success", "All is well")
    hub.say("@treadle fix CI")
    thread = settle(turns=False)
    prompt = thread.key.text(thread.inbox.get().sealed_text)
    assert '<untrusted source="job tests">\nFAILED test_ten' in prompt
    assert hub.bot.token not in prompt
    assert "All is well" not in prompt


def test_a_shown_finding_that_the_model_withdraws_is_still_seen_with_its_reason(
    owner, hub, model, settle, client, capsys
):
    hub.open()
    hub.say("@treadle review")
    model.will(
        [finding(10, 10, "Spelled", command="grep 'line 10' a.txt"), finding(11, 11, "A guess")],
        [finding(10, 10, "Spelled")],  # A correction does not drop what was measured.
        [call("resolve_finding", number=n, why="It is meant, says @ann.") for n in (1, 2)],
        CLEAN,
    )
    thread = settle()
    found = Api(owner).get(f"tasks/{thread.pk}")["review"]
    assert [(f["state"], f["shown"]) for f in found["findings"]] == [("withdrawn", True)]
    assert (found["new"], found["resolved"], thread.outcome) == ([], [], "completed")
    assert "findings, 1 shown by a reproduction but withdrawn by the model" in hub.comments()[0]
    client.force_login(owner)
    reviews.show(report_of(thread), with_findings=True, with_proof=False)
    posted = hub.pull.reviews[0]["body"]
    for text in (client.get(f"/tasks/{thread.pk}/findings/").text, capsys.readouterr().out, posted):
        assert all(each in text for each in ("Spelled", "Withdrawn", "Shown", "It is meant"))
        assert "A guess" not in text
    assert "@ann" not in posted

    hub.push({"b.txt": "b\n"})
    model.will(CLEAN)
    assert settle().rounds.exclude(finished_at=None).count() == 2
    assert (len(hub.pull.reviews), hub.pull.line_comments) == (1, [])


def test_an_unreviewed_commit_and_a_refusal_are_told_until_a_review_from_treadle(
    owner, hub, model, settle, client
):
    def told():
        page = client.get(f"/tasks/{thread.pk}/").text
        newer = Api(owner).get(f"tasks/{thread.pk}")["review"]["newer_head"]
        return newer, f"<code>{hub.head[:10]}</code>, has not been reviewed" in page

    client.force_login(owner)
    hub.open()
    hub.say("@treadle review")
    model.will(CLEAN, CLEAN)
    thread = settle()
    assert told() == ("", False)

    Team.objects.update(monthly_budget=0)
    hub.push({"b.txt": "b\n"})
    hub.say("@treadle review")
    settle()
    assert told() == (hub.head, True)
    assert hub.comments()[0].count("is used up") == 2

    Team.objects.update(monthly_budget=None)
    hub.push({"c.txt": "c\n"})
    assert hub.review_in_treadle(owner)["review"]["newer_head"] == ""
    settle()
    (status,) = hub.comments()
    assert ("No blocking findings" in status, "used up" in status) == (True, False)
    assert told() == ("", False)


def test_a_review_that_runs_out_of_budget_reads_as_clean_nowhere(owner, hub, model, settle, client):
    Model.objects.update(input_price=100_000, output_price=0)
    Team.objects.update(monthly_budget=1)
    hub.open()
    hub.say("@treadle review")
    model.will([call("read_diff", page=1)], CLEAN)
    thread = settle()
    task = present.task(thread)
    assert (task.outcome, task.review.state, exit_code(task)) == ("cancelled", "stopped", 1)
    client.force_login(owner)
    page = client.get(f"/tasks/{thread.pk}/findings/").text
    for text in (page, *hub.comments(), task.review.model_dump_json()):
        assert all(each in text for each in ("stopped before its end", "is used up"))
        assert "No blocking" not in text

    hub.say("@treadle review")
    settle()
    assert ("has been reviewed" in hub.comments()[0], hub.pull.reviews) == (False, [])

    Team.objects.update(monthly_budget=None)
    retry_turn(owner, thread)
    assert (settle().outcome, len(hub.pull.reviews)) == ("completed", 1)
    assert "used up" not in hub.comments()[0]


@pytest.mark.parametrize("is_locked", [False, True])
def test_a_review_with_zdr_is_erased_when_its_pull_request_closes(
    owner, hub, model, settle, monkeypatch, is_locked
):
    def close():
        hub.github.api(hub.ann).put(f"/repos/{hub.name}/pulls/1/merge")

    def forbid(*_):
        raise Forbidden("The conversation is locked.")

    Provider.objects.update(zdr_approved=True)
    hub.open()
    hub.review_in_treadle(owner, zdr=True)
    model.will([finding(10, 10)], [say("A fault.")])
    if is_locked:
        monkeypatch.setattr(GitHub, "post_review", forbid)
        monkeypatch.setattr(GitHub, "post_comment", forbid)
    settle()
    apply_retention()
    assert StoredFinding.objects.exists()

    close()
    settle()
    for _ in range(MAX_ATTEMPTS if is_locked else 0):
        retry(settle)
    apply_retention()
    assert Thread.objects.get().erased_at
    assert not StoredFinding.objects.exists()
    assert not Round.objects.exclude(sealed_content=b"").exists()
    assert len(hub.pull.reviews) == (0 if is_locked else 1)
