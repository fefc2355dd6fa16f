"""What every adapter does: on a real Gitea, the fake GitLab, and the fake GitHub in both ways."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import eventually
from tests.support.git import git
from tests.support.gitea import SCOPES
from tests.support.gitlab_stage import SECRET, GitLabStage
from tests.support.servers import http_server
from webapp.forges.gitea import Gitea
from webapp.forges.github import GitHub
from webapp.forges.github_app import GitHubApp
from webapp.forges.protocol import (
    BadHook,
    Comment,
    CommitStatus,
    ForgeError,
    Labelled,
    NotFound,
    Person,
    Ref,
    Review,
)

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


class Stage:
    """A repository of Alice's, on which Treadle and Bob may write and Rita may read."""

    def __init__(self, kind, server, people):
        self.is_gitea, self.server = kind == "gitea", server
        self.alice, self.bob, self.rita, self.bot = people
        rights = {self.bob: "write", self.rita: "read", self.bot: "write"}
        self.repo = server.repository(self.alice, {"a.py": "1\n"}, rights)
        adapter = Gitea if self.is_gitea else GitHub
        self.forge = adapter(server.url, self.bot.token, SECRET)
        self.admin_forge = adapter(server.url, self.alice.token, SECRET)
        if kind == "app":
            app = server.app()
            server.install(app, self.repo)
            self.bot = app.account
            self.forge = self.admin_forge = GitHubApp(server.url, app.id, app.key, SECRET)

    def do(self, account, method, path, /, **body):
        api = self.server.api(account)
        reply = api.request(method, f"/repos/{self.repo}{path}", json=body or None)
        return reply.json() if reply.content else None

    def open_issue(self, **fields):
        return self.do(self.rita, "POST", "/issues", **{"title": "Crash"} | fields)["number"]

    def open_pull(self, branch="treadle/fix", *, draft=False):
        self.server.add_files(self.alice, self.repo, {"b.py": "1\n2\n3\n"}, new_branch=branch)
        return self.forge.open_pull(self.repo, branch, "main", "Fix", "Why", draft=draft)

    def review(self, account, number, event, lines, body="See these"):
        place = "new_position" if self.is_gitea else "line"
        comments = [{"path": "b.py", place: n, "body": text} for n, text in lines.items()]
        fields = {"body": body, "comments": comments} | ({"event": event} if event else {})
        self.do(account, "POST", f"/pulls/{number}/reviews", **fields)

    def merge(self, number):
        if not self.is_gitea:
            return self.do(self.alice, "PUT", f"/pulls/{number}/merge")
        path = f"/pulls/{number}"
        eventually(lambda: self.do(self.alice, "GET", path)["mergeable"])
        return self.do(
            self.alice, "POST", f"{path}/merge", Do="merge", delete_branch_after_merge=True
        )

    def close(self, number):
        self.do(self.alice, "PATCH", f"/issues/{number}", state="closed")

    def label(self, account, number):
        self.do(account, "POST", f"/issues/{number}/labels", labels=["treadle"])

    def unlabel(self, account, number):
        name = "treadle"
        if self.is_gitea:
            name = self.do(account, "GET", f"/issues/{number}/labels")[0]["id"]
        self.do(account, "DELETE", f"/issues/{number}/labels/{name}")

    def comment(self, account, ref, body):
        self.do(account, "POST", f"/issues/{ref.number}/comments", body=body)

    def request_review(self, account, number, reviewer):
        self.do(account, "POST", f"/pulls/{number}/requested_reviewers", reviewers=[reviewer.login])

    def set_status(self, account, commit, name, state, url=None):
        fields = {"context": name, "state": state} | ({"target_url": url} if url else {})
        self.do(account, "POST", f"/statuses/{commit}", **fields)

    def statuses(self, commit):
        listed = self.do(self.alice, "GET", f"/commits/{commit}/status")["statuses"]
        return {
            each["context"]: (
                each.get("status") or each["state"],
                each["target_url"],
                each["description"],
            )
            for each in listed
        }

    def rename(self, new):
        if self.is_gitea:
            self.do(self.alice, "PATCH", "", name=new.partition("/")[2])
        else:
            self.server.rename(self.repo, new)

    def a_moment_later(self):
        since = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
        # Forges keep whole seconds.
        eventually(lambda: datetime.now(UTC) > since + timedelta(seconds=0.1))
        return since

    def activity(self, ref, since=LONG_AGO):
        return self.forge.activity(self.repo, self.forge.issue(self.repo, ref), since)


@pytest.fixture(scope="module")
def gitea_people(gitea):
    return [*map(gitea.user, ("alice", "bob", "rita")), gitea.user("bot", SCOPES)]


