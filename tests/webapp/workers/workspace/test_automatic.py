import json
import uuid
from datetime import timedelta

import pytest
from django.utils import timezone

from agent_worker.environment.file import PATH
from agent_worker.scripted.replies import call, say, shell
from tests.support.api import Api
from tests.support.git import commit, git
from tests.support.servers import echo_server
from tests.support.threads import error, events, finished, in_background
from webapp.environments.effective import report_of
from webapp.environments.models import AutomaticSetup, Environment
from webapp.pulls.wording import checks_section
from webapp.repos.models import Repository
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.models import Thread
from webapp.threads.templatetags.events import starts_open
from webapp.workers.turn.context import TurnContext

UNITTEST = "python3 -B -m unittest"
# Treadle detects `make test` here, and installs nothing, so no test needs a package registry.
PROJECT = {"Makefile": f"test:\n\t{UNITTEST} discover -s spec -p '*_spec.py'\n"}
SPEC = """\
import os, unittest
{}
class Spec(unittest.TestCase):
    def test_old(self): self.assertFalse(os.path.exists("old-fault"))
    def test_new(self): self.assertFalse(os.path.exists("new-fault"))
"""
WORKS = PROJECT | {"spec/a_spec.py": SPEC.format("")}
LACKS = PROJECT | {
    "spec/a_spec.py": SPEC.format("import sys; sys.path.append(os.environ['HOME']); import lib")
}
GIVES_UP = [say("It cannot be done.")], [say("It cannot be done.")]


@pytest.fixture(autouse=True)
def _automatic(settings):
    settings.CONFIG = settings.CONFIG.model_copy(update={"automatic_setup": True})


@pytest.fixture
def task(model, start):
    """Runs a new task of one command, after any answers that a repair asks for."""

    def run(script="true", *, repair=(), then=(), **options):
        model.will(*repair, [shell(script)], [say("Done.")], *then)
        thread = finished(start(**options))
        assert thread.status == "completed", error(thread)
        return thread

    return run


@pytest.fixture
def steer(admin, repository):
    """Gives the API an order about the automatic setup, or with none reads how it stands."""
    api, path = Api(admin), f"repositories/{repository.pk}/environment/automatic"
    return lambda **order: api.post(path, **order) if order else api.get(path)


@pytest.fixture
def host(settings):
    with echo_server() as place:
        settings.CONFIG = settings.CONFIG.model_copy(update={"private_hosts": place})
        yield place


def fetch(host):
    return f"no_proxy= NO_PROXY= curl -fsS http://{host}/"


def in_file(setup, checks="true", more=""):
    return {PATH: f"setup_script = '''{setup}'''\nchecks = '{checks}'\n{more}"}


def ran(thread):
    """Lists the scripts and checks that Treadle ran."""
    return [e.title for e in events(thread, "call_finished") if e.tool in ("script", "check")]


def notices(thread):
    return " ".join(event.text for event in events(thread, "notice"))


def told(model):
    return " ".join(model.texts("developer") + model.texts("user"))


def test_a_fresh_repository_is_proved_once_and_its_changes_are_checked(origin, task, steer):
    commit(origin, WORKS)
    first = task("touch note")
    assert ran(first) == [
        "make test  # on the default branch",
        "make test",
        "make test  # on the base commit",
    ]
    assert (first.checks, steer()["state"]) == ("passed", "ready")
    tip = commit(origin, {"unrelated": ""})
    assert (ran(task()), steer()["commit"]) == ([], tip)
    commit(origin, {"Cargo.lock": ""})
    assert ran(task()) == ["make test  # on the default branch"]
    assert steer(action="off")["state"] == "off"
    assert ran(task("touch note")) == []


def test_only_a_new_failure_goes_back_and_an_old_one_is_no_pass(origin, model, task):
    commit(origin, WORKS | {"old-fault": ""})
    thread = task("touch new-fault", then=([shell("mv new-fault note")], [say("RepairResult.")]))
    assert "make test  # On the default branch it ran and failed" in told(model)
    assert notices(thread).count("goes back to the agent") == 1
    assert (thread.outcome, thread.checks) == ("base_red", "base_red")
    checks = [each for each in events(thread, "call_finished") if each.tool == "check"]
    assert [starts_open(each) for each in checks[:2]] == [False, True]


def test_tests_that_cannot_start_block_nothing_and_are_repaired_only_once(
    origin, admin, model, task, steer
):
    commit(origin, LACKS)
    thread = task("touch note", repair=GIVES_UP)
    fault = "`make test` could not start: a dependency is missing."
    assert fault in told(model)
    assert fault in notices(thread)
    assert "could not test the change" in notices(thread)
    assert "not tested: a dependency is missing" in checks_section(thread.commits.get())
    shown = Api(admin).get(f"tasks/{thread.pk}")["checks"]
    assert (shown["outcome"], shown["results"][0]["outcome"]) == ("none", "not_started")
    assert (steer()["state"], steer()["missing"]) == ("incomplete", [fault])
    assert Api(admin).get(f"tasks/{thread.pk}")["outcome"] == "untested"
    assert fork_thread(admin, thread, thread.last_event).outcome == "untested"

    second = task()
    assert (ran(second), fault in notices(second)) == ([], True)
    AutomaticSetup.objects.update(retry_at=timezone.now())
    assert ran(task()) == ["make test  # on the default branch"]
    steer(action="retry")
    task(repair=[[call("try_setup", script="touch ~/lib.py")]])
    assert (steer()["state"], steer()["origin"]) == ("ready", "repaired")


