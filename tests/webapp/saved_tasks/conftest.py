import pytest
from django.utils import timezone

from tests.support.clock import Clock
from tests.support.git import make_repository
from webapp.notifications import sending
from webapp.notifications.models import Notification
from webapp.repos.actions import attach_repository
from webapp.saved_tasks import actions, periodic, scheduling
from webapp.saved_tasks.models import Run
from webapp.saved_tasks.pausing import TOPIC


@pytest.fixture
def clock(tmp_path, monkeypatch):
    made = Clock(tmp_path / "clock")
    monkeypatch.setattr(timezone, "datetime", made.as_datetime())
    made.set("2031-01-01T12:00Z")
    return made


@pytest.fixture
def library(owner, team, tmp_path):
    """A second repository."""
    origin = make_repository(tmp_path / "remotes" / "library", {"lib.py": ""})
    return attach_repository(owner, team, str(origin))


@pytest.fixture
def save(member, team, provider, request):
    def create(**given):
        if "repositories" not in given:
            given["repositories"] = [request.getfixturevalue("repository")]
        return actions.create(member, team, {"name": "Tidy", "prompt": "Tidy up"} | given)

    return create


@pytest.fixture
def at(clock):
    """Sets the clock, does what a worker then does, and returns the new runs."""

    def fire(moment):
        before = list(Run.objects.values_list("pk", flat=True))
        clock.set(moment)
        periodic.fire_schedules()
        for each in scheduling._asking.values():
            each.join()
        periodic.count_failures()
        return list(Run.objects.exclude(pk__in=before).order_by("pk"))

    return fire


@pytest.fixture
def told(settings, monkeypatch, mailoutbox):
    """Sends the notifications about saved tasks, and returns the new mail."""
    monkeypatch.setattr(settings.CONFIG, "smtp_url", "smtp://127.0.0.1")

    def send():
        mailoutbox.clear()
        for each in Notification.objects.filter(topic=TOPIC):
            sending.send(each)
        return {mail.to[0].partition("@")[0]: mail.body for mail in mailoutbox}

    return send
