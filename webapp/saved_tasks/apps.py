from importlib import import_module

from django.apps import AppConfig


class SavedTasksConfig(AppConfig):
    name = "webapp.saved_tasks"

    def ready(self) -> None:
        import_module("webapp.saved_tasks.pausing")  # It registers a notification's words.
