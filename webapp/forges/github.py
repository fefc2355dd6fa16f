"""The adapter for github.com and GitHub Enterprise."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from urllib.parse import quote, urlsplit

from pydantic import AwareDatetime, BaseModel

from webapp.forges import github_jobs, rights, wire
from webapp.forges.cleaning import GITHUB, is_ghe_com
from webapp.forges.http import Api, Rejected
from webapp.forges.protocol import (
    MARK,
    Activity,
    Comment,
    Issue,
    Job,
    Labelled,
    LineComment,
    MadeReady,
    MissingRight,
    NewLineComment,
    NewReview,
    NotFound,
    Person,
    Pull,
    Ref,
    Review,
    ReviewRequested,
    Unavailable,
)
from webapp.forges.rest import RestForge, Timed, at, in_order, verdict
from webapp.forges.reviewing import hunks_in, unsent_review, with_suggestion

ACCEPT = "application/vnd.github+json"

_SET_DRAFT = "mutation($id: ID!) { %s(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"


class _Event(BaseModel):
    id: int
    event: str
    actor: wire.User | None = None
    label: wire.Label | None = None
    review_requester: wire.User | None = None
    requested_reviewer: wire.User | None = None
    created_at: AwareDatetime


class _File(BaseModel):
    filename: str
    patch: wire.Text = ""
    """Missing if the file is binary, only renamed, or too large to take comments."""


class _Source(BaseModel):
    pushed_at: AwareDatetime | None = None


class _Head(BaseModel):
    sha: str
    repo: _Source | None = None


class _Pushed(BaseModel):
    head: _Head


class _LineComment(wire.LineComment):
    pull_request_review_id: int | None = None
    in_reply_to_id: int | None = None
    line: int | None = None
    original_line: int | None = None
    """The line's earlier number, which remains after a later commit has changed the line."""


class _Problem(BaseModel):
    type: str = ""
    message: wire.Text


class _Mutated(BaseModel):
    errors: list[_Problem] = []


def api_url(url: str) -> str:
    if url == GITHUB or is_ghe_com(url):
        return url.replace("://", "://api.")
    return f"{url}/api/v3"


