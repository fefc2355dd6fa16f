"""The interface between Treadle and a forge. A `repo` is a name like "org/shop"."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from agent_worker.errors import TreadleError

MARK = "<!-- treadle"
"""Every text that Treadle writes has a hidden line that begins with this."""


class ForgeError(TreadleError):
    """A request to the forge failed. Retrying will not help until someone fixes the cause."""


class NotFound(ForgeError):
    pass


class Forbidden(ForgeError):
    pass


class Unauthorized(ForgeError):
    """The forge does not accept the connection's credential."""


class Unavailable(ForgeError):
    """The forge is down, out of reach or limiting the rate. Ask again after `wait` seconds."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class TooEarly(ForgeError):
    """Treadle's status would pass for CI that has not run. It can be set once CI has begun."""


class BadHook(TreadleError):
    """A webhook's signature is wrong, or its body is not what the forge sends."""


class Person(NamedTuple):
    id: str
    login: str
    email: str
    """The forge's no-reply address for them, by which it credits a commit."""
    is_bot: bool = False


class Repo(NamedTuple):
    name: str
    clone_url: str
    private: bool
    id: str = ""
    """The forge's id for the repository, which survives a rename."""


class Ref(NamedTuple):
    """Names an issue or a pull request as its forge does, like #5 or !5.

    GitHub and Gitea number the two together, so their sign is always "#". GitLab numbers merge
    requests apart, and writes them with "!".
    """

    number: int
    sign: str = "#"

    def __str__(self) -> str:
        return f"{self.sign}{self.number}"

    @property
    def as_pull(self) -> str:
        """Names a pull request in its forge's words."""
        return f"{'merge' if self.sign == '!' else 'pull'} request {self}"


class Issue(NamedTuple):
    """An issue or a pull request."""

    number: int
    title: str
    body: str
    author: Person
    url: str
    is_pull: bool
    is_open: bool
    labels: Sequence[str]
    created_at: datetime
    sign: str = "#"
    is_confidential: bool = False

    @property
    def ref(self) -> Ref:
        return Ref(self.number, self.sign)


class Pull(NamedTuple):
    number: int
    title: str
    """The title, without the prefix by which Gitea and GitLab mark a draft."""
    body: str
    url: str
    state: Literal["open", "merged", "closed"]
    draft: bool
    head_branch: str
    head_commit: str
    base_branch: str
    from_fork: bool
    sign: str = "#"
    fork_url: str = ""
    """The fork's clone URL, on the connection's own host. Empty if there is no such fork."""
    allows_edits: bool = False
    """Its author lets the base repository's maintainers push to the fork's branch."""

    @property
    def ref(self) -> Ref:
        return Ref(self.number, self.sign)


class Labelled(NamedTuple):
    id: str
    author: Person
    label: str


class Comment(NamedTuple):
    id: str
    author: Person
    body: str


class LineComment(NamedTuple):
    id: str
    body: str
    path: str
    line: int | None
    diff_hunk: str
    reply_to: str
    """An opaque value with which the adapter can reply. A conversation's comments share it."""


class Review(NamedTuple):
    """A submitted review. Every line comment, and every reply, belongs to exactly one."""

    id: str
    author: Person
    body: str
    verdict: Literal["approved", "changes", "comment"]
    comments: Sequence[LineComment]


class ReviewRequested(NamedTuple):
    id: str
    author: Person
    reviewer_id: str


class MadeReady(NamedTuple):
    """A draft became ready for review."""

    id: str
    author: Person


class NewLineComment(NamedTuple):
    """A comment to post on lines of the new side of a diff, all within one hunk."""

    path: str
    first_line: int
    last_line: int
    body: str
    suggestion: str | None = None
    """The text that would replace those lines. If it is empty, they would be removed."""


class NewReview(NamedTuple):
    commit: str
    body: str
    comments: Sequence[NewLineComment] = ()


Activity = Labelled | Comment | Review | ReviewRequested | MadeReady
JobState = Literal["pending", "passed", "failed", "cancelled", "skipped", "warning", "neutral"]


class Job(NamedTuple):
    """A job of the forge's own CI."""

    name: str
    state: JobState
    url: str
    log_id: str = ""
    """Empty where the forge gives no log."""


STATUS_NAME = "treadle/proof"
STATUS_CHARACTERS = 140  # GitHub refuses a longer description.


class CommitStatus(NamedTuple):
    """What Treadle says of a commit, which a forge shows beside its CI."""

    state: Literal["success", "failure", "error"]
    description: str
    url: str


class Hook(NamedTuple):
    """A webhook delivery. It only says where to look; what happened is read from the forge."""

    id: str
    event: str
    repo: str
    ref: Ref | None = None
    commit: str = ""
    """The commit whose CI status has changed."""
    repo_id: str = ""


