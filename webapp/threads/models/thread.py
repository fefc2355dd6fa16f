"""A thread: one conversation about one repository."""

import re
import uuid
from contextlib import suppress
from decimal import Decimal

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from agent_worker.workspace.checkpoint import LeftOut, State
from agent_worker.workspace.diff import FileDiff
from agent_worker.workspace.left_out import describe_all
from webapp import sealing
from webapp.accounts.models import Team, User
from webapp.lib.storage import blocks
from webapp.providers.models import Model
from webapp.repos.models import Repository
from webapp.threads.diffs.stored_diff import StoredDiff
from webapp.threads.models.checkpoints import Checkpoint, Manifest
from webapp.threads.models.choices import (
    ACTIVE,
    OF_EVALS,
    WITHOUT_AGENT,
    Cause,
    Job,
    Outcome,
    Status,
    ThreadKind,
    Verdict,
)
from webapp.threads.models.race import Race

ENDED_PULLS = ("merged", "closed")
CLOSED = models.Q(archived_at__isnull=False) | models.Q(pull_state__in=ENDED_PULLS)
_OPEN, _ARCHIVED = models.Q(archived_at=None), models.Q(archived_at__isnull=False)
_UNDECIDED = models.Q(listed=True, unpicked=True)
_LATEST = ("-active_at", "-id")


class Erased(TreadleError):
    """Raised when an erased thread's content is asked for."""

    pass


