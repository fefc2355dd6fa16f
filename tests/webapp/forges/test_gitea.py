"""Where Gitea differs from GitHub."""

from datetime import UTC, datetime

import httpx
import pytest

from tests.support import eventually
from tests.support.git import commit, git
from tests.support.gitea import PASSWORD, SCOPES
from webapp.forges.actions import connect
from webapp.forges.gitea import Gitea
from webapp.forges.protocol import Forbidden, ForgeError, Person, Ref

pytestmark = pytest.mark.gitea

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
WORKFLOW = (
    "name: CI\non: push\njobs:\n  tests:\n    runs-on: any\n    steps:\n      - run: exit 1\n"
    "  later:\n    runs-on: any\n    steps:\n      - run: sleep 9\n"
)


@pytest.fixture(scope="module")
def cast(gitea):
    return gitea.user("alice"), gitea.user("bob"), gitea.user("bot", SCOPES)


@pytest.fixture
def forge(gitea, cast):
    return Gitea(gitea.url, cast[2].token, "secret")


@pytest.fixture
def repo(gitea, cast):
    alice, bob, bot = cast
    return gitea.repository(alice, {"a.py": "1\n"}, {bob: "write", bot: "write"})


def test_a_pasted_page_finds_the_forge_and_a_lacking_scope_is_named(gitea, cast, owner, team):
    pasted = f"{gitea.url}/alice/shop/issues/4"
    narrow = gitea.user("narrow", ["write:issue"])
    with pytest.raises(Forbidden, match="read:user"):
        connect(owner, team, kind="gitea", url=pasted, token=narrow.token)
    with pytest.raises(ForgeError, match="No forge of this kind"):
        connect(owner, team, kind="github", url=pasted, token=cast[2].token)
    assert connect(owner, team, kind="gitea", url=pasted, token=cast[2].token).url == gitea.url


def test_replies_and_single_comments_are_reviews_of_their_own(gitea, cast, forge, repo):
    alice, bob, _ = cast
    head = gitea.add_files(alice, repo, {"b.py": "1\n2\n"}, new_branch="fix")
    forge.open_pull(repo, "fix", "main", "Fix", "", draft=False)
    comments = [{"path": "b.py", "new_position": 1, "body": "First"}]
    path = f"/repos/{repo}/pulls/1/reviews"
    first = gitea.api(alice).post(path, json={"event": "COMMENT", "comments": comments}).json()

    def seen():
        found = forge.activity(repo, forge.issue(repo, Ref(1)), LONG_AGO)
        return {each.id: (each.author.id, [c.body for c in each.comments]) for each in found}

    before = seen()
    # The API has no way to do what these forms do.
    with httpx.Client(base_url=gitea.url, trust_env=False) as browser:
        browser.post("/user/login", data={"user_name": bob.login, "password": PASSWORD})
        browser.get("/")

        def send(page, **fields):
            fields |= {"_csrf": browser.cookies.get("_csrf"), "latest_commit_id": head}
            fields |= {"origin": "diff", "side": "proposed", "path": "b.py", "commit_id": head}
            browser.post(f"/{repo}/pulls/1/files/reviews/{page}", data=fields).raise_for_status()

        send("comments", content="Reply", line=1, reply=first["id"], single_review=True)
        send("comments", content="Single", line=2, single_review=True)
        send("comments", content="Held back", line=2)
        sent = [(alice.id, ["First"]), (bob.id, ["Reply"]), (bob.id, ["Single"])]
        assert list(seen().values()) == sent
        send("submit", type="comment", content="Now")
    assert list(seen().values()) == [*sent, (bob.id, ["Held back"])]
    assert before.items() <= seen().items()


def test_a_long_timeline_is_read_whole(gitea, cast, forge, repo):
    gitea.api(cast[0]).post(f"/repos/{repo}/issues", json={"title": "Long"})
    ids = [forge.post_comment(repo, Ref(1), "More") for _ in range(32)]  # A page holds 30.
    assert [each.id for each in forge.activity(repo, forge.issue(repo, Ref(1)), LONG_AGO)] == ids


