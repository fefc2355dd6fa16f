"""Empty databases with the current schema. Migrating takes seconds, so most start as a copy."""

import fcntl
import sqlite3
import subprocess
from contextlib import closing

import psycopg

from tests.support.install import Install
from tests.support.servers import postgres_tools

SQLITE = "treadle.sqlite3"
_MIGRATE = "from webapp.lib.db.schema import migrate; migrate()"


def migrated_sqlite(folder):
    """Returns a database in `folder`. Of the processes that share it, only the first migrates."""
    return _once(folder / SQLITE, lambda draft: copy_sqlite(_migrate(folder) / SQLITE, draft))


def copy_sqlite(source, target):
    with closing(sqlite3.connect(source)) as connection:
        connection.execute("VACUUM INTO ?", [str(target)])


def fill_home(home, database):
    home.mkdir(0o700, exist_ok=True)
    copy_sqlite(database, home / SQLITE)


def create_migrated_postgres(server, name, folder):
    """Creates a database. The first process migrates it, and leaves the others a dump."""
    url, tools = f"{server}/{name}", postgres_tools()

    def migrate_and_dump(draft):
        _execute(server, "CREATE DATABASE dumped")
        _migrate(folder, DATABASE_URL=f"{server}/dumped")
        subprocess.run([tools / "pg_dump", "-Fc", "-f", draft, f"{server}/dumped"], check=True)

    dump = _once(folder / "postgres.dump", migrate_and_dump)
    _execute(server, f"CREATE DATABASE {name}")
    subprocess.run([tools / "pg_restore", "--single-transaction", "-d", url, dump], check=True)
    return url


def copy_postgres(server, source, name):
    _execute(server, f"CREATE DATABASE {name} TEMPLATE {source}")
    return f"{server}/{name}"


def _execute(server, statement):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(statement)


def _migrate(folder, **variables):
    install = Install(folder)
    install.env |= {"DATABASE_URL": "", "REDIS_URL": ""} | variables
    done = install.manage("shell", "--no-imports", "-c", _MIGRATE)
    assert done.returncode == 0, done.stderr
    return install.home


def _once(path, make):
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            make(draft := path.with_suffix(".draft"))
            draft.rename(path)
    return path
