"""What starts a code review, and how it is posted, on the fake GitHub."""

from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from agent_worker.scripted.replies import Refusal, call, say
from tests.support import eventually
from tests.support.threads import finished, meanwhile
from webapp.accounts.models import Membership, Role, Team
from webapp.forges.actions import connect
from webapp.forges.github import GitHub
from webapp.forges.protocol import Unavailable
from webapp.pulls.models import ReviewPost, Trigger, Workflow
from webapp.repos.actions.picking import attach_from_forge
from webapp.threads.actions import stop_turn
from webapp.threads.actions.erasing import erase
from webapp.threads.models import Cause, Thread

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
