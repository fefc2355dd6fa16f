"""Says which threads have zero data retention, and who may turn it on."""

from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize

from agent_worker.errors import TreadleError
from webapp.accounts.access import has_role
from webapp.accounts.models import Role, User
from webapp.lib.db.prepared import prepared
from webapp.providers.models import Provider
from webapp.repos.models import Repository
from webapp.threads.models import Step, Thread, of_repositories

NOT_BY_THREAD = (
    "This team does not let people turn zero data retention on for a single task. "
    "An admin can turn it on for the repository."
)


def starts_with_zdr(repository: Repository, wished: bool) -> bool:
    """Says whether a new thread has ZDR. The strictest of team, repository and person wins."""
    [now] = _with_team(repository.pk)
    imposed = now.team.zdr or now.has_zdr
    if wished and not (imposed or now.team.zdr_by_thread):
        raise TreadleError(NOT_BY_THREAD)
    return wished or imposed


@prepared
def _with_team(pk: int) -> QuerySet[Repository]:
    return Repository.objects.select_related("team").filter(pk=pk)


def why_not_turn_on(user: User, thread: Thread) -> str:
    """Says why the user may not turn ZDR on, which leads to erasure. It is empty if they may."""
    if not thread.team.zdr_by_thread:
        return NOT_BY_THREAD
    if thread.created_by_id != user.pk and not has_role(user, thread.team, Role.ADMIN):
        return "Only an admin, or the person who started a task, can turn this on."
    return ""


def lacking_zdr(repository: Repository) -> QuerySet[Thread]:
    """Finds the threads that would get it if it were turned on for the repository."""
    return of_repositories(entries_of(repository)).filter(zdr=False, erased_at=None)


def entries_of(repository: Repository) -> QuerySet[Repository]:
    return Repository.objects.filter(pk__in=[each.pk for each in (repository, *repository.twins())])


def already_left(thread: Thread) -> str:
    """Describes what has already been sent to places that no erasure reaches."""
    steps = Step.objects.filter(turn__thread=thread)
    places = []
    for provider in _providers(thread, steps):
        count = steps.filter(model__provider=provider).count()
        standing = "approved" if provider.zdr_approved else "not approved"
        sent = [f"{count:,} request{pluralize(count)}"] if count else []
        if thread.active and provider == thread.model.provider:
            sent.append("any request now under way")
        places.append(f"{' and '.join(sent)} to {provider.name} ({standing} for ZDR)")
    if places and thread.rules.web_search:
        places.append("any web searches")
    if places:
        servers = thread.repository.mcp_servers.order_by("name")
        places += [f"any calls to the MCP server {each.name}" for each in servers if each.is_remote]
    if thread.pull_state:
        places.append("its pull request")
    elif thread.checkpoint_id:
        places.append("any branch that it has pushed")
    backups = "Backups made before now may hold the task."
    if not places:
        return f"Nothing had gone to a provider yet. {backups}"
    return f"What had already left: {'; '.join(places)}. {backups}"


def _providers(thread: Thread, steps: QuerySet[Step]) -> QuerySet[Provider]:
    used = Q(pk__in=steps.values("model__provider"))
    if thread.active:
        used |= Q(pk=thread.model.provider_id)
    return Provider.objects.filter(used).exclude(source=Provider.Source.SAMPLE).order_by("pk")


def unapproved(provider: Provider) -> str:
    return (
        f"This task has zero data retention, and {provider.name} is not approved for that. "
        "Choose a model of an approved provider. An admin approves one on its page, or with "
        "TREADLE_PROVIDER_ZDR=1 if it comes from the environment."
    )
