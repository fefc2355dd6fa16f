"""Turns a request's body into the pages' actions, for the API and the command line alike."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from webapp.accounts.access import current_team
from webapp.accounts.models import Role, Team, User
from webapp.api.bodies import LocalChanges, Message, NewReview, NewTask, decode_image
from webapp.files.uploads import Changes, send_with_changes, start_with_changes
from webapp.providers.models import Model, offered_models
from webapp.pulls.actions.start import start_from_prompt
from webapp.repos.address import is_only_an_issue, issue_in
from webapp.repos.models import Repository, repository_at, usable_repositories
from webapp.reviews import actions as reviews
from webapp.threads.actions import change_rules, pick, send_message, stop_task, stop_turn
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.estimates import Estimate, estimate_all
from webapp.threads.models import Thread


def start_task(
    user: User,
    body: NewTask,
    model: Model | None = None,
    along: Callable[[Thread], None] | None = None,
) -> Thread:
    """Starts a task. `model` is used if the body names none."""
    repository, (first, *rivals) = _plan(user, body, model)
    if body.changes and body.repository not in (None, repository.pk):
        raise TreadleError(f"The prompt is about {repository.name}, and the changes are not.")

    def store_with(thread: Thread) -> None:
        if body.changes:
            start_with_changes(user, thread, _decoded(body.changes))
        if along:
            along(thread)

    return start_from_prompt(
        user,
        repository,
        body.prompt,
        model=first,
        rivals=rivals,
        branch=body.branch,
        rules=Rules(**body.rules.model_dump(exclude_none=True)),
        images=[decode_image(each) for each in body.images],
        zdr=body.zdr,
        along=store_with,
        references=_references(user, repository.team, body),
    )


def _decoded(given: LocalChanges) -> Changes:
    pack = decode_image(given.pack)
    return Changes(given.base or "", given.head or "", given.tree, given.since or "", pack)


def start_review(user: User, body: NewReview, model: Model | None = None) -> Thread:
    """Starts a review, or its next round. `model` is for a new one that has no other."""
    team = current_team(user, Role.MEMBER)
    if bool(body.url) == bool(body.branch) or bool(body.branch) != bool(body.repository):
        raise TreadleError("Give either `url`, or `repository` and `branch`.")
    named = named_model(team, body.model, unlisted=[model] if model else [])
    options: dict[str, Any] = {"model": named, "zdr": body.zdr, "fallback": model}
    if (branch := body.branch) is None:
        found, pull = reviews.pull_at(user, team, body.url)
        return reviews.review_pull(user, found, pull, body.request, **options).thread
    repository = usable_repositories(user, team).filter(pk=body.repository or 0).first()
    if repository is None:
        raise TreadleError(f"There is no repository {body.repository} that you can use.")
    pack = decode_image(branch.pack)
    target = reviews.Target(
        branch.head, branch.base_branch, branch.description, branch.base or "", pack
    )
    return reviews.review_branch(
        user, repository, branch.name, target, body.request, **options
    ).thread


def estimate_task(user: User, body: NewTask, model: Model | None = None) -> list[Estimate]:
    """Estimates the cost of each attempt that `start_task` would start."""
    repository, models = _plan(user, body, model)
    return estimate_all(models, repository)


def _plan(user: User, body: NewTask, default: Model | None) -> tuple[Repository, list[Model]]:
    """Returns the repository of a new task, and the model of each of its attempts."""
    team = current_team(user, Role.MEMBER)
    repository = _repository_for(user, team, body)
    if body.models and body.model is not None:
        raise TreadleError("Give either `model` or `models`.")
    own = [default] if default else []
    if default and body.models:
        own = list(default.provider.models.filter(retired=False))
    repositories = [repository, *_references(user, team, body)]
    zdr = body.zdr or team.zdr or any(each.has_zdr for each in repositories)
    names: list[int | str | None] = [*body.models] or [body.model]
    models = [
        named_model(team, name, unlisted=own) or default or _first_model(team, zdr=zdr)
        for name in names
    ]
    if len(models) == 1:
        return repository, models * (body.attempts or 1)
    if body.attempts not in (None, len(models)):
        raise TreadleError(
            f"{len(models)} models are named, but the number of attempts is {body.attempts}. Name "
            "one model for all, or one for each."
        )
    return repository, models


def pick_attempt(user: User, thread: Thread, named: UUID, number: int | None) -> None:
    """Picks the attempt with this number, or else the one that the id `named` belongs to."""
    if thread.race and number not in (None, thread.attempt) and thread.pk == named:
        raise TreadleError(f"That id is attempt {thread.attempt}'s, and not attempt {number}'s.")
    if thread.race and thread.pk != named:
        if (found := thread.race.attempts.filter(attempt=number or 0).first()) is None:
            raise TreadleError(f"Name the attempt to pick, from 1 to {thread.race.size}.")
        thread = found
    pick(user, thread)


def stop(user: User, thread: Thread, named: UUID) -> None:
    """Stops the thread, or all the attempts of the task if `named` is the task's id."""
    (stop_turn if thread.pk == named else stop_task)(user, thread)


