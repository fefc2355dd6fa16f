"""Tags and filters for the review pages."""

from django import template

from webapp.accounts.access import current_team, has_role, team_in_use
from webapp.accounts.models import Role, User
from webapp.oversight import listing
from webapp.oversight.models import Rule, State

register = template.Library()


@register.filter
def may_review(user: User) -> bool:
    team = team_in_use(user)
    return team is not None and has_role(user, team, Role.ADMIN)


@register.simple_tag
def queue_length(user: User) -> str:
    return listing.waiting(current_team(user), State.OPEN)


@register.filter
def rule_name(rule: str) -> str:
    return dict(Rule.choices).get(rule, rule)
