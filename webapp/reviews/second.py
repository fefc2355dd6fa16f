"""A second model's review of a task's own changes: starting it, and what it says of the task."""

from agent_worker.review.report import ReviewReport
from webapp.accounts.models import User
from webapp.providers.models import offered_models
from webapp.reviews.actions import Target, add_round, new_review
from webapp.reviews.models import Review, Round, latest_round, second_review_of, settings_of
from webapp.reviews.report import report_of
from webapp.threads import record
from webapp.threads.actions.guards import check_funds
from webapp.threads.actions.steer import use_model
from webapp.threads.models import Outcome, Thread
from webapp.threads.references import copy_references


def is_wanted(task: Thread) -> bool:
    """Says whether the task's changes need the review. Attempts need it only once picked."""
    is_eligible = task.can_continue and task.is_task and not task.plays_script
    has_changes = bool(task.checkpoint and task.checkpoint.files)
    return is_eligible and has_changes and settings_of(task.repository).reviews_own_changes


def start(user: User, task: Thread, target: Target) -> Round:
    """Queues a round on a locked task's commit. Raises TreadleError if no model may review it."""
    offered = offered_models(task.team)
    others = (offered.filter(provider__zdr_approved=True) if task.zdr else offered).exclude(
        name=task.model.name
    )
    model = settings_of(task.repository).model or others.first() or task.model
    if earlier := second_review_of(task):
        review = record.lock(earlier)
        use_model(review, None if review.under_way else model)
    else:
        review = new_review(user, task.repository, model, f"Review of: {task.title}", zdr=task.zdr)
        review.listed, review.branch = False, task.branch
        review.save()
        copy_references(task, review)
        Review.objects.create(thread=review, task=task)
    check_funds(review, user)
    new = add_round(review, target)
    new.task_tree = task.checkpoint.tree if task.checkpoint else ""
    new.save(update_fields=["task_tree"])
    if not review.under_way:
        record.queue_turn(review, user)
    return new


def current_round(task: Thread) -> Round | None:
    """Returns the latest round, if it is about the task's files as they are now."""
    review = second_review_of(task) if task.checkpoint else None
    latest = latest_round(review) if review else None
    if not (latest and task.checkpoint):
        return None
    is_current = (latest.task_tree, latest.base) == (task.checkpoint.tree, task.base_commit)
    return latest if is_current else None


def report_on_task(task: Thread) -> ReviewReport | None:
    latest = current_round(task)
    return report_of(latest.thread) if latest else None


def objection_to(task: Thread) -> Outcome | None:
    """Returns None only if the review is not wanted, or has read all and has nothing blocking."""
    if not is_wanted(task):
        return None
    latest = current_round(task)
    if latest and latest.finished_at and latest.thread.findings.filter(blocks=True).exists():
        return Outcome.FINDINGS
    return None if latest and latest.is_whole else Outcome.UNREVIEWED
