"""Reads the settings that idle sandboxes depend on, for all of a worker's sandboxes together."""

from collections.abc import Collection

from webapp.accounts.models import Team
from webapp.environments.models import AutomaticSetup, Environment
from webapp.repos.models import Repository
from webapp.threads.record import team_secrets


def read_settings(repositories: Collection[int]) -> dict[int, object]:
    """Returns, for each repository, a value that changes whenever `keeper.refresh` has work to do.

    It has the whole team's entries, since a task can read other repositories, and one entry's zero
    data retention holds for its twins.
    """
    teams = dict(Repository.objects.filter(pk__in=repositories).values_list("pk", "team"))
    of_team = {
        team.pk: (
            team.zdr,
            sorted(team_secrets(team)),
            list(team.repositories.order_by("pk").values_list("toolchains", "detached", "zdr")),
        )
        for team in Team.objects.filter(pk__in=set(teams.values()))
    }
    environments = Environment.objects.filter(repository__in=repositories).values()
    saved = {row["repository_id"]: row for row in environments}
    setups = AutomaticSetup.objects.filter(repository__in=repositories)
    reports = dict(setups.values_list("repository", "report_json"))
    return {pk: (of_team.get(team), saved.get(pk), reports.get(pk)) for pk, team in teams.items()}
