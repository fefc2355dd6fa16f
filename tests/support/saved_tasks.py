from webapp.accounts.models import User
from webapp.repos.models import Repository
from webapp.saved_tasks import actions
from webapp.saved_tasks.starters import STARTERS


def saved_task_with_runs():
    """Makes one for the pages to show, whose schedule does not fire during a test."""
    repository, user = Repository.objects.last(), User.objects.get(is_superuser=True)
    given = STARTERS["update-dependencies"].values()
    given |= {"schedule": "0 4 29 2 *", "repositories": [repository]}
    saved = actions.create(user, repository.team, given)
    for state, reason in (("failed", "The budget is used up."), ("skipped", "CI is green.")):
        saved.runs.create(
            repository=repository, user=user, cause="schedule", state=state, reason=reason
        )
    return saved
