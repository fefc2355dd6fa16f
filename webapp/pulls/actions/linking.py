"""Links a person on a forge to the Treadle account that they act as."""

from datetime import timedelta

from django.db.models import F, Value
from django.db.models.functions import Concat
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from webapp.accounts.audit import audit
from webapp.accounts.models import Membership, Role, User
from webapp.forges.models import Connection
from webapp.forges.protocol import Person
from webapp.pulls.linking import code_for
from webapp.pulls.models import Delivery, Trigger
from webapp.repos.models import Repository

LONGEST_WAIT = timedelta(days=1)


def link(connection: Connection, person: Person, code: str) -> str:
    """Links the person to the account that the code names, and returns the outcome as text."""
    user_id = int(code.partition("-")[0])
    user = User.objects.filter(pk=user_id).first()
    if not (user and constant_time_compare(code, code_for(connection, user_id, person.login))):
        return "Ignored: that code is not for this account."
    _record_link(connection, person, user)
    return f"Linked to {user.display_name}."


def link_after_sign_in(user: User, url: str, person: Person) -> None:
    """Links the account with which the user has signed in at this GitLab, in all their teams."""
    here = Connection.objects.filter(kind=Connection.Kind.GITLAB, url__iexact=url)
    for connection in here.filter(team__memberships__user=user):
        known = connection.identities.filter(person_id=person.id, user=user)
        if not known.update(login=person.login, email=person.email):  # They may have been renamed.
            _record_link(connection, person, user)


def _record_link(connection: Connection, person: Person, user: User) -> None:
    fields = {"user": user, "login": person.login, "email": person.email}
    connection.identities.update_or_create(person_id=person.id, defaults=fields)
    audit(user, connection.team, "forge.linked", person.login)
    now = timezone.now()
    waiting = Trigger.objects.filter(
        delivery__connection=connection,
        person_id=person.id,
        awaits_link=True,
        created_at__gt=now - LONGEST_WAIT,
    )
    Delivery.objects.filter(triggers__in=waiting).update(due_at=now)
    # Change their keys, so that the next scan treats the requests as new.
    waiting.update(key=Concat(Value("unlinked "), F("key")), awaits_link=False)


def unlink(user: User, connection: Connection) -> None:
    if user.identities.filter(connection=connection).delete()[0]:
        audit(user, connection.team, "forge.unlinked", connection.url)


def acting_user(repository: Repository, person: Person) -> User | None:
    connection = repository.connection
    assert connection
    if identity := connection.identities.filter(person_id=person.id).first():
        return identity.user
    return _bot_of(repository) if connection.unlinked_run_as_bot else None


def _bot_of(repository: Repository) -> User:
    email, name = f"bot-{repository.pk}@treadle.invalid", f"{repository.name[:90]} bot"
    bot = User.objects.filter(email=email, is_bot=True).first()
    bot = bot or User.objects.create_user(email, name=name, is_bot=True)
    Membership.objects.get_or_create(team=repository.team, user=bot, defaults={"role": Role.MEMBER})
    return bot
