"""Works out how a review stands, for pages, the API, the command line and the forge."""

from django.template.defaultfilters import pluralize

from agent_worker.review.findings import SEVERITIES, Finding
from agent_worker.review.report import ReviewReport, State
from webapp.reviews.models import Round, latest_round, settings_of
from webapp.threads.models import Status, Thread

_LEADS: dict[State, str] = {
    "under_way": "The review is under way",
    "failed": "The review failed before its end",
    "stopped": "The review was stopped before its end",
    "partial": "Only part of the change was reviewed",
}


def report_of(thread: Thread) -> ReviewReport | None:
    """Reports on the latest round. Returns None for an erased thread, or one that is no review."""
    latest = latest_round(thread) if thread.is_review and not thread.erased_at else None
    if latest is None:
        return None
    # The model's word does not hide what Treadle has measured.
    rows = [r for r in thread.findings.all() if r.finding.state != "withdrawn" or r.finding.shown]
    still_open = [row for row in rows if row.finding.state == "open"]
    order = list(SEVERITIES)
    findings = sorted(
        (row.finding for row in rows),
        key=lambda each: (each.state != "open", order.index(each.severity), each.number),
    )
    state, content = state_of(latest), latest.content
    ended_early = (latest.turn or thread.turn) if state in ("failed", "stopped") else None
    return ReviewReport(
        task=str(thread.pk),
        model=thread.model.name,
        state=state,
        headline=_headline(state, findings),
        head=latest.head,
        base=latest.base,
        base_branch=latest.base_branch,
        newer_head=thread.code_review.newer_head,
        since=content.since,
        summary=content.summary,
        error=thread.key.text(ended_early.sealed_error) if ended_early else "",
        findings=findings,
        new=sorted(r.number for r in still_open if r.round_id == latest.pk),
        resolved=sorted(r.number for r in rows if r.resolved_in_id == latest.pk),
        least_severity=settings_of(thread.repository).least_severity,
        unread=content.unread if latest.finished_at else [],
        notes=content.notes,
        proof=content.proof,
    )


def state_of(latest: Round) -> State:
    if latest.finished_at:
        return "complete" if latest.is_whole else "partial"
    thread = latest.thread
    if thread.under_way:
        return "under_way"
    turn = latest.turn or thread.turn
    return "failed" if turn and turn.outcome == Status.FAILED else "stopped"


def _headline(state: State, findings: list[Finding]) -> str:
    still_open = [each for each in findings if each.state == "open"]
    blocking = [each for each in still_open if each.blocks]
    parts = []
    if blocking:
        shown = sum(each.shown for each in blocking)
        counted = f"{len(blocking)} blocking finding{pluralize(len(blocking))}"
        parts.append(f"{counted} ({shown} shown by a reproduction)" if shown else counted)
    elif state == "complete":
        parts.append("No blocking findings")
    if lesser := len(still_open) - len(blocking):
        parts.append(f"{lesser} lesser finding{pluralize(lesser)}")
    if resolved := sum(each.state == "resolved" for each in findings):
        parts.append(f"{resolved} resolved")
    if withdrawn := sum(each.state == "withdrawn" for each in findings):
        parts.append(f"{withdrawn} shown by a reproduction but withdrawn by the model")
    if state == "complete":
        return ", ".join(parts)
    return f"{_LEADS[state]}; so far {', '.join(parts)}" if parts else _LEADS[state]
