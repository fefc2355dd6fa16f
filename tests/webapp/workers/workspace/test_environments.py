from datetime import timedelta

import pytest
from django.utils import timezone

from agent_worker.scripted.replies import call, say, shell
from agent_worker.workspace.diff import split_patch
from tests.support.git import commit, git
from tests.support.servers import echo_server
from tests.support.threads import error, events
from webapp.environments.models import CachedSetup, Environment
from webapp.threads import actions
from webapp.threads.models import Thread
from webapp.workers.upkeep.reclaim import reclaim
from webapp.workers.workspace.backend import get_backend

SECRET = "s3cret-value"
DEFAULTS = {"setup_network": "open", "agent_network": "off", "cache_days": 7}
INSTALL = "mkdir -p vendor; cat requirements.txt > vendor/lib; echo $RANDOM$RANDOM > ~/run"


@pytest.fixture
def address(repository):
    return f"/repositories/{repository.pk}/environment/"


@pytest.fixture
def configure(client, owner, origin, address):
    commit(origin, {"requirements.txt": "one\n"})
    client.force_login(owner)

    def post(**form):
        response = client.post(address, DEFAULTS | form)
        assert response.status_code == 302, response.context["form"].errors

    return post


@pytest.fixture
def task(model, start, work):
    """Runs one command in a new task, and returns the thread and what the command printed."""

    def run(script, **options):
        model.will([shell(script)], [say("Done.")])
        thread = work(start(**options))
        assert thread.status == "completed", error(thread)
        return thread, model.outputs()[-1].partition("Output:\n")[2]

    return run


@pytest.fixture
def host(settings):
    with echo_server() as place:
        settings.CONFIG = settings.CONFIG.model_copy(update={"private_hosts": place})
        yield place


@pytest.fixture(params=["bubblewrap", "container"])
def backend(request, monkeypatch):
    if request.param == "container":
        engine = request.getfixturevalue("container_backend")
        monkeypatch.setattr("webapp.workers.workspace.workspace.get_backend", lambda: engine)
        return engine
    return get_backend()


def fetch(host):
    return f"no_proxy= NO_PROXY= curl -fsS http://{host}/"


def scripts(thread):
    return [event for event in events(thread, "call_finished") if event.tool == "script"]


def test_a_second_task_skips_the_setup_and_gets_nothing_of_the_first(backend, configure, task):
    configure(setup_script=f"{INSTALL}\r\necho changed > greet.py", variables="export A='b c'\r\n")
    first, before = task("cat vendor/lib ~/run greet.py; echo $A; echo mine | tee vendor/lib ~/run")
    second, after = task("cat vendor/lib ~/run greet.py; echo $A; echo mine")
    assert before == after
    assert before.endswith('print("hello")\nb c\nmine\n')
    assert (len(scripts(first)), len(scripts(second))) == (1, 0)
    assert (changed(first), changed(second)) == (["vendor/lib"], [])


@pytest.mark.parametrize("change", ["lock file", "variable", "age", "reset", "other file"])
def test_the_cache_is_made_anew_when_it_should_be(change, client, address, configure, origin, task):
    configure(setup_script=INSTALL)
    task("true")
    {
        "lock file": lambda: commit(origin, {"web/package-lock.json": "{}"}),
        "variable": lambda: configure(setup_script=INSTALL, variables="A=1"),
        "age": lambda: CachedSetup.objects.update(created_at=timezone.now() - timedelta(days=8)),
        "reset": lambda: client.post(f"{address}reset/"),
        "other file": lambda: commit(origin, {"notes": ""}),
    }[change]()
    assert len(scripts(task("true")[0])) == (change != "other file")


@pytest.mark.parametrize("script", ["setup_script", "resume_script"])
def test_a_failed_script_shows_its_log_and_costs_no_tokens(
    script, owner, configure, model, start, work
):
    configure(**{script: "echo broken; false; echo never"})
    thread = work(start())
    assert (scripts(thread)[0].output, model.requests) == ("broken\n", [])
    assert "the model was not asked" in error(thread)
    configure(**{script: "true"})
    model.will([say("Done.")])
    actions.retry_turn(owner, thread)
    assert work(thread).status == "completed"


def test_the_resume_script_runs_in_every_new_sandbox(configure, model, task, follow_up):
    configure(resume_script="(while :; do touch /tmp/up; sleep 0.02; done) >/dev/null &")
    wait = "rm -f /tmp/up; until [ -e /tmp/up ]; do :; done"
    thread, _ = task(wait)
    model.will([shell(wait)], [say("Done.")])
    assert len(scripts(follow_up(thread))) == 2


