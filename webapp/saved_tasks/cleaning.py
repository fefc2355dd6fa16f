"""Checks and normalises the fields of a saved task, and masks the secrets in its text."""

import re
from collections.abc import Sequence
from typing import Any

from agent_worker.errors import TreadleError
from agent_worker.lib.text import clean_text
from webapp.accounts.models import Role, Team, User
from webapp.repos.models import Repository, require_repository, usable_repositories
from webapp.saved_tasks import cron
from webapp.saved_tasks.models import SavedTask
from webapp.threads import record
from webapp.threads.actions import TITLE_CHARACTERS
from webapp.threads.actions.guards import clean_rules
from webapp.threads.models import Thread
from webapp.threads.references import MAX_REFERENCES
from webapp.threads.retention.zdr import starts_with_zdr, unapproved

MAX_PROMPT_CHARACTERS = 20_000
MAX_REPOSITORIES = 20
_PLAIN = "name prompt branch model rules zdr publish only_if_red schedule time_zone"


def values_of(saved: SavedTask) -> dict[str, Any]:
    """Returns all that a person can set."""
    values = {name: getattr(saved, name) for name in _PLAIN.split()}
    values["repositories"] = list(saved.repositories.order_by("pk"))
    values["references"] = list(saved.references.order_by("pk"))
    return values


def clean(user: User, saved: SavedTask, given: dict[str, Any]) -> dict[str, Any]:
    team = saved.team
    repositories = clean_repositories(user, team, given["repositories"])
    references = clean_repositories(user, team, given["references"], MAX_REFERENCES)
    # Without repositories of its own, it can be picked for any.
    masked_for = [*(repositories or usable_repositories(user, team)), *references]
    name, prompt = _clean_texts(team, masked_for, given["name"], given["prompt"])
    schedule = cron.read_schedule(given["schedule"])
    if (schedule or saved.webhook_scheme) and not repositories:
        raise TreadleError("A schedule or a webhook needs a repository to run in. Choose one.")
    branch = re.sub(r"^(refs/heads/|(refs/)?(remotes/)?origin/)", "", given["branch"].strip())
    if len(branch) > 500 or not branch.isprintable() or " " in branch:
        raise TreadleError("That is not the name of a branch.")
    _check_model(team, given, repositories, references)
    return given | {
        "name": name,
        "prompt": prompt,
        "branch": branch,
        "rules": clean_rules(given["rules"]),
        "schedule": schedule,
        "time_zone": cron.read_time_zone(given["time_zone"]),
        "repositories": sorted(repositories, key=lambda each: each.pk),
        "references": sorted(references, key=lambda each: each.pk),
    }


def clean_repositories(
    user: User, team: Team, chosen: Sequence[Repository], most: int = MAX_REPOSITORIES
) -> list[Repository]:
    found = list(dict.fromkeys(chosen))
    if len(found) > most:
        raise TreadleError(f"Choose at most {most} repositories.")
    for each in found:
        require_repository(user, each, Role.MEMBER)
        if each.team_id != team.pk:
            raise TreadleError(f"{each.name} belongs to another team.")
    return found


def _clean_texts(team: Team, repositories: list[Repository], *typed: str) -> tuple[str, str]:
    name, prompt = (clean_text(each).replace("\0", "\ufffd").strip() for each in typed)
    if not name:
        raise TreadleError("The saved task needs a name.")
    if not prompt:
        raise TreadleError("The prompt is empty. Say what you would like done.")
    limits = {"name": (name, TITLE_CHARACTERS), "prompt": (prompt, MAX_PROMPT_CHARACTERS)}
    for what, (text, most) in limits.items():
        if len(text) > most:
            raise TreadleError(f"The {what} has {len(text):,} characters. The limit is {most:,}.")
    for thread in [Thread(team=team, repository=x) for x in repositories] or [Thread(team=team)]:
        masker = record.masker_for(thread)
        name, prompt = masker.mask(name), masker.mask(prompt)
    return " ".join(name.split()), prompt


def _check_model(
    team: Team, given: dict[str, Any], repositories: list[Repository], references: list[Repository]
) -> None:
    """Refuses now what would otherwise fail at night."""
    has_zdr = [starts_with_zdr(each, given["zdr"]) for each in repositories]
    has_zdr += [starts_with_zdr(each, False) for each in references]
    if (model := given["model"]) is None:
        return
    if model.provider.team_id != team.pk or model.retired:
        raise TreadleError(f"The model {model.name} is no longer offered. Choose another.")
    if (given["zdr"] or any(has_zdr)) and not model.provider.fit_for_zdr:
        raise TreadleError(unapproved(model.provider))
