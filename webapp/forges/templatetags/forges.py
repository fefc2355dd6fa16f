from django import template
from django.db.models import QuerySet

from webapp.accounts.access import current_team
from webapp.accounts.models import User
from webapp.forges.models import Connection

register = template.Library()


@register.simple_tag
def connections_of(user: User) -> QuerySet[Connection]:
    return current_team(user).connections.order_by("pk")
