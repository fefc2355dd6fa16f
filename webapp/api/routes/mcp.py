"""A repository's MCP servers, for admins. Their values can be set but never read."""

from typing import Annotated

from django.urls import reverse
from ninja import Query, Router, Status
from pydantic import Field

from webapp.accounts import page_team
from webapp.accounts.access import SignedInRequest
from webapp.accounts.links import public_link
from webapp.accounts.models import Role
from webapp.api import bodies, schemas
from webapp.api.access import repository_for
from webapp.api.forms import as_typed, require_valid
from webapp.api.paging import Paging, page_of
from webapp.repos import actions, models
from webapp.repos.actions import mcp_offers
from webapp.repos.forms import McpServerForm
from webapp.repos.mcp_offers import Offer

router = Router(tags=["MCP servers"])

PATH = "/repositories/{int:repository_id}/mcp-servers"
OFFERS = "/repositories/{int:repository_id}/mcp-offers"
# What a header can hold, and so what the page takes.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,200}$")]
Value = Annotated[str, Field(pattern=r"^[ -~]*$", max_length=20_000)]


class McpServer(schemas.Shape):
    name: str
    target: str
    """Its URL or command, with `***` in place of keys. Saving it like that keeps them."""
    values: list[str]
    """The names of its variables or headers."""
    call_seconds: int
    sign_in: models.SignIn
    """The state of its OAuth sign-in."""
    sign_in_url: str | None
    """The page where an admin signs in, which takes a browser. A command has none."""


class NewMcpServer(bodies.Body):
    target: bodies.Text
    """A command, which runs in the sandbox, or a streamable HTTP URL, which the worker calls."""
    values: Annotated[dict[Name, Value], Field(max_length=bodies.MAX_PAIRS)] = {}
    """A command's variables, which the agent can read, or a URL's headers."""
    call_seconds: int = 120


class McpOffer(schemas.Shape):
    name: str
    version: str
    """Send this back to add the server as it is shown here."""
    target: str
    values: dict[str, str]
    """Its variables or headers, as the file has them, with `***` in place of keys."""
    variables: dict[str, str | None]
    """The values to ask for, each with its default, or null if it is required."""
    problem: str
    """Why it cannot be added, or empty."""


class McpOffers(schemas.Shape):
    items: list[McpOffer]


class AcceptedMcpOffer(bodies.Body):
    version: bodies.Text
    variables: Annotated[dict[Name, Value], Field(max_length=bodies.MAX_PAIRS)] = {}


def _shown(request: SignedInRequest, row: models.McpServer) -> McpServer:
    team = {page_team.FIELD: row.repository.team_id}
    page = reverse("mcp_sign_in", args=[row.repository_id, row.pk], query=team)
    return McpServer(
        name=row.name,
        target=row.shown_target,
        values=sorted(row.values),
        call_seconds=row.call_seconds,
        sign_in=models.SignIn(row.sign_in),
        sign_in_url=public_link(request, page) if row.is_remote else None,
    )


def _shown_offer(offer: Offer) -> McpOffer:
    return McpOffer(
        name=offer.name,
        version=offer.version,
        target=offer.shown_target,
        values=offer.shown_values,
        variables=offer.shown_variables,
        problem=offer.problem,
    )


@router.get(PATH, response=schemas.Page[McpServer], summary="List MCP servers")
def list_mcp_servers(
    request: SignedInRequest, repository_id: int, paging: Query[Paging]
) -> schemas.Page[McpServer]:
    servers = repository_for(request, repository_id, Role.ADMIN).mcp_servers.all()
    rows, cursor = page_of(servers, paging, "id")
    return schemas.Page[McpServer](items=[_shown(request, each) for each in rows], next=cursor)


@router.put(PATH + "/{slug:name}", response=McpServer, summary="Save MCP server")
def save_mcp_server(
    request: SignedInRequest, repository_id: int, name: str, body: NewMcpServer
) -> McpServer:
    """Adds a server, or replaces the one of that name. It applies from each task's next turn."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    require_valid(form := McpServerForm(as_typed(body.model_dump() | {"name": name})), "values")
    actions.save_mcp_server(request.user, repository, **form.cleaned_data)
    return _shown(request, repository.mcp_servers.get(name=name))


@router.delete(PATH + "/{slug:name}", response={204: None}, summary="Remove MCP server")
def remove_mcp_server(request: SignedInRequest, repository_id: int, name: str) -> Status[None]:
    """Removes a server. It is not an error if the server is already gone."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    if server := repository.mcp_servers.filter(name=name).first():
        actions.remove_mcp_server(request.user, repository, server.pk)
    return Status(204, None)


@router.delete(PATH + "/{slug:name}/sign-in", response={204: None}, summary="Sign out of server")
def sign_out_of_mcp_server(request: SignedInRequest, repository_id: int, name: str) -> Status[None]:
    """Deletes a server's OAuth tokens. It is not an error if there are none."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    if server := repository.mcp_servers.filter(name=name).first():
        actions.sign_out_of_mcp_server(request.user, server)
    return Status(204, None)


@router.get(OFFERS, response=McpOffers, summary="List servers in .mcp.json")
def list_mcp_offers(request: SignedInRequest, repository_id: int) -> McpOffers:
    """Lists the servers in .mcp.json on the default branch. None is started."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    offers = mcp_offers.find_offers(repository)
    return McpOffers(items=[_shown_offer(each) for each in offers])


@router.post(OFFERS + "/{slug:name}", response=McpServer, summary="Add server from .mcp.json")
def accept_mcp_offer(
    request: SignedInRequest, repository_id: int, name: str, body: AcceptedMcpOffer
) -> McpServer:
    """Saves a copy of a server in .mcp.json, or replaces the one of that name."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    offers = mcp_offers.find_offers(repository)
    offer = mcp_offers.choose_offer(offers, name, body.version)
    mcp_offers.accept_offer(request.user, repository, offer, body.variables)
    return _shown(request, repository.mcp_servers.get(name=name))
