"""Reads and changes a person's own notification settings."""

from uuid import uuid4

from django.conf import settings
from django.db import transaction

from agent_worker.errors import TreadleError
from webapp.accounts.access import current_team
from webapp.accounts.audit import audit_account
from webapp.accounts.models import User
from webapp.lib import rate_limit
from webapp.lib.parsing import unwrapped
from webapp.notifications.channels import CHANNELS, MAIL, OFF, Channel, Message, preferences_of
from webapp.notifications.models import Kind, Notification, Preference
from webapp.notifications.schemas import (
    NotificationChange,
    NotificationChannel,
    NotificationSettings,
)

TESTS_A_MINUTE = 5
_SPELLINGS = {"email": MAIL, "e-mail": MAIL, "none": OFF, "no": OFF, "never": OFF}


def settings_of(user: User) -> NotificationSettings:
    team = current_team(user)
    failed = Notification.objects.filter(user=user, team=team).exclude(problem="")
    latest = failed.order_by("created_at").last()
    return NotificationSettings(
        **{kind.value: channel for kind, channel in preferences_of(user).items()},
        channels=[
            NotificationChannel(
                name=each.name, label=each.label, unavailable=each.why_unavailable(user, team)
            )
            for each in CHANNELS.values()
        ],
        problem=latest.problem if latest else "",
    )


@transaction.atomic
def choose_channels(user: User, change: NotificationChange) -> None:
    """Saves the channel for each given kind, unless it cannot reach the user."""
    before, changed = preferences_of(user), {}
    for kind, typed in change.model_dump(exclude_none=True).items():
        if (name := _read_name(typed)) == before[Kind(kind)]:
            continue
        changed[kind] = name if name == OFF else _usable(user, name).name
        Preference.objects.update_or_create(user=user, kind=kind, defaults={"channel": name})
    if changed:
        audit_account(user, user, "account.notifications_changed", **changed)


def send_test(user: User, channel_name: str) -> None:
    """Sends a message at once, so that a failure can be shown."""
    channel = _usable(user, _read_name(channel_name))
    if not rate_limit.allow(f"test-notification:{user.pk}", TESTS_A_MINUTE, shared=True):
        raise rate_limit.TooFast(f"You may send {TESTS_A_MINUTE} tests a minute.")
    message = Message("Notifications reach you here", f"{settings.SITE_URL}/")
    channel.send(user, current_team(user), message, uuid4())


def _read_name(typed: str) -> str:
    name = unwrapped(typed).lower()
    return _SPELLINGS.get(name, name)


def _usable(user: User, name: str) -> Channel:
    if name not in CHANNELS:
        raise TreadleError(
            f"There is no channel {name[:40]!r}. Choose {', '.join(CHANNELS)} or off."
        )
    if reason := CHANNELS[name].why_unavailable(user, current_team(user)):
        raise TreadleError(reason)
    return CHANNELS[name]
