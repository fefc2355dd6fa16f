"""What a team's retention policy and budgets mean for the page at hand."""

from django import template
from django.template.defaultfilters import pluralize

from webapp.accounts.models import Team
from webapp.repos.models import Repository
from webapp.threads.budgets import unpriced_models
from webapp.threads.models import CLOSED, Thread
from webapp.threads.retention.policy import erasure_due
from webapp.threads.retention.zdr import lacking_zdr

register = template.Library()
register.filter(erasure_due)


@register.inclusion_tag("threads/_budget_note.html")
def budget_note(team: Team) -> dict[str, list[str]]:
    return {"names": unpriced_models(team)}


@register.simple_tag
def count_tasks(**conditions: object) -> str:
    """Says how many tasks a change concerns, for the question before it."""
    return _tasks(Thread.objects.filter(erased_at=None, listed=True, **conditions).count())


@register.simple_tag
def zdr_reach(repository: Repository) -> str:
    """Says what turning on a repository's zero data retention does to the tasks that exist."""
    lacking = lacking_zdr(repository)
    reach = f"{_tasks(lacking.count())} will get it for good."
    if closed := lacking.filter(CLOSED).count():
        return f"{reach} That erases {_tasks(closed, 'closed task')} at once."
    return reach


def _tasks(count: int, noun: str = "task") -> str:
    return f"{count:,} {noun}{pluralize(count)}"
