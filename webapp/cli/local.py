"""The commands' back end that works on the home, as its owner.

What only one command needs is imported in its method, so that the others do not wait for it.
"""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from django.conf import settings
from django.db.models import F

from agent_worker.errors import TreadleError
from agent_worker.events import Attachment
from agent_worker.lib.tuning import loading_code
from agent_worker.sandbox.protocol import SandboxError
from webapp.accounts.access import current_team
from webapp.accounts.models import User
from webapp.api import present, present_attempts, schemas
from webapp.api.actions import (
    by_prefix,
    estimate_task,
    follow_up,
    pick_attempt,
    start_review,
    start_task,
    stop,
)
from webapp.api.bodies import Host, Message, NewReview, NewTask, SetupOrder, Verdict
from webapp.api.sandboxes import Sandbox
from webapp.api.schemas import Estimate, Publication, Task
from webapp.cli.backend import Evals, Files, SavedTasks, Watch
from webapp.cli.checkout import current_checkout
from webapp.cli.home import WorkerLock, prepare_to_work, setting_up
from webapp.cli.outgoing import Notifications, Webhooks
from webapp.cli.terminal import tell
from webapp.comparisons.actions import compare_again, read_comparison
from webapp.comparisons.schemas import Comparison
from webapp.environments.actions import steer_automatic_setup
from webapp.environments.models import environment_of
from webapp.environments.overview import overview_of
from webapp.environments.report import Overview
from webapp.files.schemas import SentChanges
from webapp.files.uploads import sent_changes
from webapp.previews.schemas import Previews
from webapp.providers.actions import import_from_environment
from webapp.providers.models import Model, Provider, offered_models
from webapp.pulls.actions import publish, run_checks
from webapp.repos.actions import attach_repository
from webapp.repos.models import Repository
from webapp.slack import actions as slack
from webapp.slack.health import status_of
from webapp.slack.schemas import SlackStatus, SlackTokens
from webapp.threads import actions
from webapp.threads.actions import retention
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Thread, find_thread, visible_threads
from webapp.threads.periodic import apply_retention
from webapp.threads.read_audit import note_opening, note_reading_task, take_patch
from webapp.threads.retention import policy
from webapp.threads.sandboxes import owner_of, state_of

if TYPE_CHECKING:
    from webapp.cli.connection import Connection

NO_MODEL = (
    "No model is set up. Set TREADLE_MODEL, and OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY "
    "or OPENAI_BASE_URL; or connect a provider on the page that `treadle up` serves."
)


