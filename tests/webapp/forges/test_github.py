"""Where GitHub differs from Gitea, and how its refusals are read."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import github_spec
from tests.support.github import key_pair
from tests.support.github_state import Refusal
from webapp.forges.github import GitHub, api_url
from webapp.forges.github_app import GitHubApp
from webapp.forges.protocol import Forbidden, ForgeError, NotFound, Ref, Unavailable

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def alice(github):
    return github.user("alice")


@pytest.fixture
def repo(github, alice):
    return github.repository(alice, {"a.py": "1\n"})


@pytest.fixture
def forge(github, alice):
    return GitHub(github.url, alice.token, "secret")


@pytest.fixture
def app(github, repo):
    made = github.app()
    github.install(made, repo)
    return made


def as_app(github, app, key=None):
    return GitHubApp(github.url, app.id, key or app.key, "secret")


def test_the_description_judges_both_ways():
    operation = github_spec.Operation("POST", "/repos/{owner}/{repo}/pulls")
    for query, body in [
        ({}, {"title": "No head"}),
        ({}, {"head": "a", "base": "b", "draft": "yes"}),
        ({}, {"head": "a", "base": "b", "wip": True}),
        ({"limit": "5"}, {"head": "a", "base": "b"}),
    ]:
        with pytest.raises(AssertionError):
            operation.check_request(query, body)
    with pytest.raises(AssertionError, match="merged"):
        operation.reply(201, {"state": "merged"})


def test_each_edition_has_its_api():
    assert api_url("https://github.com") == "https://api.github.com"
    assert api_url("https://acme.ghe.com") == "https://api.acme.ghe.com"
    assert api_url("https://git.acme.test:8443") == "https://git.acme.test:8443/api/v3"


def test_rate_limits_say_how_long_to_wait(github, forge):
    reset = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3000}
    for refusal, least, most in [
        (Refusal(403, "API rate limit exceeded", reset), 2000, 3000),
        (Refusal(429, "Slow down", reset | {"Retry-After": 7}), 7, 7),
        (Refusal(403, "You have exceeded a secondary rate limit"), 60, 60),
        (Refusal(503, "Unavailable"), 0, 0),
    ]:
        github.refusals.append(refusal)
        with pytest.raises(Unavailable) as caught:
            forge.me()
        assert least <= caught.value.wait <= most


def test_a_refusal_names_the_permission_and_never_the_token(github, forge, alice, repo):
    needs = {"X-Accepted-GitHub-Permissions": "issues=write"}
    github.refusals.append(Refusal(403, f"Not for {alice.token}", needs))
    with pytest.raises(Forbidden, match="issues=write") as caught:
        forge.post_comment(repo, Ref(1), "Hello")
    assert alice.token not in str(caught.value)


def test_a_poll_that_finds_nothing_new_is_not_counted(github, forge, alice, repo):
    for expected, status in (([], 200), ([], 304)):
        assert forge.changed_since(repo, LONG_AGO) == [*map(Ref, expected)]
        assert github.requests[-1][2] == status
    github.api(alice).post(f"/repos/{repo}/issues", json={"title": "New"})
    for status in (200, 304):
        assert forge.changed_since(repo, LONG_AGO) == [Ref(1)]
        assert github.requests[-1][2] == status


def test_a_repository_without_drafts_gets_an_ordinary_pull_request(github, forge, alice, repo):
    github.repos[repo].has_drafts = False
    github.add_files(alice, repo, {"b.py": ""}, new_branch="fix")
    assert not forge.open_pull(repo, "fix", "main", "Fix", "", draft=True).draft
    edited = forge.edit_pull(repo, 1, "Better", "", draft=True)
    assert (edited.title, edited.draft) == ("Better", False)


def test_a_fork_s_branch_of_the_same_name_is_not_ours(github, forge, alice, repo):
    github.add_files(alice, repo, {"b.py": ""}, new_branch="fix")
    fields = {"title": "Mine", "head": "someone:fix", "base": "main"}
    github.api(alice).post(f"/repos/{repo}/pulls", json=fields)
    assert forge.pull(repo, 1).from_fork
    assert forge.find_pull(repo, "fix") is None


@pytest.mark.parametrize("fine_grained", [False, True])
def test_jobs_and_their_logs(github, fine_grained):
    bob = github.user("bob", fine_grained=fine_grained)
    forge, repo, commit = GitHub(github.url, bob.token, ""), github.repository(bob, {}), "a" * 40
    github.set_job(repo, commit, "build", None)
    github.set_job(repo, commit, "docs", "skipped")
    github.set_job(repo, commit, "tests", "timed_out", log="é" * 100_000 + "\n1 failed")
    build, docs, tests = sorted(forge.jobs(repo, commit))
    assert (build.state, docs.state, tests.state) == ("pending", "skipped", "failed")
    assert forge.log_tail(repo, tests, 11) == "1 failed"
    assert forge.log_tail(repo, docs, 11) == ""
    (headers,) = github.log_requests
    assert bob.token not in str(headers)


@pytest.mark.parametrize("fine_grained", [False, True])
def test_only_each_workflows_current_run_counts(github, fine_grained):
    bob = github.user("bob", fine_grained=fine_grained)
    forge, repo, commit = GitHub(github.url, bob.token, ""), github.repository(bob, {}), "a" * 40
    for run, workflow, name, conclusion in [
        (1, 1, "tests", "failure"),
        (1, 1, "package", "cancelled"),
        (2, 1, "tests", "success"),
        (3, 2, "tests", "failure"),
        (3, 2, "windows", "cancelled"),
        (4, 2, "tests", "cancelled"),
    ]:
        github.set_job(repo, commit, name, conclusion, run=run, workflow=workflow)
    assert sorted(job[:2] for job in forge.jobs(repo, commit)) == [
        ("tests", "failed"),
        ("tests", "passed"),
        ("windows", "cancelled"),
    ]


def test_an_app_keeps_a_token_until_shortly_before_it_expires(github, app, repo):
    app.token_life = timedelta(minutes=9)
    assert [as_app(github, app).git_token(repo) for _ in range(2)] == app.issued
    app.token_life = timedelta(hours=1)
    assert [as_app(github, app).git_token(repo) for _ in range(2)] == app.issued[2:] * 2

    with pytest.raises(ForgeError, match="rejects"):
        as_app(github, app, key_pair("another")[0]).git_token(repo)

    del github.tokens[app.issued[-1]]
    with pytest.raises(ForgeError, match="rejects"):
        as_app(github, app).repository(repo)
    assert as_app(github, app).repository(repo).name == repo


def test_an_app_uses_each_repository_s_installation(github, app, repo):
    bob, forge = github.user("bob"), as_app(github, app)
    other, without = github.repository(bob, {}), github.repository(bob, {})
    github.install(app, other)
    assert [each.name for each in forge.repositories()] == [repo, other]
    assert [forge.repository(name).name for name in (repo, other)] == [repo, other]
    with pytest.raises(NotFound, match="not installed on"):
        forge.git_token(without)


def test_an_app_s_webhook_needs_its_owner_s_consent(github, app, repo):
    app.events.remove("issue_comment")
    with pytest.raises(Forbidden, match=r"events: issue_comment\."):
        as_app(github, app).register_hook(repo, "https://treadle.example.test/")
    app.hook = None
    with pytest.raises(Forbidden, match="not active"):
        as_app(github, app).register_hook(repo, "https://treadle.example.test/")
