import logging
import re
import uuid
from importlib import import_module

import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.urls import URLResolver, get_resolver, reverse

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from agent_worker.scripted.replies import say, shell
from tests.support import eventually
from tests.support.api import Api, problem
from tests.support.model import PNG
from tests.support.threads import in_background
from webapp.accounts.models import AuditEntry, Role
from webapp.threads import actions, signals
from webapp.threads.actions import erasing
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.models import Checkpoint, Step, Thread, unfit_for_backup
from webapp.threads.periodic import apply_retention
from webapp.workers.upkeep import retention
from webapp.workers.upkeep.retention import ErasureWatch
from webapp.workers.workspace.names import workspace_name

API_BODIES = {
    "verdict": {"verdict": "escalated"},
    "notes": {"text": "Late"},
    "messages": {"prompt": "More"},
    "approvals": {"key": "1", "decision": "once"},
    "grants": {"host": "example.test"},
    "comments": {"path": "new.txt", "line": 1, "text": "Why?"},
}
API_QUERIES = {"search": "?q=new", "file": "?path=new.txt&version=1"}


@pytest.fixture
def done(model, start, work):
    model.will([shell("echo new > new.txt")], [say("Done.")])
    return work(start("A private matter", images=[PNG]))


def stored(settings):
    return list(settings.CONFIG.home.glob("storage/threads/*"))


def workspaces(settings):
    return [path.name for path in settings.CONFIG.home.glob("workspaces/*")]


def test_a_receipt_is_all_that_is_left(client, owner, done, settings):
    client.force_login(owner)
    client.post(reverse("task_erase", args=[done.pk]))
    thread = Thread.objects.get()
    assert not any([thread.wrapped_key, thread.sealed_title, thread.sealed_rules])
    assert not any(turn.sealed_answer or turn.sealed_error for turn in thread.turns.all())
    rows = [thread.events, thread.items, thread.windows, thread.inbox, Checkpoint.objects]
    assert not any(each.exists() for each in rows)
    assert (Step.objects.count(), stored(settings)) == (2, [])
    assert list(unfit_for_backup()) == [thread]
    assert AuditEntry.objects.get(action="task.erased").target == str(thread.pk)

    Thread.objects.update(flags=["removed_tests"])
    receipt, listed = client.get(thread.get_absolute_url()).text, client.get("/").text
    for fact in ("by owner", "shop", "test-model", "Tests removed", done.base_commit):
        assert fact in receipt
    assert "erased just now by owner" in listed
    assert "private matter" not in receipt + listed


def routes(patterns, prefix=""):
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern)


def test_every_address_of_an_erased_task_refuses_politely(client, owner, done):
    erase_thread(owner, done)
    client.force_login(owner)
    api, working = Api(owner), set()
    form = {"prompt": "More", "mode": "plan", "policy": "never", "key": "1", "decision": "once"}
    for route in routes(get_resolver().url_patterns):
        if not re.search("(^|/)tasks/<uuid", route):
            continue
        path = re.sub(r"<.*?>", "1", re.sub(r"<uuid.*?>", str(done.pk), route))
        path = path.replace("export.1", "export.md")
        name = path.replace(str(done.pk), "ID")
        if path.startswith("api/v1/"):
            path = path.removeprefix("api/v1/")
            end = path.rpartition("/")[2]
            path += API_QUERIES.get(end, "")
            for method in ("GET", "POST", "PATCH", "DELETE"):
                response = api.send(method, path, API_BODIES.get(end, {}))
                if response.status_code in (200, 204):
                    working.add(name)
                else:
                    assert response.status_code in (405, 410), (name, problem(response))
        else:
            response = client.get(f"/{path}")
            response = client.post(f"/{path}", form) if response.status_code == 405 else response
            if response.status_code in (200, 204, 302):
                working.add(name)
            else:
                assert response.status_code == 404 or "has been erased" in response.text, name
    assert working == {
        *(f"tasks/ID/{end}" for end in ("", "erase/", "archive/", "unarchive/", "attempts/")),
        *(f"review/tasks/ID/{end}" for end in ("", "export.md", "requests/", "verdict/", "notes/")),
        *(f"api/v1/tasks/ID{end}" for end in ("", "/erase", "/archive", "/unarchive")),
        *(f"api/v1/tasks/ID{end}" for end in ("/turns", "/steps", "/stream", "/watching")),
        *(f"api/v1/oversight/tasks/ID{end}" for end in ("", "/export", "/verdict")),
    }
    assert AuditEntry.objects.filter(action="task.erased").count() == 1


def test_people_erase_their_own_unless_the_team_forbids_it(
    team, owner, member, outsider, repository, provider, start
):
    def own():
        return actions.start_thread(member, repository, provider.models.first(), "Mine")

    with pytest.raises(PermissionDenied):
        erase_thread(outsider, own())
    with pytest.raises(TreadleError, match="person who started"):
        erase_thread(member, start())
    erase_thread(member, own())
    repository.team.may_erase_own = False
    repository.team.save()
    with pytest.raises(TreadleError, match="only an admin"):
        erase_thread(member, own())
    erase_thread(owner, own())
    erasers = Thread.objects.exclude(erased_at=None).order_by("erased_at")
    assert [each.erased_by for each in erasers] == [member, owner]


