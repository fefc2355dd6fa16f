import subprocess
import uuid

from tests.support.databases import fill_home
from tests.support.install import Install
from tests.support.servers import postgres_tools
from tests.support.traces import query


def migrate_as_django_does(install):
    done = install.manage("migrate", "--skip-checks")
    assert done.returncode == 0, done.stderr


def test_a_new_sqlite_database_is_as_djangos_own_command_makes_it(
    empty_install, migrated_sqlite, tmp_path
):
    migrate_as_django_does(empty_install)
    (tmp_path / "quick").mkdir()
    fill_home((quick := Install(tmp_path / "quick")).home, migrated_sqlite)
    for asked in ("name, sql FROM sqlite_master", "app, name FROM django_migrations"):
        ours, djangos = (set(query(each, f"SELECT {asked}")) for each in (quick, empty_install))
        assert ours == djangos


def test_a_new_postgresql_database_is_as_djangos_own_command_makes_it(
    empty_install, postgres, migrated_postgres
):
    def schema(database):
        argv = [postgres_tools() / "pg_dump", "--schema-only", f"{postgres}/{database}"]
        lines = subprocess.check_output(argv, text=True).splitlines()
        return [line for line in lines if not line.startswith("\\")]  # Those hold a random key.

    empty_install.env["DATABASE_URL"] = f"{postgres}/postgres"
    query(empty_install, f"CREATE DATABASE {(name := f'plain_{uuid.uuid4().hex}')}")
    empty_install.env["DATABASE_URL"] = f"{postgres}/{name}"
    migrate_as_django_does(empty_install)
    assert schema(migrated_postgres) == schema(name)