class Thread(models.Model):
    """One conversation about one repository.

    Its row is the lock for all of the thread's writes, and holds the current turn's lease.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    team = models.ForeignKey(Team, models.PROTECT, related_name="threads")
    kind = models.CharField(max_length=20, choices=ThreadKind, default=ThreadKind.TASK)
    repository = models.ForeignKey(Repository, models.PROTECT, related_name="threads")
    has_references = models.BooleanField(default=False)
    """It reads further repositories. Most threads do not, and are spared the query."""
    model = models.ForeignKey(Model, models.PROTECT, related_name="+")
    created_by = models.ForeignKey(User, models.PROTECT, related_name="threads")
    created_at = models.DateTimeField(default=timezone.now)
    active_at = models.DateTimeField(default=timezone.now)
    forked_from = models.ForeignKey("self", models.SET_NULL, null=True, related_name="forks")
    forked_at = models.PositiveIntegerField(null=True)
    """The number of the event that ended the last turn that it shares with that thread."""
    race = models.ForeignKey(Race, models.PROTECT, null=True, related_name="attempts")
    """Set if its task has several attempts."""
    attempt = models.PositiveSmallIntegerField(default=0)
    """Its number among them, from 1. It is 0 for any thread that is not one of several."""
    unpicked = models.BooleanField(default=False)
    """It is an attempt, and either none or another one has been picked."""
    listed = models.BooleanField(default=True)
    """It stands for a task in lists. Of attempts, the first does so until one is picked."""

    wrapped_key = models.BinaryField(default=sealing.new_wrapped_key)
    sealed_title = models.BinaryField()
    sealed_rules = models.BinaryField()

    turn = models.ForeignKey("Turn", models.SET_NULL, null=True, related_name="+")
    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED, db_index=True)
    caveat = models.CharField(max_length=20, choices=Outcome, blank=True)
    """Its outcome, where its status does not say all. Only results/outcome.py decides it."""
    verdict = models.CharField(max_length=10, choices=Verdict, default=Verdict.NONE)
    checked_tree = models.CharField(max_length=64, blank=True)
    """The checkpoint's tree that `verdict` is about."""
    stop_requested = models.BooleanField(default=False)
    message_pending = models.BooleanField(default=False)
    """A message was sent during this turn, and no stop since."""
    lease = models.UUIDField(null=True)
    lease_expires = models.DateTimeField(null=True)
    claimed_at = models.DateTimeField(null=True)
    last_event = models.PositiveIntegerField(default=0)

    branch = models.TextField(blank=True)
    base_commit = models.CharField(max_length=64, blank=True)
    """Set with the first workspace, and moved by a merge. Empty if the repository was."""
    workspace = models.UUIDField(null=True)
    """Names the newest workspace. A folder by any other name, on any host, is out of date."""
    workspace_abandoned = models.BooleanField(default=False)
    """Its worker lost the lease, and may only be frozen, with a sandbox that still writes there."""
    snapshot = models.CharField(max_length=100, blank=True)
    """The setup whose files that workspace has."""
    sealed_environment = models.BinaryField(default=b"")
    """The automatic environment that it keeps. Read it through `threads/environment.py`."""
    checkpoint = models.ForeignKey(Checkpoint, models.SET_NULL, null=True, related_name="+")
    unsaved_calls = models.PositiveIntegerField(default=0)
    """How many calls have started since the workspace was last recorded."""
    unsaved_edits = models.BooleanField(default=False)
    """The workspace may hold a person's edits that are in no checkpoint."""
    pull_state = models.CharField(max_length=10, blank=True)
    """Of its current pull request, if it has one: open, merged or closed."""
    opened_pulls = models.PositiveIntegerField(default=0)
    merged_pulls = models.PositiveIntegerField(default=0)
    archived_at = models.DateTimeField(null=True)
    zdr = models.BooleanField(default=False)
    """Zero data retention, whether the team, the repository or a person asked. Never unset."""
    flags = models.JSONField(default=list)
    """The names of the review rules that it has met. They hold no content."""
    warned_at = models.DateTimeField(null=True)
    """When people were told that it will be erased for being idle."""
    erased_at = models.DateTimeField(null=True, db_index=True)
    erased_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """None where the team's policy did it."""
    erased_for = models.CharField(max_length=10, choices=Cause, blank=True)
    swept = models.BooleanField(default=False)
    """What its erasure left in storage and in the database's files is gone too."""

    input_tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost = models.DecimalField(max_digits=18, decimal_places=8, default=Decimal)
    context_tokens = models.BigIntegerField(default=0)
    """The size of the window, as last counted."""

    class Meta:
        indexes = [
            models.Index(fields=["team", *_LATEST], condition=_OPEN, name="thread_list"),
            models.Index(fields=["team", *_LATEST], condition=_ARCHIVED, name="thread_archive"),
            *(
                models.Index(fields=["team", by, *_LATEST], name=f"thread_list_{by}")
                for by in ("status", "created_by", "repository")
            ),
            models.Index(fields=["team", *_LATEST], condition=_UNDECIDED, name="thread_undecided"),
            models.Index(fields=["team", "caveat", *_LATEST], name="thread_list_caveat"),
            models.Index(fields=["team", "caveat", "-created_at", "-id"], name="thread_by_caveat"),
            models.Index(fields=["team", "-created_at", "-id"], name="thread_review"),
            models.Index(fields=["team", "claimed_at"], name="thread_claims"),
            *(
                models.Index(fields=["team", by, "-created_at", "-id"], name=f"thread_by_{by}")
                for by in ("created_by", "repository", "model", "status")
            ),
        ]

    def get_absolute_url(self) -> str:
        # Written out, because `reverse` would load every view into commands and workers.
        return f"/tasks/{self.pk}/"

    @property
    def task_id(self) -> uuid.UUID:
        return self.race_id or self.pk

    @property
    def task_url(self) -> str:
        """Returns where a list leads: to the thread, or before a pick to all the attempts."""
        return f"/tasks/{self.race_id}/" if self.open_race else self.get_absolute_url()

    @property
    def task_cost(self) -> Decimal:
        costs = self.race.attempts.values_list("cost", flat=True) if self.race else [self.cost]
        return sum(costs, Decimal())

    @property
    def awaits_pick(self) -> bool:
        """Says whether it is one of several attempts, of which none has been picked yet."""
        return self.unpicked and self.race is not None and not self.race.picked

    @property
    def open_race(self) -> Race | None:
        """Returns the race that this thread stands for in lists, until an attempt is picked."""
        return self.race if self.listed and self.unpicked else None

    @property
    def task_outcome(self) -> Outcome:
        """Returns the outcome of the task that this thread stands for in lists."""
        return Outcome(self.open_race.outcome) if self.open_race else self.outcome

    @property
    def repositories(self) -> list[Repository]:
        """Lists its own repository, and then those that it reads."""
        others = self.references.select_related("repository") if self.has_references else []
        return [self.repository, *(each.repository for each in others)]

    @property
    def is_limited(self) -> bool:
        """Says whether only some of its team may see it."""
        return any(each.limited for each in self.repositories)

    @property
    def is_task(self) -> bool:
        return self.kind == ThreadKind.TASK

    @property
    def is_review(self) -> bool:
        return self.kind == ThreadKind.REVIEW

    @property
    def has_publish_tab(self) -> bool:
        return self.is_task and not self.repository.is_sample

    @property
    def has_agent(self) -> bool:
        """Says whether an agent works in it. In the others, Treadle only runs scripts and tests."""
        return self.kind not in WITHOUT_AGENT

    @property
    def is_isolated(self) -> bool:
        """Says whether it sees only its base commit's history and takes no orders, as in evals."""
        return self.kind in OF_EVALS

    @property
    def can_continue(self) -> bool:
        """Says whether it may be published and take follow-ups."""
        return self.listed and not self.unpicked

    @cached_property
    def key(self) -> sealing.Key:
        self.refuse_if_erased()
        return sealing.unwrap(self.wrapped_key)

    def refuse_if_erased(self) -> None:
        if self.erased_at:
            raise Erased("This task has been erased. Only its receipt is left.")

    @property
    def title(self) -> str:
        return "Erased task" if self.erased_at else self.key.text(self.sealed_title)

    @property
    def subject(self) -> str:
        """Returns the title without "(fork)", which means nothing in a commit or on a forge."""
        return re.sub(r" \(fork( \d+)?\)$", "", self.title) if self.forked_from_id else self.title

    @property
    def plays_script(self) -> bool:
        """Says whether its answers are scripted. A trial has the same model, but never asks it."""
        return self.model.provider.scripted and self.has_agent

    @property
    def is_on_a_fork(self) -> bool:
        """Says whether the base commit comes from a fork, where anyone may have written it.

        A thread forked from such a thread has the same branch name, so it counts too.
        """
        return bool(re.fullmatch(r"fork/[0-9a-f]{12}", self.branch))

    @property
    def owner_ids(self) -> set[int]:
        """Returns whose task this is: who created it, and who started its latest turn."""
        return {self.created_by_id, self.turn.started_by_id if self.turn else self.created_by_id}

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.caveat or self.status)

    @property
    def stopped_at_limit(self) -> bool:
        """Says whether a limit stopped its turn, and not a person."""
        return self.status == self.caveat == Status.CANCELLED

    @property
    def checks(self) -> Verdict:
        """Says whether the checks passed or failed. If they did neither, the outcome says why."""
        verdict = self.current_verdict
        return Verdict.NONE if verdict == Verdict.UNTESTED else verdict

    @property
    def current_verdict(self) -> Verdict:
        """Returns the verdict of the checks on the files as they are now."""
        is_current = self.checkpoint and self.checkpoint.tree == self.checked_tree
        return Verdict(self.verdict) if is_current else Verdict.NONE

    @property
    def has_unrecorded_work(self) -> bool:
        """Says whether the turn ended without a checkpoint, as when its diff held a secret."""
        return self.has_unsaved_work and not (self.active or self.erased_at)

    @property
    def has_unsaved_work(self) -> bool:
        return bool(self.unsaved_calls) or self.unsaved_edits

    @property
    def has_files(self) -> bool:
        """Says whether a turn has got as far as checking the repository out."""
        return bool(self.workspace or self.base_commit or self.checkpoint_id)

    @property
    def was_edited(self) -> bool:
        """Says whether the latest checkpoint is of changes that no turn made."""
        return self.checkpoint is not None and self.checkpoint.turn.job == Job.EDIT

    @property
    def checkpoint_digest(self) -> str:
        return self.manifest_of(self.checkpoint).state.digest if self.checkpoint else ""

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def under_way(self) -> bool:
        return self.turn_id is not None and (self.active or self.status == Status.WAITING)

    @property
    def closed(self) -> bool:
        return self.archived_at is not None or self.pull_state in ENDED_PULLS

    @property
    def rules(self) -> Rules:
        if self.erased_at:
            return Rules()
        return Rules.model_validate_json(self.key.open(self.sealed_rules))

    @rules.setter
    def rules(self, rules: Rules) -> None:
        self.sealed_rules = self.key.seal(rules.model_dump_json())

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cached_percent(self) -> int:
        return round(100 * self.cached_tokens / (self.input_tokens or 1))

    def write_file(self, data: bytes, name: str = "") -> str:
        """Seals and stores a file, and returns its name.

        A file with a random name is deleted unless `workers/upkeep/orphans.py` finds it in use.
        """
        name = name or uuid.uuid4().hex
        default_storage.save(self.stored_path(name), ContentFile(self.key.seal(data)))
        return name

    def read_file(self, name: str) -> bytes:
        return b"".join(blocks.read_all(self, name))

    def delete_file(self, name: str) -> None:
        default_storage.delete(self.stored_path(name))

    def delete_files(self) -> None:
        folder = self.stored_path("")
        with suppress(FileNotFoundError):
            for name in default_storage.listdir(folder)[1]:
                self.delete_file(name)
            default_storage.delete(folder)

    def stored_path(self, name: str) -> str:
        return f"threads/{self.pk}/{name}"

    def manifest_of(self, row: Checkpoint) -> Manifest:
        if not row.sealed_manifest:
            return Manifest(state=State(tree=row.tree))
        return Manifest.load(self.key.open(row.sealed_manifest))

    def stored_diff(self, row: Checkpoint) -> StoredDiff:
        return StoredDiff(self, row.patch_file, self.manifest_of(row).index_at)

    def patch(self) -> bytes:
        """Returns the whole diff at the last checkpoint, ready for `git apply`."""
        return b"".join(self.stored_diff(self.checkpoint).pieces()) if self.checkpoint else b""

    def changed_files(self) -> list[FileDiff]:
        """Returns that diff by file, without binary content. Secrets are not masked."""
        return self.stored_diff(self.checkpoint).files() if self.checkpoint else []

    @property
    def left_out(self) -> list[LeftOut]:
        """Lists the work that the diff does not include."""
        return self.manifest_of(self.checkpoint).state.left_out if self.checkpoint else []

    @property
    def left_out_notes(self) -> list[str]:
        return describe_all(self.left_out)