class Local:
    def __init__(self, owner: User) -> None:
        self._owner = owner

    def apply_policy(self) -> None:
        """Applies the retention policy as a server would have, and prints its warnings."""
        apply_retention()
        # With Redis there are workers for this, and they may not share this host.
        if not settings.CONFIG.redis_url and Thread.objects.exclude(erased_at=None).exists():
            _remove_workspaces()
        own = visible_threads(self._owner).filter(created_by=self._owner, erased_at=None)
        for thread in own.filter(listed=True, warned_at__gt=F("active_at")):
            if due := policy.erasure_due(thread):
                when, short = f"{due:%Y-%m-%d %H:%M} UTC", str(thread.task_id)[:8]
                tell(
                    f"Task {short} is idle, and will be erased on {when}. A follow-up keeps it.",
                    "yellow",
                )

    def tasks(
        self, *, archived: bool | None, prefix: str = "", results: bool = False
    ) -> list[Task]:
        threads = by_prefix(visible_threads(self._owner), prefix)
        if archived is not None:
            threads = threads.filter(archived_at__isnull=not archived)
        for thread in threads if results else []:
            note_reading_task(self._owner, thread)
        return [present.listed(thread, prefix, results=results) for thread in threads]

    def reload(self, task: Task) -> Task:
        return present.task(self._thread(task), task.id)

    def repository(self, address: str | None) -> int:
        address = str(current_checkout()) if address is None else address
        return attach_repository(self._owner, current_team(self._owner), address).pk

    def describe_repository(self, repository: int) -> schemas.Repository:
        found = Repository.objects.get(pk=repository)
        return present.repository(found, zdr=found.has_zdr, for_admin=False)

    def automatic_setup(self, repository: int, order: SetupOrder | None) -> Overview:
        found = Repository.objects.get(pk=repository)
        if order:
            steer_automatic_setup(self._owner, found, **order.model_dump())
        return overview_of(environment_of(found))

    def slack(self) -> SlackStatus:
        return status_of(current_team(self._owner))

    def connect_slack(self, tokens: SlackTokens) -> SlackStatus:
        slack.connect(self._owner, current_team(self._owner), tokens.bot_token, tokens.app_token)
        return self.slack()

    def disconnect_slack(self) -> SlackStatus:
        slack.disconnect(self._owner, current_team(self._owner))
        return self.slack()

    def saved_tasks(self) -> SavedTasks:
        from webapp.cli.local_saved_tasks import LocalSavedTasks

        return LocalSavedTasks(self._owner)

    def evals(self) -> Evals:
        from webapp.cli.local_evals import LocalEvals

        return LocalEvals(self._owner, _remove_workspaces)

    def notifications(self) -> Notifications:
        from webapp.cli.local_outgoing import LocalNotifications

        return LocalNotifications(self._owner)

    def webhooks(self) -> Webhooks:
        from webapp.cli.local_outgoing import LocalWebhooks

        return LocalWebhooks(self._owner)

    def start(self, body: NewTask, key: str = "") -> Task:
        thread = start_task(self._owner, body, self._own_model())
        prepare_to_work()
        return present.task(thread, thread.task_id)

    def review(self, body: NewReview) -> Task:
        return present.task(start_review(self._owner, body, self._own_model()))

    def estimate(self, body: NewTask) -> Estimate:
        return present_attempts.estimate(estimate_task(self._owner, body, self._own_model()))

    def pick(self, task: Task, number: int | None) -> Task:
        thread = self._thread(task)
        pick_attempt(self._owner, thread, task.id, number)
        return present.task(find_thread(self._owner, thread.task_id), thread.task_id)

    def _own_model(self) -> Model | None:
        """Returns the environment's model, which is for a task that names no other."""
        team = current_team(self._owner)
        with setting_up():
            model = import_from_environment(team, Provider.Source.COMMAND)
        if model is None and not offered_models(team).exists():
            raise TreadleError(NO_MODEL)
        return model

    def comparison(self, task: Task) -> Comparison:
        return read_comparison(self._owner, self._thread(task))

    def compare_again(self, task: Task) -> None:
        compare_again(self._owner, self._thread(task))

    def follow_up(self, task: Task, body: Message) -> Task:
        thread = self._thread(task)
        follow_up(self._owner, thread, body, _followed_model(thread, body.model))
        return self.reload(task)

    def decide(self, task: Task, body: Verdict) -> Task:
        actions.decide(self._owner, self._thread(task), body.key, body.decision, body.message)
        return self.reload(task)

    def allow_host(self, task: Task, body: Host) -> Task:
        thread = self._thread(task)
        model = _followed_model(thread, body.model)
        actions.allow_host(
            self._owner, thread, body.host, model, for_repository=body.for_repository
        )
        return self.reload(task)

    def stop(self, task: Task) -> Task:
        stop(self._owner, self._thread(task), task.id)
        return self.reload(task)

    def archive(self, task: Task) -> Task:
        retention.archive_thread(self._owner, self._thread(task))
        if (task := self.reload(task)).receipt:
            _remove_workspaces()
        return task

    def unarchive(self, task: Task) -> Task:
        retention.unarchive_thread(self._owner, self._thread(task))
        return self.reload(task)

    def sandbox(self, task: Task) -> Sandbox:
        return Sandbox(**state_of(self._thread(task))._asdict())

    def open_sandbox(self, task: Task) -> Sandbox:
        from webapp.cli.home_watch import has_server

        if not has_server():
            raise TreadleError("A sandbox needs a running server to keep it. Start `treadle up`.")
        actions.open_sandbox(self._owner, self._thread(task))
        return self.sandbox(task)

    def end_sandbox(self, task: Task) -> Sandbox:
        actions.end_sandbox(self._owner, self._thread(task))
        return self.sandbox(task)

    def erase(self, task: Task) -> Task:
        erase_thread(self._owner, self._thread(task))
        _remove_workspaces()
        return self.reload(task)

    def server(self, task: Task) -> "Connection":
        from webapp.cli.home_server import connect_to_server

        return connect_to_server(self._owner, self._thread(task).team)

    def previews(self, task: Task) -> Previews:
        from webapp.previews.listing import previews_of

        thread = self._thread(task)
        if owner_of(thread) and not settings.CONFIG.redis_url:
            return self.server(task).get(Previews, f"tasks/{task.id}/previews")
        return Previews(items=previews_of(thread, settings.SITE_URL))

    def patch(self, task: Task) -> bytes:
        return take_patch(self._owner, self._thread(task))

    def files(self, task: Task) -> Files:
        from webapp.cli.files_on_home import HomeFiles  # It loads the relay.
        from webapp.cli.files_on_server import ServerFiles

        if not settings.CONFIG.redis_url and WorkerLock().server_url():
            return ServerFiles(self.server(task), task)
        return HomeFiles(self._owner, self._thread(task))

    def sent_changes(self, task: Task) -> list[SentChanges]:
        return sent_changes(self._thread(task)).items

    def attachments(self, task: Task) -> list[Attachment]:
        return present.attachments(self._thread(task)).items

    def attachment(self, task: Task, name: str) -> bytes:
        return self._thread(task).read_file(name)

    image = attachment

    def check(self, task: Task) -> Task:
        run_checks(self._owner, self._thread(task))
        return self.reload(task)

    def publish(self, task: Task, approve: str) -> Task:
        publish(self._owner, self._thread(task), approve)
        return self.reload(task)

    def publication(self, task: Task) -> Publication:
        return present.publication(self._thread(task))

    def watch(self, task: Task) -> AbstractContextManager[Watch]:
        # Imported late, since it loads the workers, which `list` does not need.
        with loading_code():
            from webapp.cli.home_watch import watching

        thread = self._thread(task)
        note_opening(self._owner, thread)
        return watching(self._owner, task.id)

    def _thread(self, task: Task) -> Thread:
        return find_thread(self._owner, task.id)


def _followed_model(thread: Thread, named: int | str | None) -> Model | None:
    """Returns the environment's model, if it is asked for or the task's model came from there."""
    sources = (Provider.Source.ENVIRONMENT, Provider.Source.COMMAND)
    follows = thread.model.provider.source in sources and not thread.under_way
    is_asked_for = named == settings.CONFIG.model != thread.model.name
    if not (follows or is_asked_for):
        return None
    with setting_up():
        return import_from_environment(thread.team, Provider.Source.COMMAND)


def _remove_workspaces() -> None:
    from webapp.workers.upkeep.retention import remove_erased_workspaces

    try:
        if not remove_erased_workspaces():
            tell("An erased task's workspace is still in use. Its worker removes it.", "yellow")
    except SandboxError as error:
        tell(f"Erased tasks may keep their workspaces until the engine answers. {error}", "yellow")
