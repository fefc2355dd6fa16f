"""Converts database rows to the schemas that the API and the command line show."""

from uuid import UUID

from django.conf import settings
from django.utils import timezone

from agent_worker.events import Approval, Attachment
from agent_worker.workspace.checkpoint import LeftOut
from agent_worker.workspace.left_out import describe
from agent_worker.workspace.parts import readable
from webapp.api import present_attempts, schemas
from webapp.pulls.models import Commit, Publication, checked_commit, publication_of
from webapp.repos.models import Repository
from webapp.reviews.report import report_of
from webapp.reviews.second import report_on_task
from webapp.threads.attachments import attachments_of, of_answer
from webapp.threads.models import SHOWN_WITH_THREAD, Status, Thread
from webapp.threads.queue import why_waiting
from webapp.threads.record import read_events
from webapp.threads.results import evidence, outcome
from webapp.threads.retention.policy import erased_on_close, idle_days
from webapp.threads.retention.receipt import models_used, surviving_forks


def task(thread: Thread, named: UUID | None = None, *, results: bool = True) -> schemas.Task:
    """Presents a task. `results` adds transcript text, so the caller must record the reading.

    `named` is the id that was asked for, which decides between one attempt and its whole task.
    """
    if thread.race is None:
        return _thread(thread, results=results)
    related = thread.race.attempts.select_related(*SHOWN_WITH_THREAD).order_by("attempt")
    # The caller's row is kept, as it may have read events up to that state.
    rows = [thread if each == thread else each for each in related]
    attempts = [_thread(each, results=results) for each in rows]
    if named == thread.race.pk:
        shown = present_attempts.whole_task(thread.race, attempts)
    else:
        shown = attempts[thread.attempt - 1].model_copy(update={"attempt_of": thread.race.pk})
    shown.attempts = [present_attempts.attempt(*each) for each in zip(rows, attempts, strict=True)]
    return shown


def listed(thread: Thread, prefix: str, *, results: bool) -> schemas.Task:
    """Presents a row of a list: as a task, unless only an attempt's own id has the prefix."""
    is_task = thread.listed and thread.task_id.hex.startswith(prefix.replace("-", ""))
    return task(thread, thread.task_id if is_task else thread.pk, results=results)


def _thread(thread: Thread, *, results: bool) -> schemas.Task:
    busy = thread.model.provider.busy_until
    shown = schemas.Task(
        id=thread.pk,
        url=settings.SITE_URL + thread.get_absolute_url(),
        title=thread.title,
        forked_from=thread.forked_from_id,
        status=thread.status,
        outcome=thread.outcome.value,
        outcome_label=thread.outcome.label,
        checks=schemas.TaskChecks(outcome=thread.checks.value),
        is_review=thread.is_review,
        unrecorded_work=thread.has_unrecorded_work,
        delay=why_waiting(thread) or None,
        provider_busy_until=busy if busy and thread.active and busy > timezone.now() else None,
        repository=thread.repository,
        references=thread.references.select_related("repository") if thread.has_references else [],
        branch=thread.branch,
        base_commit=thread.base_commit or None,
        model=thread.model,
        rules=thread.rules,
        changes=thread.checkpoint or schemas.Changes(),
        pull_state=thread.pull_state or None,
        usage=thread,
        cost=thread.cost,
        context_tokens=thread.context_tokens,
        last_event=thread.last_event,
        created_by=thread.created_by.display_name,
        created_at=thread.created_at,
        active_at=thread.active_at,
        archived=thread.archived_at is not None,
        zdr=thread.zdr,
        erased_on_close=erased_on_close(thread),
        idle_days=idle_days(thread.team, thread.zdr),
        receipt=_receipt(thread) if thread.erased_at else None,
    )
    if results and thread.turn and not thread.erased_at:
        shown.left_out = [_left_out(each) for each in thread.left_out]
        shown.answer = outcome.answer_of(thread) or None
        shown.attachments = of_answer(thread)
        shown.seen = evidence.recorded(thread)
        shown.error = outcome.error_of(thread) or None
        shown.review = report_of(thread) if thread.is_review else report_on_task(thread)
        if commit := checked_commit(thread):
            shown.checks.results = [schemas.Check.model_validate(r) for r in commit.results]
            shown.checks.proof, shown.checks.screenshots = commit.proof, commit.screenshots
        if thread.status == Status.WAITING:
            shown.question = _question(thread)
    return shown


