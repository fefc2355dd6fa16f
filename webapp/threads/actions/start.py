"""Starts a thread: a task, the sample task, or a trial of an environment."""

import re
import textwrap
from collections.abc import Callable, Sequence

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from agent_worker.scripted import sample
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.lib.db.writes import insert
from webapp.providers.actions import scripted_model
from webapp.providers.models import Model
from webapp.repos.actions import attach_sample, check_repository
from webapp.repos.models import Repository, require_repository
from webapp.threads import record
from webapp.threads.actions.guards import (
    check_funds,
    check_usable,
    clean_rules,
    count_message,
)
from webapp.threads.actions.messages import check_fit, clean_prompt, deliver
from webapp.threads.models import MAX_ATTEMPTS, Race, Thread, ThreadKind
from webapp.threads.references import add_references, clean_references
from webapp.threads.retention.zdr import starts_with_zdr

TITLE_CHARACTERS = 100


def start_thread(
    user: User,
    repository: Repository,
    model: Model,
    prompt: str,
    branch: str = "",
    rules: Rules | None = None,
    images: Sequence[bytes] = (),
    zdr: bool = False,
    along: Callable[[Thread], object] | None = None,
    rivals: Sequence[Model] = (),
    listed: bool = True,
    references: Sequence[Repository] = (),
) -> Thread:
    """Creates a thread with its first message, and queues its first turn.

    `along` runs in the same transaction, for rows that must be stored with the thread. Each of
    `rivals` makes a further attempt in a thread of its own, and the first attempt is returned.
    A thread that is not `listed` is no task: it is never published, and takes no follow-up.
    `references` are further repositories that the agent may read.
    """
    require_repository(user, repository, Role.MEMBER)
    if len(rivals) >= MAX_ATTEMPTS:
        raise TreadleError(f"A task can have at most {MAX_ATTEMPTS} attempts.")
    shared = {"team": repository.team, "repository": repository, "created_by": user}
    references = clean_references(user, repository, references)
    imposed = any(starts_with_zdr(each, False) for each in references)
    has_zdr = imposed or starts_with_zdr(repository, zdr)
    first, *_ = threads = [
        Thread(**shared, model=each, zdr=has_zdr, listed=listed) for each in (model, *rivals)
    ]
    for thread in threads:
        check_usable(thread)
    text, rules = clean_prompt(first, prompt), clean_rules(rules or Rules())
    branch = _existing_branch(user, repository, branch.strip())
    for thread in threads:
        check_fit(thread, text, images)
        thread.rules, thread.branch, thread.has_references = rules, branch, bool(references)
        thread.sealed_title = thread.key.seal(_title(text))
    with transaction.atomic():
        if rivals:
            _make_race(threads)
        for thread in threads:
            insert(thread)
            add_references(thread, references)
        if along:
            along(first)
        check_funds(first, user)
        count_message(user)
        for thread in threads:
            deliver(thread, user, text, images)
        if zdr:
            audit(user, first.team, "task.zdr_on", first.pk)
    return first


def _make_race(threads: Sequence[Thread]) -> None:
    race = Race.objects.create(size=len(threads))
    for number, thread in enumerate(threads, 1):
        thread.race, thread.attempt, thread.unpicked = race, number, True
        thread.listed &= number == 1


@transaction.atomic
def try_environment(user: User, repository: Repository) -> Thread:
    """Starts a trial, which runs a repository's setup and checks without a model."""
    require_repository(user, repository, Role.ADMIN)
    team = repository.team
    thread = Thread(team=team, repository=repository, created_by=user, kind=ThreadKind.TRIAL)
    thread.model, thread.rules = scripted_model(team), Rules()
    thread.zdr = starts_with_zdr(repository, False)
    check_usable(thread)
    thread.sealed_title = thread.key.seal(f"Trial of the environment of {repository.name}")
    thread.save()
    record.queue_turn(thread, user)
    return thread


def _existing_branch(user: User, repository: Repository, branch: str) -> str:
    """Checks a branch's name. An empty one means the remote's default, which a worker looks up."""
    if not branch or branch in repository.branches:
        return branch
    listing = check_repository(user, repository)
    if branch not in listing.branches:
        branch = re.sub(r"^(refs/heads/|(refs/)?(remotes/)?origin/)", "", branch)
    return listing.resolve(branch)[0]


def _title(text: str) -> str:
    line = " ".join(text.partition("\n")[0].lstrip("# ").split()) or "Untitled"
    short = textwrap.shorten(line[: 2 * TITLE_CHARACTERS], TITLE_CHARACTERS, placeholder="…")
    return short if len(short) > 1 else line[:TITLE_CHARACTERS]


def start_sample(user: User, team: Team) -> Thread:
    repository = attach_sample(user, team)
    return start_thread(user, repository, scripted_model(team), sample.PROMPT)
