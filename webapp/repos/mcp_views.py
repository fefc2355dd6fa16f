"""The pages that add and remove a repository's MCP servers, and sign in to them."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, current_team, require
from webapp.accounts.links import public_link
from webapp.accounts.models import Role
from webapp.accounts.page_team import show_team
from webapp.lib.forms import errors_on
from webapp.lib.views import errors_as_messages
from webapp.repos import actions
from webapp.repos.actions.mcp_offers import accept_offer, choose_offer, find_offers
from webapp.repos.forms import McpOfferForm, McpServerForm, McpSignInForm
from webapp.repos.models import McpServer
from webapp.repos.views import managed_repository

# The session holds the state and the server of each sign-in that this browser has started.
_STARTED = "mcp_sign_ins"
MAX_STARTED = 10


def add(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = managed_repository(request, pk)
    form = McpServerForm(request.POST or None)
    if form.is_valid():
        with errors_on(form, "target"):
            actions.save_mcp_server(request.user, repository, **form.cleaned_data)
            messages.success(request, "Tasks get the server's tools from their next turn.")
            return redirect("repository", pk)
    return render(request, "form_page.html", {"title": "Add an MCP server", "form": form})


def offers(request: SignedInRequest, pk: int) -> HttpResponse:
    """Shows the servers in the repository's .mcp.json, and adds the one that is submitted."""
    repository = managed_repository(request, pk)
    try:
        found = find_offers(repository)
    except TreadleError as error:
        messages.error(request, str(error))
        return redirect("repository", pk)
    forms = {each.name: McpOfferForm(None, each) for each in found}
    if sent := request.POST:
        with errors_as_messages(request):
            offer = choose_offer(found, sent.get("name", ""), sent.get("version", ""))
            form = forms[offer.name] = McpOfferForm(sent, offer)
            if form.is_valid():
                with errors_on(form):
                    accept_offer(request.user, repository, offer, form.cleaned_data)
                    messages.success(request, f"Tasks get {offer.name} from their next turn.")
                    return redirect("repository", pk)
    added = set(repository.mcp_servers.values_list("name", flat=True))
    rows = [(each, forms[each.name], each.name in added) for each in found]
    return render(request, "repos/mcp_offers.html", {"repository": repository, "offers": rows})


@require_POST
def remove(request: SignedInRequest, pk: int, server_pk: int) -> HttpResponse:
    actions.remove_mcp_server(request.user, managed_repository(request, pk), server_pk)
    return redirect("repository", pk)


def sign_in(request: SignedInRequest, pk: int, server_pk: int) -> HttpResponse:
    server = managed_repository(request, pk).mcp_servers.filter(pk=server_pk).first()
    if server is None:
        messages.error(request, "That MCP server has been removed.")
        return redirect("repository", pk)
    form = McpSignInForm(request.POST or None, server)
    if form.is_valid():
        with errors_on(form):
            url, state = actions.start_mcp_sign_in(
                request.user, server, _redirect_url(request), _session(request), **form.cleaned_data
            )
            started = [*request.session.get(_STARTED, []), [state, server.pk]]
            request.session[_STARTED] = started[-MAX_STARTED:]
            # Browsers apply form-action to a redirect after a form, so a page stands in between.
            return render(request, "socialaccount/leaving.html", {"url": url})
    return render(request, "repos/mcp_sign_in.html", {"server": server, "form": form})


@require_GET
def callback(request: SignedInRequest, issuer: str) -> HttpResponse:
    """Finishes a sign-in. The SDK checks that `issuer` stands for the one that it was sent to."""
    started = dict(request.session.get(_STARTED, []))
    server = McpServer.objects.filter(pk=started.pop(request.GET.get("state"), None)).first()
    request.session[_STARTED] = list(started.items())
    if server is None:
        current_team(request.user, Role.ADMIN)
        problem = "That sign-in has ended, or was started in another browser. Start it again."
        messages.error(request, problem)
        return redirect("settings")
    require(request.user, server.repository.team, Role.ADMIN)
    show_team(request.user, server.repository.team)
    with errors_as_messages(request):
        actions.finish_mcp_sign_in(request.user, server, request.get_full_path(), _session(request))
        messages.success(request, f"Signed in to {server.name}. It applies from the next turn.")
        return redirect("repository", server.repository_id)
    return redirect("mcp_sign_in", server.repository_id, server.pk)


@require_POST
def sign_out(request: SignedInRequest, pk: int, server_pk: int) -> HttpResponse:
    if server := managed_repository(request, pk).mcp_servers.filter(pk=server_pk).first():
        actions.sign_out_of_mcp_server(request.user, server)
        messages.success(request, f"Signed out of {server.name}.")
    return redirect("repository", pk)


def _redirect_url(request: SignedInRequest) -> str:
    """Returns the callback's URL, with a placeholder that the SDK fills in for each issuer."""
    url = public_link(request, reverse("mcp_callback", args=["ISSUER"]))
    return url.replace("/ISSUER/", "/{issuer_hash}/")


def _session(request: SignedInRequest) -> str:
    return request.session.session_key or ""
