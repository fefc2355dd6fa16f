"""Builds what people are shown of saved tasks and their runs."""

from collections.abc import Iterable
from itertools import islice
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from webapp.accounts.models import Team, User
from webapp.pulls.models import Publication
from webapp.repos.models import visible_repositories
from webapp.saved_tasks import cron
from webapp.saved_tasks.models import Run, SavedTask, visible_saved_tasks
from webapp.saved_tasks.schemas import IncomingWebhook, RunInfo, SavedRepository, SavedTaskInfo
from webapp.threads.models import visible_threads

NEXT_RUNS = 5
_AS_THEY_ARE = (
    "id version name prompt branch rules zdr publish only_if_red schedule time_zone paused"
)


def by_name(user: User, team: Team) -> list[SavedTask]:
    """Lists the team's saved tasks that the user may see, without decrypting their prompts."""
    found = visible_saved_tasks(user).filter(team=team).defer("prompt", "rules_json")
    return sorted(found, key=lambda each: each.name.casefold())


def saved_task_info(saved: SavedTask) -> SavedTaskInfo:
    times = []
    if first := saved.next_run_at:
        later = cron.times_after(saved.schedule, saved.time_zone, max(first, timezone.now()))
        times = [first, *islice(later, NEXT_RUNS - 1)]
    targets = saved.targets.select_related("repository").order_by("repository__name")
    return SavedTaskInfo(
        **{name: getattr(saved, name) for name in _AS_THEY_ARE.split()},
        url=settings.SITE_URL + saved.get_absolute_url(),
        owner=saved.owner.email,
        repositories=[
            SavedRepository(id=each.repository_id, name=each.repository.name, paused=each.paused)
            for each in targets
        ],
        references=[SavedRepository.model_validate(x) for x in saved.references.order_by("name")],
        model=saved.model.name if saved.model else None,
        schedule_in_words=cron.describe(saved.schedule) if saved.schedule else "",
        next_runs=[each.astimezone(ZoneInfo(saved.time_zone)) for each in times],
        webhook=webhook_info(saved) if saved.webhook_scheme else None,
    )


def webhook_info(saved: SavedTask, secret: str | None = None) -> IncomingWebhook:
    fields = {"url": saved.webhook_url, "scheme": saved.webhook_scheme, "secret": secret}
    return IncomingWebhook.model_validate(fields | {"refusal": saved.webhook_refusal})


def visible_runs(user: User, saved: SavedTask) -> QuerySet[Run]:
    """Selects the runs that the user may see. One can be in a repository that it does not list."""
    runs = saved.runs.filter(repository__in=visible_repositories(user))
    runs = runs.filter(Q(thread=None) | Q(thread__in=visible_threads(user)))
    return runs.select_related("repository", "thread", "user").order_by("-pk")


def run_infos(runs: Iterable[Run]) -> list[RunInfo]:
    runs = list(runs)
    published = Publication.objects.filter(thread__in=[run.thread_id for run in runs])
    urls = dict(published.exclude(url="").order_by("pk").values_list("thread", "url"))
    return [_run_info(run, urls.get(run.thread.pk, "") if run.thread else "") for run in runs]


def _run_info(run: Run, pull_url: str) -> RunInfo:
    thread = run.thread
    label = "Skipped" if run.state == Run.State.SKIPPED else "Not started"
    if thread:
        label = "Erased" if thread.erased_at else thread.outcome.label
    names = ("id", "created_at", "due_at", "cause", "repository", "state", "reason")
    return RunInfo(
        **{name: getattr(run, name) for name in names},
        user=run.user.email,
        task=run.thread_id,
        outcome=thread.outcome.value if thread else None,
        label=label,
        pull_url=pull_url,
    )
