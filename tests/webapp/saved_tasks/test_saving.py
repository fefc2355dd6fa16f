"""Saved tasks by page, API and command line, and through backup and key rotation."""

from zipfile import ZipFile

from django.db import connection

from tests.support.api import Api
from tests.support.model import API_KEY
from tests.support.pages import Page
from tests.webapp.operations.test_keys import back_to_old_key  # noqa: F401
from webapp.accounts.models import AuditEntry
from webapp.environments.models import Environment
from webapp.operations import keys
from webapp.operations.backup import back_up
from webapp.saved_tasks import actions
from webapp.saved_tasks.models import SavedTask
from webapp.threads.models import Thread


def test_the_api_saves_changes_and_runs_across_repositories(
    member, admin, provider, repository, library
):
    api, ids = Api(member), [library.pk, repository.pk]
    assert len(api.get("saved-tasks/starters")["items"]) == 3
    made = api.post("saved-tasks", starter="fix-red-branch", repositories=ids, time_zone="tokyo")
    assert (made["only_if_red"], len(made["next_runs"])) == (True, 5)
    assert made["next_runs"][0].endswith(":00:00+09:00")
    path = f"saved-tasks/{made['id']}"
    refusals = {"Bad hour": {"schedule": "0 25 * * *"}, "needs a repository": {"repositories": []}}
    refusals |= {"limit is 20,000": {"prompt": "x" * 20_001}, "zero data": {"zdr": True}}
    for cause, body in refusals.items():
        assert cause in api.refused("PATCH", path, model="test-model", **body)

    changed = api.ok("PATCH", path, schedule="", rules={"effort": "low"}, model="other-model")
    assert (changed["next_runs"], changed["name"]) == ([], made["name"])
    assert "changed this saved task" in api.refused("POST", f"{path}/runs", version=made["version"])
    library.url += "-gone"
    library.save()
    failed, started = api.post(f"{path}/runs")["runs"]
    assert (failed["state"], started["outcome"]) == ("failed", "queued")
    thread = Thread.objects.get(pk=started["task"])
    assert (thread.model.name, thread.rules.effort) == ("other-model", "low")
    assert api.post(f"{path}/webhook")["secret"].startswith("whsec_")
    assert api.get(path)["webhook"]["secret"] is None

    library.limited = True
    library.save()
    assert api.get("saved-tasks")["items"] == []
    assert api.refused("GET", f"{path}/runs").startswith("404")
    Api(admin).ok("PATCH", path, repositories=[repository.pk])
    assert [run["id"] for run in api.get(f"{path}/runs")["items"]] == [started["id"]]
    assert "no repository" in api.refused("POST", f"{path}/runs", repositories=[library.pk])
    assert api.send("DELETE", path).status_code == 204
    assert Thread.objects.count() == 1


def test_the_pages_keep_what_was_typed_and_run_nothing_unseen(
    client, member, admin, provider, repository
):
    client.force_login(member)
    assert "Saved tasks" not in client.get("/").text
    new = "/saved/new/?starter=update-dependencies"
    fields = Page(client.get(new)).form().fields
    fields |= {"name": "<b>Deps</b>", "repositories": repository.pk, "when": "cron", "cron": "x"}
    refused = client.post(new, fields).text
    assert "five fields" in refused
    assert "lock files" in refused
    url = client.post(new, fields | {"cron": "15 4 * * SUN"}).url
    assert "At 04:15 on Sunday, UTC" in client.get(url).text
    assert "&lt;b&gt;Deps" in client.get("/").text

    client.post(f"{url}webhook/", Page(client.get(f"{url}webhook/")).form().fields)
    saved = SavedTask.objects.get()
    assert saved.rules.policy == "on-request"
    assert [saved.webhook_secret in client.get(f"{url}webhook/").text for _ in "12"] == [
        True,
        False,
    ]

    running = Page(client.get(url)).form(f"{url}run/").fields
    editing = Page(client.get(f"{url}edit/")).form().fields
    actions.change(admin, saved, {"prompt": "Something else"})
    assert "changed this saved task" in client.post(f"{url}run/", running, follow=True).text
    assert "changed elsewhere" in client.post(f"{url}edit/", editing | {"name": "Mine"}).text
    assert (SavedTask.objects.get().owner, Thread.objects.count()) == (admin, 0)


def test_its_text_is_masked_and_sealed_and_outlasts_a_restore_and_a_new_key(
    save, member, repository, install, tmp_path, request
):
    Environment.objects.create(repository=repository, secrets={"TOKEN": "for-the-setup"})
    saved = save(name="Zeppelin", prompt=f"Zeppelin {API_KEY} for-the-setup", schedule="weekly")
    secret = actions.set_webhook(member, saved, "hmac")
    assert API_KEY not in saved.prompt
    assert "for-the-setup" not in saved.prompt
    back_up(tmp_path / "backup.zip", with_key=True)
    with connection.cursor() as cursor, ZipFile(tmp_path / "backup.zip") as backup:
        cursor.execute("SELECT * FROM saved_tasks_savedtask")
        stored = [cursor.fetchall(), *map(backup.read, backup.namelist())]
    stored.append(list(AuditEntry.objects.values()))
    assert not any(word in str(stored) for word in ("Zeppelin", secret))

    assert install.run("restore", "backup.zip").returncode == 0
    restored = install.json("saved", "show", "zeppelin")
    assert (restored["prompt"], restored["next_runs"]) == (saved.prompt, [])
    assert "restored from a backup" in restored["paused"]

    request.getfixturevalue("back_to_old_key")
    keys.rotate()
    rotated = SavedTask.objects.get()
    assert (rotated.prompt, rotated.webhook_secret) == (saved.prompt, secret)
