"""Turns a request for an eval into the pages' actions, for the API and the command line alike."""

from agent_worker.errors import TreadleError
from webapp.accounts.access import current_team
from webapp.accounts.models import Role, User
from webapp.api.actions import named_model
from webapp.api.bodies import NewEval
from webapp.evals import actions
from webapp.evals.estimates import estimate_eval
from webapp.evals.models import Eval
from webapp.evals.report import EvalEstimate
from webapp.providers.models import Model, Provider
from webapp.repos.models import Repository, usable_repositories


def estimate(user: User, body: NewEval, own: Provider | None = None) -> EvalEstimate:
    """Returns what an eval may cost.

    `own` is a command's own provider, whose models the pages do not offer.
    """
    repository, models = _plan(user, body, own)
    actions.check_start(user, repository, models)
    return estimate_eval(repository, body.last, models)


def start(user: User, body: NewEval, own: Provider | None = None) -> Eval:
    repository, models = _plan(user, body, own)
    return actions.start_eval(user, repository, body.last, models)


def _plan(user: User, body: NewEval, own: Provider | None) -> tuple[Repository, list[Model]]:
    team = current_team(user, Role.MEMBER)
    repository = usable_repositories(user, team).filter(pk=body.repository).first()
    if repository is None:
        raise TreadleError(f"There is no repository {body.repository} that you can use.")
    unlisted = list(own.models.filter(retired=False)) if own else []
    found = (named_model(team, name, unlisted=unlisted) for name in body.models)
    return repository, [each for each in found if each]
