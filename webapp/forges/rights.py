"""The rights that Treadle needs on GitHub and Gitea, and what stops working without each."""

from collections.abc import Mapping
from contextlib import suppress

from webapp.forges.http import Api, Rejected
from webapp.forges.protocol import Forbidden, MissingRight, NotFound

_NO_WORKFLOWS = "Treadle cannot push a change to a workflow file."

APP_PERMISSIONS = {
    "metadata": ("read", "Treadle cannot list repositories or tell who may write."),
    "contents": ("write", "Treadle cannot push or sign commits."),
    "issues": ("write", "Treadle cannot comment on issues."),
    "pull_requests": ("write", "Treadle cannot open or review pull requests."),
    "statuses": ("write", "The proof is not shown as a commit status."),
    "checks": ("read", "Treadle sees no check runs but those of GitHub Actions."),
    "actions": ("read", "Fix CI gets no logs."),
    "workflows": ("write", _NO_WORKFLOWS),
}
_LEVELS = {"read": 1, "write": 2, "admin": 3}

# No account can be named "-" and no team has the id 0, so these requests change nothing.
_GITEA_PROBES = [
    ("write:repository", "POST", "/repos/-/-/pulls", "Treadle cannot push or open pull requests."),
    ("write:issue", "POST", "/repos/-/-/issues", "Treadle cannot comment."),
    (
        "read:organization",
        "GET",
        "/teams/0",
        "Treadle may not be able to tell who can write to an organisation's repository.",
    ),
]


def missing_from_app(granted: Mapping[str, str], owner: str = "") -> list[MissingRight]:
    """Compares the permissions of an App's installation on `owner` with those needed."""
    where = f" on {owner}" if owner else ""
    return [
        MissingRight(f"{name.replace('_', ' ').capitalize()}: {level}{where}", effect)
        for name, (level, effect) in APP_PERMISSIONS.items()
        if _LEVELS.get(granted.get(name, ""), 0) < _LEVELS[level]
    ]


def missing_from_classic_token(header: str) -> list[MissingRight]:
    scopes, missing = set(header.replace(",", " ").split()), []
    if "repo" not in scopes:
        effect = "Treadle cannot push, comment or open pull requests."
        if "public_repo" in scopes:
            effect = "Treadle cannot work in private repositories."
        missing.append(MissingRight("repo", effect))
    if "workflow" not in scopes:
        missing.append(MissingRight("workflow", _NO_WORKFLOWS))
    return missing


def missing_from_gitea_token(api: Api) -> list[MissingRight]:
    """Tries each scope. Gitea lists no token's scopes, but checks them before anything else."""
    missing = []
    for scope, method, path, effect in _GITEA_PROBES:
        try:
            with suppress(NotFound, Rejected):
                api.send(object, method, path, {})
        except Forbidden as error:
            if scope in str(error):
                missing.append(MissingRight(scope, effect))
    return missing
