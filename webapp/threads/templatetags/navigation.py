"""Where a page lies: its part of the main bar, and the page above it."""

from dataclasses import dataclass

from django import template
from django.http import HttpRequest
from django.urls import reverse

register = template.Library()

# A route, what its link says, and the routes below it.
_PARENTS = {
    ("settings", "Settings"): (
        "repository repository_new forge forge_choose forge_signing "
        "saved_tasks notifications slack webhooks "
        "forge_link provider provider_new "
        "team members retention teams people workers profile tokens deliveries evals"
    ),
    ("repository", "Repository"): (
        "environment environment_automatic environment_try workflow review_settings "
        "mcp_new mcp_sign_in"
    ),
    ("webhooks", "Webhooks"): "webhook",
    ("evals", "Evals"): "eval eval_new",
    ("saved_tasks", "Saved tasks"): "saved_task saved_task_new",
    ("saved_task", "Saved task"): "saved_task_edit saved_task_webhook",
    ("forge", "Forge"): "forge_pick",
    ("forge_choose", "Kinds of forge"): "forge_new forge_app_new forge_app_created",
    ("provider", "Provider"): "provider_model",
    ("members", "Members"): "member invite",
    ("people", "People"): "person",
    ("profile", "Your account"): "account_change_password account_set_password",
}
_PARENT_OF = {name: parent for parent, names in _PARENTS.items() for name in names.split()}
_SHARE_THEIR_PK = {"saved_task", "repository", "forge", "provider"}


@dataclass(frozen=True)
class Place:
    section: str = ""
    up_address: str = ""
    up_label: str = ""


@register.simple_tag
def place_of(request: HttpRequest | str) -> Place:
    """Finds where a page lies. An error page has no request, or no route."""
    if isinstance(request, str) or not (route := request.resolver_match):
        return Place()
    name = route.url_name or ""
    if name in _PARENT_OF:
        parent, label = _PARENT_OF[name]
        arguments = [route.kwargs["pk"]] if parent in _SHARE_THEIR_PK else []
        return Place("settings", reverse(parent, args=arguments), label)
    if route.route.startswith("review/") or name == "audit_log":
        return Place("review")
    if name in ("home", "task", "task_attempts"):
        return Place("tasks")
    return Place("settings" if name == "settings" else "")