@pytest.fixture(params=[pytest.param("gitea", marks=pytest.mark.gitea), "token", "app", "gitlab"])
def stage(request):
    if request.param == "gitea":
        return Stage("gitea", *map(request.getfixturevalue, ("gitea", "gitea_people")))
    if request.param == "gitlab":
        gitlab = request.getfixturevalue("gitlab")
        gitlab.page_size = 2
        return GitLabStage(gitlab)
    github = request.getfixturevalue("github")
    github.page_size = 2
    return Stage(request.param, github, [*map(github.user, ("alice", "bob", "rita", "bot"))])


def test_it_knows_itself_its_repositories_and_who_may_write(stage, tmp_path):
    forge, repo = stage.forge, stage.repo
    stage.server.repository(stage.alice, {}, {stage.bot: "read"})
    me = forge.me()
    assert (me.id, me.login) == (stage.bot.id, stage.bot.login)
    assert "noreply" in me.email

    found = forge.repository(repo)
    assert found.private
    assert found in forge.repositories()
    assert all(forge.can_write(each.name, me) for each in forge.repositories() if not me.is_bot)
    signed_in = found.clone_url.replace("://", f"://x-access-token:{forge.git_token(repo)}@")
    git(tmp_path, "clone", "-q", signed_in, "clone")
    git(tmp_path / "clone", "push", "-q", "origin", "HEAD:refs/heads/pushed")

    people = [Person(each.id, each.login, "") for each in (stage.alice, stage.bob, stage.rita)]
    people.append(Person("999999", "no-such-one", ""))
    assert [forge.can_write(repo, each) for each in people] == [True, True, False, False]


def test_an_issue_with_its_labels_and_comments(stage):
    forge, repo = stage.forge, stage.repo
    number, closed = stage.open_issue(body="It ends with ✗"), stage.open_issue()
    stage.close(closed)
    stage.label(stage.bob, number)
    issue = forge.issue(repo, Ref(number))
    assert (issue.title, issue.body, issue.labels) == ("Crash", "It ends with ✗", ["treadle"])
    assert (issue.author.id, issue.is_pull, issue.is_open) == (stage.rita.id, False, True)
    assert forge.open_issues(repo) == [issue]
    ended = forge.issue(repo, Ref(closed))
    assert (ended.body, ended.is_open) == ("", False)

    for text in ("One", "Two"):
        stage.comment(stage.rita, issue.ref, text)
    stage.unlabel(stage.alice, number)
    comment_id = forge.post_comment(repo, Ref(number), "Working")
    forge.edit_comment(repo, comment_id, "Done")

    labelled, *comments = stage.activity(issue.ref, issue.created_at + timedelta(microseconds=9))
    assert isinstance(labelled, Labelled)
    assert (labelled.author.id, labelled.label) == (stage.bob.id, "treadle")
    assert [each.body for each in comments] == ["One", "Two", "Done"]
    assert comments[-1] == Comment(comment_id, forge.me(), "Done")
    later = datetime.now(UTC) + timedelta(minutes=2)
    assert (stage.activity(issue.ref, later), forge.changed_since(repo, later)) == ([], [])
    assert forge.changed_since(repo, LONG_AGO) == [Ref(number), Ref(closed)]
    with pytest.raises(NotFound):
        forge.issue(repo, Ref(99))


def test_a_pull_request_from_draft_to_merged(stage):
    forge, repo = stage.forge, stage.repo
    assert forge.find_pull(repo, "treadle/fix") is None
    pull = stage.open_pull(draft=True)
    assert (pull.title, pull.body, pull.state, pull.draft) == ("Fix", "Why", "open", True)
    assert (pull.head_branch, pull.base_branch, pull.from_fork) == ("treadle/fix", "main", False)
    assert forge.find_pull(repo, "treadle/fix") == pull
    assert forge.find_pull(repo, "treadle") is None
    assert forge.open_pull(repo, "treadle/fix", "main", "Again", "", draft=True) == pull
    assert forge.issue(repo, pull.ref).is_pull
    assert forge.open_issues(repo) == []

    for draft in (False, True, False):
        edited = forge.edit_pull(repo, pull.number, "Better", "Because", draft=draft)
        assert (edited.title, edited.body, edited.draft) == ("Better", "Because", draft)
        assert forge.pull(repo, pull.number) == edited

    stage.merge(pull.number)
    merged = forge.pull(repo, pull.number)
    assert merged == edited._replace(state="merged")
    assert forge.find_pull(repo, "treadle/fix") is None
    with pytest.raises(ForgeError):
        forge.open_pull(repo, "no-such-branch", "main", "Fix", "", draft=False)


