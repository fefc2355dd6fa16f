"""A command loads only the code that it needs, since people wait for every start."""

import uuid

from django.urls import reverse

from agent_worker.scripted.replies import say
from webapp.threads.models import Thread

# A whole run would not do, since the periodic jobs soon load more.
_UNTIL_FIRST_REQUEST = """
import sys
from agent_worker.lib import tuning
tuning.skip_unused_imports()
from webapp.cli import home, results, tasks
home.load_django(with_pages=False)
from webapp.cli import home_watch, local
from webapp.workers.kinds import agent, load_all
print(*sys.modules)
load_all()
print(*sys.modules)
"""


def test_running_a_task_loads_no_pages(install, model, origin):
    install.use_model(model)
    install.env["PYTHONPROFILEIMPORTTIME"] = "1"
    model.will([say("Done.")])
    done = install.run("run", "--repo", str(origin), "Go")
    assert done.stdout == "Done.\n"
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "webapp.workers.claiming" in loaded
    assert not loaded & {"celery", "kombu"}
    assert not loaded & {"webapp.api.v1", "webapp.backoffice.tables"}
    assert not loaded & {"webapp.workers.replay.run", "agent_worker.reports.collect"}
    # The last is for httpx's own command.
    assert not loaded & {"ninja.main", "docker", "requests", "rich.progress"}


def test_a_first_request_waits_for_nothing_that_only_some_turns_need(install):
    install.forks = None  # A fork has the libraries loaded already.
    done = install.run("-c", _UNTIL_FIRST_REQUEST, program="python")
    assert done.returncode == 0, done.stderr
    command, server = (set(line.split()) for line in done.stdout.splitlines())
    late = {"markdown_it", "pathspec", "yaml", "webapp.workers.publishing.publish"}
    late |= {"webapp.workers.workspace.repair", "webapp.workers.workspace.trial"}
    assert not command & late
    assert late <= server
    assert not command & {"pygments", "cryptography.hazmat.primitives.serialization"}
    assert not command & {"webapp.cli.local_saved_tasks", "webapp.oversight.scanning"}


def test_a_task_knows_its_address_without_the_routes():
    thread = Thread(pk=uuid.UUID(int=1))
    assert thread.get_absolute_url() == reverse("task", args=[thread.pk])
