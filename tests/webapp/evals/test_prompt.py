from datetime import timedelta
from types import SimpleNamespace

from django.utils import timezone

from agent_worker.lib.masking import Masker
from agent_worker.workspace.commits import Commits
from tests.support.evals import change
from tests.support.git import git
from webapp.evals.models import Candidate
from webapp.forges.actions import connect
from webapp.repos.actions.picking import attach_from_forge
from webapp.workers.replay.prompt import prompt_for


def test_the_agent_gets_the_issue_that_a_change_names_or_else_its_message(
    github, owner, team, provider, origin
):
    ann = github.user("ann")
    name, api = github.repository(ann, {"greet.py": ""}, {}), github.api(ann)
    connection = connect(owner, team, kind="github", url=github.url, token=ann.token)
    thread = SimpleNamespace(repository=attach_from_forge(owner, connection, name))
    context = SimpleNamespace(thread=thread, masker=Masker([("KEY", "hunter2-0123456789")]))
    later = change(origin, "Later", {"later": ""})
    git(origin, "reset", "-q", "--hard", "HEAD^")
    parent = git(origin, "rev-parse", "HEAD")
    body = f"Since {parent[:8]}, with hunter2-0123456789. Edit: fixed by {later[:8]}"
    api.post(f"/repos/{name}/issues", json={"title": "Sums are wrong", "body": body})
    api.post(f"/repos/{name}/issues/1/comments", json={"body": "The GIVEAWAY is a plus"})
    hosted = github.repos[name].folder
    tip = git(hosted, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Fix")
    git(hosted, "branch", "fix", tip)
    pull = {"title": "Fix", "body": "GIVEAWAY. Closes #1", "head": "fix"}
    api.post(f"/repos/{name}/pulls", json=pull | {"base": git(hosted, "branch", "--show-current")})

    def asked(message, days_ago=-1):
        commit = git(origin, "commit-tree", "HEAD^{tree}", "-p", parent, "-m", message)
        at = timezone.now() - timedelta(days_ago)
        candidate = Candidate(commit=commit, parent=parent, committed_at=at)
        return prompt_for(context, Commits(origin), candidate, list(provider.models.all()))

    text, issues = asked("Use a plus\n\nFixes #1")
    assert issues == [1]
    assert f"Sums are wrong\n\nSince {parent[:8]}" in text
    assert "fixed by [a commit]" in text
    assert not any(each in text for each in ("GIVEAWAY", "plus", "hunter2"))
    assert asked("Use a plus (#2)") == (text, [1])
    api.post(f"/repos/{name}/issues", json={"title": "Products too", "body": ""})
    both, issues = asked("Use a plus (#2)\n\nFixes #3")
    assert issues == [3, 1]
    assert all(each in both for each in ("Sums are wrong", "Products too"))
    others = [("Use a plus (#99)", -1), ("Mend a regression from #2", -1), ("Fixes #1", 20_000)]
    for message, days_ago in others:
        text, issues = asked(message, days_ago)
        assert (message in text, issues) == (True, [])
    assert asked("Merge branch 'GIVEAWAY'") == ("", [])