def test_secrets_are_for_the_default_branchs_setup_and_masked(
    client, address, configure, origin, task
):
    secrets = {"secrets": f"TOKEN={SECRET}", "agent_secrets": "SHARED=shared-value"}
    configure(setup_script="echo ${TOKEN:-none}", **secrets)
    assert SECRET not in client.get(address).text
    configure(
        setup_script="echo ${TOKEN:-none}",
        secrets="TOKEN=(stored)",
        agent_secrets="SHARED=(stored)",
    )
    moved = client.post(address, DEFAULTS | {"agent_secrets": "TOKEN=(stored)"})
    assert "No value is stored here" in moved.text

    git(origin, "switch", "-qc", "other")
    commit(origin, {"notes": ""})
    git(origin, "switch", "-q", "trunk")
    assert scripts(task("true", branch="other")[0])[0].output == "none\n"
    thread, seen = task("echo ${TOKEN:-none} $SHARED")
    assert scripts(thread)[0].output == "[secret: TOKEN]\n"
    assert seen == "none [secret: SHARED]\n"


def test_a_setup_that_leaves_a_secret_is_refused(backend, configure, start, work):
    script = "echo $TOKEN | tee ~/.netrc > /opt/treadle/cache/npmrc"
    configure(setup_script=script, secrets=f"TOKEN={SECRET}")
    assert "left a secret in /home/agent/.netrc, /opt/treadle/cache/npmrc" in error(work(start()))
    assert not CachedSetup.objects.exists()
    assert not backend.names()


def test_a_secret_is_found_in_what_a_large_setup_has_made_unreadable(configure, start, work):
    script = """
    truncate -s 21M ~/large; mkdir ~/closed; echo $TOKEN >~/closed/login
    chmod 0 ~/closed/login ~/closed
    """
    configure(setup_script=script, secrets=f"TOKEN={SECRET}")
    assert "left a secret in /home/agent/closed/login" in error(work(start()))


def test_a_secret_is_found_in_a_file_s_extended_attributes(configure, start, work):
    script = """
    truncate -s 21M ~/large; cd ~
    python3 -c "import os; os.setxattr('large', 'user.xdg.origin.url', os.environb[b'TOKEN'])"
    """
    configure(setup_script=script, secrets=f"TOKEN={SECRET}")
    assert "left a secret in /home/agent/large" in error(work(start()))


@pytest.mark.parametrize("content", ["$SHARED", r"\0$SHARED"])
def test_a_diff_with_a_secret_and_a_patch_with_a_placeholder_are_refused(
    content, configure, model, start, work, follow_up
):
    configure(agent_secrets=f"SHARED={SECRET}")
    patch = "*** Begin Patch\n*** Add File: a\n+[secret: SHARED]\n*** End Patch"
    model.will(
        [call("apply_patch", input=patch), shell(f'printf "{content}" > leak')], [say("Done.")]
    )
    thread = work(start())
    assert "only stands for a value" in model.outputs()[0]
    assert "leak holds the secret SHARED" in error(thread)
    assert thread.patch() == b""
    model.will([shell("echo clean > leak")], [say("Done.")])
    assert follow_up(thread).patch().endswith(b"+clean\n")


def test_changed_lock_files_run_the_setup_again_with_less(
    configure, host, model, start, work, task
):
    with echo_server() as other:
        script = f"{INSTALL}; {fetch(host)}; echo ${{TOKEN:-none}}; "
        script += f"if grep two vendor/lib; then {fetch(other)} -v || true; fi"
        configure(setup_script=script, secrets=f"TOKEN={SECRET}")
        model.will(
            [shell("echo two >> requirements.txt")], [shell("cat vendor/lib")], [say("Done.")]
        )
        thread = work(start())
    _, again = scripts(thread)
    assert again.output.startswith("reachednone\n")
    assert "not allowed to reach" in again.output
    assert model.outputs()[-1].endswith("one\ntwo\n")
    assert "It succeeded" in model.texts("developer")[-1]
    assert task("cat vendor/lib")[1] == "one\n"


def test_a_change_to_a_lock_file_is_installed_for_that_task(backend, configure, model, start, work):
    configure(setup_script=INSTALL)
    model.will(
        [shell("echo two >> requirements.txt")], [shell("echo 3 >> vendor/lib; cat vendor/*")]
    )
    model.will([say("Done.")])
    assert changed(work(start())) == ["requirements.txt", "vendor/lib"]
    assert model.outputs()[-1].endswith("one\ntwo\n3\n")


