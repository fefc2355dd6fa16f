"""Starts a task from a prompt, which may name an issue or a pull request to work on."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.models import User
from webapp.forges.protocol import Pull
from webapp.providers.models import Model, offered_models
from webapp.pulls import prompts
from webapp.pulls.comments import commented_on, report_on
from webapp.pulls.markdown import plain_line
from webapp.pulls.models import Publication, fork_branch, next_publication, workflow_of
from webapp.pulls.subject import Subject
from webapp.repos.address import is_only_an_issue, issue_in, ref_in
from webapp.repos.models import Repository, repository_at
from webapp.threads import record
from webapp.threads.actions import TITLE_CHARACTERS, send_message, start_thread
from webapp.threads.models import Thread
from webapp.threads.retention.zdr import unapproved


def start_from_prompt(user: User, repository: Repository, prompt: str, **options: Any) -> Thread:
    """Starts a task, on an issue or pull request if the prompt's first line has its address."""
    first, _, rest = prompt.strip().partition("\n")
    issue = issue_in(prompt)
    if issue and (named := repository_at(user, repository.team, issue["page"])):
        subject = Subject(named, ref_in(issue))
        subject.read_ahead()
        if named != repository:
            options["branch"] = ""
        request = rest.strip() if is_only_an_issue(first) else prompt
        return start_on(user, subject, request, **options)
    return start_thread(user, repository, prompt=prompt, **options)


@transaction.atomic
def start_on(
    user: User,
    subject: Subject,
    request: str,
    model: Model | None = None,
    rivals: Sequence[Model] = (),
    **options: Any,
) -> Thread:
    """Starts a task on an issue or pull request. Without a model, the repository's are used."""
    repository, issue, pull = subject.repository, subject.issue, subject.pull
    subject.require_not_confidential()
    if pull and pull.state != "open":
        raise TreadleError(f"That pull request is {pull.state}. Open an issue for more work.")
    if pull and pull.from_fork and options.get("references"):
        raise TreadleError(
            "That pull request comes from a fork, whose code could copy what it finds. So its "
            "task cannot read other repositories."
        )
    about_it = commented_on(issue.ref)
    if pull:
        about_it |= Q(publications__number=pull.number)
    inherits_zdr = repository.threads.filter(about_it, zdr=True).exists()
    if model is None:
        model, rivals = model_for(repository, zdr=inherits_zdr), _rivals_for(repository)
    for each in (model, *rivals):
        if inherits_zdr and not each.provider.zdr_approved:
            raise TreadleError(unapproved(each.provider))
    room = min(prompts.room_in(each) for each in (model, *rivals))
    base = pull.base_branch if pull else ""
    prompt = prompts.about_issue(request, issue, subject.discussion, room, base)
    first = start_thread(user, repository, model, prompt, rivals=rivals, **options)
    threads = record.lock_task(first)
    for thread in threads:
        if pull:
            _adopt(thread, pull)
        else:
            next_publication(thread, issue.number).save()
        if not (pull and request):
            title = record.masker_for(thread).mask(plain_line(issue.title))
            thread.sealed_title = thread.key.seal(title[:TITLE_CHARACTERS] or "Untitled")
        thread.zdr |= inherits_zdr
        thread.save(update_fields=["sealed_title", "branch", "base_commit", "pull_state", "zdr"])
    report_on(threads[0], issue.ref)
    return threads[0]


def send_from_forge(user: User, thread: Thread, subject: Subject, text: str) -> None:
    subject.require_not_confidential()
    send_message(user, thread, text)
    report_on(thread, subject.issue.ref)


def _adopt(thread: Thread, pull: Pull) -> None:
    thread.branch = fork_branch(pull.head_commit) if pull.from_fork else pull.head_branch
    thread.base_commit, thread.pull_state = pull.head_commit, pull.state
    earlier = Publication.objects.filter(thread__repository=thread.repository, number=pull.number)
    thread.publications.create(
        branch=pull.head_branch,
        target=pull.base_branch,
        head="" if pull.from_fork else pull.head_commit,
        in_pull=pull.head_commit,
        number=pull.number,
        sign=pull.sign,
        url=pull.url,
        state=pull.state,
        adopted=True,
        foreign=not earlier.filter(foreign=False).exists(),
        due_at=timezone.now(),
    )


def model_for(repository: Repository, *, zdr: bool) -> Model:
    offered = offered_models(repository.team)
    if zdr or repository.has_zdr or repository.team.zdr:
        offered = offered.filter(provider__zdr_approved=True)
    chosen = offered.filter(pk=workflow_of(repository).model_id or 0).first() or offered.first()
    if chosen is None:
        raise TreadleError("The team has no model for this repository. An admin can connect one.")
    return chosen


def _rivals_for(repository: Repository) -> list[Model]:
    """Returns the models of the further attempts that the repository wants for an issue."""
    wanted = workflow_of(repository).rivals
    offered = offered_models(repository.team).in_bulk(wanted)
    if any(pk not in offered for pk in wanted):
        raise TreadleError(
            "A model of this repository's attempts is no longer offered. An admin can choose "
            "another in the repository's settings for issues."
        )
    return [offered[pk] for pk in wanted]
