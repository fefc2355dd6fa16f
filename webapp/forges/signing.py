"""An admin's actions on how a connection signs commits."""

import re
from urllib.parse import urlsplit

from agent_worker.errors import TreadleError
from agent_worker.workspace.signing import sign_text
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, User
from webapp.forges.models import Connection
from webapp.lib.db.connections import release_connection
from webapp.lib.ssh_keys import new_key_pair


def make_key(user: User, connection: Connection, replaces: str = "") -> None:
    """Makes a signing key. Signing is off until the forge knows it.

    `replaces` is the public key that the admin saw, so that a second tab discards no newer one.
    """
    require(user, connection.team, Role.ADMIN)
    if connection.is_app:
        raise TreadleError("GitHub signs an App's commits, so it needs no key.")
    private, public = new_key_pair()
    unchanged = Connection.objects.filter(pk=connection.pk, signing_public_key=replaces)
    if not unchanged.update(signing_key=private, signing_public_key=public, signs_commits=False):
        if user.by_token:
            raise TreadleError("To replace the signing key, send its public key as `replaces`.")
        raise TreadleError("The signing key has changed meanwhile. This is the current one.")
    connection.refresh_from_db()
    audit(user, connection.team, "forge.signing_key_made", connection.url, public_key=public)


def set_signing(user: User, connection: Connection, *, on: bool) -> None:
    """Turns signing on or off. It stays off while the forge could not verify the signatures."""
    require(user, connection.team, Role.ADMIN)
    if on and not connection.is_app:
        release_connection()
        if not connection.forge_has_signing_key():
            raise TreadleError(
                f"{connection.name} does not list this signing key for {connection.account_login} "
                "yet. Add it to that account first."
            )
    same_key = {"pk": connection.pk, "signing_public_key": connection.signing_public_key}
    Connection.objects.filter(**same_key).update(signs_commits=on)
    connection.refresh_from_db()
    audit(user, connection.team, "forge.changed", connection.url, signs_commits=on)


def answer_challenge(user: User, connection: Connection, pasted: str) -> str:
    """Signs the token by which Gitea or Forgejo verifies a key, pasted alone or in its command.

    Only such a token is signed, so that nobody can get a commit signed here.
    """
    require(user, connection.team, Role.ADMIN)
    token = re.search(r"\b[0-9a-f]{64}\b", pasted)
    if not (token and connection.signing_key):
        raise TreadleError("Paste the command that the forge shows after you click Verify.")
    # Forgejo's namespace is its domain.
    named = re.search(r"sign\s+-n\s+['\"]?(\w[\w.-]{0,252})", pasted, re.ASCII)
    namespace = named[1] if named else "gitea"
    if namespace not in ("gitea", urlsplit(connection.url).hostname):
        raise TreadleError(f"That command is not from {connection.name}. Copy it again.")
    audit(user, connection.team, "forge.signing_key_proven", connection.url)
    return sign_text(connection.signing_key, namespace, token[0])