def by_prefix(threads: QuerySet[Thread], prefix: str) -> QuerySet[Thread]:
    """Selects the tasks. With the start of an id, it selects the attempts that have it too."""
    if not prefix:
        return threads.filter(listed=True)
    return threads.filter(Q(pk__startswith=prefix) | Q(listed=True, race__id__startswith=prefix))


@transaction.atomic
def follow_up(user: User, thread: Thread, body: Message, model: Model | None = None) -> None:
    """Changes the rules and sends the message, atomically. `model` is the fallback model."""
    model = named_model(thread.team, body.model, thread, [model] if model else []) or model
    change_rules(user, thread, **body.rules.model_dump(exclude_none=True))
    if body.zdr:
        turn_on_zdr(user, thread)
    images = [decode_image(each) for each in body.images]
    if body.changes:
        send_with_changes(user, thread, _decoded(body.changes), body.prompt, model, images)
    else:
        send_message(user, thread, body.prompt, model, images)


def named_model(
    team: Team, name: int | str | None, thread: Thread | None = None, unlisted: Sequence[Model] = ()
) -> Model | None:
    """Finds a model by id or name.

    `unlisted` are the models of a command's own environment, which the pages do not offer. Of
    several with the name, such a one wins, then the thread's own, and then the newest.
    """
    if name is None:
        return None
    own = thread.model_id if thread else None
    offered = [*unlisted, *sorted(offered_models(team, also=own), key=lambda each: each.pk != own)]
    for model in offered:
        if name in (model.pk, model.name):
            return model
    names = ", ".join(dict.fromkeys(each.name for each in offered)) or "none"
    raise TreadleError(f"The team has no model {name!r}. It has: {names}.")


def _first_model(team: Team, *, zdr: bool) -> Model:
    offered = offered_models(team)
    approved = offered.filter(provider__zdr_approved=True).first() if zdr else None
    if (model := approved or offered.first()) is None:
        raise TreadleError("The team has no model. An admin can connect a provider in Settings.")
    return model


def _references(user: User, team: Team, body: NewTask) -> list[Repository]:
    found = usable_repositories(user, team).in_bulk(body.references)
    if unknown := [pk for pk in body.references if pk not in found]:
        raise TreadleError(f"There is no repository {unknown[0]} that you can use.")
    return [found[pk] for pk in body.references]


def _repository_for(user: User, team: Team, body: NewTask) -> Repository:
    usable = usable_repositories(user, team).select_related("connection")
    if issue := issue_in(body.prompt):
        if named := repository_at(user, team, issue["page"]):
            return named
        if body.repository is None or is_only_an_issue(body.prompt):
            raise TreadleError(
                f"Treadle cannot read that issue: {issue['page']} is not attached through a "
                "forge's connection. An admin can attach it in Settings. Or paste the issue's text."
            )
    if body.repository is None:
        raise TreadleError("Name a repository, or begin the prompt with an issue's address.")
    if (repository := usable.filter(pk=body.repository).first()) is None:
        raise TreadleError(f"There is no repository {body.repository} that you can use.")
    return repository
