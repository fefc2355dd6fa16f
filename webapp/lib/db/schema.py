"""Migrates a database, and an empty one in a third of the time that `manage.py migrate` takes.

It uses Django's private `ProjectState._reload`. A test checks that both ways give one schema.
"""

import pkgutil
import sys
from collections.abc import Sequence

from django.apps import apps
from django.apps.registry import Apps
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.db.migrations.state import ProjectState


class _QuickState(ProjectState):
    """After each operation Django rebuilds all related models, which here is nearly every model."""

    def reload_model(self, app_label: str, model_name: str, delay: bool = False) -> None:
        if "apps" in vars(self):
            self.is_delayed = True  # So a migration that runs Python gets them all rebuilt.
            self._reload({(app_label, model_name)})  # type: ignore[attr-defined]


def create_tables(migrations: Sequence[tuple[str, str]] | None = None) -> Apps:
    """Migrates an empty database up to these migrations, or all. Returns the models as of then."""
    executor = MigrationExecutor(connection)
    state = _QuickState(real_apps=executor.loader.unmigrated_apps)
    newest = executor.loader.graph.leaf_nodes()
    executor.migrate(newest if migrations is None else migrations, state=state)
    state.clear_delayed_apps_cache()
    return state.apps


def is_migrated() -> bool:
    """Says whether each migration is applied. It goes by their names, so as to import none."""
    applied = MigrationRecorder(connection).applied_migrations()
    return all(
        (app.label, name) in applied
        for app in apps.get_app_configs()
        for _, name, _ in pkgutil.iter_modules([f"{app.path}/migrations"])
    )


def migrate() -> None:
    """Applies all migrations. A database that can hold data is left wholly to Django."""
    if not connection.introspection.table_names():
        create_tables()
    call_command("migrate", verbosity=0, stdout=sys.stderr)
