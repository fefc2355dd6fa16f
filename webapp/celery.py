"""The Celery application: `celery -A webapp worker` finds it here."""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

RUN_TURN = "treadle.run_turn"

app = Celery("treadle")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()  # Or a worker on another thread would take tasks and never run them.