def test_a_repair_gets_no_secret_and_a_host_only_from_an_admin(
    origin, repository, host, model, task, steer
):
    commit(origin, LACKS)
    Environment.objects.create(repository=repository, secrets={"TOKEN": "a-long-secret"})
    attempt = [call("try_setup", script=f'test -z "$TOKEN"; {fetch(host)}; touch ~/lib.py')]
    task(repair=[attempt, *GIVES_UP])
    assert steer()["wanted_hosts"] == [host]
    steer(action="allow", host=host)
    thread = task(f"touch note; {fetch(host)}", repair=[attempt])
    assert "403" in model.outputs()[-1]
    assert (thread.checks, "Setup" in ran(thread)[-2:]) == ("passed", False)

    assert steer(action="keep", version=steer()["version"])["state"] == "saved"
    kept = Environment.objects.get()
    assert (kept.checks, kept.hosts_for_setup()) == ("make test", (host,))


def test_the_default_branchs_file_beats_detection_and_what_is_saved_beats_both(
    origin, repository, model, task
):
    more = "variables.A = 1\nresume_script = 'echo ${TOKEN:-none} >>~/by'"
    commit(origin, WORKS | in_file("echo file $A ${TOKEN:-none} >~/by", more=more))
    git(origin, "checkout", "-qb", "other")
    commit(origin, in_file("echo branch >~/by"))
    git(origin, "checkout", "-q", "trunk")
    settings = {"variables": {"A": "2"}, "agent_secrets": {"TOKEN": "a-long-secret"}}
    Environment.objects.create(repository=repository, **settings)
    thread = task("cat ~/by", branch="other")
    assert ran(thread) == [
        "Setup",
        "Resume script",
        "true  # on the default branch",
        "Resume script",
    ]
    assert model.outputs()[-1].endswith("file 2 none\nnone\n")
    Environment.objects.update(setup_script="echo saved >~/by")
    task("cat ~/by")
    assert model.outputs()[-1].endswith("saved\n")


def test_a_bad_file_is_named_and_nothing_is_guessed_in_its_place(origin, task):
    commit(origin, WORKS | {PATH: "check = 'make test'"})
    thread = task("touch note")
    assert (ran(thread), "'check' is not a known key" in notices(thread)) == ([], True)
    assert thread.outcome == "untested"
    assert "the file has a mistake" in checks_section(thread.commits.get())


def test_a_setup_keeps_to_an_admins_limit_and_on_another_branch_to_the_proved_hosts(
    origin, repository, host, model, task
):
    commit(origin, in_file("sh install") | {"install": ""})
    git(origin, "checkout", "-qb", "other")
    commit(origin, {"install": fetch(host), "yarn.lock": ""})
    git(origin, "checkout", "-q", "trunk")
    thread = task(branch="other")
    assert "the setup fails on this task's commit" in notices(thread)
    assert "the setup fails on this task's commit" in told(model)
    assert ran(task(branch="other")) == []

    git(origin, "merge", "-q", "other")
    task()
    assert report_of(repository).proof.hosts == [host]
    Environment.objects.update(setup_network="off")
    assert "The setup failed" in notices(task())


def test_a_broken_default_branch_takes_nothing_from_a_task_under_way(
    origin, model, task, follow_up
):
    commit(origin, in_file("test ! -e yarn.lock; touch ~/made"))
    earlier = task()
    commit(origin, {"yarn.lock": ""})
    assert ran(task()) == ["Setup"]
    model.will([shell("ls ~")], [say("Done.")])
    follow_up(earlier)
    assert "made" in model.outputs()[-1]


def test_a_task_and_its_fork_keep_their_environment_when_the_default_branch_moves_on(
    origin, owner, model, task, follow_up
):
    commit(origin, in_file("touch ~/old", checks="test -e ~/old"))
    earlier = task()
    commit(origin, in_file("sh install", checks="test -e install") | {"install": ""})
    assert ran(task())[-1] == "test -e install  # on the default branch"
    for thread in (fork_thread(owner, earlier, earlier.last_event), earlier):
        model.will([shell("touch note")], [say("Done.")])
        thread = follow_up(thread)
        assert (ran(thread)[-1], thread.checks) == ("test -e ~/old", "passed")
    erase_thread(owner, earlier)
    assert not Thread.objects.get(pk=earlier.pk).sealed_environment


def test_a_check_of_what_the_setup_built_is_no_test_of_a_change(origin, model, task, steer):
    build = {"postCreateCommand": "cp shop.py built.py"}
    files = {"shop.py": "", "spec/a_spec.py": SPEC.format("import built")}
    commit(origin, PROJECT | files | {".devcontainer.json": json.dumps(build)})
    thread = task("echo broken >shop.py")
    assert (thread.outcome, thread.checks, steer()["state"]) == ("untested", "none", "incomplete")
    assert "still passes when the sources are broken" in told(model)


