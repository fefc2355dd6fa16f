"""Starts a review or its next round, and changes a repository's settings for reviews."""

import re
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q

from agent_worker.errors import TreadleError
from agent_worker.events import Notice, UserMessage
from agent_worker.lib.text import clean_text
from agent_worker.rules import Rules
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.forges.protocol import Pull
from webapp.providers.models import Model, offered_models
from webapp.repos.address import issue_in, ref_in
from webapp.repos.models import Repository, repository_at, require_repository
from webapp.reviews.models import (
    Review,
    ReviewSettings,
    Round,
    latest_round,
    review_of_pull,
    settings_of,
)
from webapp.threads import record
from webapp.threads.actions import TITLE_CHARACTERS
from webapp.threads.actions.guards import check_funds, check_usable, count_message
from webapp.threads.actions.messages import clean_prompt
from webapp.threads.actions.steer import use_model
from webapp.threads.models import Thread, ThreadKind
from webapp.threads.retention.zdr import starts_with_zdr

MAX_DESCRIPTION_CHARACTERS = 100_000
MAX_REQUEST_CHARACTERS = 5000


class Target(NamedTuple):
    """The commits to review."""

    head: str
    base_branch: str
    description: str
    base: str = ""
    """Empty for the merge base with `base_branch`."""
    pack: bytes = b""
    """A git pack of the commits that the remote may lack."""


def pull_at(user: User, team: Team, address: str) -> tuple[Repository, Pull]:
    """Reads the pull request at an address from its forge."""
    if (found := issue_in(address)) is None:
        raise TreadleError("That is not the address of a pull request.")
    if (repository := repository_at(user, team, found["page"])) is None:
        raise TreadleError(
            f"Treadle cannot read that pull request: {found['page']} is not attached through a "
            "forge's connection. An admin can attach it in Settings."
        )
    forge, ref = repository.forge(), ref_in(found)
    if not forge.issue(repository.name, ref).is_pull:
        raise TreadleError(f"{ref} is an issue. Only a pull request can be reviewed.")
    return repository, forge.pull(repository.name, ref.number)


@transaction.atomic
def review_pull(
    user: User,
    repository: Repository,
    pull: Pull,
    request: str = "",
    model: Model | None = None,
    *,
    zdr: bool = False,
    fallback: Model | None = None,
) -> Round:
    """Reviews a pull request's head, in the thread of its earlier review if it has one.

    It asks nothing of the forge. If that head has been reviewed or is being reviewed, and there is
    no new `request`, the round that exists is returned. `fallback` is the model of a new review if
    neither the caller nor the repository names one.
    """
    _admit(user, repository)
    if pull.state != "open":
        raise TreadleError(f"That pull request is {pull.state}, so there is nothing to review.")
    about_it = Q(publications__number=pull.number) | Q(code_review__number=pull.number)
    thread = review_of_pull(repository, pull.number)
    if thread is None:
        has_zdr = starts_with_zdr(repository, zdr)
        has_zdr |= repository.threads.filter(about_it, zdr=True).exists()
        title = f"Review of {pull.ref}: {pull.title}"
        chosen = model or settings_of(repository).model or fallback
        thread = new_review(user, repository, chosen, title, zdr=has_zdr)
        # By this name, the thread gets no secrets and shares no setup or test results.
        thread.branch = f"fork/{pull.head_commit[:12]}" if pull.from_fork else pull.base_branch
        thread.save()
        Review.objects.create(thread=thread, number=pull.number, url=pull.url)
    target = Target(pull.head_commit, pull.base_branch, f"{pull.title}\n\n{pull.body}")
    locked = record.lock(thread)
    Review.objects.filter(thread=locked).update(pull_head=pull.head_commit)
    return _ask(user, locked, target, request, model, zdr=zdr)


