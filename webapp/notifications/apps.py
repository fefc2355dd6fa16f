from importlib import import_module

from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "webapp.notifications"

    def ready(self) -> None:
        import_module("webapp.notifications.mail")
        import_module("webapp.notifications.receivers")
