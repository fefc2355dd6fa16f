"""Asks for work as people do, and remembers what Treadle has accepted."""

import threading
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings
from django.db import Error, connection
from django.test import Client
from django.utils import timezone

from agent_worker.errors import TreadleError
from benchmarks.drill import plan
from benchmarks.drill.agent import FOLLOW_UP
from tests.support.forge import Shop
from tests.support.git import make_repository
from tests.support.gitea import SCOPES
from tests.support.slack import APP_TOKEN, BOT_TOKEN, MENTION
from webapp.accounts.access import current_team
from webapp.accounts.actions import ensure_owner
from webapp.accounts.models import Membership, Role, User
from webapp.environments.models import Environment, Network
from webapp.files.actions import save_file
from webapp.forges.actions import connect
from webapp.notifications.models import Kind, Preference
from webapp.providers.actions import save_provider
from webapp.providers.models import Provider
from webapp.pulls.models import Workflow
from webapp.repos.actions import attach_repository
from webapp.repos.actions.picking import attach_from_forge
from webapp.saved_tasks import actions as saved_tasks
from webapp.saved_tasks.models import SavedTask
from webapp.slack import actions as slack_actions
from webapp.threads import actions
from webapp.threads.models import Status, Thread
from webapp.webhooks.actions import add_webhook
from webapp.webhooks.schemas import NewWebhook

PROMPT = "Take the steps."
SAVE_TRIES = 60
MAX_REVISITED = 12
MAX_FOLLOW_UPS = 6  # A step's number is one digit.


