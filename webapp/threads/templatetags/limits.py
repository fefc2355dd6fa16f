"""What a team's retention policy and budgets mean for the page at hand."""

from django import template

from webapp.accounts.models import Team
from webapp.threads.budgets import unpriced_models
from webapp.threads.retention import erasure_due

register = template.Library()
register.filter(erasure_due)


@register.inclusion_tag("threads/_budget_note.html")
def budget_note(team: Team) -> dict[str, list[str]]:
    return {"names": unpriced_models(team)}
