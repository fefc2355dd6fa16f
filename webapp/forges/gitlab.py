"""The adapter for gitlab.com and self-managed GitLab. A pull request is a merge request here."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from webapp.forges import gitlab_diffs, gitlab_hooks, gitlab_jobs
from webapp.forges import gitlab_wire as wire
from webapp.forges.gitlab_api import PAGE, Project, is_project_name, path_of, person
from webapp.forges.gitlab_notes import Timeline, comment_id
from webapp.forges.gitlab_text import as_written
from webapp.forges.http import Api, Rejected
from webapp.forges.protocol import (
    Activity,
    Comment,
    CommitStatus,
    Forbidden,
    Hook,
    Issue,
    Job,
    MissingRight,
    NewReview,
    NotFound,
    Person,
    Pull,
    Ref,
    Repo,
    Review,
    Unavailable,
)
from webapp.forges.reviewing import hunks_in

TITLE_CHARACTERS = 255
TOUCH_INTERVAL = timedelta(minutes=1)
"""A note this soon after another change does not move an issue's `updated_at`."""

_DRAFT = re.compile(r"(?i)(\s*(draft:|\[draft\]|\(draft\)))*\s*")
_EVENTS = (
    "issues",
    "confidential_issues",
    "note",
    "confidential_note",
    "merge_requests",
    "pipeline",
)


