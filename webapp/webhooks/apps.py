from importlib import import_module

from django.apps import AppConfig


class WebhooksConfig(AppConfig):
    name = "webapp.webhooks"

    def ready(self) -> None:
        import_module("webapp.webhooks.receivers")
