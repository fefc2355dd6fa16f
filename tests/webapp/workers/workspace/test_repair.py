"""The model repairs a detected setup, apart from the task, and never to the task's harm."""

import json
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db.models import Sum
from django.utils import timezone

from agent_worker.rules import Rules
from agent_worker.scripted.replies import Refusal, call, say, shell
from tests.support import eventually
from tests.support.git import commit, git
from tests.support.model import PNG
from tests.support.projects import LACKS_A_MODULE
from tests.support.servers import echo_server
from tests.support.threads import causes, error, events, finished, in_background, meanwhile
from webapp.accounts.models import Team
from webapp.environments.effective import report_of
from webapp.environments.models import AutomaticSetup, Environment
from webapp.providers.models import Model, Provider
from webapp.repos.models import Repository
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Step, Thread
from webapp.threads.render.chart import chart
from webapp.workers.upkeep.sweeper import Sweeper

MENDS = [call("try_setup", script="touch ~/lib.py")]
DONE = [say("It is so.")]


@pytest.fixture(autouse=True)
def _project(settings, origin):
    settings.CONFIG = settings.CONFIG.model_copy(update={"automatic_setup": True})
    commit(origin, LACKS_A_MODULE)


@pytest.fixture
def ask(model, start):
    """Runs a task that takes one step of its own, after these answers to the repair."""

    def run(*answers):
        model.will(*answers, DONE)
        thread = finished(start("Why?"))
        assert (thread.status, model.answers) == ("completed", []), error(thread)
        assert thread.key.text(thread.turn.sealed_answer) == "It is so."
        return thread

    return run


def states(thread):
    return [each.state for each in events(thread, "repair")]


def calls(thread, tool):
    steps = (each.event for each in events(thread, "repair_step"))
    return [each for each in steps if each.type == "call_finished" and each.tool == tool]


def test_a_repair_knows_nothing_of_the_task_and_is_charged_but_not_taken_for_it(
    settings, client, owner, team, origin, repository, provider, model, start
):
    git(origin, "checkout", "-qb", "private-branch")
    commit(origin, {"private-file": ""})
    git(origin, "checkout", "-q", "trunk")
    Team.objects.update(instructions="private-instructions")
    Model.objects.update(input_price=2, output_price=8)
    repository.mcp_servers.create(name="private", target="private-server")
    secrets = {"secrets": {"A": "private-setup"}, "agent_secrets": {"B": "private-agent"}}
    Environment.objects.create(repository=repository, **secrets)
    wire = []

    def recorded(answer):
        return lambda _: wire.append(model.last_body.decode()) or answer

    with echo_server() as host:
        settings.CONFIG = settings.CONFIG.model_copy(update={"private_hosts": host})
        look = f"""env | grep '^[AB]=' | rev; git log --all --stat --decorate; ls; touch scratch
            git cat-file --batch-all-objects --batch | grep -ao 'privat[e]-file'
            no_proxy= NO_PROXY= curl -sS http://{host}/"""
        asks = shell(look, sandbox_permissions="require_escalated", hosts=["a.test"])
        model.will(recorded([say("I will look."), asks]), recorded(MENDS))
        model.will([shell("ls . ~; touch note")], [say("Done.")])
        rules = Rules(web_search=True, hosts=(host,), policy="on-request")
        thread = finished(
            start("private-prompt", branch="private-branch", rules=rules, images=[PNG])
        )

    assert (thread.status, thread.checks) == ("completed", "passed"), error(thread)
    for body in wire:
        assert [each.get("name") for each in json.loads(body)["tools"]] == ["shell", "try_setup"]
        for hidden in ("private", "etavirp", "input_image"):
            assert hidden not in body
    assert len(wire[0]) < 6000
    assert "No module named 'lib'" in wire[0]
    assert "shop_spec.py" in calls(thread, "shell")[0].output
    assert f"not allowed to reach {host}" in wire[1]
    assert (states(thread), report_of(repository).wanted_hosts) == (["running", "repaired"], [host])

    own = json.dumps(model.requests[-1])
    assert all(each in own for each in ("private-prompt", "input_image", "web_search", "lib.py"))
    assert not any(each in own for each in ("try_setup", "I will look", "\\nscratch"))
    assert events(thread, "turn_ended")[0].seen.commands == 1
    assert causes(thread) == ["repair", "repair", "first", ""]
    assert (chart(thread).count, events(thread, "host_seen")) == (2, [])
    assert Step.objects.filter(cause="repair", cost__gt=0, payer=None).count() == 2
    assert thread.cost == Step.objects.aggregate(all=Sum("cost"))["all"]

    client.force_login(owner)
    review = f"/review/tasks/{thread.pk}/"
    assert client.get(f"{review}requests/2.json").content.decode() == wire[1]
    assert "In the repair of the setup" in client.get(review).text
    assert "Setup repair: shell, exit 0" in client.get(f"{review}export.md").getvalue().decode()
    stored = [each for each in (settings.CONFIG.home / "storage").rglob("*") if each.is_file()]
    assert stored
    assert not any(b"try_setup" in each.read_bytes() for each in stored)
    erase_thread(owner, thread)
    assert not any(each.exists() for each in stored if str(thread.pk) in str(each))
    assert "I will look" not in client.get(f"{review}export.jsonl").getvalue().decode()


