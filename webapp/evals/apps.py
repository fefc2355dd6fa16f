from importlib import import_module

from django.apps import AppConfig


class EvalsConfig(AppConfig):
    name = "webapp.evals"

    def ready(self) -> None:
        import_module("webapp.evals.receivers")
