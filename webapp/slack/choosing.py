"""Works out which repository a request from Slack is about."""

import re
from typing import NamedTuple

from django.db.models import F, Max, Q

from agent_worker.errors import TreadleError
from webapp.accounts.models import Team, User
from webapp.repos.address import is_only_an_issue, issue_in
from webapp.repos.models import Repository, repository_at, usable_repositories
from webapp.slack.models import Event

# "in api: …", "in api, …", "in api …", "repo=api …" and "api: …".
_OPENING = re.compile(
    r"(?i)(?P<word>in\s+|repo(?:sitory)?\s*[:=]\s*)?[`*\"“]?(?P<name>[^\s,`*\"”]{1,300}?)[`*\"”]?"
    r"(?:(?P<mark>[:,])\s+|\s+)(?=\S)"
)


class Choice(NamedTuple):
    repository: Repository | None
    """None if the person has to be asked."""
    prompt: str


def choices_for(user: User, team: Team) -> list[Repository]:
    """Lists what the user can start a task in, their most recently used first."""
    usable = usable_repositories(user, team).exclude(url="")
    used = Max("threads__created_at", filter=Q(threads__created_by=user))
    return list(usable.alias(used=used).order_by(F("used").desc(nulls_last=True), "name"))


def choose(user: User, event: Event, text: str) -> Choice:
    """Takes the issue's repository, the one named, the only one, or the channel's latest."""
    team = event.connection.team
    if issue := issue_in(text):
        if found := repository_at(user, team, issue["page"]):
            return Choice(found, text)
        if is_only_an_issue(text):
            raise TreadleError(
                "Treadle cannot read that issue: it is in no repository that you can use through "
                "a forge's connection. Paste the issue's text instead."
            )
    if not (usable := choices_for(user, team)):
        raise TreadleError("The team has no repository for you yet. An admin can attach one.")
    if event.repository:
        return Choice(event.repository, text)
    if (opening := _OPENING.match(text)) and (opening["word"] or opening["mark"] == ":"):
        named = [each for each in usable if _is_called(each, opening["name"])]
        if len(named) == 1:
            # Without a mark, the name may be part of the sentence: "in docs folder, add…".
            is_apart = opening["mark"] or opening["word"].lower().startswith("repo")
            return Choice(named[0], text[opening.end() :] if is_apart else text)
        word = (opening["word"] or "").lower()
        if named or word.startswith("repo") or (word and opening["mark"] == ":"):
            return Choice(None, text)  # A repository was meant, and no guess will do.
    if len(usable) == 1:
        return Choice(usable[0], text)
    here = event.connection.status_messages.filter(channel=event.channel).exclude(repository=None)
    latest = here.order_by("created_at").values_list("repository", flat=True).last()
    return Choice(next((each for each in usable if each.pk == latest), None), text)


def _is_called(repository: Repository, name: str) -> bool:
    names = (repository.name, repository.name.rpartition("/")[2], repository.url)
    return _bare(name) in map(_bare, names)


def _bare(name: str) -> str:
    return name.lower().rstrip("/").removesuffix(".git")
