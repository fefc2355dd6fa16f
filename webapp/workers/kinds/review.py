"""A turn of a review: it reviews the latest round's head, or answers a question about it."""

import re
from contextlib import suppress

from django.db import Error
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.loop import Agent
from agent_worker.review.diff import is_binary
from agent_worker.workspace.parts import name_some
from webapp.providers.connecting import refresh_window
from webapp.pulls.models import RESULTS, Commit
from webapp.pulls.prompts import room_in
from webapp.reviews.models import latest_round
from webapp.threads import record
from webapp.threads.models import Job
from webapp.workers.publishing.checks import Checks
from webapp.workers.review.agent import reviewing_agent
from webapp.workers.review.change import ReviewedChange, open_change
from webapp.workers.review.request import NO_VERDICT, about_round
from webapp.workers.review.state import RoundState
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.protocols import on_any_protocol

MAX_PAGE_CHARACTERS = 30_000
NOTHING_NEW = "The change is the same as when it was last reviewed, so it was not read again."
# Only as the answer's opening, and not as in "I could not run it, so I have no findings".
_SAYS_CLEAN = re.compile(r"(?i)\W*no (new |further )?findings?\b(?! \w)")


def run(context: TurnContext) -> str:
    thread = context.thread
    current = thread.rounds.filter(turn=context.turn).last() or latest_round(thread)
    assert current is not None
    is_due = not current.finished_at and context.turn.job != Job.COMPACT
    if is_due:
        with context.lease.writing():
            current.turn = context.turn
            current.save(update_fields=["turn"])
    try:
        refresh_window(thread.model, context.stop)
        with open_change(context, current) as change:
            state = RoundState(change)
            if is_due and not current.content.page_characters:
                _begin(state)
            return on_any_protocol(context, lambda: _work(state, is_due=is_due))
    finally:
        with suppress(Error):  # No checkpoint is owed for a review's calls.
            context.lease.update(unsaved_calls=0)


def _begin(state: RoundState) -> None:
    """Measures what needs no model, and then puts the round's request in the inbox."""
    change, content, earlier = state.change, state.round.content, state.earlier
    context, room = change.context, room_in(change.context.thread.model)
    if not change.files and earlier is None:
        raise TreadleError(
            f"There is nothing to review: the commit adds no change to {state.round.base_branch}."
        )
    state.carry_over()
    _prove(change)
    # Whoever asks again about the same commit wants it read again.
    is_repeat = earlier and earlier.is_whole and earlier.head == state.round.head
    if earlier and earlier.content.has_verdict and not (is_repeat or content.request):
        if change.has_commits_of(earlier):
            content.since = earlier.head
        else:
            content.notes.append("The earlier commits are gone, so the whole change was read.")
    content.page_characters = min(MAX_PAGE_CHARACTERS, room // 3)
    content.pages_read = [1, 2][: len(state.pages)]
    known = [row.finding for row in state.rows if row.finding.state != "withdrawn"]
    request = context.masker.mask(about_round(state.round, state.pages, known, room))
    with context.lease.writing() as locked:
        state.round.store()
        if state.pages:
            locked.inbox.create(sealed_text=locked.key.seal(request))


def _prove(change: ReviewedChange) -> None:
    context, current = change.context, change.round
    checks = Checks(context, change.environment, change.source, agent_fixes=False)
    if not (change.files and (checks.checks or checks.unrunnable)):
        return
    tree = change.head_files.state.tree
    commit = Commit(
        thread=context.thread, sha=current.head, tree=tree, checkpoint_tree=tree, base=current.base
    )
    results, current.content.proof, _ = checks.measure(change.git, commit, change.head_files)
    commit.sealed_results = context.thread.key.seal(RESULTS.dump_json(results))
    current.verdict = commit.verdict


def _work(state: RoundState, *, is_due: bool) -> str:
    context, content = state.change.context, state.round.content
    if is_due and not state.pages and not context.thread.inbox.exists():
        _finish(state, NOTHING_NEW, has_verdict=True)
        return NOTHING_NEW

    def has_verdict(answer: str) -> bool:
        """Says whether the model has reported its findings, or said that there are none.

        A model may describe a fault in prose, or decline, and neither is a clean review.
        """
        return not state.pages or state.has_reported or bool(_SAYS_CLEAN.match(answer))

    with reviewing_agent(state) as agent:
        if context.turn.job == Job.COMPACT:
            return Agent.only_compact(agent)
        answer = agent.run_turn()
        if is_due and not has_verdict(answer) and not content.was_reminded:
            content.was_reminded = True
            with context.lease.writing() as locked:
                state.round.store()
                locked.inbox.create(sealed_text=locked.key.seal(NO_VERDICT))
            answer = agent.run_turn()
    if is_due:
        _finish(state, answer, has_verdict=has_verdict(answer))
    return answer


def _finish(state: RoundState, answer: str, *, has_verdict: bool) -> None:
    context, current, content = state.change.context, state.round, state.round.content
    mask = context.masker.mask
    missed = (page for n, page in enumerate(state.pages, 1) if n not in content.pages_read)
    content.unread = list(dict.fromkeys(mask(path) for page in missed for path in page.paths))
    content.summary = mask(answer)
    if content.unread:
        content.notes.append(f"Not read, or only in part: {name_some(content.unread)}.")
    if binary := [mask(each.path) for each in state.change.files if is_binary(each)]:
        content.notes.append(f"Binary files, which were not read: {name_some(binary)}.")
    if not has_verdict:
        content.notes.append("The model reported no finding, but did not say that it found none.")
    only_binary = bool(binary) and len(binary) == len(state.change.files)
    content.has_verdict = has_verdict
    current.is_whole = has_verdict and not (content.unread or only_binary)
    current.finished_at = timezone.now()
    with context.lease.writing() as locked:
        current.store()
        said = [NOTHING_NEW] if answer == NOTHING_NEW else []
        record.add_events(locked, [context.notice(text) for text in [*said, *content.notes]])
