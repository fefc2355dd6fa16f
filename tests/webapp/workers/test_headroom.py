"""A worker takes no turn while its host is short of memory or disk."""

import subprocess
import sys

import pytest

from agent_worker.sandbox.cgroups import Cgroup
from agent_worker.sandbox.limits import Limits
from agent_worker.scripted.replies import say, shell
from tests.support import ROOT, missing
from webapp.api import present
from webapp.threads import actions
from webapp.threads.models import Thread
from webapp.workers.upkeep.reclaim import reclaim
from webapp.workers.workspace.backend import get_backend

MORE_THAN_ANY_HOST = 10**12


@pytest.mark.parametrize(
    ("setting", "lack"), [("min_free_memory_mb", "memory"), ("min_free_disk_mb", "disk space")]
)
def test_a_task_waits_and_says_why_until_there_is_room(
    client, owner, model, start, work, settings, monkeypatch, setting, lack
):
    client.force_login(owner)
    with monkeypatch.context() as patch:
        patch.setattr(settings.CONFIG, setting, MORE_THAN_ANY_HOST)
        thread = work(start())
    assert (thread.status, model.requests) == ("queued", [])
    assert f"host is short of {lack}" in client.get(thread.get_absolute_url()).text
    assert f"host is short of {lack}" in present.task(thread).delay

    model.will([say("Done.")])
    done = work(thread)
    assert (done.status, present.task(done).delay) == ("completed", None)


def test_a_stop_that_must_save_work_does_not_wait(owner, model, start, work, settings, monkeypatch):
    model.will([shell("echo 1 > work")], [say("Done.")])
    thread = work(start())
    actions.send_message(owner, thread, "More")
    Thread.objects.update(unsaved_calls=1)
    monkeypatch.setattr(settings.CONFIG, "min_free_memory_mb", MORE_THAN_ANY_HOST)
    assert work(thread).status == "queued"
    actions.stop_turn(owner, thread)
    assert work(thread).status == "cancelled"


def test_caches_within_their_budget_give_way_to_waiting_tasks(
    model, start, work, settings, monkeypatch
):
    model.will([shell("echo 1 > work")], [say("Done.")])
    work(start())
    reclaim(get_backend(), 10**12)
    assert get_backend().names()
    monkeypatch.setattr(settings.CONFIG, "min_free_disk_mb", MORE_THAN_ANY_HOST)
    reclaim(get_backend(), 10**12)
    assert not get_backend().names()


FILL_OWN_CGROUP = """
import sys
from pathlib import Path
Path(sys.argv[1]).write_text("0")
from webapp.workers.headroom import memory_shortage
print(repr(memory_shortage()))
held = []
while not memory_shortage():
    held.append(b"x" * 2**20)
print(memory_shortage())
"""


def test_the_limit_of_the_workers_own_container_counts():
    cgroup = Cgroup.create(Limits(memory_mb=200))
    try:
        if not (folder := cgroup.folders.get("memory")):
            missing("the right to make a cgroup")
        argv = [sys.executable, "-c", FILL_OWN_CGROUP, folder / "cgroup.procs"]
        env = {"DJANGO_SETTINGS_MODULE": "tests.settings"}
        done = subprocess.run(argv, capture_output=True, text=True, cwd=ROOT, env=env)
    finally:
        cgroup.remove()
    assert done.stdout == "''\nshort of memory, with less than 40 MB free\n", done.stderr
