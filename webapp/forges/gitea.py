"""The adapter for Gitea and for Forgejo, which has the same API."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import quote, urljoin, urlsplit

from pydantic import BaseModel, ValidationError

from agent_worker.workspace.diff import split_patch
from webapp.forges import gitea_reviews, gitea_uploads, rights, wire
from webapp.forges.gitea_rights import may_push
from webapp.forges.http import MAX_PAGES, Api
from webapp.forges.protocol import (
    STATUS_NAME,
    Activity,
    Comment,
    Forbidden,
    Issue,
    Job,
    JobState,
    Labelled,
    LineComment,
    MadeReady,
    MissingRight,
    NewReview,
    NotFound,
    Person,
    Pull,
    Ref,
    Review,
    ReviewRequested,
)
from webapp.forges.rest import RestForge, Timed, at, in_order, verdict, web_link
from webapp.forges.reviewing import hunks_in

T = TypeVar("T")

MAX_DIFF_BYTES = 16 << 20
_DRAFT = re.compile(r"(WIP:|\[WIP\])\s*", re.IGNORECASE)
_ACTIONS_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+$")
_STATES: dict[str, JobState] = {
    "pending": "pending",
    "success": "passed",
    "failure": "failed",
    "error": "failed",
    "skipped": "skipped",
    "warning": "warning",
}
# Actions report a cancelled job as a failure and, in older versions, a skipped one as a success.
_ACTIONS_STATES: dict[str, JobState] = {
    "Has been cancelled": "cancelled",
    "Has been skipped": "skipped",
}


class _Event(wire.Comment):
    type: str
    label: wire.Label | None = None
    review_id: int = 0
    assignee: wire.User | None = None
    removed_assignee: bool = False
    old_title: wire.Text = ""
    new_title: wire.Text = ""

    @property
    def ends_draft(self) -> bool:
        return bool(_DRAFT.match(self.old_title) and not _DRAFT.match(self.new_title))


class _Push(BaseModel):
    commit_ids: list[str] | None = None


class _Review(wire.Review):
    comments_count: int = 0


class _LineComment(wire.LineComment):
    position: int = 0
    original_position: int = 0
    """The position of a line that the change removes."""


class _Status(BaseModel):
    context: wire.Text
    status: str
    description: wire.Text = ""
    target_url: wire.Text = ""


class _Statuses(BaseModel):
    statuses: list[_Status] | None = None


class _ActionsJob(BaseModel):
    id: int
    html_url: str


class _ActionsJobs(BaseModel):
    jobs: list[_ActionsJob] | None = None


class Gitea(RestForge):
    PAGE = {"limit": 50}
    NEW_HOOK = {"type": "gitea"}
    HOOK_EVENTS = ["issues", "issue_comment", "pull_request", "pull_request_review", "status"]

    def __init__(self, url: str, token: str, hook_secret: str, proxy: str | None = None) -> None:
        super().__init__(url, Api(f"{url}/api/v1", lambda: token, proxy), hook_secret)

    def missing_rights(self) -> list[MissingRight] | None:
        return rights.missing_from_gitea_token(self._own_api)

    def signing_keys(self, login: str) -> list[str]:
        """Lists all the account's keys. Gitea does not say which ones it has verified."""
        return [each.key for each in self._numbered(list[wire.Key], "/user/keys")]

    def can_write(self, repo: str, person: Person) -> bool:
        return may_push(self._own_api, repo, person)

    def upload(self, repo: str, number: int, name: str, data: bytes, *, is_retry: bool) -> str:
        return gitea_uploads.upload(self._own_api, repo, number, name, data)

    def remove_upload(self, repo: str, number: int, name: str) -> None:
        gitea_uploads.remove(self._own_api, repo, number, name)

    def changed_since(self, repo: str, since: datetime) -> list[Ref]:
        start = since.astimezone(UTC).isoformat(timespec="seconds")
        path = f"{at(repo)}/issues"
        found = self._own_api.each(wire.Issue, path, state="all", since=start, limit=50)
        return sorted({Ref(issue.number) for issue in found})

    def open_issues(self, repo: str) -> list[Issue]:
        path = f"{at(repo)}/issues"
        found = self._own_api.get(list[wire.Issue], path, state="open", type="issues", limit=50)
        return [self._issue(each) for each in found]

    def activity(self, repo: str, issue: Issue, since: datetime) -> list[Activity]:
        events = self._timeline(repo, issue.number)
        found: list[Timed] = []
        for event in events:
            author, name = self._person(event.user), str(event.id)
            if event.type == "comment":
                found.append((event.created_at, Comment(name, author, event.body)))
            # Else it was removed.
            elif event.type == "label" and event.label and event.body == "1":
                found.append((event.created_at, Labelled(name, author, event.label.name)))
            elif event.type == "review_request" and event.assignee and not event.removed_assignee:
                asked = ReviewRequested(name, author, str(event.assignee.id))
                found.append((event.created_at, asked))
            elif event.type == "change_title" and issue.is_pull and event.ends_draft:
                found.append((event.created_at, MadeReady(name, author)))
        if submitted := {event.review_id: event for event in events if event.type == "review"}:
            found += self._reviews(f"{at(repo)}/pulls/{issue.number}/reviews", submitted)
        return in_order(found, since)

    def _remove_review(self, repo: str, number: int, review: Review) -> None:
        """Deletes a review. Each of Treadle's replies is one, since the API has no replies."""
        path = f"{at(repo)}/pulls/{number}/reviews/{int(review.id)}"
        self._own_api.send(object, "DELETE", path, None)

    def _timeline(self, repo: str, number: int) -> list[_Event]:
        # Without a page number Gitea sends the whole timeline. Its pages do not mark the last one.
        path = f"{at(repo)}/issues/{number}/timeline"
        return self._own_api.get(list[_Event] | None, path) or []  # type: ignore[arg-type]

    def _reviews(self, path: str, submitted: dict[int, _Event]) -> Iterator[Timed]:
        """Yields each submitted review, and each reply as a review of its own.

        Gitea files a reply under the review that it answers, whoever wrote that.

        Comments and events are numbered together, so a reply is one that is numbered after the
        review's submission.
        """
        for review in self._numbered(list[_Review], path):
            if review.state == "PENDING" or not (event := submitted.get(review.id)):
                continue
            comments = []
            if review.comments_count:
                comments = self._own_api.get(list[_LineComment], f"{path}/{review.id}/comments")
            own = [_line(each) for each in sorted(comments, key=_id) if each.id < event.id]
            author = self._person(review.user)
            whole = Review(str(review.id), author, review.body, verdict(review), own)
            yield event.created_at, whole
            for reply in sorted((each for each in comments if each.id > event.id), key=_id):
                author = self._person(reply.user)
                alone = Review(f"reply-{reply.id}", author, "", "comment", [_line(reply)])
                yield reply.created_at, alone

    def reply(self, repo: str, number: int, reply_to: str, body: str) -> None:
        """Replies by commenting on the same line.

        The API has no replies, but Gitea shows the comments on one line as one conversation.
        """
        new, old, path = reply_to.split(":", 2)
        comment = {"path": path, "new_position": int(new), "old_position": int(old), "body": body}
        gitea_reviews.submit(self._own_api, f"{at(repo)}/pulls/{number}", {"comments": [comment]})

    def pushed_at(self, repo: str, pull: Pull) -> datetime | None:
        """Reads the timeline's last push. Gitea notes one a moment after the head has moved."""
        pushes = [each for each in self._timeline(repo, pull.number) if each.type == "pull_push"]
        with suppress(IndexError, ValidationError):
            commits = _Push.model_validate_json(pushes[-1].body).commit_ids or []
            if commits[-1] == pull.head_commit:
                return pushes[-1].created_at
        return None

    def hunks(self, repo: str, number: int) -> Mapping[str, Sequence[range]]:
        patch = self._own_api.tail(f"{at(repo)}/pulls/{number}.diff", MAX_DIFF_BYTES)
        return {file.path: hunks_in(file.body.decode()) for file in split_patch(patch.encode())}

    def post_review(self, repo: str, number: int, review: NewReview) -> None:
        comments = [gitea_reviews.line_comment(each) for each in review.comments]
        fields = {"commit_id": review.commit, "body": review.body, "comments": comments}
        gitea_reviews.submit(self._own_api, f"{at(repo)}/pulls/{number}", fields)

    def open_pull(
        self, repo: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> Pull:
        return self._create_pull(repo, branch, base=base, title=_title(title, draft), body=body)

    def edit_pull(self, repo: str, number: int, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"title": _title(title, draft), "body": body}
        path = f"{at(repo)}/pulls/{number}"
        return self._pull(self._own_api.send(wire.Pull, "PATCH", path, fields))

    def jobs(self, repo: str, commit: str) -> list[Job]:
        path, jobs = f"{at(repo)}/commits/{quote(commit, safe='')}/status", []
        for page in range(1, MAX_PAGES):
            if not (statuses := self._own_api.get(_Statuses, path, page=page, limit=50).statuses):
                break
            for each in statuses:
                # Gitea's own Actions give a path alone.
                own = _ACTIONS_JOB.search(each.target_url) if each.target_url[:1] == "/" else None
                url = urljoin(self._url, each.target_url) if own else web_link(each.target_url)
                state = _STATES.get(each.status, "neutral")
                if own:
                    state = _ACTIONS_STATES.get(each.description, state)
                jobs.append(Job(each.context, state, url, own[0] if own else ""))
        return [job for job in jobs if job.name != STATUS_NAME]

    def log_tail(self, repo: str, job: Job, size: int) -> str:
        """Finds the job among the repository's Actions jobs, and returns the end of its log.

        A status does not hold its job's id, and only a repository's owners may list jobs.
        """
        if not job.log_id:
            return ""
        path = f"{at(repo)}/actions/jobs"
        with suppress(Forbidden, NotFound):
            status = {"failed": "failure", "passed": "success"}.get(job.state, "in_progress")
            for page in range(1, MAX_PAGES):
                listed = self._own_api.get(_ActionsJobs, path, status=status, page=page, limit=50)
                if not listed.jobs:
                    break
                for each in listed.jobs:
                    if each.html_url.endswith(job.log_id):
                        return self._own_api.tail(f"{path}/{each.id}/logs", size)
        return ""

    def _numbered(self, shape: type[list[T]], path: str) -> Iterator[T]:
        """Yields the items of a list that is paged by number, with no Link header."""
        for page in range(1, MAX_PAGES):
            if not (found := self._own_api.get(shape, path, page=page, limit=50)):
                return
            yield from found

    def _hooks(self, repo: str) -> Iterable[wire.Hook]:
        return self._numbered(list[wire.Hook], f"{at(repo)}/hooks")

    def _open_pulls(self, repo: str, branch: str) -> Iterable[wire.Pull]:
        return self._own_api.each(wire.Pull, f"{at(repo)}/pulls", state="open", limit=50)

    def _no_reply_address(self, user: wire.User) -> str:
        if "noreply" in user.email.partition("@")[2]:
            return user.email
        return f"{user.login.lower()}@noreply.{urlsplit(self._url).hostname}"

    def _pull(self, pull: wire.Pull) -> Pull:
        read, prefix = super()._pull(pull), _DRAFT.match(pull.title)
        if prefix:
            read = read._replace(title=pull.title[prefix.end() :], draft=True)
        if pull.head.ref.startswith("refs/pull/"):
            # The branch was deleted or, if the pull request is open, never existed: any reader can
            # push to such a ref.
            pushed_for_review = read.state == "open"
            from_fork = read.from_fork or pushed_for_review
            read = read._replace(head_branch=pull.head.label, from_fork=from_fork)
        return read


def _id(comment: _LineComment) -> int:
    return comment.id


def _line(comment: _LineComment) -> LineComment:
    new, old = comment.position, comment.original_position
    place = f"{new}:{old}:{comment.path}"
    return LineComment(
        str(comment.id), comment.body, comment.path, new or old or None, comment.diff_hunk, place
    )


def _title(title: str, draft: bool) -> str:
    while prefix := _DRAFT.match(title):
        title = title[prefix.end() :]
    return f"WIP: {title}" if draft else title
