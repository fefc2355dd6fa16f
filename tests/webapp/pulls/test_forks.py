"""Pull requests from forks."""

import pytest

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from tests.support import eventually, lfs
from tests.support.git import git
from tests.support.threads import finished
from webapp.environments.models import Environment
from webapp.forges.models import Connection
from webapp.pulls import actions
from webapp.pulls.models import publication_of
from webapp.threads.actions import send_message
from webapp.threads.actions.forking import fork_thread


def test_a_fork_is_pushed_to_at_a_writers_request_if_its_author_allows_edits(
    owner, gitea, shop, model, settle
):
    Connection.objects.update(unlinked_run_as_bot=True)
    secrets = {"agent_secrets": {"KEY": "a-kept-secret"}, "checks": 'test -z "$KEY"'}
    Environment.objects.update_or_create(repository=shop.repository, defaults=secrets)
    api = gitea.api(author := shop.person("write"))
    fork = api.post(f"/repos/{shop.name}/forks", json={}).json()["full_name"]
    gitea.add_files(author, fork, {"theirs": "forked\n"})  # On a branch named like the default.
    opened = {"head": f"{author.login}:main", "base": "main", "title": "Idea"}
    number = shop.call("POST", "pulls", author, **opened, body="@treadle go")["number"]
    shop.label(number)
    shop.comment(number, "@treadle do it", shop.person())
    assert settle() is None
    before = shop.call("GET", "branches")

    shop.call("PATCH", f"pulls/{number}", author, allow_maintainer_edit=False)
    shop.comment(number, "@treadle tidy 0123abc")
    assert settle() is None
    asked = shop.bot_comments(number)[0].partition("ask again with its id: ")[2][:40]
    shop.comment(number, f"@treadle tidy {asked}")
    model.will([shell('cat theirs; echo "key=$KEY"; touch new')], [say("Tidied.")])
    thread = settle()
    assert model.outputs()[-1].endswith("forked\nkey=\n")
    assert "unless its author allows edits from maintainers" in "".join(shop.bot_comments(number))
    with pytest.raises(TreadleError, match="cannot push to a fork from a copy"):
        actions.publish(owner, fork_thread(owner, thread, thread.turn.last_event))

    shop.call("PATCH", f"pulls/{number}", author, allow_maintainer_edit=True)
    theirs = gitea.add_files(author, fork, {"later": "pushed meanwhile\n"})
    actions.publish(owner, thread)
    assert publication_of(finished(thread)).reason.endswith(f"with its id: {theirs}")
    assert not thread.commits.filter(parents=theirs).exists()

    eventually(lambda: shop.call("GET", f"pulls/{number}")["head"]["sha"] == theirs)
    shop.comment(number, f"@treadle {theirs} is fine, go on")
    model.will([say("Nothing more to do.")])
    settle()
    publication = publication_of(thread)
    assert publication.reason == ""
    (branch,) = api.get(f"/repos/{fork}/branches").json()
    pushed = api.get(f"/repos/{fork}/git/commits/{branch['commit']['id']}").json()
    assert (pushed["sha"], pushed["author"]["login"]) == (publication.head, shop.bot.login)
    assert [each["sha"] for each in pushed["parents"]] == [theirs]
    assert [each["filename"] for each in pushed["files"]] == ["new"]
    assert shop.call("GET", "branches") == before
    assert thread.commits.get(sha=publication.head).passed
    assert thread.is_on_a_fork

    model.will([shell(f"printf '{lfs.ATTRIBUTES}' > .gitattributes; echo 1 > a.bin")], [say("Ok.")])
    send_message(owner, thread, "Add a large file")
    reason = publication_of(finished(thread)).reason
    assert "LFS files, which Treadle may not upload" in reason
    assert reason.endswith("or download the patch.")  # It promises no retry.
    api.put(f"/repos/{fork}/collaborators/{shop.bot.login}", json={"permission": "write"})
    actions.publish(owner, thread)
    assert publication_of(finished(thread)).reason == ""
    assert api.get(f"/repos/{fork}/media/a.bin").text == "1\n"


def test_on_github_the_base_is_merged_into_a_fork_and_its_end_lets_no_secret_in(
    owner, github, hub, model, settle
):
    (ann,), author = (a for a in github.accounts if a.login == "ann"), github.user("eve")
    github.api(ann).delete(f"/repos/{hub.name}/issues/1/labels/treadle")
    github.repos[hub.name].private, fork = False, github.fork(author, hub.name)
    theirs = github.add_files(author, fork, {"theirs": "x"}, new_branch="idea")
    opened = {"head": "eve:idea", "base": "main", "title": "Idea", "maintainer_can_modify": True}
    github.api(author).post(f"/repos/{hub.name}/pulls", json=opened)
    asked = {"body": f"@treadle look at {theirs}"}
    github.api(ann).post(f"/repos/{hub.name}/issues/2/comments", json=asked)
    model.will([say("Fine.")])
    thread = settle()
    base = github.add_files(ann, hub.name, {"newer": "y"})
    actions.update_from_base(owner, thread)
    head, held = publication_of(finished(thread)).head, github.repos[fork]
    assert held.commit_of("idea") == head
    assert git(held.folder, "rev-parse", f"{head}^@").split() == [theirs, base]

    github.repos[hub.name].issues[2].fields["state"] = "closed"
    github.repos[hub.name].issues[2].pull["merged_at"] = "2030-01-01T00:00:00Z"
    model.will([shell("touch late")], [say("Done.")])
    send_message(owner, thread, "More")
    assert "whose pull request is merged" in publication_of(finished(thread)).reason
    thread.refresh_from_db()
    assert thread.is_on_a_fork
    assert held.commit_of("idea") == head
    assert git(github.repos[hub.name].folder, "branch", "--format=%(refname:short)") == "main"
