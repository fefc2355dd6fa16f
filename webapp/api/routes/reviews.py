"""Starts code reviews, and reads and changes a repository's settings for them."""

from ninja import Router, Status

from webapp.accounts.access import SignedInRequest
from webapp.accounts.models import Role
from webapp.api import bodies, schemas
from webapp.api.access import current_task, repository_for
from webapp.api.actions import named_model, start_review
from webapp.reviews.actions import save_settings
from webapp.reviews.models import settings_of

router = Router(tags=["Code review"])


@router.post("/reviews", response={202: schemas.Task})
def create_review(request: SignedInRequest, body: bodies.NewReview) -> Status[schemas.Task]:
    """Reviews a pull request or a branch, and returns the review's task. Its `review` has findings.

    Asking again after a push continues the same task. Asking again with nothing new starts nothing.
    """
    return Status(202, current_task(request, start_review(request.user, body).pk))


@router.get("/repositories/{int:repository_id}/review", response=schemas.ReviewSettings)
def get_review_settings(request: SignedInRequest, repository_id: int) -> schemas.ReviewSettings:
    """Returns how a repository's changes are reviewed."""
    found = settings_of(repository_for(request, repository_id, Role.ADMIN))
    return schemas.ReviewSettings.model_validate(found)


@router.patch("/repositories/{int:repository_id}/review", response=schemas.ReviewSettings)
def change_review_settings(
    request: SignedInRequest, repository_id: int, body: bodies.ReviewSettingsChange
) -> schemas.ReviewSettings:
    """Changes how a repository's changes are reviewed."""
    repository = repository_for(request, repository_id, Role.ADMIN)
    found, changes = settings_of(repository), body.model_dump(exclude_none=True)
    if "model" in body.model_fields_set:
        changes["model"] = named_model(repository.team, body.model)
    for name, value in changes.items():
        setattr(found, name, value)
    save_settings(request.user, found, list(changes))
    return schemas.ReviewSettings.model_validate(found)
