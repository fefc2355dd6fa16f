"""Steers a thread that exists: messages, stops, retries, approvals and options."""

from collections.abc import Sequence

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.events import Decision, Notice
from agent_worker.rules import Rules
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.providers.models import Model
from webapp.threads import record
from webapp.threads.actions.guards import (
    check_funds,
    check_usable,
    clean_rules,
    count_message,
    locked_for,
    refuse_if_passed_over,
    require_picked,
)
from webapp.threads.actions.messages import (
    clean_prompt,
    post_message,
)
from webapp.threads.live import announce
from webapp.threads.models import Job, Outcome, Race, Status, Thread
from webapp.threads.results import outcome
from webapp.threads.results.plans import quoted_plan
from webapp.threads.wording import describe_change, switch_warning

ANSWERED = "That question has been answered already."


@transaction.atomic
def send_message(
    user: User,
    thread: Thread,
    prompt: str,
    model: Model | None = None,
    images: Sequence[bytes] = (),
) -> None:
    """Starts a turn. During one, the model reads the message at its next step."""
    thread = locked_for(user, thread)
    if not thread.has_agent:
        raise TreadleError("A trial of an environment has no model to talk to. Start a task.")
    require_picked(thread)
    record.load_related(thread)
    use_model(thread, model)
    if prompt.strip().lower() == "/compact":
        compact_thread(user, thread)
    elif prompt.strip().lower().startswith("/compact "):
        raise TreadleError("/compact takes nothing after it. Send the rest as a message.")
    else:
        post_message(thread, user, clean_prompt(thread, prompt), images)


@transaction.atomic
def compact_thread(user: User, thread: Thread) -> None:
    """Compacts the context now, or at the next step if a turn is running."""
    thread = locked_for(user, thread)
    require_picked(thread)
    check_usable(thread)
    if not thread.context_tokens:
        raise TreadleError("There is nothing to compact yet.")
    check_funds(thread, user)
    _, is_new = thread.inbox.get_or_create(
        compact=True, defaults={"sealed_text": b"", "author": user}
    )
    if not thread.under_way:
        record.queue_turn(thread, user, Job.COMPACT)
    elif thread.turn and not thread.turn.is_compaction:
        thread.message_pending = True
        thread.save()
        if is_new and thread.status == Status.WAITING:
            text = "The conversation will be compacted when the turn goes on."
            record.add_events(thread, [Notice(text=text)])


@transaction.atomic
def retry_turn(user: User, thread: Thread, model: Model | None = None) -> None:
    """Continues from where a failed or stopped turn ended."""
    thread = locked_for(user, thread)
    refuse_if_passed_over(thread)
    if thread.outcome in (Outcome.FAILED, Outcome.CANCELLED):
        if thread.awaits_pick:
            Race.objects.filter(pk=thread.task_id).update(stopped=False, comparing=False)
            Thread.objects.filter(race=thread.race_id).update(archived_at=None)
        use_model(thread, model)
        if outcome.was_refused(thread):
            # The agent would find no request, and its last answer would pass for this one's.
            raise TreadleError("A refused follow-up cannot be retried. Send it again.")
        unfinished = outcome.unfinished_turn(thread)
        job = unfinished.job if unfinished else Job.AGENT
        if job == Job.COMPACT:
            compact_thread(user, thread)
        else:
            if job == Job.AGENT:
                check_funds(thread, user)
            record.queue_turn(thread, user, job)


@transaction.atomic
def stop_turn(user: User, thread: Thread) -> None:
    stop_locked(user, locked_for(user, thread, isolated_too=True))


def stop_locked(user: User, thread: Thread) -> None:
    thread.message_pending = False
    if thread.status == Status.WAITING:
        record.answer(thread, "withdrawn", user)
        record.end_turn(thread, Status.CANCELLED)
    elif thread.status == Status.QUEUED and not thread.unsaved_calls:
        record.end_turn(thread, Status.CANCELLED)
    elif thread.active:  # A worker ends it, having recorded the workspace.
        thread.stop_requested = True
        thread.save()
        announce.thread_changed(thread)


@transaction.atomic
def answer_question(user: User, thread: Thread, key: str, decision: Decision, message: str) -> None:
    """Records the answer and queues the turn. Callers use `decide`, which also handles hosts."""
    thread = locked_for(user, thread)
    if not thread.questions.filter(key=key, answered=False).exists():
        raise TreadleError(ANSWERED)
    if thread.outcome == Outcome.PAUSED:
        _answer_pause(user, thread, key, decision, message)
        return
    text = clean_prompt(thread, message) if message.strip() and decision == "denied" else ""
    if text:  # It steers the turn, as a message does. A bare answer is always possible.
        check_funds(thread, user)
        count_message(user)
        thread.turns.filter(ended_at=None).update(payer=user)
    approval = record.answer(thread, decision, user, text)
    audit(user, thread.team, "approval.decided", thread.pk, decision=decision, question=key)
    if decision == "thread":
        thread.rules = thread.rules.granting(approval)
    record.set_status(thread, Status.QUEUED)


def _answer_pause(user: User, thread: Thread, key: str, decision: Decision, message: str) -> None:
    """Continues, steers or stops a paused turn. No answer waives its later pauses."""
    if decision != "denied":
        record.answer(thread, "once", user)
        audit(user, thread.team, "approval.decided", thread.pk, decision="once", question=key)
        record.set_status(thread, Status.QUEUED)
    elif message.strip():
        send_message(user, thread, message)
    else:
        stop_turn(user, thread)


@transaction.atomic
def change_rules(user: User, thread: Thread, **changes: object) -> None:
    """Changes the rules from the next step on. A change of tools applies from the next turn."""
    thread = locked_for(user, thread)
    old = thread.rules
    thread.rules = new = clean_rules(Rules.model_validate(old.model_dump() | changes))
    if thread.zdr and new.web_search and not old.web_search:
        raise TreadleError("Web search stays off in a task with zero data retention.")
    if words := describe_change(old, new):
        record.add_events(thread, [Notice(text=f"{user.display_name} {words}.")], "sealed_rules")
        changed = [name for name, value in new if value != getattr(old, name)]
        audit(user, thread.team, "task.options_changed", thread.pk, changed=changed)
        outcome.refresh(thread, "options")


@transaction.atomic
def carry_out_plan(user: User, thread: Thread, model: Model | None = None) -> None:
    thread = locked_for(user, thread)
    require_picked(thread)
    if thread.rules.mode == "plan":
        change_rules(user, thread, mode="workspace-write")
        thread = record.lock(thread)
        use_model(thread, model)
        post_message(thread, user, "Carry out the plan.", (), quoted_plan(thread))


def use_model(thread: Thread, model: Model | None) -> None:
    if model is None or model == thread.model:
        return check_usable(thread)
    if thread.under_way:
        raise TreadleError("The model cannot change during a turn. Stop it, or wait for it.")
    if thread.model.provider.scripted or model.provider.scripted:
        raise TreadleError("The sample task keeps its scripted model. Start a new task.")
    thread.model = model
    check_usable(thread)
    notice = Notice(text=f"The model is now {model.name}. {switch_warning(thread, model)}".strip())
    return record.add_events(thread, [notice], "model")