def _left_out(item: LeftOut) -> schemas.LeftOut:
    name = readable(item.name)
    return schemas.LeftOut(kind=item.kind, name=name, saved=item.saved, message=describe(item))


def _question(thread: Thread) -> Approval | None:
    row = thread.questions.filter(answered=False).first()
    return Approval.model_validate_json(thread.key.open(row.sealed_body)) if row else None


def _receipt(thread: Thread) -> schemas.Receipt:
    return schemas.Receipt(
        erased_at=thread.erased_at,
        erased_by=thread.erased_by.display_name if thread.erased_by else None,
        cause=thread.erased_for,
        flags=thread.flags,
        pushed=[each.sha for each in thread.commits.filter(offered=True).order_by("pk")],
        models=[schemas.Named.model_validate(each) for each in models_used(thread)],
        forks=[each.pk for each in surviving_forks(thread)],
    )


def events(thread: Thread, after: int, limit: int) -> schemas.Events:
    """Returns a page of events, none newer than `thread`, so a status never lags behind them."""
    found = read_events(thread, after, limit) if after < thread.last_event else []
    items = [schemas.NumberedEvent(number=n, event=e) for n, e in found if n <= thread.last_event]
    after = items[-1].number if items else after
    return schemas.Events(items=items, after=after, more=bool(items) and after < thread.last_event)


def attachments(thread: Thread) -> schemas.Page[Attachment]:
    thread.refuse_if_erased()
    return schemas.Page[Attachment](items=list(attachments_of(thread)), next=None)


def start_of_turn(thread: Thread) -> int:
    """Returns the number of the previous turn's last event."""
    before = thread.turns.filter(pk__lt=thread.turn_id or 0).order_by("last_event").last()
    return before.last_event if before else 0


def repository(row: Repository, *, zdr: bool, for_admin: bool) -> schemas.Repository:
    findings = [schemas.Finding(subject=subject, text=text) for subject, text in row.preflight]
    return schemas.Repository(
        id=row.pk,
        name=row.name,
        url=row.url,
        ready=row.ready,
        on_forge=row.connection_id is not None,
        default_branch=row.default_branch,
        branches=row.branches,
        zdr=zdr,
        limited=row.limited,
        deploy_key=(row.ssh_public_key or None) if for_admin else None,
        members=sorted(each.email for each in row.members.all()) if for_admin else None,
        instructions=row.instructions if for_admin else None,
        findings=findings if for_admin else None,
    )


def publication(thread: Thread) -> schemas.Publication:
    thread.refuse_if_erased()
    row, commit = publication_of(thread), thread.commits.order_by("pk").last()
    current = bool(commit and commit.is_current)
    is_checked = commit and (commit.results or commit.screenshots)
    return schemas.Publication(
        branch=row.branch,
        base_branch=row.base_branch,
        head=row.head or None,
        up_to_date=bool(commit and current and commit.sha == row.head),
        problem=row.reason or None,
        held=row.held or None,
        pull_request=_pull_request(row) if row.number else None,
        checks=_checks(commit, current=current) if commit and is_checked else None,
    )


def _pull_request(row: Publication) -> schemas.PullRequest:
    return schemas.PullRequest(
        number=row.number, url=row.url, state=row.state, draft=row.is_draft, ci=row.jobs()
    )


def _checks(commit: Commit, *, current: bool) -> schemas.Checks:
    return schemas.Checks(
        commit=commit.sha,
        current=current,
        passed=commit.passed,
        results=commit.results,
        proof=commit.proof,
        screenshots=commit.screenshots if current else None,
    )
