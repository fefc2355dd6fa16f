"""Delivers notifications through the instance's SMTP server."""

from email.utils import parseaddr
from smtplib import SMTPRecipientsRefused, SMTPResponseException
from uuid import UUID

from django.conf import settings
from django.core.mail import EmailMessage

from webapp.accounts.actions.owner import UNCLAIMED_EMAIL
from webapp.accounts.models import Team, User
from webapp.notifications import channels
from webapp.notifications.outbox import TryAgain, Undeliverable

SETTINGS_PATH = "/notifications/"


class Mail:
    name = channels.MAIL
    label = "Mail"

    def why_unavailable(self, user: User, team: Team) -> str:
        if not settings.CONFIG.smtp_url:
            return "Mail is not set up. Whoever runs Treadle can set TREADLE_SMTP_URL."
        if user.email == UNCLAIMED_EMAIL:
            return "Your account has no mail address yet. Add one to your profile."
        return ""

    def send(self, user: User, team: Team, message: channels.Message, message_id: UUID) -> None:
        domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2] or "localhost"
        footer = f"-- \nChoose what Treadle tells you: {settings.SITE_URL}{SETTINGS_PATH}"
        parts = (_one_line(message.subject), message.url, message.detail, footer)
        mail = EmailMessage(
            # A mail program would decode "=?", and show other words than the title's.
            subject=f"[Treadle] {_one_line(message.subject)}".replace("=?", "= ?"),
            body="\n\n".join(filter(None, parts)) + "\n",
            to=[user.email],
            headers={"Message-ID": f"<{message_id}@{domain}>", "Auto-Submitted": "auto-generated"},
        )
        try:
            mail.send()
        except SMTPRecipientsRefused as error:
            code = next(iter(error.recipients.values()))[0]
            failure = Undeliverable if code >= 500 else TryAgain
            raise failure(f"The mail server refused your address with code {code}.") from None
        except SMTPResponseException as error:  # Its text may quote the message.
            raise TryAgain(f"The mail server answered with code {error.smtp_code}.") from None
        except ValueError:
            raise Undeliverable("Your address, or TREADLE_MAIL_FROM, is no mail address.") from None
        except OSError as error:
            raise TryAgain(f"The mail server could not be reached: {error}.") from None


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


channels.register(Mail())
