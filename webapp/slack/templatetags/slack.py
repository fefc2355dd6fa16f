from django import template

from webapp.slack.health import status_of

register = template.Library()
register.simple_tag(status_of, name="slack_status")
