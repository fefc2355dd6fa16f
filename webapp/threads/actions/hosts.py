"""Lets a thread, or every thread of its repository, reach a host."""

from collections.abc import Sequence

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.events import Approval, Decision, Notice
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, User
from webapp.environments.actions import allow_agent_hosts
from webapp.environments.hosts import refuse_if_private
from webapp.lib.parsing import read_host
from webapp.providers.models import Model
from webapp.threads import record
from webapp.threads.actions import steer
from webapp.threads.actions.guards import locked_for
from webapp.threads.models import Thread, require_thread


def allow_host(
    user: User,
    thread: Thread,
    host: str,
    model: Model | None = None,
    *,
    for_repository: bool = False,
) -> None:
    """Allows a host for this thread, which carries on with `model` if it had ended."""
    require_thread(user, thread, Role.ADMIN if for_repository else Role.MEMBER)
    thread.refuse_if_erased()
    host = read_host(host)
    refuse_if_private(host)  # Before the lock, since looking up a name can be slow.
    with transaction.atomic():
        added = for_repository and _add_to_environment(user, thread, [host])
        thread = locked_for(user, thread)
        # The thread gets it too, because a running turn does not reread the environment.
        if is_new := host not in thread.rules.hosts:
            thread.rules = thread.rules.model_copy(update={"hosts": (*thread.rules.hosts, host)})
            audit(user, thread.team, "approval.host_allowed", thread.pk)
        if is_new or added:
            scope = "the repository" if for_repository else "this task"
            notice = Notice(text=f"{user.display_name} allowed {host} for {scope}.")
            record.add_events(thread, [notice], "sealed_rules")
        if is_new and not thread.under_way:
            steer.send_message(user, thread, f"You can reach {host} now. Carry on.", model)


def decide(user: User, thread: Thread, key: str, decision: Decision, message: str = "") -> None:
    """Answers an approval, or a pause for spending.

    `key` names the question that the person saw, so no other is answered. `repository` allows the
    question's hosts for every task, and whatever else it asks for once.
    """
    hosts = _hosts_asked_for(user, thread, key) if decision == "repository" else []
    with transaction.atomic():
        if hosts:
            _add_to_environment(user, thread, hosts)
        steer.answer_question(user, thread, key, decision, message)


def why_not_for_repository(thread: Thread) -> str:
    """Says why no host that this thread names can be allowed for its repository, if that is so."""
    if thread.zdr:
        return "This task has zero data retention, so no host name from it may outlive it."
    if thread.is_on_a_fork:
        return "This task runs a fork's code, which must not choose what other tasks can reach."
    return ""


def _hosts_asked_for(user: User, thread: Thread, key: str) -> list[str]:
    require_thread(user, thread, Role.ADMIN)
    thread.refuse_if_erased()
    if (row := thread.questions.filter(key=key, answered=False).first()) is None:
        raise TreadleError(steer.ANSWERED)
    asked = Approval.model_validate_json(thread.key.open(row.sealed_body))
    if not asked.hosts:
        raise TreadleError("Only hosts can be allowed for the repository, and this asks for none.")
    hosts = [read_host(each) for each in asked.hosts]
    for host in hosts:
        refuse_if_private(host)
    return hosts


def _add_to_environment(user: User, thread: Thread, hosts: Sequence[str]) -> bool:
    """Says whether any host was new. It must run in a transaction, which a refusal undoes."""
    # The repository is locked before the thread, as when zero data retention is turned on.
    added = allow_agent_hosts(user, thread.repository, hosts, task=str(thread.pk))
    if reason := why_not_for_repository(locked_for(user, thread)):
        raise TreadleError(
            f"{reason} Allow the host for this task, or add it on the repository's "
            "Environment page."
        )
    return added
