"""Notification settings in the API. The command line reads them too, so this imports no Django."""

from pydantic import BaseModel, ConfigDict


class NotificationChannel(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    label: str
    unavailable: str
    """What must be set up before it can reach you, or empty."""


class NotificationSettings(BaseModel):
    """For each kind of notification, the name of a channel or `off`."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    needs_you: str
    failed: str
    ready: str
    channels: list[NotificationChannel]
    problem: str
    """Why your latest notification has not arrived, or empty."""


class NotificationChange(BaseModel):
    """Each is `mail`, `slack` or `off`. What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    needs_you: str | None = None
    failed: str | None = None
    ready: str | None = None


class NotificationTest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    channel: str
