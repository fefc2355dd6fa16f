"""Declares the routes of the fake GitLab.

A route that python-gitlab knows takes its path and its parameters from that client's own
declarations, so the fake cannot share a misspelling with the adapter.
"""

import re
from typing import NamedTuple

from tests.support.gitlab_state import GUEST, Refusal

ROUTES = []


class Route(NamedTuple):
    method: str
    pattern: re.Pattern
    role: int
    required: set
    known: set
    answer: object


def route(method, *managers, then="", role=GUEST, more=""):
    """`more` names the parameters that the API reference has and python-gitlab does not declare."""

    def add(function):
        for manager in managers:
            required, known = set(), set(more.split())
            declared = {"POST": "_create_attrs", "PUT": "_update_attrs"}.get(method)
            if attrs := declared and getattr(manager, declared, None):
                required = set(attrs.required) if method == "POST" else set()
                known |= {*attrs.required, *attrs.optional}
            if method == "GET":
                known |= {"page", "per_page", *getattr(manager, "_list_filters", ())}
            path = getattr(manager, "_path", manager) + then
            pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path))
            ROUTES.append(Route(method, pattern, role, required, known, function))
        return function

    return add


def one(found):
    for each in found:
        return each
    raise Refusal(404, "404 Not found")


def by_id(call, found):
    return one(each for each in found if str(each["id"]) == call.path["id"])


def matching(call, found, *names):
    asked = {name: call.given[name] for name in names if name in call.given}
    return [f for f in found if all(str(f.get(k)).lower() == v.lower() for k, v in asked.items())]
