"""A large cached setup is mounted, not copied, and behaves as a copy would."""

import pytest

from agent_worker.rules import Rules
from agent_worker.sandbox.bubblewrap import BubblewrapBackend
from agent_worker.sandbox.layout import known_options
from agent_worker.scripted.replies import say, shell
from agent_worker.workspace.diff import split_patch
from tests.support import missing, program
from tests.support.git import commit
from tests.support.threads import error
from webapp.environments.models import CachedSetup, Environment
from webapp.threads.models import Thread
from webapp.workers.upkeep.reclaim import reclaim
from webapp.workers.workspace.backend import get_backend

SETUP = """
for folder in vendor web/node_modules ~/.venv; do
    mkdir -p $folder/old; echo setup | tee $folder/lib $folder/old/file; truncate -s 21M $folder/big
done
echo small > src/generated; echo changed > greet.py; chmod 555 web vendor/old
"""
LOOK = "cat vendor/lib web/node_modules/lib ~/.venv/lib src/generated greet.py; ls ~/.venv/old"
AS_SET_UP = 'setup\nsetup\nsetup\nsmall\nprint("hello")\nfile\n'
SPOIL = "echo mine | tee vendor/lib web/node_modules/lib ~/.venv/lib; rm -r ~/.venv/old"


@pytest.fixture(autouse=True)
def _set_up(repository, origin):
    if "--overlay" not in known_options(program("bwrap")):
        missing("bubblewrap 0.11 or later")
    commit(origin, {".gitignore": "node_modules\nbig\n", "web/package.json": "{}", "src/a.py": ""})
    Environment.objects.update_or_create(repository=repository, defaults={"setup_script": SETUP})


@pytest.fixture
def run(model, start, work, follow_up):
    """Runs a command in a new task or a follow-up, and returns the thread and what it printed."""

    def run(script, thread=None, **options):
        model.will([shell(script)], [say("Done.")])
        thread = follow_up(thread) if thread else work(start(**options))
        assert thread.status == "completed", error(thread)
        return thread, model.outputs()[-1].partition("Output:\n")[2]

    return run


def changed(thread):
    return [file.path for file in split_patch(thread.patch())]


def test_tasks_share_the_files_and_each_keeps_its_changes_to_itself(run, origin):
    first, seen = run(f"{LOOK}; {SPOIL}; stat -fc %T . ~; echo mine > /opt/treadle/layer/x")
    assert seen.startswith(f"{AS_SET_UP}mine\noverlayfs\noverlayfs\n")
    assert "Read-only file system" in seen
    assert changed(first) == ["vendor/lib"]

    commit(origin, {"vendor/old": "committed\n"})
    second, seen = run(f"{LOOK}; cat vendor/old; git mv src renamed && git mv renamed src")
    assert (seen, changed(second)) == (f"{AS_SET_UP}committed\n", [])

    _, seen = run(
        f"{LOOK}; touch vendor/lib; touch ~/own && echo wrote", rules=Rules(mode="read-only")
    )
    assert seen.startswith(AS_SET_UP)
    assert seen.endswith("Read-only file system\nwrote\n")
    assert CachedSetup.objects.count() == 1


def test_a_workspace_keeps_its_setup_through_a_takeover_a_reset_and_a_full_disk(run):
    replace = "rm -r web/node_modules/old; mkdir web/node_modules/old"
    thread, _ = run(f"{SPOIL}; {replace}; touch vendor/old/file")
    assert changed(thread) == ["vendor/lib", "vendor/old/file"]
    backend, look = get_backend(), "cat ~/.venv/lib; ls ~/.venv web/node_modules/old"

    Thread.objects.update(workspace_abandoned=True)
    lost = thread.workspace
    thread, seen = run(look, thread)
    assert thread.workspace != lost
    assert seen == "mine\n/home/agent/.venv:\nbig\nlib\n\nweb/node_modules/old:\n"

    Thread.objects.update(unsaved_calls=1)
    CachedSetup.objects.update(withdrawn=True)
    reclaim(backend, 0)
    assert backend.has(thread.snapshot)
    assert run(look, thread)[1] == seen

    Thread.objects.update(unsaved_calls=0)
    for _ in range(2):  # The withdrawn setup comes first, while the workspace still needs it.
        reclaim(backend, 0)
    assert not backend.names()
    # The file that the task only touched is the same as the setup's, and is still the task's.
    assert changed(run("true", thread)[0]) == ["vendor/lib", "vendor/old/file"]


def test_a_workspace_whose_setup_was_deleted_is_rebuilt(run):
    thread, _ = run("echo 1 > work")
    get_backend().remove(thread.snapshot)
    thread, seen = run(LOOK, thread)
    assert (seen, changed(thread)) == (AS_SET_UP, ["work"])


def test_it_is_copied_where_it_cannot_be_mounted(run, monkeypatch):
    monkeypatch.setattr(BubblewrapBackend, "can_mount_layers", lambda _: False)
    thread, seen = run(f"{LOOK}; test -e /opt/treadle/layer || echo copied")
    assert (seen, changed(thread)) == (f"{AS_SET_UP}copied\n", [])