class GitLab:
    HOOK_EVENTS = [
        "Comments",
        "Confidential comments",
        "Issue events",
        "Confidential issue events",
        "Merge request events",
        "Pipeline events",
    ]
    """As GitLab's form names them."""

    def __init__(self, url: str, token: str, hook_secret: str, proxy: str | None = None) -> None:
        self._url, self._hook_secret = url, hook_secret
        self._api = Api(f"{url}/api/v4", lambda: token, proxy)

    def read_hook(self, headers: Mapping[str, str], body: bytes) -> Hook:
        return gitlab_hooks.read_hook(self._hook_secret, headers, body)

    def me(self) -> Person:
        return person(self._url, self._api.get(wire.User, "/user"))

    def missing_rights(self) -> list[MissingRight] | None:
        try:
            token = self._api.get(wire.Token, "/personal_access_tokens/self")
        except (Forbidden, NotFound, Rejected):  # It is not an access token of the usual kinds.
            return None
        if "granular" in token.scopes:
            return None
        effect = "Treadle cannot comment, open merge requests or register webhooks."
        return [] if "api" in token.scopes else [MissingRight("api", effect)]

    def signing_keys(self, login: str) -> list[str]:
        now = datetime.now(UTC)
        keys = self._api.each(wire.Key, "/user/keys", remember=False, per_page=PAGE)
        return [k.key for k in keys if "signing" in k.usage_type and (k.expires_at or now) >= now]

    def repositories(self) -> list[Repo]:
        query: dict[str, str | int] = {"min_access_level": wire.DEVELOPER, "archived": "false"}
        found = self._api.each(wire.Project, "/projects", remember=False, per_page=PAGE, **query)
        usable = {self._repo(each) for each in found if is_project_name(each.path_with_namespace)}
        return sorted(usable, key=lambda repo: repo.name.lower())

    def repository(self, repo: str) -> Repo:
        return self._repo(self._at(repo).get(wire.Project))

    def default_branch(self, repo: str) -> str:
        return self._at(repo).get(wire.Project).default_branch

    def git_token(self, repo: str) -> str:
        return self._api.token()

    def register_hook(self, repo: str, url: str) -> None:
        project = self._at(repo)
        fields = {"url": url, "token": self._hook_secret, "push_events": False}
        fields |= {f"{name}_events": True for name in _EVENTS}
        try:
            known = next((h for h in project.each(wire.Hook, "/hooks") if h.url == url), None)
            method, path = ("PUT", f"/hooks/{known.id}") if known else ("POST", "/hooks")
            project.send(wire.Hook, method, path, **fields)
        except Forbidden:
            raise Forbidden(f"Only a Maintainer may manage the webhooks of {repo}.") from None
        except Rejected as error:
            if "Invalid url" not in error.said:
                raise
            raise Rejected(
                "GitLab refuses Treadle's address for a webhook. It calls only a host that it can "
                "look up, and a private one only if its admin allows that under Outbound requests.",
                error.said,
            ) from None

    def can_write(self, repo: str, person: Person) -> bool:
        """Counts roles from parent groups and from invited groups too."""
        user = quote(person.id, safe="")
        try:
            member = self._at(repo).get(wire.Member, f"/members/all/{user}")
        except NotFound:
            return False
        is_active = member.state == member.membership_state == "active"
        if not is_active or member.access_level < wire.DEVELOPER:
            return False
        # A service account can have any name, so `person` may not show that it is a bot.
        if not person.is_bot and self._api.get(wire.User, f"/users/{user}").bot:
            raise Forbidden(f"{person.login} is a bot's account.")
        return True

    def changed_since(self, repo: str, since: datetime) -> list[Ref]:
        project, start = self._at(repo), f"{(since - TOUCH_INTERVAL).astimezone(UTC):%FT%TZ}"
        merge_requests = project.each(wire.Issue, "/merge_requests", updated_after=start)
        found = {Ref(each.iid, "!") for each in merge_requests}
        try:
            found |= {Ref(i.iid) for i in project.each(wire.Issue, "/issues", updated_after=start)}
        except Forbidden:
            if project.get(wire.Project).issues_enabled:
                raise
        return sorted(found, key=lambda ref: (ref.sign == "!", ref.number))

    def open_issues(self, repo: str) -> list[Issue]:
        query: dict[str, str | int] = {"state": "opened", "confidential": "false", "per_page": PAGE}
        found = self._at(repo).get(list[wire.Issue], "/issues", **query)
        return [self._issue(each, "#") for each in found]

    def issue(self, repo: str, ref: Ref) -> Issue:
        return self._issue(self._at(repo).get(wire.Issue, path_of(ref)), ref.sign)

    def activity(self, repo: str, issue: Issue, since: datetime) -> list[Activity]:
        return Timeline(self._at(repo), issue.ref).since(since)

    def post_comment(self, repo: str, ref: Ref, body: str) -> str:
        note = self._at(repo).send(wire.Note, "POST", f"{path_of(ref)}/notes", body=body)
        return comment_id(ref, note)

    def edit_comment(self, repo: str, comment_id: str, body: str) -> None:
        if not (parts := re.fullmatch(r"([#!])(\d+)/(\d+)", comment_id)):
            raise NotFound("That comment is not one of GitLab's.")
        path = f"{path_of(Ref(int(parts[2]), parts[1]))}/notes/{parts[3]}"
        self._at(repo).send(object, "PUT", path, body=body)

    def remove_post(self, repo: str, ref: Ref, post: Comment | Review) -> None:
        for note in [each.id for each in post.comments] if isinstance(post, Review) else [post.id]:
            number = int(note.rpartition("/")[2])
            self._at(repo).send(object, "DELETE", f"{path_of(ref)}/notes/{number}")

    def reply(self, repo: str, number: int, reply_to: str, body: str) -> None:
        path = f"{_path(number)}/discussions/{quote(reply_to, safe='')}/notes"
        self._at(repo).send(wire.Note, "POST", path, body=body)

    def pull(self, repo: str, number: int) -> Pull:
        request = self._at(repo).get(wire.MergeRequest, _path(number))
        pull = _pull(request)
        if pull.state == "open" and not pull.head_commit:
            raise Unavailable(f"{self._api.host} has not found the commits of {pull.ref} yet.", 5)
        if pull.from_fork and request.source_project_id:
            with suppress(Forbidden, NotFound):
                fork = Project(self._api, request.source_project_id).get(wire.Project)
                return pull._replace(fork_url=self._repo(fork).clone_url)
        return pull

    def pushed_at(self, repo: str, pull: Pull) -> datetime | None:
        newest = next(self._at(repo).each(wire.Version, f"{_path(pull.number)}/versions"), None)
        return newest.created_at if newest and newest.head_commit_sha == pull.head_commit else None

    def hunks(self, repo: str, number: int) -> Mapping[str, Sequence[range]]:
        # Not from /diffs, which leaves out large files and before GitLab 18 fails on a full page.
        version = gitlab_diffs.version_at(self._at(repo), _path(number))
        return {each.new_path: hunks_in(each.diff) for each in version.diffs} if version else {}

    def post_review(self, repo: str, number: int, review: NewReview) -> None:
        gitlab_diffs.post_review(self._at(repo), _path(number), review)

    def find_pull(self, repo: str, branch: str) -> Pull | None:
        query = {"state": "opened", "source_branch": branch}
        pulls = map(_pull, self._at(repo).each(wire.MergeRequest, "/merge_requests", **query))
        return next((each for each in pulls if not each.from_fork), None)

    def open_pull(
        self, repo: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> Pull:
        project = self._at(repo)
        # GitLab would open one from a branch that does not exist.
        project.get(object, f"/repository/branches/{quote(branch, safe='')}")
        fields = {"source_branch": branch, "target_branch": base, "description": body}
        fields["title"] = _title(title, draft)
        try:
            return _pull(project.send(wire.MergeRequest, "POST", "/merge_requests", **fields))
        except Rejected as error:
            if "already exists" in error.said and (known := self.find_pull(repo, branch)):
                return known
            raise

    def edit_pull(self, repo: str, number: int, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"title": _title(title, draft), "description": body}
        return _pull(self._at(repo).send(wire.MergeRequest, "PUT", _path(number), **fields))

    def close_pull(self, repo: str, number: int) -> None:
        self._at(repo).send(object, "PUT", _path(number), state_event="close")

    def upload(self, repo: str, number: int, name: str, data: bytes, *, is_retry: bool) -> str:
        """Does not try again, since GitLab's list of uploads is for maintainers only."""
        return "" if is_retry else self._at(repo).upload(name, data)

    def remove_upload(self, repo: str, number: int, name: str) -> None:
        """Does nothing, since GitLab shows an upload only where a text points to it."""

    def jobs(self, repo: str, commit: str) -> list[Job]:
        return gitlab_jobs.jobs(self._at(repo), commit)

    def set_status(self, repo: str, commit: str, status: CommitStatus) -> None:
        gitlab_jobs.set_status(self._at(repo), commit, status)

    def log_tail(self, repo: str, job: Job, size: int) -> str:
        return gitlab_jobs.log_tail(self._at(repo), job, size)

    def _at(self, repo: str) -> Project:
        return Project(self._api, repo)

    def _repo(self, project: wire.Project) -> Repo:
        # Not the clone URL in the reply: the token goes only to the address that an admin typed.
        if not is_project_name(name := project.path_with_namespace):
            raise NotFound(f"Treadle cannot use the project's path, {name[:100]!r}.")
        return Repo(
            name, f"{self._url}/{name}.git", project.visibility != "public", str(project.id)
        )

    def _issue(self, issue: wire.Issue, sign: str) -> Issue:
        return Issue(
            number=issue.iid,
            sign=sign,
            title=as_written(issue.title),
            body=as_written(issue.description),
            author=person(self._url, issue.author),
            url=issue.web_url,
            is_pull=sign == "!",
            is_open=issue.state in ("opened", "locked"),
            labels=issue.labels,
            created_at=issue.created_at,
            is_confidential=issue.confidential,
        )


def _path(number: int) -> str:
    return path_of(Ref(number, "!"))


def _pull(request: wire.MergeRequest) -> Pull:
    is_open = request.state in ("opened", "locked")  # It is locked while it is being merged.
    return Pull(
        number=request.iid,
        sign="!",
        title=as_written(_DRAFT.sub("", request.title, count=1)),
        body=as_written(request.description),
        url=request.web_url,
        state="open" if is_open else "merged" if request.state == "merged" else "closed",
        draft=request.draft,
        head_branch=request.source_branch,
        head_commit=request.sha,
        base_branch=request.target_branch,
        from_fork=request.source_project_id != request.target_project_id,
        allows_edits=bool(request.allow_collaboration),
    )


def _title(title: str, draft: bool) -> str:
    line = _DRAFT.sub("", " ".join(title.split()), count=1) or "Untitled"
    # One is left for the character that stops a quick action.
    return (f"Draft: {line}" if draft else line)[: TITLE_CHARACTERS - 1]
