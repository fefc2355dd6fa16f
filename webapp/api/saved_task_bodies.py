"""The request bodies about saved tasks. The command line builds them too, without Django."""

from typing import Annotated

from pydantic import ConfigDict, Field

from webapp.api.bodies import Body, Number, RulesChange, Text
from webapp.saved_tasks.schemas import SchemeName

Repositories = Annotated[list[Number], Field(max_length=100)]


class SavedTaskChange(Body):
    """Fields that are left out keep their values, or get their defaults in a new saved task."""

    name: Text | None = None
    prompt: Text | None = None
    repositories: Repositories | None = None
    """The ids of the repositories in which it runs."""
    references: Repositories | None = None
    """The ids of other repositories, which the agent may read."""
    branch: Text | None = None
    model: Number | Text | None = None
    """An id or a name. An empty one stands for the team's first model that fits."""
    rules: RulesChange = RulesChange()
    zdr: bool | None = None
    publish: bool | None = None
    """Whether its changes go into a pull request unasked. They do by default."""
    only_if_red: bool | None = None
    """Whether a run is skipped unless CI has failed on the branch."""
    schedule: Text | None = None
    """A cron line, `hourly`, `nightly`, `weekdays`, `weekly` or `monthly`. Empty for none."""
    time_zone: Text | None = None
    """Such as `Europe/Berlin`. The default is UTC."""


class NewSavedTask(SavedTaskChange):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"starter": "update-dependencies", "repositories": [1]}]}
    )

    starter: Text | None = None
    """The id of a starter, which fills in what is left out."""


class RunOrder(Body):
    repositories: Repositories | None = None
    """Where to run it this time, in place of its own repositories."""
    version: Number | None = None
    """If given, it is refused unless the saved task still has this `version`."""


class NewIncomingWebhook(Body):
    scheme: SchemeName = "standard"
    secret: Text = ""
    """The sender's own secret. By default Treadle makes one."""