def test_a_pull_request_without_a_branch_counts_as_a_fork_s(gitea, cast, forge, repo, tmp_path):
    git(tmp_path, "clone", "-q", gitea.clone_url(cast[1], repo), ".")
    commit(tmp_path, {"b.py": ""})
    git(tmp_path, "push", "-q", "origin", "HEAD:refs/for/main/topic")
    assert forge.pull(repo, 1).from_fork


def test_a_writer_may_not_register_a_hook(forge, repo):
    with pytest.raises(Forbidden, match="may not manage the webhooks"):
        forge.register_hook(repo, "http://127.0.0.1:1/")


def test_an_organisation_s_readers_never_count_as_writers(gitea, cast, forge):
    alice, bob, bot = cast
    rita, stranger = gitea.user("rita"), gitea.user("stranger")
    api, org = gitea.api(alice), f"org-{rita.login}"
    repo = f"{org}/shop"
    api.post("/orgs", json={"username": org})
    api.post(f"/orgs/{org}/repos", json={"name": "shop"})

    def add_team(name, right, *members):
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), right)
        fields = {"name": name, "permission": "read", "includes_all_repositories": True}
        made = api.post(f"/orgs/{org}/teams", json=fields | {"units_map": units}).json()["id"]
        for each in members:
            api.put(f"/teams/{made}/members/{each.login}")
        return made

    def writes(*accounts):
        return [forge.can_write(repo, Person(each.id, each.login, "")) for each in accounts]

    add_team("bots", "write", bot)
    writers = add_team("writers", "write", bob)
    assert writes(alice, bob, stranger) == [True, True, False]

    add_team("readers", "read", rita)
    assert writes(alice, stranger) == [True, False]
    for unknown in (bob, rita):
        with pytest.raises(Forbidden, match="add it to the team writers and make it an admin"):
            writes(unknown)

    api.put(f"/teams/{writers}/members/{bot.login}")
    assert writes(bob) == [True]
    api.put(f"/repos/{repo}/collaborators/{bot.login}", json={"permission": "admin"})
    assert writes(alice, bob, rita, stranger) == [True, True, False, False]


def test_a_job_that_was_skipped_or_warns_has_not_passed(gitea, cast, forge):
    repo = gitea.repository(cast[0], {}, {cast[2]: "write"})
    head = gitea.add_files(cast[0], repo, {"a": ""})
    for state in ("skipped", "warning"):
        status = {"context": state, "state": state}
        gitea.api(cast[0]).post(f"/repos/{repo}/statuses/{head}", json=status)
    assert sorted(job.state for job in forge.jobs(repo, head)) == ["skipped", "warning"]


def test_a_repository_s_owner_gets_the_log_of_an_actions_job(gitea, cast, forge):
    alice = cast[0]
    repo = gitea.repository(alice, {}, {cast[2]: "admin"})
    head = gitea.add_files(alice, repo, {".gitea/workflows/ci.yml": WORKFLOW})
    asked = gitea.api(alice).post(f"/repos/{repo}/actions/runners/registration-token")
    service = f"{gitea.url}/api/actions/runner.v1.RunnerService"
    with httpx.Client(base_url=service, trust_env=False) as runner:

        def call(name, /, **fields):
            return runner.post(name, json=fields).raise_for_status().json()

        me = call("Register", name="test", token=asked.json()["token"], labels=["any"])["runner"]
        runner.headers.update({"x-runner-uuid": me["uuid"], "x-runner-token": me["token"]})
        task = eventually(lambda: call("FetchTask").get("task"))["id"]
        rows = [{"time": "2020-01-01T00:00:00Z", "content": t} for t in ("Starting", "1 failed")]
        call("UpdateLog", taskId=task, rows=rows, noMore=True)
        call("UpdateTask", state={"id": task, "result": "RESULT_FAILURE"})
        task = eventually(lambda: call("FetchTask").get("task"))["id"]
        call("UpdateTask", state={"id": task, "result": "RESULT_CANCELLED"})

    eventually(lambda: {j.state for j in forge.jobs(repo, head)} == {"failed", "cancelled"})

    (job,) = [j for j in forge.jobs(repo, head) if j.state == "failed"]
    assert job.url.startswith(f"{gitea.url}/{repo}/actions/runs/")
    assert forge.log_tail(repo, job, 9) == ""
    assert Gitea(gitea.url, alice.token, "").log_tail(repo, job, 45).endswith("Z 1 failed\n")
