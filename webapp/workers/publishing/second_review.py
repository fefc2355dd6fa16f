"""Has a second model review a task's commit, and hands its blocking findings to the agent."""

from contextlib import suppress

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.lib.stop import Reason, Stopped
from agent_worker.review.findings import Finding
from agent_worker.workspace.commits import Commits
from webapp.lib.db.connections import release_connection
from webapp.pulls import prompts
from webapp.pulls.models import Commit
from webapp.reviews import second
from webapp.reviews.actions import Target
from webapp.reviews.models import Round, settings_of
from webapp.reviews.report import report_of
from webapp.threads import record
from webapp.threads.actions.steer import stop_locked
from webapp.threads.models import Status, Thread
from webapp.workers.publishing.branch import Branch
from webapp.workers.publishing.commit_text import requests_in
from webapp.workers.turn.context import HandedBack, TurnContext
from webapp.workers.turn.lease import Lease

POLL_SECONDS = 0.3
LONGEST_SECONDS = 24 * 3600


def review_commit(
    context: TurnContext, branch: Branch, git: Commits, commit: Commit, *, agent_fixes: bool
) -> None:
    """Reviews the commit, unless that has been done. Raises HandedBack if the agent is to fix it.

    A review that fails does not fail the turn. The outcome and the pull request say so.
    """
    if not second.is_wanted(context.thread):
        return
    current = second.current_round(context.thread)
    if current and current.is_whole and not agent_fixes:
        return
    # One that fell short is tried again, but only once in a turn.
    if not (current and (current.is_whole or current.created_at > context.turn.created_at)):
        try:
            current = _start(context, branch, git, commit)
        except TreadleError as error:
            context.add_notice(f"The change is not reviewed by a second model. {error}")
            return
    _see_through(context, current.thread)
    _report(context, current, agent_fixes=agent_fixes)


def _start(context: TurnContext, branch: Branch, git: Commits, commit: Commit) -> Round:
    asked = "\n\n".join(["The change was made for these requests:", *requests_in(context.thread)])
    with git.pack(commit.sha, commit.base) as pack:
        target = Target(commit.sha, branch.publication.base_branch, asked, commit.base, pack.read())
    with context.lease.writing() as locked:
        new = second.start(context.turn.payer or context.turn.started_by, locked, target)
        said = f"{new.thread.model.name} reviews {commit.sha[:10]}."
        record.add_events(locked, [context.notice(said)])
        locked.publications.filter(described=commit.sha).update(described="")
    return new


def _see_through(context: TurnContext, review: Thread) -> None:
    """Runs the review's turn here, since waiting for a free worker could be waiting for itself."""
    from webapp.workers.turn.run import run_claim  # It imports every kind of turn, and so this.

    try:
        while Thread.objects.get(pk=review.pk).active:
            context.stop.check_between_steps()
            context.show_progress(f"Waiting for the review by {review.model.name}")
            if lease := Lease.claim(str(review.pk), within_cap=False):
                with context.stop.within(LONGEST_SECONDS) as stop:
                    run_claim(lease, stop)
            else:
                release_connection()
                context.stop.sleep(POLL_SECONDS)
    except Stopped as stopped:
        if stopped.reason == Reason.CANCELLED:
            _stop(context, review)
        raise
    _stop(context, review)  # It may have paused for its spending, with nobody there to answer.


def _stop(context: TurnContext, review: Thread) -> None:
    with suppress(TreadleError), transaction.atomic():
        locked = record.lock(review)
        if locked.status != Status.COMPLETED:
            stop_locked(context.turn.started_by, locked)


def _report(context: TurnContext, current: Round, *, agent_fixes: bool) -> None:
    review = Thread.objects.get(pk=current.thread_id)
    if (found := report_of(review)) is None:
        return
    most = settings_of(review.repository).fix_rounds
    rounds = review.rounds.filter(handed_back_in=context.turn).count()
    is_news = current.handed_back_in_id is None and found.state in ("complete", "partial")
    goes_back = bool(found.blocking) and agent_fixes and is_news and rounds < most
    said = f"Review by {found.model}: {found.headline}. {found.error}".strip()
    with context.lease.writing() as locked:
        if goes_back:
            review.rounds.filter(pk=current.pk).update(handed_back_in=context.turn)
            prompt = _about_findings(found.blocking, prompts.room_in(context.thread.model))
            said += f" That goes back to the agent ({rounds + 1} of {most})."
            context.hand_back(locked, prompt, said)
        else:
            record.add_events(locked, [context.notice(said)])
    if goes_back:
        raise HandedBack


def _about_findings(findings: list[Finding], room: int) -> str:
    parts = [
        "A second model reviewed your change, and says that these problems block a merge. Check "
        "each, and fix it if it is right. If one is wrong, leave the code and say why. Then answer "
        "for the whole request again."
    ]
    for each in findings:
        lines = [f"{each.place}: {each.title}", each.why, each.evidence]
        if each.suggestion:
            lines.append(f"Suggested in place of those lines:\n{each.suggestion}")
        if ran := each.reproduction:
            lines.append(f"Command: {ran.command}")
            lines += [f"With the scratch file {path}:\n{text}" for path, text in ran.files.items()]
        share = room // len(findings)
        parts.append(prompts.untrusted(f"finding {each.number}", "\n".join(lines), share))
    return "\n\n".join(parts)