class People:
    def __init__(self, cluster, stack):
        self._set_up_team(cluster)
        self._set_up_slack(cluster.slack)
        add_webhook(self._owner, self._team, NewWebhook(url=f"http://{cluster.receiver}/"))
        self._editors = stack.enter_context(ThreadPoolExecutor(MAX_REVISITED))
        self._is_closing = threading.Event()
        stack.callback(self._is_closing.set)
        self.threads = 0
        """How many threads there must be."""
        self.issues, self.reviewed, self.schedules, self.saves = [], [], [], []
        self.refusals, self.mentions, self.told_in_slack = [], [], []
        self.retries, self.troubled_saves = Counter(), Counter()
        self.revisited = []
        """The ids of the tasks that get edits and follow-ups: the latest few."""
        self.follow_ups = Counter()
        self.edits = defaultdict(list)
        """For each task, the files that Treadle said it had saved."""

    def _set_up_team(self, cluster):
        gitea, counter = cluster.gitea, cluster.agent.counter
        self._owner = owner = ensure_owner()
        self._team = team = current_team(owner)
        owner.email = "owner@example.test"
        owner.save()
        for kind in Kind:
            Preference.objects.create(user=owner, kind=kind, channel="mail")
        provider = Provider(team=team, base_url=cluster.agent.server.url, api_key="sk-drill-000000")
        save_provider(owner, provider, ["drill"])
        provider.models.update(context_window=272_000)
        self._model = provider.models.get()
        origin = make_repository(cluster.install.folder / "origin", {"README": "Steps\n"})
        self._plain = attach_repository(owner, team, str(origin))
        self.shop = Shop(gitea, gitea.user("bot", SCOPES))
        forge = connect(owner, team, kind="gitea", url=gitea.url, token=self.shop.bot.token)
        person = self.shop.maintainer
        forge.identities.create(user=owner, person_id=person.id, login=person.login)
        on_forge = attach_from_forge(owner, forge, self.shop.name)
        Workflow.objects.update_or_create(repository=on_forge, defaults={"poll_seconds": 3})
        network = {"agent_network": Network.LIST, "agent_hosts": [counter]}
        for repository in (self._plain, on_forge):
            Environment.objects.update_or_create(repository=repository, defaults=network)
        client = Client()
        client.force_login(owner)
        self.cookie = client.cookies[settings.SESSION_COOKIE_NAME].OutputString(attrs=[])

    def _set_up_slack(self, slack):
        """Adds a member who asks in Slack, and is told there."""
        self._slack, self.in_slack = slack, slack.add_person("chatter")
        self.chatter = user = User.objects.create_user("chatter@example.test")
        Membership.objects.create(team=self._team, user=user, role=Role.MEMBER)
        connected = slack_actions.connect(self._owner, self._team, BOT_TOKEN, APP_TOKEN)
        link = slack_actions.Link(connected.pk, user.pk, self.in_slack, "chatter")
        slack_actions.confirm_link(user, slack_actions.link_token(link))
        for kind in Kind:
            Preference.objects.create(user=user, kind=kind, channel="slack")

    def start(self, kind):
        rivals = [self._model] if kind == plan.ATTEMPTS else []
        self.threads += 1 + len(rivals)
        if kind == plan.ISSUE:
            self.issues.append(self.shop.issue(PROMPT))
            self.shop.label(self.issues[-1])
        elif kind == plan.REVIEW:
            self._ask_for_review()
        elif kind == plan.SCHEDULE:
            self._schedule()
        elif kind == plan.MENTION:
            text = f"{MENTION} in {self._plain.name}: {PROMPT}"
            self.mentions.append(self._slack.say(self.in_slack, text))
        elif kind == plan.TOLD_IN_SLACK:
            made = actions.start_thread(self.chatter, self._plain, self._model, PROMPT)
            self.told_in_slack.append(made.pk)
        else:
            made = actions.start_thread(
                self._owner, self._plain, self._model, PROMPT, rivals=rivals
            )
            if kind == plan.REVISITED:
                self.revisited = [*self.revisited[1 - MAX_REVISITED :], made.pk]

    def retry(self, thread):
        """Clicks Retry. The verdict looks at why the turn failed."""
        actions.retry_turn(thread.created_by, thread)
        self.retries[thread.task_id] += 1

    def _ask_for_review(self):
        shop, branch = self.shop, f"review-{len(self.reviewed)}"
        shop.gitea.add_files(shop.maintainer, shop.name, {"new.py": "1\n"}, new_branch=branch)
        pull = shop.call("POST", "pulls", head=branch, base="main", title="Add a file")
        self.reviewed.append(pull["number"])
        shop.comment(pull["number"], "@treadle review")

    def _schedule(self):
        """Saves a task whose time, which would be years off, comes now."""
        given = {"name": f"Schedule {len(self.schedules)}", "prompt": PROMPT, "publish": False}
        given |= {"repositories": [self._plain], "model": self._model, "schedule": "0 4 29 2 *"}
        self.schedules.append(saved := saved_tasks.create(self._owner, self._team, given))
        SavedTask.objects.filter(pk=saved.pk).update(next_run_at=timezone.now())

    def follow_up(self):
        """Sends a message to a task that has answered, and says whether there was one."""
        wanted = [pk for pk in self.revisited if self.follow_ups[pk] < MAX_FOLLOW_UPS]
        done = Thread.objects.filter(pk__in=wanted, status=Status.COMPLETED)
        if thread := min(done, key=lambda each: self.follow_ups[each.pk], default=None):
            actions.send_message(self._owner, thread, FOLLOW_UP)
            self.follow_ups[thread.pk] += 1
        return bool(thread)

    def edit(self):
        """Begins to save a file, if a task has files. It may be in a turn, or have no sandbox."""
        found = Thread.objects.filter(pk__in=self.revisited).order_by("?")
        free = (each for each in found if each.has_files and not self.is_saving(each.pk))
        if thread := next(free, None):
            self.saves.append((thread.pk, self._editors.submit(self._save, thread)))
        return bool(thread)

    def is_saving(self, thread_id):
        return any(pk == thread_id and not save.done() for pk, save in self.saves)

    def _save(self, thread):
        """Tries until a save is accepted. One that was refused may have happened, or not."""
        last_reason = None
        for _ in range(SAVE_TRIES):
            name = f"edit-{uuid.uuid4().hex}"
            try:
                save_file(self._owner, thread, name, "By hand\n", None)
            except (TreadleError, Error) as error:
                # One save can meet several faults, each of which leaves it unsaved for a time.
                self.troubled_saves[thread.pk] += str(error) != last_reason
                last_reason = str(error)
                self.refusals.append(f"{timezone.now():%H:%M:%S} {thread.pk} {name}: {error}")
            else:
                self.edits[thread.pk].append(name)
                return
            finally:
                connection.close()
            if self._is_closing.wait(2):
                return
