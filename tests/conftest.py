import signal
import sqlite3
import tempfile
import uuid
from contextlib import closing

import pytest
from django.contrib.contenttypes.management import create_contenttypes
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.db.models.signals import post_migrate
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from xdist import is_xdist_worker

from agent_worker.lib.tuning import loading_code, tune_gc
from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.layout import Layout
from tests.support import databases, engines, servers
from tests.support import gitea as real_gitea
from tests.support.forks import Forks
from tests.support.git import make_repository
from tests.support.github import FakeGitHub
from tests.support.install import Install, users_environment
from tests.support.model import FakeModel
from tests.support.order import slow_first

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis would also draw from the constants of whichever modules earlier tests have imported.
providers.is_local_module_file = lambda _: False


def pytest_sessionstart():
    # A run in the background ignores Ctrl-C, and so would every process that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Django creates every permission again after each test, and Treadle uses none.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    post_migrate.disconnect(create_contenttypes)
    post_migrate.connect(lambda **_: ContentType.objects.clear_cache(), weak=False)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with loading_code():
        collected = yield
    tune_gc()
    return collected


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    processes = getattr(config, "workerinput", {}).get("workercount", 1)
    items[:] = slow_first(items, processes)


@pytest.fixture(autouse=True)
def _system_temp_folder(monkeypatch):
    """A worker moves the temporary folder into its home, where other users' servers cannot go."""
    monkeypatch.setattr(tempfile, "tempdir", tempfile.gettempdir())


@pytest.fixture(scope="session", autouse=True)
def _fork_servers():
    with Forks(users_environment()) as Install.forks:
        yield


@pytest.fixture
def model():
    with FakeModel() as server:
        yield server
    assert not server.faults


@pytest.fixture
def origin(tmp_path):
    files = {"greet.py": 'print("hello")\n', ".gitignore": "*.log\n"}
    return make_repository(tmp_path / "remotes" / "shop", files)


@pytest.fixture
def sandbox(tmp_path):
    with Bubblewrap(Layout(tmp_path / "box")) as box:
        yield box


@pytest.fixture(scope="session")
def podman():
    """The URL of an engine that has the image `engines.IMAGE`."""
    with engines.podman() as url:
        yield url


@pytest.fixture
def container_backend(podman):
    return engines.container_backend(podman)


@pytest.fixture
def git_server(origin, tmp_path, monkeypatch):
    certificate = servers.make_certificate(tmp_path / "server.pem")
    monkeypatch.setenv("GIT_SSL_CAINFO", str(certificate))
    with servers.GitServer(origin.parent, "forge-token-0123456789", certificate) as server:
        yield server


@pytest.fixture(scope="session")
def gitea():
    with real_gitea.gitea() as server:
        yield server


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "github") as server:
        yield server
    assert not server.faults, server.faults[0]


@pytest.fixture
def gitlab(tmp_path, monkeypatch):
    from tests.support.gitlab import FakeGitLab  # Only its own tests wait for python-gitlab.

    # A review is whole before these tests read it, so the adapter need not wait for more.
    monkeypatch.setattr("webapp.forges.gitlab_notes.sleep", lambda seconds: None)
    with FakeGitLab(tmp_path / "gitlab") as server:
        yield server
    assert not server.faults, server.faults[0]
    assert not server.commands


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres(durable=False) as url:
        yield url


@pytest.fixture
def empty_install(tmp_path):
    with Install(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def migrated_folder(tmp_path_factory, request):
    """Where all processes of this run keep their migrated databases."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if is_xdist_worker(request) else base) / "migrated"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def migrated_sqlite(migrated_folder):
    return databases.migrated_sqlite(migrated_folder)


@pytest.fixture(scope="session")
def migrated_postgres(postgres, migrated_folder):
    databases.create_migrated_postgres(postgres, "migrated", migrated_folder)
    return "migrated"


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_modify_db_settings, request):
    """Hands pytest-django a copy to keep, so that it has nothing to migrate."""
    if connection.vendor != "sqlite":
        return False
    file = connection.settings_dict["TEST"]["NAME"]
    databases.copy_sqlite(request.getfixturevalue("migrated_sqlite"), file)
    with closing(sqlite3.connect(file)) as copy:  # As empty as it is after each test.
        copy.executescript("DELETE FROM auth_permission; DELETE FROM django_content_type")
    return True


@pytest.fixture
def install(empty_install, migrated_sqlite):
    databases.fill_home(empty_install.home, migrated_sqlite)
    return empty_install


@pytest.fixture
def team_install(install, postgres, migrated_postgres):
    """On PostgreSQL and Redis."""
    (install.home / databases.SQLITE).unlink()
    name = f"treadle_{uuid.uuid4().hex}"
    install.env["DATABASE_URL"] = databases.copy_postgres(postgres, migrated_postgres, name)
    install.env["REDIS_URL"] = install.enter_context(servers.redis())
    return install


@pytest.fixture(params=["install", "team_install"])
def either_install(request):
    return request.getfixturevalue(request.param)
