from importlib import import_module

from django.apps import AppConfig


class SlackConfig(AppConfig):
    name = "webapp.slack"

    def ready(self) -> None:
        import_module("webapp.slack.notifications")
        import_module("webapp.slack.receivers")
