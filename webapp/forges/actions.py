from django.db import transaction

from agent_worker.errors import TreadleError
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.forges import cleaning, signals
from webapp.forges.http import NoForge
from webapp.forges.models import Connection
from webapp.forges.protocol import ForgeError, NotFound, Person, Unavailable
from webapp.lib.db.connections import release_connection

_FROM_FORGE = ("account_id", "account_login", "account_email", "missing_rights")


def connect(
    user: User,
    team: Team,
    *,
    kind: str,
    url: str,
    token: str,
    app_id: str = "",
    handle: str = "treadle",
    is_personal: bool = False,
    unlinked_run_as_bot: bool = False,
) -> Connection:
    """Connects a forge if it accepts the token, which for an App is its private key."""
    require(user, team, Role.ADMIN)
    if kind not in Connection.Kind.values:
        raise TreadleError(f"The kind of forge is one of {', '.join(Connection.Kind.values)}.")
    connection = Connection(team=team, kind=kind, guarded=not user.acts_as_instance_admin)
    if connection.is_app:
        connection.app_id, connection.signs_commits = cleaning.clean_app_id(app_id), True
    _set_token(connection, token)
    _set_options(connection, handle, is_personal, unlinked_run_as_bot)
    account = _find(connection, url)
    if team.connections.filter(url=connection.url, account_id=account.id).exists():
        raise TreadleError(
            f"{connection.name} is already connected as {account.login}. To change its token, "
            "open that connection in Settings."
        )
    _read_rights(connection)
    _save(user, connection, account, "forge.connected", links=connection.is_personal)
    return connection


def edit_connection(
    user: User,
    connection: Connection,
    *,
    handle: str,
    unlinked_run_as_bot: bool,
    is_personal: bool = False,
    token: str = "",
) -> None:
    """Changes a connection's settings. An empty token keeps the stored one.

    The address cannot change, so that no token is sent to the wrong host.
    """
    require(user, connection.team, Role.ADMIN)
    _set_options(connection, handle, is_personal, unlinked_run_as_bot)
    if token:
        _set_token(connection, token)
    release_connection()
    account = connection.forge().me()
    _read_rights(connection)
    # Only giving the token shows that the account is one's own.
    links = connection.is_personal and bool(token)
    # Only these, since someone may have changed the others while the forge was asked.
    changed = ["handle", "is_personal", "unlinked_run_as_bot", *_FROM_FORGE]
    if token:
        changed.append("token")
    _save(user, connection, account, "forge.changed", links, changed, new_token=bool(token))


def refresh_account(connection: Connection) -> None:
    """Stores what the forge now says of the connection's account and its rights."""
    release_connection()
    _set_account(connection, connection.forge().me())
    _read_rights(connection)
    connection.save(update_fields=_FROM_FORGE)


def _set_account(connection: Connection, account: Person) -> None:
    connection.account_id, connection.account_login = account.id, account.login
    connection.account_email = account.email


def _read_rights(connection: Connection) -> None:
    try:
        connection.missing_rights = connection.forge().missing_rights()
    except ForgeError:  # The credential has just worked, so this is no reason to refuse it.
        connection.missing_rights = None


def _set_token(connection: Connection, text: str) -> None:
    clean = cleaning.clean_private_key if connection.is_app else cleaning.clean_token
    connection.token = clean(text)


def _set_options(connection: Connection, handle: str, is_personal: bool, as_bot: bool) -> None:
    connection.handle = cleaning.clean_handle(handle)
    connection.is_personal = is_personal and not connection.is_app
    connection.unlinked_run_as_bot = as_bot


def _find(connection: Connection, typed: str) -> Person:
    """Sets the connection's URL to the first at which the forge answers."""
    release_connection()
    refusals: list[ForgeError] = []
    for url in cleaning.forge_urls(typed, is_github=connection.is_github):
        connection.url = url
        try:
            return connection.forge().me()
        except (NotFound, NoForge):
            continue
        except Unavailable:
            raise
        except ForgeError as error:  # This may come from another site, above the forge's path.
            refusals.append(error)
    if refusals:
        raise refusals[0]
    raise ForgeError(
        f"No forge of this kind answers at {connection.name}. Check the address and the kind, and "
        "that no sign-in page is in front of its API."
    )


@transaction.atomic
def _save(
    user: User,
    connection: Connection,
    account: Person,
    action: str,
    links: bool,
    changed: list[str] | None = None,
    **details: bool,
) -> None:
    _set_account(connection, account)
    connection.save(update_fields=changed)
    signals.connection_tested.send(Connection, connection=connection)
    # A link lets that account act as the user, and would outlast the token that made it.
    if links and not user.by_token:
        fields = {"user": user, "login": account.login, "email": account.email}
        connection.identities.update_or_create(person_id=account.id, defaults=fields)
    audit(
        user,
        connection.team,
        action,
        connection.url,
        account=account.login,
        is_personal=connection.is_personal,
        unlinked_run_as_bot=connection.unlinked_run_as_bot,
        **details,
    )