class GitHub(RestForge):
    PAGE = {"per_page": 100}
    NEW_HOOK = {"name": "web"}
    HOOK_EVENTS = [
        "issues",
        "issue_comment",
        "pull_request",
        "pull_request_review",
        "pull_request_review_comment",
        "check_run",
        "status",
    ]

    def __init__(self, url: str, token: str, hook_secret: str, proxy: str | None = None) -> None:
        super().__init__(url, Api(api_url(url), lambda: token, proxy, ACCEPT), hook_secret)

    def missing_rights(self) -> list[MissingRight] | None:
        scopes = self._own_api.header("/user", "X-OAuth-Scopes")
        if scopes is None or self._own_api.token().startswith("github_pat_"):
            return None  # GitHub does not say what a fine-grained token may do.
        return rights.missing_from_classic_token(scopes)

    def signing_keys(self, login: str) -> list[str]:
        path = f"/users/{quote(login, safe='')}/ssh_signing_keys"
        return [each.key for each in self._own_api.each(wire.Key, path, per_page=100)]

    def can_write(self, repo: str, person: Person) -> bool:
        path = f"{at(repo)}/collaborators/{quote(person.login, safe='')}/permission"
        try:
            return self._api(repo).get(wire.Permission, path).writes
        except NotFound:  # Such as an App, or an account that is deleted.
            return False

    def changed_since(self, repo: str, since: datetime) -> list[Ref]:
        # With `since` in it the address would differ each time, and no ETag would ever match.
        latest = self._api(repo).each(
            wire.Issue,
            f"{at(repo)}/issues",
            remember=True,
            state="all",
            sort="updated",
            direction="desc",
            per_page=20,
        )
        start = since.replace(microsecond=0)
        changed = takewhile(lambda each: each.updated_at >= start, latest)
        return sorted({Ref(each.number) for each in changed})

    def open_issues(self, repo: str) -> list[Issue]:
        path = f"{at(repo)}/issues"
        found = self._api(repo).get(list[wire.Issue], path, state="open", per_page=100)
        return [self._issue(each) for each in found if each.pull_request is None]

    def activity(self, repo: str, issue: Issue, since: datetime) -> list[Activity]:
        api, path = self._api(repo), f"{at(repo)}/issues/{issue.number}"
        found = list(self._events(api, path))
        # A second early, since GitHub's API reference does not say that `since` is inclusive.
        start = datetime.fromtimestamp(max(since.timestamp() - 1, 0), UTC)
        comments = api.each(wire.Comment, f"{path}/comments", since=f"{start:%FT%TZ}", per_page=100)
        found += [
            (each.created_at, Comment(str(each.id), self._person(each.user), each.body))
            for each in comments
        ]
        if issue.is_pull:
            found += self._reviews(api, f"{at(repo)}/pulls/{issue.number}")
        return in_order(found, since)

    def _events(self, api: Api, path: str) -> Iterator[Timed]:
        for each in api.each(_Event, f"{path}/events", per_page=100):
            name, author = str(each.id), self._person(each.review_requester or each.actor)
            if each.event == "labeled" and each.label:
                yield each.created_at, Labelled(name, author, each.label.name)
            elif each.event == "review_requested" and (reviewer := each.requested_reviewer):
                yield each.created_at, ReviewRequested(name, author, str(reviewer.id))
            elif each.event == "ready_for_review":
                yield each.created_at, MadeReady(name, author)

    def _reviews(self, api: Api, path: str) -> Iterator[Timed]:
        """Yields the submitted reviews. GitHub wraps each single comment and reply in its own."""
        # Reviews first, so that none is submitted after its comments were read.
        reviews = list(api.each(wire.Review, f"{path}/reviews", per_page=100))
        comments = list(api.each(_LineComment, f"{path}/comments", per_page=100)) if reviews else []
        for review in reviews:
            if review.submitted_at and review.state != "PENDING":
                own = [_line(each) for each in comments if each.pull_request_review_id == review.id]
                author = self._person(review.user)
                whole = Review(str(review.id), author, review.body, verdict(review), own)
                yield review.submitted_at, whole

    def reply(self, repo: str, number: int, reply_to: str, body: str) -> None:
        path = f"{at(repo)}/pulls/{number}/comments/{int(reply_to)}/replies"
        self._api(repo).send(wire.Created, "POST", path, {"body": body})

    def pushed_at(self, repo: str, pull: Pull) -> datetime | None:
        """Returns the last push to any branch of the head's repository.

        GitHub dates no ordinary push to a pull request, and a commit's date is its author's word.
        """
        head = self._api(repo).get(_Pushed, f"{at(repo)}/pulls/{pull.number}").head
        return head.repo.pushed_at if head.repo and head.sha == pull.head_commit else None

    def hunks(self, repo: str, number: int) -> Mapping[str, Sequence[range]]:
        files = self._api(repo).each(_File, f"{at(repo)}/pulls/{number}/files", per_page=100)
        return {each.filename: hunks_in(each.patch) for each in files}

    def post_review(self, repo: str, number: int, review: NewReview) -> None:
        api, comments = self._api(repo), [_new_line(each) for each in review.comments]
        fields = {"event": "COMMENT", "commit_id": review.commit, "body": review.body}
        path = f"{at(repo)}/pulls/{number}/reviews"
        try:
            api.send(wire.Created, "POST", path, {**fields, "comments": comments})
        except Rejected as error:
            if "one pending review" in error.said:
                raise unsent_review(api.host) from None
            raise

    def open_pull(
        self, repo: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> Pull:
        try:
            return self._create_pull(repo, branch, base=base, title=title, body=body, draft=draft)
        except Rejected as error:
            if draft and "draft pull requests are not supported" in error.said.lower():
                return self.open_pull(repo, branch, base, title, body, draft=False)
            raise

    def edit_pull(self, repo: str, number: int, title: str, body: str, *, draft: bool) -> Pull:
        api, path = self._api(repo), f"{at(repo)}/pulls/{number}"
        pull = api.send(wire.Pull, "PATCH", path, {"title": title, "body": body})
        if pull.state == "open" and pull.draft != draft and _set_draft(api, pull, draft):
            pull.draft = draft
        return self._pull(pull)

    def upload(self, repo: str, number: int, name: str, data: bytes, *, is_retry: bool) -> str:
        """Returns no address, since GitHub's REST API takes no files for a pull request."""
        return ""

    def remove_upload(self, repo: str, number: int, name: str) -> None:
        pass

    def jobs(self, repo: str, commit: str) -> list[Job]:
        return github_jobs.jobs(self._api(repo), repo, commit)

    def log_tail(self, repo: str, job: Job, size: int) -> str:
        return github_jobs.log_tail(self._api(repo), repo, job, size)

    def _remove_review(self, repo: str, number: int, review: Review) -> None:
        """Empties the review, since GitHub deletes none that has been submitted."""
        api, pulls = self._api(repo), f"{at(repo)}/pulls"
        for comment in review.comments:
            api.send(object, "DELETE", f"{pulls}/comments/{int(comment.id)}", None)
        if review.body:
            body = f"{MARK} copy -->\n\nTreadle took this back, as it repeated another review."
            api.send(object, "PUT", f"{pulls}/{number}/reviews/{int(review.id)}", {"body": body})

    def _hooks(self, repo: str) -> Iterable[wire.Hook]:
        return self._api(repo).each(wire.Hook, f"{at(repo)}/hooks", per_page=100)

    def _open_pulls(self, repo: str, branch: str) -> Iterable[wire.Pull]:
        # The filter takes the owner's present name, which a transfer changes.
        head = f"{self.repository(repo).name.partition('/')[0]}:{branch}"
        return self._api(repo).each(wire.Pull, f"{at(repo)}/pulls", state="open", head=head)

    def _no_reply_address(self, user: wire.User) -> str:
        return f"{user.id}+{user.login}@users.noreply.{urlsplit(self._url).hostname}"


def _line(comment: _LineComment) -> LineComment:
    first = comment.in_reply_to_id or comment.id  # GitHub takes no reply to a reply.
    line = comment.line or comment.original_line
    return LineComment(
        str(comment.id), comment.body, comment.path, line, comment.diff_hunk, str(first)
    )


def _new_line(comment: NewLineComment) -> dict[str, object]:
    place = {"path": comment.path, "line": comment.last_line, "side": "RIGHT"}
    if comment.first_line < comment.last_line:  # GitHub refuses a range of one line.
        place |= {"start_line": comment.first_line, "start_side": "RIGHT"}
    return {**place, "body": with_suggestion(comment, "suggestion")}


def _set_draft(api: Api, pull: wire.Pull, draft: bool) -> bool:
    """Sets the draft state through GraphQL, since the REST API cannot.

    Returns False if GitHub refuses, as it does where the repository's plan has no drafts.
    """
    query = _SET_DRAFT % ("convertPullRequestToDraft" if draft else "markPullRequestReadyForReview")
    graph = replace(api, url=api.url.removesuffix("/v3"))
    asked = {"query": query, "variables": {"id": pull.node_id}}
    errors = graph.send(_Mutated, "POST", "/graphql", asked).errors
    if any(each.type.startswith("RATE_LIMIT") for each in errors):
        raise Unavailable(f"{api.host} limits Treadle's requests for a while.", 60)
    return not errors
