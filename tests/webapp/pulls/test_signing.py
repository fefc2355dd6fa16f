"""Whose commits Treadle pushes, and how they are signed."""

import html
import re

import httpx
import pytest
from django.db import connection as database
from django.urls import reverse

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from agent_worker.workspace.remote import Remote
from tests.support.forge import change
from tests.support.git import git
from tests.support.gitea import PASSWORD
from tests.support.threads import events, finished
from webapp.environments.models import Environment
from webapp.forges import signing
from webapp.forges.actions import connect
from webapp.forges.github_app import GitHubApp
from webapp.forges.models import Connection
from webapp.forges.protocol import Unavailable
from webapp.pulls import actions
from webapp.pulls.models import publication_of
from webapp.repos.actions.picking import attach_from_forge
from webapp.threads.actions import send_message, start_thread


def notices(thread):
    return "\n".join(each.text for each in events(thread, "notice"))


def verify_on_gitea(gitea, account, fingerprint, signature_for):
    """Clicks Verify beside the key, which Gitea's API cannot do."""
    with httpx.Client(base_url=gitea.url, trust_env=False, verify=False) as web:
        web.post("/user/login", data={"user_name": account.login, "password": PASSWORD})
        page = web.get("/user/settings/keys", params={"verify_ssh": fingerprint}).text
        command = html.unescape(re.search(r"echo -n .*ssh-keygen -Y sign[^<]*", page)[0])
        fields = {"type": "verify_ssh", "title": "none", "content": "none"}
        fields |= {"fingerprint": fingerprint, "signature": signature_for(command)}
        web.post("/user/settings/keys", data=fields | {"_csrf": web.cookies.get("_csrf", "")})


def test_gitea_shows_commits_as_the_accounts_and_as_verified_once_it_has_the_key(
    client, owner, gitea, shop, opened, model, settle
):
    branch, connection = publication_of(opened).branch, shop.connection
    (first,) = shop.commits(branch)
    assert first["author"]["login"] == first["committer"]["login"] == shop.bot.login
    assert first["commit"]["verification"]["reason"] == "gpg.error.not_signed_commit"

    client.force_login(owner)
    page = reverse("forge_signing", args=[connection.pk])
    shown = client.post(page, {"do": "key"}, follow=True).text
    assert "changed meanwhile" in client.post(page, {"do": "key"}, follow=True).text
    connection.refresh_from_db()
    assert connection.signing_public_key in shown
    assert "PRIVATE KEY" not in shown
    with database.cursor() as cursor:
        cursor.execute("SELECT signing_key FROM forges_connection")
        assert "PRIVATE KEY" not in cursor.fetchone()[0]
    assert "does not list this signing key" in client.post(page, {"do": "on"}, follow=True).text

    def signature_for(command):
        return client.post(page, {"do": "answer", "challenge": command}).context["signature"]

    admin, keys = gitea.api(gitea.admin), f"/admin/users/{shop.bot.login}/keys"
    key = admin.post(keys, json={"title": "Treadle", "key": connection.signing_public_key}).json()
    verify_on_gitea(gitea, shop.bot, key["fingerprint"], signature_for)
    assert "Stop signing" in client.post(page, {"do": "on"}, follow=True).text

    Environment.objects.update_or_create(repository=shop.repository, defaults={"checks": "true"})
    shop.comment(2, "@treadle more")
    model.will(*change("echo 'print(2)' > greet.py"))
    settle()
    newest = shop.commits(branch)[0]
    verification = newest["commit"]["verification"]
    assert verification["verified"], verification["reason"]
    assert verification["signer"]["name"] == newest["author"]["login"] == shop.bot.login
    assert "Co-authored-by: " in newest["commit"]["message"]
    assert f"Checks that Treadle ran on {newest['sha'][:10]}" in shop.pulls()[0]["body"]
    admin.delete(f"{keys}/{key['id']}")


def test_only_a_forges_token_is_signed_for_an_admin(owner, team, github):
    made = connect(owner, team, kind="github", url=github.url, token=github.user("bot").token)
    signing.make_key(owner, made)
    for pasted in ("tree 1234", f"echo -n '{'a' * 64}' | ssh-keygen -Y sign -n git -f key"):
        with pytest.raises(TreadleError, match="command"):
            signing.answer_challenge(owner, made, pasted)


