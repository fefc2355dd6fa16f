from importlib import import_module

from django.apps import AppConfig


class ReviewsConfig(AppConfig):
    name = "webapp.reviews"

    def ready(self) -> None:
        import_module("webapp.reviews.receivers")
