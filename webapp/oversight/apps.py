from importlib import import_module

from django.apps import AppConfig


class OversightConfig(AppConfig):
    name = "webapp.oversight"

    def ready(self) -> None:
        import_module("webapp.oversight.receivers")
