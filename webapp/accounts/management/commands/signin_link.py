from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from webapp.accounts.audit import audit_account
from webapp.accounts.links import SIGN_IN_MINUTES, sign_in_path
from webapp.accounts.models import people


class Command(BaseCommand):
    help = "Prints a link that signs a person in once, without a password or single sign-on."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *_: Any, email: str, **__: Any) -> None:
        active = people().filter(is_active=True)
        user = active.filter(email=email.strip().lower()).first()
        if user is None:
            admins = ", ".join(each.email for each in active.filter(is_superuser=True))
            raise CommandError(f"No active account has this address. Instance admins: {admins}.")
        audit_account(None, user, "account.sign_in_link_made")
        self.stdout.write(f"Open this within {SIGN_IN_MINUTES} minutes. It works once:")
        self.stdout.write(settings.SITE_URL + sign_in_path(user))