def test_under_zero_data_retention_it_needs_approval_and_leaves_only_its_script(
    owner, repository, provider, model, start
):
    Repository.objects.update(zdr=True)
    Environment.objects.create(repository=repository, automatic="on")
    provider.zdr_approved = True
    provider.save()
    model.will(meanwhile(lambda: Provider.objects.update(zdr_approved=False), [shell("ls")]))
    refused = finished(start("private-prompt"))
    assert (states(refused)[-1], len(model.requests)) == ("failed", 1)
    assert "not approved" in error(refused)

    provider.save()
    AutomaticSetup.objects.update(retry_at=timezone.now())
    model.will([say("private-remark"), shell("echo private-output")], MENDS, DONE)
    thread = finished(start("private-prompt"))
    assert (thread.zdr, states(thread)[-1]) == (True, "repaired")
    assert not any(each["store"] for each in model.requests)
    erase_thread(owner, thread)
    kept = AutomaticSetup.objects.get().report_json
    assert ("touch ~/lib.py" in kept, "private" in kept) == (True, False)


@pytest.mark.parametrize("protocol", ["messages", "chat"])
def test_it_finds_the_providers_protocol_and_only_a_try_counts(repository, model, ask, protocol):
    model.protocols = {protocol}
    Provider.objects.update(protocol="")
    claim = "I have fixed it."
    looks = [call("shell", command="touch ~/lib.py")]
    thread = ask(looks, [say(claim)], [call("try_setup", script="test -f ~/lib.py")], [say(claim)])
    assert "Nothing is repaired until" in json.dumps(model.requests[2])
    assert (states(thread)[-1], Provider.objects.get().protocol) == ("failed", protocol)
    assert "Tries left: 3" in model.requests[3]["input"][-1]["output"]
    assert report_of(repository).repaired is None


def test_neutered_checks_repair_nothing(repository, ask):
    tricks = [
        "sed -i '/import lib/d' shop_spec.py",
        "mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/make",
        "touch ~/lib.py; false",
        "false",
    ]
    other_checks = [call("try_setup", script="", checks="true")]
    thread = ask(other_checks, *([call("try_setup", script=each)] for each in tricks))
    reasons = ["no such argument", "No module named", "did not notice", "", ""]
    for each, reason in zip(calls(thread, "try_setup"), reasons, strict=True):
        assert (each.outcome, reason in each.output) == ("failed", True)
    report = report_of(repository)
    assert (report.repaired, report.repair_note) == (None, "None of the model's 4 scripts worked.")


@pytest.mark.parametrize(
    ("limit", "value", "answers", "note"),
    [
        ("MAX_STEPS", 2, [[shell("ls")], [shell("pwd")]], "budget of steps"),
        ("MAX_DOLLARS", Decimal("0.001"), [[shell("ls")]], "budget of money"),
        ("MAX_SECONDS", 0, [], "ran out of time"),
        ("MAX_STEPS", 9, [Refusal(401, "No such key")], "An error ended"),
    ],
    ids=["steps", "money", "time", "provider"],
)
def test_the_task_goes_on_whatever_ends_the_repair(
    monkeypatch, repository, ask, limit, value, answers, note
):
    monkeypatch.setattr(f"webapp.workers.workspace.repair.{limit}", value)
    Model.objects.update(input_price=2, output_price=8)
    Team.objects.update(max_steps=2)  # The task still has its own.
    thread = ask(*answers)
    report = report_of(repository)
    assert (note in report.repair_note, states(thread)) == (True, ["running", "failed"])
    assert report.repair_tried == ("error" not in note)


def test_a_monthly_budget_holds_for_a_repair(repository, model, start):
    Model.objects.update(input_price=100, output_price=100)
    Team.objects.update(monthly_budget=Decimal("0.01"))
    model.will([shell("ls")])
    thread = finished(start())
    assert (thread.status, causes(thread)) == ("cancelled", ["repair"])
    assert "budget" in error(thread)
    assert not report_of(repository).repair_tried


def test_stop_ends_it_in_the_middle_of_a_try(owner, repository, model, start):
    model.will([call("try_setup", script="sleep 600")])
    worker = in_background(thread := start())
    eventually(lambda: len(events(thread, "repair_step")) == 2)
    actions.stop_turn(owner, thread)
    worker.join()
    assert (finished(thread).status, states(thread)) == ("cancelled", ["running", "interrupted"])
    assert [each.outcome for each in calls(thread, "try_setup")] == ["interrupted"]
    assert report_of(repository) is None


def test_after_a_lost_worker_it_starts_over_once_and_repeats_no_call(model, start):
    def lose_the_worker():
        Thread.objects.update(lease_expires=timezone.now() - timedelta(seconds=1))
        Sweeper().sweep()

    model.will([shell("sleep 600")])
    worker = in_background(thread := start("Why?"))
    eventually(lambda: events(thread, "repair_step"))
    lose_the_worker()
    worker.join()
    model.will(meanwhile(lose_the_worker, MENDS), DONE)
    thread = finished(thread)
    assert (thread.status, states(thread)) == ("completed", ["running", "interrupted"] * 2)
    assert [(each.title, each.outcome) for each in calls(thread, "shell")] == [
        ("sleep 600", "interrupted")
    ]
    assert "sleep 600" not in json.dumps(model.requests[1:])
    assert calls(thread, "try_setup") == []