class MissingRight(NamedTuple):
    name: str
    """The scope or permission, as the forge names it."""
    effect: str
    """A sentence on what does not work without it."""


class Forge(Protocol):
    def read_hook(self, headers: Mapping[str, str], body: bytes) -> Hook:
        """Verifies and parses a delivery, without making a request. Raises BadHook."""

    def me(self) -> Person:
        """Returns the account that Treadle acts as."""

    def missing_rights(self) -> list[MissingRight] | None:
        """Lists the rights that the credential lacks, or None if the forge does not tell."""

    def signing_keys(self, login: str) -> list[str]:
        """Lists the public SSH keys by which the forge can verify the account's commits."""

    def repositories(self) -> list[Repo]:
        """Lists the repositories that Treadle may push to, sorted by name."""

    def repository(self, repo: str) -> Repo:
        """Returns the repository under its current name."""

    def default_branch(self, repo: str) -> str:
        """Returns the default branch's name, which even an empty repository has."""

    def git_token(self, repo: str) -> str:
        """Returns a password for git over HTTPS that is valid for at least a few minutes."""

    def register_hook(self, repo: str, url: str) -> None:
        """Creates the webhook, or updates an existing one. Raises Forbidden if not allowed."""

    def can_write(self, repo: str, person: Person) -> bool:
        """Says whether the person may push. Raises Forbidden if the forge will not tell."""

    def changed_since(self, repo: str, since: datetime) -> list[Ref]:
        """Lists the issues and pull requests that have changed since then.

        A change is being opened, labelled, commented on, reviewed, pushed to or closed.
        """

    def open_issues(self, repo: str) -> list[Issue]:
        """Returns the most recent page of open issues, without pull requests."""

    def issue(self, repo: str, ref: Ref) -> Issue: ...

    def activity(self, repo: str, issue: Issue, since: datetime) -> list[Activity]:
        """Lists what people did at or after `since`, oldest first.

        Ids are stable within each kind of activity.
        """

    def post_comment(self, repo: str, ref: Ref, body: str) -> str:
        """Posts a comment and returns its id."""

    def edit_comment(self, repo: str, comment_id: str, body: str) -> None: ...

    def remove_post(self, repo: str, ref: Ref, post: Comment | Review) -> None:
        """Removes one of Treadle's own comments, replies or reviews, as `activity` lists it."""

    def reply(self, repo: str, number: int, reply_to: str, body: str) -> None:
        """Replies to a line comment. The reply shows in `activity` as a line comment."""

    def pull(self, repo: str, number: int) -> Pull: ...

    def pushed_at(self, repo: str, pull: Pull) -> datetime | None:
        """Returns a time, by the forge's clock, since which the head has been `pull.head_commit`.

        It may be later than the push, but never earlier. None means that the forge cannot tell.
        """

    def hunks(self, repo: str, number: int) -> Mapping[str, Sequence[range]]:
        """Returns the lines that can take a comment: each hunk's new side, by the file's path."""

    def post_review(self, repo: str, number: int, review: NewReview) -> None:
        """Posts a review that neither approves nor asks for changes.

        Its body shows in `activity` only once all of its comments do. After a failure it can be
        called again, and nothing shows twice. Raises `http.Rejected` if a line is refused.
        """

    def find_pull(self, repo: str, branch: str) -> Pull | None:
        """Finds the open pull request from this branch, ignoring those from forks."""

    def open_pull(
        self, repo: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> Pull:
        """Opens a pull request. If the forge offers no drafts, it opens an ordinary one."""

    def edit_pull(self, repo: str, number: int, title: str, body: str, *, draft: bool) -> Pull: ...

    def close_pull(self, repo: str, number: int) -> None: ...

    def upload(self, repo: str, number: int, name: str, data: bytes, *, is_retry: bool) -> str:
        """Uploads a file for a pull request, and returns its address in Markdown there.

        `is_retry` says that an earlier call may have got through. The result is "" if the forge
        takes no uploads, or cannot tell whether it has this one.
        """

    def remove_upload(self, repo: str, number: int, name: str) -> None:
        """Removes an upload, if the forge would otherwise show it though no text does."""

    def jobs(self, repo: str, commit: str) -> list[Job]:
        """Returns the latest state of each CI job, without superseded runs or Treadle's status."""

    def set_status(self, repo: str, commit: str, status: CommitStatus) -> None:
        """Sets Treadle's one status on a commit.

        Raises Forbidden or NotFound if that is not allowed, and TooEarly if it must wait for CI.
        """

    def log_tail(self, repo: str, job: Job, size: int) -> str:
        """Returns the whole lines in a log's last `size` bytes, or "" if there is no log."""