def test_a_member_who_became_a_viewer_cannot_erase_their_task(member, repository, provider):
    thread, api = (
        actions.start_thread(member, repository, provider.models.first(), "Mine"),
        Api(member),
    )
    member.memberships.update(role=Role.VIEWER)
    assert api.refused("POST", f"tasks/{thread.pk}/erase").startswith("403")
    with pytest.raises(PermissionDenied):
        erase_thread(member, thread)
    assert Thread.objects.get().erased_at is None


def test_a_receipt_names_the_forks_that_survive(client, owner, done):
    fork = fork_thread(owner, done, done.last_event)
    second = fork_thread(owner, fork, done.last_event)
    erase_thread(owner, fork)
    erase_thread(owner, done)
    client.force_login(owner)
    receipt = client.get(done.get_absolute_url()).text
    assert "This fork holds a copy" in receipt
    assert (str(second.pk) in receipt, str(fork.pk) in receipt) == (True, False)
    assert Api(owner).get(f"tasks/{done.pk}")["receipt"]["forks"] == [str(second.pk)]
    erase_thread(owner, second)
    assert "holds a copy" not in client.get(done.get_absolute_url()).text


def test_a_receipt_names_every_model_that_read_the_task(client, owner, done, provider):
    Thread.objects.update(model=provider.models.get(name="other-model"))
    erase_thread(owner, done)
    client.force_login(owner)
    page = client.get(done.get_absolute_url()).text
    assert all(f"{name}-model at {provider.name}" in page for name in ("test", "other"))
    named = Api(owner).get(f"tasks/{done.pk}")["receipt"]["models"]
    assert {each["name"] for each in named} == {"test-model", "other-model"}


def test_an_upgrade_finds_the_source_of_each_earlier_fork(owner, done, start):
    fork, unrelated = fork_thread(owner, done, done.last_event), start()
    erase_thread(owner, done)
    Thread.objects.update(forked_from=None, forked_at=None)
    import_module("webapp.threads.migrations.0007_sources_of_earlier_forks").link_forks(apps, None)
    assert set(Thread.objects.values_list("pk", "forked_from", "forked_at")) == {
        (fork.pk, done.pk, done.last_event),
        (done.pk, None, None),
        (unrelated.pk, None, None),
    }


def test_erasing_during_a_command_ends_the_turn_and_leaves_nothing(owner, model, start, settings):
    model.will([shell("echo new > begun; sleep 600")])
    thread = start()
    worker = in_background(thread)
    eventually(lambda: list(settings.CONFIG.home.glob("workspaces/*/work/begun")))
    actions.send_message(owner, thread, "And then this")
    erase_thread(owner, thread)
    worker.join()
    thread = Thread.objects.get()
    assert (thread.status, thread.wrapped_key, thread.turns.count()) == ("cancelled", b"", 1)
    assert not any(rows.exists() for rows in (thread.events, thread.items, thread.inbox))
    assert stored(settings) == workspaces(settings) == []


def test_a_waiting_question_goes_too(owner, model, start, work):
    model.will([shell("touch a")])
    thread = work(start(rules=Rules(policy="untrusted")))
    assert thread.status == "waiting"
    erase_thread(owner, thread)
    assert not thread.questions.exists()
    assert Thread.objects.get().status == "cancelled"


def test_a_crash_leaves_all_or_is_made_good(owner, done, settings, monkeypatch):
    def crash(**_):
        raise KeyboardInterrupt

    signals.erased.connect(crash)
    with pytest.raises(KeyboardInterrupt):
        erase_thread(owner, done)
    signals.erased.disconnect(crash)
    assert b"+new" in Thread.objects.get().patch()

    monkeypatch.setattr(erasing, "sweep_erased", crash)  # Just after the commit.
    with pytest.raises(KeyboardInterrupt):
        erase_thread(owner, done)
    assert stored(settings)
    apply_retention()
    assert (stored(settings), Thread.objects.get().swept) == ([], True)


def test_a_host_that_was_away_removes_only_the_erased_tasks_workspaces(owner, done, settings):
    fork = fork_thread(owner, done, done.turn.last_event)
    scratch, kept = workspace_name(done.pk, uuid.uuid4()), workspace_name(fork.pk, fork.workspace)
    for name in (scratch, kept):
        (settings.CONFIG.home / "workspaces" / name).mkdir()
    erase_thread(owner, done)
    assert len(workspaces(settings)) == 3
    ErasureWatch().look()
    assert workspaces(settings) == [kept]
    assert b"+new" in Thread.objects.get(pk=fork.pk).patch()


def test_container_volumes_go_too(owner, model, start, work, container_backend, monkeypatch):
    for module in ("workspace.workspace", "upkeep.retention"):
        monkeypatch.setattr(f"webapp.workers.{module}.get_backend", lambda: container_backend)
    model.will([say("Done.")])
    thread = work(start())
    name = workspace_name(thread.pk, thread.workspace)
    assert name in container_backend.names()
    erase_thread(owner, thread)
    assert retention.remove_erased_workspaces()
    assert name not in container_backend.names()


def test_a_traceback_names_places_and_types_but_quotes_nothing(caplog):
    secret = "-".join(["what", "was", "typed"])
    try:
        try:
            int(secret)
        except ValueError as error:
            raise FileNotFoundError(2, "No such file", secret) from error
    except OSError:
        logging.getLogger("webapp").exception("It failed.")
    logging.getLogger("mcp.client.session").warning("Could not parse %s", secret)
    assert secret not in caplog.text
    for kept in ("int(secret)", "ValueError", "FileNotFoundError: No such file", "Reported at"):
        assert kept in caplog.text
