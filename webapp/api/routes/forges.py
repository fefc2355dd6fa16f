"""A team's connections to forges, for admins."""

from typing import Any

from ninja import Query, Router, Status
from pydantic import ConfigDict

from webapp.accounts.access import SignedInRequest
from webapp.api.access import managed_team
from webapp.api.bodies import Body, Text
from webapp.api.forms import as_typed, invalid, require_valid
from webapp.api.paging import Paging, page_of, page_of_named
from webapp.api.schemas import Named, Page, Shape
from webapp.forges import actions, signing
from webapp.forges.forms import ConnectionForm
from webapp.forges.models import Connection
from webapp.lib.db.connections import release_connection
from webapp.pulls.health import problem_with
from webapp.repos.actions.picking import remove_connection

router = Router(tags=["Forges"])

ONE = "/forges/{int:forge_id}"


class MissingRight(Shape):
    name: str
    effect: str
    """What does not work without it."""


class Forge(Named):
    kind: str
    url: str
    account: str
    """The account that Treadle acts as. Empty for an App that is not installed yet."""
    handle: str
    is_personal: bool
    unlinked_run_as_bot: bool
    problem: str | None
    """Why its latest polls failed."""
    missing_rights: list[MissingRight] | None
    """What its credential lacked when it was last tested. Null if that is not known."""
    signs_commits: bool
    signing_public_key: str | None


class ForgeChange(Body):
    """Fields that are left out keep their values. The address cannot change."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"handle": "treadle"}]})

    token: Text | None = None
    """An access token, or an App's private key."""
    handle: Text | None = None
    """What people mention to start a task."""
    is_personal: bool | None = None
    """The account is also a person's own, so their labels and comments still start tasks."""
    unlinked_run_as_bot: bool | None = None
    """People with write access and no linked account run tasks as the repository's bot."""


class NewForge(ForgeChange):
    """The address must be public, or in TREADLE_PRIVATE_HOSTS."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"kind": "gitea", "url": "https://git.example", "token": "…"}]
        }
    )

    kind: Connection.Kind
    url: Text
    token: Text
    app_id: Text | None = None
    """For `github-app`."""


class ForgeRepository(Shape):
    name: str
    private: bool
    repository: int | None
    """Its id in Treadle, if it is attached."""
    has_webhook: bool


class Signing(Body):
    enabled: bool


class NewSigningKey(Body):
    replaces: Text = ""
    """The current `signing_public_key`, if there is one, so that no key is lost by accident."""


class Challenge(Body):
    challenge: Text
    """The token or the command that Gitea or Forgejo shows after you click Verify."""


class Signature(Shape):
    signature: str


@router.get("/forges", response=Page[Forge])
def list_forges(request: SignedInRequest, paging: Query[Paging]) -> Page[Forge]:
    """Lists the forge connections through which a repository can be attached."""
    rows, cursor = page_of(managed_team(request).connections.all(), paging, "id")
    return Page[Forge](items=[_shown(each) for each in rows], next=cursor)


@router.post("/forges", response={201: Forge})
def connect_forge(request: SignedInRequest, body: NewForge) -> Status[Forge]:
    """Connects a forge, if it accepts the token."""
    team, kind = managed_team(request), body.kind.value
    made = actions.connect(request.user, team, kind=kind, **_cleaned(Connection(kind=kind), body))
    return Status(201, _shown(made))


@router.get(ONE, response=Forge)
def get_forge(request: SignedInRequest, forge_id: int) -> Forge:
    return _shown(_connection(request, forge_id))


@router.patch(ONE, response=Forge)
def change_forge(request: SignedInRequest, forge_id: int, body: ForgeChange) -> Forge:
    """Tests the connection with the changes, and saves them if it works."""
    connection = _connection(request, forge_id)
    actions.edit_connection(request.user, connection, **_cleaned(connection, body))
    return _shown(connection)


@router.delete(ONE, response={204: None})
def remove_forge(request: SignedInRequest, forge_id: int) -> Status[None]:
    """Removes a connection and detaches its repositories, which lose their secrets for good."""
    remove_connection(request.user, _connection(request, forge_id))
    return Status(204, None)


@router.post(ONE + "/test", response=Forge)
def try_forge(request: SignedInRequest, forge_id: int) -> Forge:
    """Tests the credential, and reads its account and its rights again."""
    return change_forge(request, forge_id, ForgeChange())


@router.get(ONE + "/repositories", response=Page[ForgeRepository])
def list_forge_repositories(
    request: SignedInRequest, forge_id: int, paging: Query[Paging]
) -> Page[ForgeRepository]:
    """Lists by name the repositories that the connection can attach."""
    connection = _connection(request, forge_id)
    attached = {each.forge_id: each for each in connection.repositories.filter(detached=False)}
    release_connection()
    offered = {each.name: each for each in connection.forge().repositories()}
    repos, cursor = page_of_named(offered, paging)
    items = [
        ForgeRepository(
            name=repo.name,
            private=repo.private,
            repository=row.pk if (row := attached.get(repo.id)) else None,
            has_webhook=bool(row and row.has_hook),
        )
        for repo in repos
    ]
    return Page[ForgeRepository](items=items, next=cursor)


@router.put(ONE + "/signing", response=Forge)
def set_signing(request: SignedInRequest, forge_id: int, body: Signing) -> Forge:
    """Turns signed commits on or off. The forge must know the key first."""
    connection = _connection(request, forge_id)
    signing.set_signing(request.user, connection, on=body.enabled)
    return _shown(connection)


@router.post(ONE + "/signing/key", response=Forge)
def make_signing_key(
    request: SignedInRequest, forge_id: int, body: NewSigningKey | None = None
) -> Forge:
    """Makes a signing key, and turns signing off until you have added it on the forge."""
    connection = _connection(request, forge_id)
    signing.make_key(request.user, connection, body.replaces if body else "")
    return _shown(connection)


@router.post(ONE + "/signing/challenge", response=Signature)
def answer_signing_challenge(request: SignedInRequest, forge_id: int, body: Challenge) -> Signature:
    connection = _connection(request, forge_id)
    return Signature(signature=signing.answer_challenge(request.user, connection, body.challenge))


def _connection(request: SignedInRequest, forge_id: int) -> Connection:
    return managed_team(request).connections.get(pk=forge_id)


def _cleaned(connection: Connection, body: ForgeChange) -> dict[str, Any]:
    given = body.model_dump(exclude_none=True, exclude={"kind"})
    if given.get("token") is not None and not given["token"].strip():
        raise invalid("token", "It is empty.")  # The form would keep the stored one.
    stored = ConnectionForm(None, connection).initial
    form = ConnectionForm(as_typed({**stored, **given}), connection)
    if unused := [name for name, value in given.items() if value and name not in form.fields]:
        raise invalid(unused[0], f"A connection of the kind {connection.kind} has no such setting.")
    require_valid(form)
    return form.cleaned_data


def _shown(connection: Connection) -> Forge:
    lacks = [MissingRight(name=name, effect=effect) for name, effect in connection.lacks]
    return Forge(
        id=connection.pk,
        name=connection.name,
        kind=connection.kind,
        url=connection.url,
        account=connection.account_login if connection.account_id else "",
        handle=connection.handle,
        is_personal=connection.is_personal,
        unlinked_run_as_bot=connection.unlinked_run_as_bot,
        problem=problem_with(connection) or None,
        missing_rights=None if connection.missing_rights is None else lacks,
        signs_commits=connection.signs_commits,
        signing_public_key=connection.signing_public_key or None,
    )
