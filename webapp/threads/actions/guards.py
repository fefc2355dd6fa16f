"""The checks that several actions make before they change a thread."""

import re
from posixpath import normpath

from django.conf import settings

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from webapp.accounts.models import Role, User
from webapp.lib import rate_limit
from webapp.threads import record
from webapp.threads.budgets import require_funds
from webapp.threads.models import NeedsPick, Thread, require_thread
from webapp.threads.retention.zdr import unapproved


def locked_for(
    user: User, thread: Thread, *, erased_too: bool = False, isolated_too: bool = False
) -> Thread:
    """Checks that the user may change the thread, and returns it locked."""
    require_thread(user, thread, Role.MEMBER)
    if thread.is_isolated and not isolated_too:
        raise TreadleError(
            "This run belongs to an eval. It can be read and stopped, but not steered, forked or "
            "published. To go on with it, resume the eval."
        )
    thread = record.lock(thread)
    if not erased_too:
        thread.refuse_if_erased()
    return thread


def require_picked(thread: Thread) -> None:
    """Refuses a thread that may neither be published nor take a follow-up."""
    if thread.can_continue:
        return
    refuse_if_passed_over(thread)
    if thread.awaits_pick:
        raise NeedsPick(
            "This task has several attempts, and none is picked yet. Only the picked one can be "
            "published or take a follow-up. Pick one, then try again."
        )
    raise TreadleError(
        "This run only measures something, so it cannot be published or take a follow-up. "
        "Start a task."
    )


def refuse_if_passed_over(thread: Thread) -> None:
    if thread.unpicked and thread.race and thread.race.picked:
        raise TreadleError(
            f"Attempt {thread.race.picked} was picked, so attempt {thread.attempt} goes no "
            "further. To work on with it, fork it."
        )


def clean_rules(rules: Rules) -> Rules:
    typed = rules.folder.strip().replace("\\", "/")
    folder = normpath(re.sub(r"^/workspace(/|$)", "", typed).lstrip("/"))
    if folder.split("/")[0] == ".." or not folder.isprintable() or len(folder) > 500:
        raise TreadleError("The working directory must be a folder inside the repository.")
    return rules.model_copy(update={"folder": "" if folder == "." else folder})


def check_usable(thread: Thread) -> None:
    """Refuses a thread whose model or repository can no longer be used."""
    repository, model = thread.repository, thread.model
    if model.provider.team_id != thread.team_id or model.retired:
        raise TreadleError(f"The model {model.name} is no longer offered. Choose another.")
    if thread.zdr and not model.provider.fit_for_zdr:
        raise TreadleError(unapproved(model.provider))
    if repository.detached:
        raise TreadleError(f"{repository.name} is detached. An admin can attach it again.")
    if not repository.ready:
        raise TreadleError(
            f"Treadle may not read {repository.name} yet. Add this deploy key to the repository, "
            f"then try again:\n{repository.ssh_public_key}"
        )


def count_message(user: User) -> None:
    """Applies a person's rate limit, so that a script in a loop cannot flood the queue."""
    limit = settings.CONFIG.messages_per_minute
    if limit and not rate_limit.allow(f"messages:{user.pk}", limit, shared=True):
        wait = rate_limit.seconds_to_wait()
        raise rate_limit.TooFast(
            f"One person may send {limit} messages a minute. Try again in {wait} s."
        )


def check_funds(thread: Thread, user: User) -> None:
    if not thread.model.provider.scripted:
        require_funds(thread.team, user.pk)
