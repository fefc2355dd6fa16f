"""Reads the issue or pull request that a task is about."""

from datetime import datetime
from itertools import islice

from django.utils.functional import cached_property

from agent_worker.errors import TreadleError
from webapp.forges.protocol import MARK, Activity, Comment, Forbidden, Issue, Person, Pull, Ref
from webapp.repos.models import Repository

MAX_COMMENTS = 20
MAX_COMMENTS_READ = 200
"""The limit exists because each new author costs a request to the forge."""


class Subject:
    """An issue or a pull request. Each part of it is read from the forge once."""

    def __init__(self, repository: Repository, ref: Ref) -> None:
        self.repository = repository
        self._forge = repository.forge()
        self.issue: Issue = self._forge.issue(repository.name, ref)
        self._writers: dict[Person, bool] = {}
        self.access_error = ""
        """The forge's error, if it refused to say who has write access."""

    @cached_property
    def pull(self) -> Pull | None:
        name, issue = self.repository.name, self.issue
        return self._forge.pull(name, issue.number) if issue.is_pull else None

    @cached_property
    def history(self) -> list[Activity]:
        return self.activity(self.issue.created_at)

    @cached_property
    def discussion(self) -> list[Comment]:
        """Returns the latest comments by people with write access. Only these reach the model."""
        comments = [c for c in self.history if isinstance(c, Comment)]
        human = [each for each in comments if not self.is_by_a_bot(each.author, each.body)]
        writers = (c for c in reversed(human[-MAX_COMMENTS_READ:]) if self.can_write(c.author))
        return list(islice(writers, MAX_COMMENTS))[::-1]

    @property
    def from_fork(self) -> bool:
        return bool(self.pull and self.pull.from_fork)

    def read_ahead(self) -> None:
        """Reads everything from the forge now, so that no transaction waits for it."""
        _ = self.pull, self.discussion

    def require_not_confidential(self) -> None:
        if self.issue.is_confidential:
            raise TreadleError(
                f"Issue {self.issue.ref} is confidential, and more people can read a task, a "
                "branch and a merge request. Start a task in Treadle with what may be shared."
            )

    def activity(self, since: datetime) -> list[Activity]:
        return self._forge.activity(self.repository.name, self.issue, since)

    def can_write(self, person: Person) -> bool:
        if person not in self._writers:
            try:
                self._writers[person] = self._forge.can_write(self.repository.name, person)
            except Forbidden as error:
                self._writers[person], self.access_error = False, str(error)
        return self._writers[person]

    def is_by_a_bot(self, author: Person, body: str) -> bool:
        connection = self.repository.connection
        assert connection
        own = author.id == connection.account_id
        marked = f"\n{MARK}" in f"\n{body}"  # Not in a quote, which can be the person's.
        if author.is_bot or body.startswith(MARK):  # Another team's Treadle has another account.
            return True
        return own and (marked or not connection.is_personal)
