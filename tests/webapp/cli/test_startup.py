"""A command loads only the code that it needs, since people wait for every start."""

import uuid

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.urls import reverse

from agent_worker.scripted.replies import say
from webapp.cli.home import unapplied_migrations
from webapp.threads.models import Thread


def test_running_a_task_loads_no_pages(install, model, origin):
    install.use_model(model)
    install.env["PYTHONPROFILEIMPORTTIME"] = "1"
    model.will([say("Done.")])
    done = install.run("run", "--repo", str(origin), "Go")
    assert done.stdout == "Done.\n"
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "webapp.workers.tasks" in loaded
    assert not loaded & {"webapp.api.v1", "webapp.backoffice.tables"}
    assert not loaded & {"django.db.migrations.loader", "ninja.main", "docker", "requests"}
    assert not loaded & {"chardet", "rich.progress"}  # The last is for httpx's own command.


def test_the_unapplied_migrations_are_those_that_django_finds(db):
    assert not unapplied_migrations()
    MigrationRecorder(connection).flush()
    assert unapplied_migrations() == set(MigrationLoader(None).disk_migrations)


def test_a_task_knows_its_address_without_the_routes():
    thread = Thread(pk=uuid.UUID(int=1))
    assert thread.get_absolute_url() == reverse("task", args=[thread.pk])