@pytest.mark.parametrize("backend", ["container"], indirect=True)
def test_in_a_container_the_system_is_kept_and_searched_for_secrets(
    backend, configure, task, start, work
):
    configure(setup_script="echo installed > /usr/share/thing", secrets=f"TOKEN={SECRET}")
    assert task("cat /usr/share/thing")[1] == "installed\n"
    configure(setup_script="echo $TOKEN > /etc/login", secrets=f"TOKEN={SECRET}")
    assert "left a secret in /etc/login" in error(work(start()))


def changed(thread):
    return [file.path for file in split_patch(thread.patch())]


def test_what_scripts_made_is_in_the_diff_only_once_it_is_changed(backend, configure, task):
    made = "mkdir -p tests/data 'a [b]'; touch tests/data/one 'a [b]/c' edited.json"
    configure(setup_script=made, resume_script="touch dump.rdb")
    thread, _ = task("echo 1 | tee tests/test_new.py edited.json; rm -rf ~/.config")
    assert changed(thread) == ["edited.json", "tests/test_new.py"]


def test_a_second_setup_leaves_the_tasks_files_alone(configure, model, start, work):
    script = "echo made | tee greet.py .gitignore own; touch $(tail -1 requirements.txt).egg"
    configure(setup_script=script)
    model.will(
        [shell("echo mine | tee greet.py own; echo two >> requirements.txt")], [say("Done.")]
    )
    thread = work(start())
    assert len(scripts(thread)) == 2
    assert changed(thread) == ["greet.py", "own", "requirements.txt"]
    assert b"made" not in thread.patch()


def test_a_setup_overwrites_nothing_of_a_newer_commit_or_of_a_task(
    configure, origin, model, task, follow_up
):
    configure(setup_script="mkdir -p vendor/x; echo old | tee settings.py vendor/lib")
    task("true")
    commit(origin, {"settings.py": "committed\n", "vendor/README": ""})
    thread, seen = task("cat settings.py vendor/lib; echo mine > é; git add -A; git commit -qm x")
    assert (seen, changed(thread)) == ("committed\nold\n", ["é"])

    configure(setup_script="ln -s lib vendor/x; echo new > é")
    model.will([shell("cat é; ls vendor")], [say("Done.")])
    assert changed(follow_up(thread)) == ["é"]
    assert model.outputs()[-1].endswith("mine\nREADME\nx\n")


def test_a_secret_in_a_line_that_the_commit_had_is_masked_on_the_page(
    client, configure, origin, task
):
    configure(secrets=f"TOKEN={SECRET}")
    commit(origin, {"keys": f"{SECRET}\n"})
    thread, _ = task("rm keys")
    assert "[secret: TOKEN]" in client.get(f"/tasks/{thread.pk}/changes/").text


def test_a_private_mirror_that_the_setup_needs_is_named_with_the_remedy(configure, start, work):
    with echo_server() as unlisted:
        configure(setup_script=fetch(unlisted))
        [blocked] = events(work(start()), "host_seen")
    assert f"list {unlisted} in TREADLE_PRIVATE_HOSTS" in blocked.reason


def test_a_blocked_host_can_be_allowed_and_the_task_carries_on(
    client, configure, host, model, task, work
):
    thread, printed = task(fetch(host))
    assert printed.endswith(f"[The sandbox's proxy blocked {host}. It is not an allowed host.]")
    assert "Allow for this task</button>" in client.get(thread.get_absolute_url()).text
    client.post(f"/tasks/{thread.pk}/allow-host/", {"host": host})
    model.will([shell(fetch(host))], [say("Done.")])
    thread = work(thread)
    assert model.outputs()[-1].endswith("reached")
    assert [(e.host, e.allowed) for e in events(thread, "host_seen")] == [
        (host, False),
        (host, True),
    ]


@pytest.mark.parametrize("private", ["127.0.0.1", "localhost:9"])
def test_a_private_host_that_would_stay_blocked_is_not_said_to_be_allowed(
    client, owner, start, private
):
    thread = start()
    client.force_login(owner)
    refused = client.post(f"/tasks/{thread.pk}/allow-host/", {"host": private})
    assert refused.status_code == 422
    assert f"{private} stays blocked" in refused.text
    assert "TREADLE_PRIVATE_HOSTS" in refused.text
    thread.refresh_from_db()
    assert (thread.rules.hosts, events(thread, "notice")) == ((), [])


