"""Authenticates and rate-limits API callers, and finds the objects that they may reach."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from ninja.security import HttpBearer
from ninja.throttling import BaseThrottle

from webapp.accounts.access import SignedInRequest, current_team, require
from webapp.accounts.actions.tokens import authenticate_token
from webapp.accounts.models import Role, Team, Token, User
from webapp.api import present, schemas
from webapp.api.actions import named_model
from webapp.api.bodies import ModelChoice
from webapp.lib import rate_limit
from webapp.providers.models import Model
from webapp.repos.models import Repository, usable_repositories
from webapp.threads.models import NeedsPick, Thread, find_thread, names_all_attempts
from webapp.threads.read_audit import note_reading, note_reading_task

P = ParamSpec("P")

REQUESTS_A_MINUTE = 600


class PersonalToken(HttpBearer):
    """Authenticates by personal token. Sessions are ignored, so no other site can use one."""

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if (user := authenticate_token(token)) is None:
            return None
        if token_of(user).scope == Token.Scope.READ and request.method != "GET":
            raise PermissionDenied("This token can only read. Make one that can also write.")
        request.user = user
        return user


def token_of(user: User) -> Token:
    assert user.by_token is not None
    return user.by_token


class TokenThrottle(BaseThrottle):
    """Limits each token's requests, in each process.

    A shared count would make every read a write.
    """

    def allow_request(self, request: HttpRequest) -> bool:
        assert isinstance(request.user, User)
        return rate_limit.allow(f"token:{token_of(request.user).digest}", REQUESTS_A_MINUTE)


def require_holder(request: SignedInRequest, role: Role) -> None:
    """Requires the role of the token's holder, whatever the token's scope.

    Actions treat a read-only token as a viewer, but it may see all that its holder sees.
    """
    membership = token_of(request.user).membership
    if membership.role < role:
        require(request.user, membership.team, role)


def managed_team(request: SignedInRequest) -> Team:
    """Returns the token's team, if its holder is an admin there."""
    require_holder(request, Role.ADMIN)
    return current_team(request.user)


def holder_is_admin(user: User) -> bool:
    return token_of(user).membership.role == Role.ADMIN


def repository_for(request: SignedInRequest, repository_id: int, role: Role) -> Repository:
    user = request.user
    repository = usable_repositories(user, current_team(user)).get(pk=repository_id)
    require_holder(request, role)
    return repository


def readable(request: SignedInRequest, task_id: UUID) -> Thread:
    """Returns a task whose transcript the caller may read, and records the reading."""
    thread = one_thread(request, task_id)
    thread.refuse_if_erased()
    note_reading(request.user, thread)
    return thread


def writable(request: SignedInRequest, task_id: UUID) -> Thread:
    thread = writable_task(request, task_id)
    _require_one(task_id, thread)
    return thread


def writable_task(request: SignedInRequest, task_id: UUID) -> Thread:
    """Returns a thread for an action that covers all of a task's attempts."""
    thread = find_thread(request.user, task_id)
    require_holder(request, Role.MEMBER)
    return thread


def one_thread(request: SignedInRequest, task_id: UUID) -> Thread:
    """Returns the task's only thread, its picked attempt, or the attempt that has this id."""
    thread = find_thread(request.user, task_id)
    _require_one(task_id, thread)
    return thread


def _require_one(task_id: UUID, thread: Thread) -> None:
    if names_all_attempts(task_id, thread):
        thread.refuse_if_erased()
        raise NeedsPick(
            "This task has several attempts, and none is picked yet. Pick one, or use the id of "
            "one of its `attempts` to read it or to answer its question."
        )


def current_task(request: SignedInRequest, task_id: UUID) -> schemas.Task:
    thread = find_thread(request.user, task_id)
    note_reading_task(request.user, thread)
    return present.task(thread, task_id)


def perform_on_task(
    request: SignedInRequest, task_id: UUID, action: Callable[[User, Thread], object]
) -> schemas.Task:
    """Runs an action that covers all of a task's attempts, and returns the task's new state."""
    action(request.user, writable_task(request, task_id))
    return current_task(request, task_id)


def perform(
    request: SignedInRequest,
    task_id: UUID,
    action: Callable[Concatenate[User, Thread, P], object],
    *arguments: P.args,
    **options: P.kwargs,
) -> schemas.Task:
    """Runs an action on a task as the caller, and returns the task's new state."""
    action(request.user, writable(request, task_id), *arguments, **options)
    return current_task(request, task_id)


def perform_with_model(
    request: SignedInRequest,
    task_id: UUID,
    action: Callable[[User, Thread, Model | None], object],
    choice: ModelChoice | None,
) -> schemas.Task:
    """Runs an action that starts the agent, with the model that the request names, if any."""
    thread = writable(request, task_id)
    action(request.user, thread, named_model(thread.team, choice.model, thread) if choice else None)
    return current_task(request, task_id)
