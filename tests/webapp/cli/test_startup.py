"""A command loads only the code that it needs, since people wait for every start."""

import uuid

from django.urls import reverse

from agent_worker.scripted.replies import say
from webapp.threads.models import Thread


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


def test_a_task_knows_its_address_without_the_routes():
    thread = Thread(pk=uuid.UUID(int=1))
    assert thread.get_absolute_url() == reverse("task", args=[thread.pk])
