"""Notification settings in the API. The command line reads them too, so this imports no Django."""

from pydantic import ConfigDict

from agent_worker.lib.schema import Schema


class NotificationChannel(Schema):
    name: str
    label: str
    unavailable: str
    """What must be set up before it can reach you, or empty."""


class NotificationSettings(Schema):
    """For each kind of notification, the name of a channel or `off`."""

    needs_you: str
    failed: str
    ready: str
    channels: list[NotificationChannel]
    problem: str
    """Why your latest notification has not arrived, or empty."""


class NotificationChange(Schema):
    """Each is `mail`, `slack` or `off`. What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    needs_you: str | None = None
    failed: str | None = None
    ready: str | None = None


class NotificationTest(Schema):
    model_config = ConfigDict(extra="forbid")

    channel: str