@transaction.atomic
def review_branch(
    user: User,
    repository: Repository,
    branch: str,
    target: Target,
    request: str = "",
    model: Model | None = None,
    *,
    zdr: bool = False,
    fallback: Model | None = None,
) -> Round:
    """Reviews a branch of a person's checkout, in the thread of their earlier review of it."""
    _admit(user, repository)
    own = repository.threads.filter(created_by=user, erased_at=None, archived_at=None)
    earlier = Review.objects.filter(thread__in=own).exclude(sealed_branch=b"")
    newest_first = earlier.select_related("thread").order_by("-thread__created_at")
    thread = next((each.thread for each in newest_first if branch and each.branch == branch), None)
    if thread is None:
        title = f"Review of {branch or target.head[:10]}"
        chosen = model or settings_of(repository).model or fallback
        thread = new_review(user, repository, chosen, title, zdr=starts_with_zdr(repository, zdr))
        thread.branch = target.base_branch
        thread.save()
        Review.objects.create(thread=thread, sealed_branch=thread.key.seal(branch))
    return _ask(user, record.lock(thread), target, request, model, zdr=zdr)


def save_settings(user: User, settings: ReviewSettings, changed: list[str]) -> None:
    repository = settings.repository
    require_repository(user, repository, Role.ADMIN)
    settings.save(update_fields=changed if settings.pk else None)
    audit(user, repository.team, "code_review.settings_changed", repository.name, fields=changed)


def new_review(
    user: User, repository: Repository, model: Model | None, title: str, *, zdr: bool
) -> Thread:
    """Returns the unsaved thread of a review."""
    thread = Thread(team=repository.team, repository=repository, created_by=user)
    thread.kind = ThreadKind.REVIEW
    thread.model, thread.rules, thread.zdr = model or _model_for(repository, zdr=zdr), Rules(), zdr
    check_usable(thread)
    if thread.model.provider.scripted:
        raise TreadleError("The sample's scripted model cannot review. Connect a model first.")
    line = record.masker_for(thread).mask(" ".join(clean_text(title).split()))
    thread.sealed_title = thread.key.seal(line[:TITLE_CHARACTERS])
    return thread


def add_round(thread: Thread, target: Target, request: str = "") -> Round:
    """Adds a round to a locked review. The caller queues its turn."""
    if not re.fullmatch(r"[0-9a-f]{40}", target.head):
        raise TreadleError("The commit to review must be given by its full id.")
    new = Round(thread=thread, head=target.head, base=target.base, base_branch=target.base_branch)
    described = record.masker_for(thread).mask(clean_text(target.description))
    new.content.description, new.content.request = described[:MAX_DESCRIPTION_CHARACTERS], request
    new.is_uploaded = bool(target.pack)
    new.store()
    if target.pack:
        thread.delete_file(new.pack_file)  # A transaction that failed can have left it.
        thread.write_file(target.pack, new.pack_file)
    return new


def _admit(user: User, repository: Repository) -> None:
    """Checks the role, and locks the repository so that two requests start one review."""
    require_repository(user, repository, Role.MEMBER)
    list(Repository.objects.select_for_update(no_key=True).filter(pk=repository.pk).values("pk"))


def _ask(
    user: User, thread: Thread, target: Target, request: str, model: Model | None, *, zdr: bool
) -> Round:
    thread.refuse_if_erased()
    if zdr and not thread.zdr:
        raise TreadleError(
            "This review began without zero data retention. Turn it on there, or erase the review."
        )
    request = clean_prompt(thread, request) if request.strip() else ""
    if len(request) > MAX_REQUEST_CHARACTERS:
        raise TreadleError(f"A request can have at most {MAX_REQUEST_CHARACTERS:,} characters.")
    latest = latest_round(thread)
    if latest and not request and model in (None, thread.model):
        is_in_hand = latest.is_whole or (thread.under_way and not latest.finished_at)
        if is_in_hand and (latest.head, latest.base_branch) == (target.head, target.base_branch):
            return latest
    use_model(thread, model)
    check_funds(thread, user)
    count_message(user)
    new = add_round(thread, target, request)
    asked = f"Review {target.head[:10]} against {target.base_branch}. {request}".strip()
    record.add_events(thread, [UserMessage(text=asked, author=user.display_name)])
    audit(user, thread.team, "code_review.started", thread.pk, commit=target.head)
    if thread.under_way:
        record.add_events(thread, [Notice(text="That follows when this turn has ended.")])
    else:
        record.queue_turn(thread, user)
    return new


def _model_for(repository: Repository, *, zdr: bool) -> Model:
    offered = offered_models(repository.team)
    first = (offered.filter(provider__zdr_approved=True) if zdr else offered).first()
    if first is None:
        raise TreadleError("The team has no model for this repository. An admin can connect one.")
    return first