def test_the_hosts_that_the_setup_contacted_are_offered(client, address, configure, host, task):
    configure(setup_script=fetch(host))
    assert "403" in task(fetch(host))[1]
    assert host in client.get(address).text
    client.post(f"{address}allow/")
    assert task(fetch(host))[1] == "reached"


def test_a_trial_runs_scripts_and_checks_and_asks_no_model(client, address, configure, model, work):
    form = {
        "setup_script": INSTALL,
        "resume_script": "true",
        "checks": "cat vendor/lib\r\n# no\r\nfalse",
    }
    page = client.post(f"{address}try/", DEFAULTS | form, follow=True)
    assert "asks no model" in page.text
    thread = work(Thread.objects.get())
    ran = [(event.tool, event.outcome) for event in events(thread, "call_finished")]
    assert ran == [("script", "ok"), ("script", "ok"), ("check", "ok"), ("check", "failed")]
    assert error(thread).startswith("1 of 2 checks failed")
    assert not model.requests


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ({}, "There is nothing to try."),
        ({"setup_script": "exit 7"}, "The environment's setup failed. Its log is above."),
        ({"resume_script": "false"}, "The environment's resume script failed. Its log is above."),
    ],
)
def test_a_trial_that_shows_nothing_to_work_fails(form, said, client, address, configure, work):
    client.post(f"{address}try/", DEFAULTS | form)
    thread = work(Thread.objects.get())
    assert (thread.status, error(thread)[: len(said)]) == ("failed", said)


def test_a_setup_is_suggested_and_not_saved(client, address, configure, origin):
    commit(origin, {"package.json": '\ufeff{"scripts": {"test": "x"}}', "package-lock.json": ""})
    typed = {"setup_script": "make tools", "secrets": f"TOKEN={SECRET}", "suggest": ""}
    page = client.post(address, DEFAULTS | typed).text
    assert "make tools\n" in page
    assert f"TOKEN={SECRET}" in page
    for line in ("pip install -r requirements.txt", "npm ci", "npm run test"):
        assert line in page
    assert not Environment.objects.exists()


def test_all_that_is_idle_can_be_reclaimed_and_a_follow_up_is_rebuilt(
    configure, model, start, task, follow_up, settings
):
    configure(setup_script=INSTALL)
    thread, _ = task("echo 1 > work")
    backend, mirrors = get_backend(), settings.CONFIG.home / "mirrors"
    reclaim(backend, 10**9)
    assert len(backend.names()) == 2

    queued = start()
    reclaim(backend, 0)
    assert not backend.names()
    assert list(mirrors.iterdir())
    actions.stop_turn(thread.created_by, queued)
    reclaim(backend, 0)
    assert not [*backend.names(), *mirrors.iterdir()]

    model.will([shell("cat vendor/lib >> work")], [say("Done.")])
    assert follow_up(thread).patch().endswith(b"+1\n+one\n")


def test_a_workspace_with_unsaved_work_is_never_reclaimed(task):
    task("true")
    Thread.objects.update(unsaved_calls=1, active_at=timezone.now() - timedelta(days=99))
    reclaim(get_backend(), 0)
    assert get_backend().names()


def test_the_setups_path_reaches_the_agent_and_the_checks_without_its_secrets(
    backend, configure, task, monkeypatch
):
    monkeypatch.setattr("webapp.workers.publishing.runner.get_backend", lambda: backend)
    script = """
for name in one two; do mkdir ~/$name; echo "echo $name" > ~/$name/$name; chmod +x ~/$name/*; done
[ -f ~/.bashrc ] && echo 'export PATH=~/one:$PATH' >> ~/.bashrc
export COPY=$TOKEN PATH=~/two:/opt/$TOKEN:$PATH
"""
    configure(setup_script=script, secrets=f"TOKEN={SECRET}", checks="one && two")
    thread, printed = task("one; bash -lc two; env | grep -c -e COPY -e s3cret; touch changed")
    assert printed == "one\ntwo\n0\n"
    checks = [event for event in events(thread, "call_finished") if event.tool == "check"]
    assert [check.output for check in checks] == ["one\ntwo\n"]


def test_a_setup_that_pipes_a_missing_installer_to_bash_fails(configure, start, work):
    configure(setup_script="cat missing.sh | bash")
    assert "setup failed" in error(work(start()))