def test_reviews_hold_their_comments_and_take_replies(stage):
    number, _ = ref = stage.open_pull().ref
    stage.review(stage.bob, number, "REQUEST_CHANGES", {1: "Rename", 2: "Why?", 3: "Test it"})
    stage.review(stage.alice, number, None, {1: "Not yet sent"})
    (review,) = stage.activity(ref)
    assert isinstance(review, Review)
    assert (review.author.id, review.body, review.verdict) == (stage.bob.id, "See these", "changes")
    lines = [(each.path, each.line, each.body) for each in review.comments]
    assert lines == [("b.py", 1, "Rename"), ("b.py", 2, "Why?"), ("b.py", 3, "Test it")]
    assert review.comments[0].diff_hunk.startswith("@@")

    stage.forge.reply(stage.repo, number, review.comments[1].reply_to, "Because")
    same, answer = stage.activity(ref)
    assert same == review
    (reply,) = answer.comments
    assert (answer.author.id, reply.body, reply.line) == (stage.bot.id, "Because", 2)
    assert reply.reply_to == review.comments[1].reply_to
    issue = stage.forge.issue(stage.repo, ref)
    assert stage.admin_forge.activity(stage.repo, issue, LONG_AGO) == [same, answer]


def test_labels_comments_reviews_and_merges_count_as_changes(stage):
    _untouched, labelled, commented = (stage.open_issue() for _ in range(3))
    reviewed, merged = (stage.open_pull(branch).ref for branch in ("one", "two"))
    since = stage.a_moment_later()
    stage.label(stage.bob, labelled)
    stage.comment(stage.bob, Ref(commented), "Hello")
    stage.review(stage.bob, reviewed.number, "COMMENT", {1: "Hm"}, body="")
    assert stage.forge.changed_since(stage.repo, since) == [Ref(labelled), Ref(commented), reviewed]
    stage.merge(merged.number)
    assert stage.forge.changed_since(stage.repo, since)[-1] == merged


def test_jobs_show_their_latest_state_and_treadles_own_status_is_no_job(stage):
    commit = stage.server.add_files(stage.alice, stage.repo, {"c": ""})
    for state in ("success", "failure"):
        ours = CommitStatus(state, "1 broken, " * 20, "https://treadle.example.test/tasks/1")
        stage.forge.set_status(stage.repo, commit, ours)
    shown = stage.statuses(commit)["treadle/proof"]
    assert shown == ("failure", ours.url, "1 broken, " * 13 + "1 broken,…")
    assert stage.forge.jobs(stage.repo, commit) == []
    for name, state, url in [
        ("lint", "failure", "https://ci.example.test/1"),
        ("lint", "success", "https://ci.example.test/2"),
        ("tests", "error", "javascript:alert(1)"),
        ("docs", "pending", "https://ci.example.test/3"),
    ]:
        stage.set_status(stage.alice, commit, name, state, url)
    jobs = sorted(stage.forge.jobs(stage.repo, commit))
    assert [job[:3] for job in jobs] == [
        ("docs", "pending", "https://ci.example.test/3"),
        ("lint", "passed", "https://ci.example.test/2"),
        ("tests", "failed", ""),
    ]
    assert stage.forge.log_tail(stage.repo, jobs[2], 100) == ""


def test_a_registered_hook_tells_where_to_look(stage):
    forge, repo, received = stage.admin_forge, stage.repo, []

    def receive(handler):
        body = handler.read_body()
        received.append((dict(handler.headers), body))
        return b""

    def hooks():
        return [forge.read_hook(*each) for each in received]

    pull, number = stage.open_pull(), stage.open_issue()
    with http_server(receive) as host:
        for _ in range(2):
            forge.register_hook(repo, f"http://{host}/hooks/")
        stage.label(stage.bob, number)
        stage.review(stage.bob, pull.number, "COMMENT", {1: "Hm"})
        stage.set_status(stage.bob, pull.head_commit, "ci", "success")
        wanted = {(Ref(number), ""), (pull.ref, ""), (None, pull.head_commit)}
        eventually(lambda: {(each.ref, each.commit) for each in hooks()} >= wanted)
    assert {(each.repo, each.repo_id) for each in hooks()} == {(repo, forge.repository(repo).id)}
    assert len([each for each in hooks() if each.commit]) == 1
    headers, body = received[0]
    forged = headers | {"X-Gitlab-Token": "a guess"}  # GitLab's token does not cover the body.
    with pytest.raises(BadHook, match="is missing or wrong"):
        forge.read_hook(forged, json.dumps(json.loads(body) | {"more": 1}).encode())


def test_a_renamed_repository_answers_to_its_old_name(stage):
    number, new = stage.open_issue(), f"{stage.repo}-new"
    stage.rename(new)
    stage.forge.post_comment(stage.repo, Ref(number), "Still here")
    assert [each.body for each in stage.activity(Ref(number))] == ["Still here"]
    assert stage.forge.repository(stage.repo).name == new
