from django import template

from webapp.notifications.watching import watching_matters

register = template.Library()
register.filter(watching_matters)
