from importlib import import_module

from django.apps import AppConfig


class FilesConfig(AppConfig):
    name = "webapp.files"

    def ready(self) -> None:
        import_module("webapp.files.receivers")