def test_a_commit_that_a_rule_refused_is_signed_at_the_next_try(owner, github, hub, model, settle):
    Connection.objects.update(account_email="")  # As the connections of earlier releases are.
    hub.before_push('read _ new _; git cat-file commit "$new" | grep -q ^gpgsig')
    model.will(*change("echo 1 > greet.py"))
    thread = settle()
    assert "declined" in publication_of(thread).reason
    connection, folder = Connection.objects.get(), github.repos[hub.name].folder
    signing.make_key(owner, connection)
    github.signing_keys["bot"] = [connection.signing_public_key.removesuffix(" treadle")]
    signing.set_signing(owner, connection, on=True)
    actions.publish(owner, thread)
    head = publication_of(finished(thread)).head
    (allowed := folder / "signers").write_text(f"* {connection.signing_public_key}")
    git(folder, "-c", f"gpg.ssh.allowedSignersFile={allowed}", "verify-commit", head)
    assert git(folder, "log", "-1", "--format=%ae", head) == connection.account_email
    assert connection.account_email.startswith(f"{connection.account_id}+bot@users.noreply.")
    refused, pushed = thread.commits.order_by("pk")
    assert (refused.tree, refused.offered, pushed.sha) == (pushed.tree, True, head)

    github.signing_keys.clear()
    hub.before_push("true")
    model.will(*change("echo 2 > greet.py"))
    send_message(owner, thread, "More")
    assert "gpgsig" not in git(folder, "cat-file", "commit", publication_of(finished(thread)).head)
    assert "no longer lists Treadle's signing key" in notices(thread)


def test_github_signs_exactly_the_checked_tree_for_an_app(
    owner, team, provider, github, model, settle, monkeypatch
):
    ann, app = github.user("ann"), github.app()
    github.install(app, name := github.repository(ann, {"greet.py": "", "lib/a": "a"}))
    made = connect(owner, team, kind="github-app", url=github.url, token=app.key, app_id=app.id)
    repository, held = attach_from_forge(owner, made, name), github.repos[name]
    Environment.objects.update_or_create(repository=repository, defaults={"checks": "test -x go"})
    model.will(*change("touch go; chmod +x go; ln -s go é; printf '\\0\\377' > lib/b"))
    thread = finished(start_thread(owner, repository, provider.models.first(), "Go"))
    checked = thread.commits.get()

    def fail_once(owner_class, method):
        def fail(*_):
            monkeypatch.setattr(owner_class, method, real)
            raise Unavailable("Not now.", 60)

        real = getattr(owner_class, method)
        monkeypatch.setattr(owner_class, method, fail)
        actions.publish(owner, thread)
        assert publication_of(finished(thread)).reason == "Not now."

    fail_once(GitHubApp, "signed_commit")  # It must not go unsigned for that.
    fail_once(Remote, "push")  # As if the worker had died between signing and pushing.
    signed = thread.commits.get().sha
    actions.publish(owner, thread)
    branch = publication_of(finished(thread)).branch
    settle(turns=False)
    assert held.commit_of(branch) == signed != checked.sha
    assert sum(path.endswith("/git/commits") for _, path, _ in github.requests) == 1
    raw = git(held.folder, "cat-file", "commit", signed)
    assert raw.startswith(f"tree {checked.tree}\nparent {checked.parents}\nauthor treadle[bot] <")
    assert "\ngpgsig " in raw
    assert "\nCo-authored-by: " in raw
    assert [(sha, each["state"]) for (sha, _), each in held.statuses.items()] == [
        (signed, "success")
    ]
    assert notices(thread).count("checks pass") == 1
    assert f"{checked.sha[:10]} is published as {signed[:10]}" in notices(thread)

    base = github.add_files(ann, name, {"theirs": "new"})
    model.will([say("Title\n\nText")])
    actions.update_from_base(owner, thread)
    raw = git(held.folder, "cat-file", "commit", publication_of(finished(thread)).head)
    assert f"parent {signed}\nparent {base}\n" in raw
    assert "\ngpgsig " in raw

    github.signs = False
    model.will([shell("touch more")], [say("Done.")], [say("Title\n\nText")])
    send_message(owner, thread, "More")
    raw = git(held.folder, "cat-file", "commit", publication_of(finished(thread)).head)
    assert "gpgsig" not in raw
    assert "\ncommitter treadle[bot] <" in raw
    assert "The commit is not signed." in notices(thread)
    assert git(held.folder, "for-each-ref", "refs/treadle") == ""
