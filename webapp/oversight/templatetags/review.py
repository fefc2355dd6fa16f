"""Tags and filters for the review pages."""

from django import template

from webapp.accounts.access import current_team, has_role
from webapp.accounts.models import Role, User, teams_of
from webapp.oversight import listing
from webapp.oversight.models import Rule, State

register = template.Library()


@register.filter
def may_review(user: User) -> bool:
    return teams_of(user, Role.ADMIN).exists() and has_role(user, current_team(user), Role.ADMIN)


@register.simple_tag
def queue_length(user: User) -> str:
    return listing.waiting(current_team(user), State.OPEN)


@register.filter
def rule_name(rule: str) -> str:
    return dict(Rule.choices).get(rule, rule)