def test_a_servers_outage_is_soon_tried_again(origin, repository, task, steer):
    commit(origin, in_file("echo 'HTTP error 503 while getting a'; false"))
    assert "a reason outside the repository" in notices(task())
    first = AutomaticSetup.objects.get().retry_at - timezone.now()
    assert (ran(task()), first < timedelta(minutes=5)) == ([], True)
    AutomaticSetup.objects.update(retry_at=timezone.now())
    assert ran(task()) == ["Setup"]
    assert AutomaticSetup.objects.get().retry_at - timezone.now() > 2 * first


def test_a_follow_up_tests_the_change_once_the_setup_can_run(origin, model, task, follow_up, steer):
    setup = 'test -z "$DOWN" || { echo HTTP error 503; false; }; ln -s /bin/true ~/tool'
    commit(origin, in_file(setup, checks="~/tool"))
    steer(action="off")
    thread = task("touch note")
    steer(action="on")
    model.will([say("Done.")], [say("Done.")])
    with pytest.MonkeyPatch.context() as outage:
        outage.setattr("agent_worker.environment.mirrors.variables", lambda *_: {"DOWN": "1"})
        assert follow_up(thread, "Why?").outcome == "untested"
    AutomaticSetup.objects.update(retry_at=timezone.now() - timedelta(seconds=1))
    assert follow_up(thread, "Why?").checks == "passed"


def test_a_repository_with_zero_data_retention_asks_first(
    origin, provider, repository, task, follow_up, model, steer
):
    commit(origin, in_file("touch ~/made"))
    provider.zdr_approved = True
    provider.save()
    Repository.objects.update(zdr=True)
    thread = task("touch note")
    assert (ran(thread), steer()["state"], thread.outcome) == ([], "ask", "untested")
    assert "an admin must first allow" in notices(thread)
    steer(action="on")
    model.will([shell("ls ~")], [say("Done.")])
    assert follow_up(thread).outcome == "completed"
    assert "made" in model.outputs()[-1]


def test_a_task_waits_for_another_and_takes_over_when_its_worker_dies(
    origin, repository, model, start, monkeypatch
):
    commit(origin, WORKS)
    other, token, waits = start(), uuid.uuid4(), []
    working = Thread.objects.filter(pk=other.pk)
    working.update(lease=token, lease_expires=timezone.now() + timedelta(hours=1))
    AutomaticSetup.objects.create(repository=repository, claim=token)

    def die_at_the_second_wait(_, text):
        waits.extend([text] if text.startswith("Waiting for another task") else [])
        if len(waits) == 2:
            working.update(lease_expires=timezone.now() - timedelta(seconds=1))

    monkeypatch.setattr("webapp.workers.workspace.automatic.WAIT_SECONDS", 0)
    monkeypatch.setattr(TurnContext, "show_progress", die_at_the_second_wait)
    model.will([say("Done.")])
    assert (len(ran(finished(start("Why?")))), len(waits)) == (1, 2)


def test_two_tasks_at_once_share_one_setup(origin, model, start):
    commit(origin, in_file("touch ~/made"))
    model.will([say("Done.")], [say("Done.")])
    threads = [start("Why?"), start("Why?")]
    for worker in [in_background(each) for each in threads]:
        worker.join()
    assert sorted(len(ran(finished(each))) for each in threads) == [0, 2]


def test_a_stop_during_the_setup_is_not_remembered_as_a_failure(
    origin, owner, repository, start, steer
):
    commit(origin, in_file("sleep 600"))
    worker = in_background(thread := start())
    while not events(thread, "call_started"):
        worker.join(0.02)
    assert steer()["state"] == "working"
    actions.stop_turn(owner, thread)
    worker.join()
    assert (finished(thread).status, steer()["state"]) == ("cancelled", "pending")
    assert events(thread, "call_finished")[0].outcome == "interrupted"


def test_a_trial_proves_it_with_no_model_and_leaves_the_repair_to_a_task(
    origin, owner, repository, task, steer
):
    commit(origin, LACKS)
    assert "could not start" in error(finished(actions.try_environment(owner, repository)))
    task(repair=[[call("try_setup", script="touch ~/lib.py")]])
    assert steer()["origin"] == "repaired"


def test_a_ticked_service_runs_for_the_proof_the_agent_and_the_checks(
    origin, admin, repository, model, task
):
    ping = 'redis-cli -u "$REDIS_URL" ping'
    commit(origin, in_file("", checks=ping))
    path = f"repositories/{repository.pk}/environment"
    Api(admin).ok("PATCH", path, services=[{"name": "redis", "port": 6400}])
    thread = task(f"touch note; {ping}")
    assert "Redis runs on 127.0.0.1:6400" in told(model)
    assert model.outputs()[-1].endswith("PONG\n")
    assert (report_of(repository).proof.checks[0].tail, thread.checks) == ("PONG", "passed")
