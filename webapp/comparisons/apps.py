from importlib import import_module

from django.apps import AppConfig


class ComparisonsConfig(AppConfig):
    name = "webapp.comparisons"

    def ready(self) -> None:
        import_module("webapp.comparisons.receivers")
