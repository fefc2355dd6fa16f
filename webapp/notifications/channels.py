"""The ways in which a notification can reach a person, and which of them each person gets."""

from dataclasses import dataclass
from typing import Protocol
from uuid import UUID

from webapp.accounts.models import Team, User
from webapp.notifications.models import Kind, Preference
from webapp.notifications.news import News

MAIL = "mail"
OFF = "off"
_DEFAULTS = {Kind.NEEDS_YOU: MAIL, Kind.FAILED: OFF, Kind.READY: OFF}


@dataclass(frozen=True)
class Message:
    """What a notification says. All of it is plain text, which a channel must escape."""

    headline: str
    """Treadle's own words, such as an outcome's label."""
    url: str
    title: str = ""
    """What it is about. Like `detail`, it is empty under zero data retention."""
    detail: str = ""
    news: News | None = None
    """Set if it is about a task."""

    @property
    def subject(self) -> str:
        return f"{self.headline}: {self.title}" if self.title else self.headline


class Channel(Protocol):
    name: str
    label: str

    def why_unavailable(self, user: User, team: Team) -> str:
        """Says what must be set up before it can reach the user. It is empty if nothing must.

        It is called inside transactions, so it may only read the database.
        """

    def send(self, user: User, team: Team, message: Message, message_id: UUID) -> None:
        """Sends within a minute, or raises `outbox.TryAgain` or `outbox.Undeliverable`."""


CHANNELS: dict[str, Channel] = {}


def register(channel: Channel) -> None:
    CHANNELS[channel.name] = channel


def preferences_of(user: User) -> dict[Kind, str]:
    chosen = Preference.objects.filter(user=user)
    return _DEFAULTS | {Kind(each.kind): each.channel for each in chosen}


def channel_for(user: User, team: Team, kind: Kind) -> Channel | None:
    """Returns the channel that the user has chosen, or mail if that one cannot reach them."""
    if not user.may_sign_in or (chosen := preferences_of(user)[kind]) == OFF:
        return None
    candidates = (CHANNELS[name] for name in (chosen, MAIL) if name in CHANNELS)
    return next((each for each in candidates if not each.why_unavailable(user, team)), None)
