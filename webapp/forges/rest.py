"""The code that the GitHub and Gitea adapters share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from datetime import datetime
from textwrap import shorten
from typing import ClassVar, Literal
from urllib.parse import quote

from webapp.forges import wire
from webapp.forges.hooks import read_hook
from webapp.forges.http import Api, Rejected
from webapp.forges.protocol import (
    STATUS_CHARACTERS,
    STATUS_NAME,
    Activity,
    Comment,
    CommitStatus,
    Forbidden,
    Hook,
    Issue,
    NotFound,
    Person,
    Pull,
    Ref,
    Repo,
    Review,
)

Timed = tuple[datetime, Activity]
Verdict = Literal["approved", "changes", "comment"]

_GHOST = wire.User(id=-1, login="ghost")
_VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes",
    "REQUEST_CHANGES": "changes",
}


def at(repo: str) -> str:
    """Returns a repository's path in the API."""
    if not re.fullmatch(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", repo, re.ASCII):
        raise NotFound(f"{repo[:100]!r} is not a repository name. Give one like org/shop.")
    return f"/repos/{repo}"


def _issue_at(repo: str, ref: Ref) -> str:
    if ref.sign != "#":
        raise NotFound(f"{ref} is a merge request of GitLab, and {repo} is on another forge.")
    return f"{at(repo)}/issues/{ref.number}"


def web_link(url: str) -> str:
    """Returns the URL only if it is HTTP(S), since a CI job chooses it and our pages show it."""
    return url if url.lower().startswith(("https://", "http://")) else ""


def verdict(review: wire.Review) -> Verdict:
    return _VERDICTS.get(review.state, "comment")


def in_order(found: Iterable[Timed], since: datetime) -> list[Activity]:
    start = since.replace(microsecond=0)  # Forges keep whole seconds.
    return [what for when, what in sorted(found, key=lambda pair: pair[0]) if when >= start]


class RestForge(ABC):
    PAGE: ClassVar[Mapping[str, int]]
    """The query that asks for the largest page."""
    NEW_HOOK: ClassVar[Mapping[str, object]]
    HOOK_EVENTS: ClassVar[list[str]]

    def __init__(self, url: str, api: Api, hook_secret: str) -> None:
        self._url, self._own_api, self._hook_secret = url, api, hook_secret

    def read_hook(self, headers: Mapping[str, str], body: bytes) -> Hook:
        return read_hook(self._hook_secret, headers, body)

    def me(self) -> Person:
        return self._person(self._own_api.get(wire.User, "/user"))

    def repositories(self) -> list[Repo]:
        found = self._own_api.each(wire.Repo, "/user/repos", remember=False, **self.PAGE)
        return self._repos(each for each in found if each.permissions.push)

    def repository(self, repo: str) -> Repo:
        return self._repo(self._api(repo).get(wire.Repo, at(repo)))

    def default_branch(self, repo: str) -> str:
        return self._api(repo).get(wire.Repo, at(repo)).default_branch

    def git_token(self, repo: str) -> str:
        return self._api(repo).token()

    def register_hook(self, repo: str, url: str) -> None:
        api, path = self._api(repo), f"{at(repo)}/hooks"
        config = {"url": url, "content_type": "json", "secret": self._hook_secret}
        fields = {"active": True, "events": self.HOOK_EVENTS, "config": config}
        try:
            known = [each for each in self._hooks(repo) if each.config.url == url]
            if known:
                api.send(wire.Created, "PATCH", f"{path}/{known[0].id}", fields)
            else:
                api.send(wire.Created, "POST", path, {**self.NEW_HOOK, **fields})
        except (Forbidden, NotFound):  # GitHub hides the hooks from all but admins.
            raise Forbidden(f"Treadle's account may not manage the webhooks of {repo}.") from None

    def issue(self, repo: str, ref: Ref) -> Issue:
        return self._issue(self._api(repo).get(wire.Issue, _issue_at(repo, ref)))

    def post_comment(self, repo: str, ref: Ref, body: str) -> str:
        path = f"{_issue_at(repo, ref)}/comments"
        return str(self._api(repo).send(wire.Created, "POST", path, {"body": body}).id)

    def edit_comment(self, repo: str, comment_id: str, body: str) -> None:
        path = f"{at(repo)}/issues/comments/{int(comment_id)}"
        self._api(repo).send(object, "PATCH", path, {"body": body})

    def remove_post(self, repo: str, ref: Ref, post: Comment | Review) -> None:
        if isinstance(post, Review):
            self._remove_review(repo, ref.number, post)
        else:
            path = f"{at(repo)}/issues/comments/{int(post.id)}"
            self._api(repo).send(object, "DELETE", path, None)

    def close_pull(self, repo: str, number: int) -> None:
        self._api(repo).send(object, "PATCH", f"{at(repo)}/pulls/{number}", {"state": "closed"})

    def pull(self, repo: str, number: int) -> Pull:
        return self._pull(self._api(repo).get(wire.Pull, f"{at(repo)}/pulls/{number}"))

    def find_pull(self, repo: str, branch: str) -> Pull | None:
        pulls = map(self._pull, self._open_pulls(repo, branch))
        return next((p for p in pulls if p.head_branch == branch and not p.from_fork), None)

    def set_status(self, repo: str, commit: str, status: CommitStatus) -> None:
        fields = {
            "context": STATUS_NAME,
            "state": status.state,
            "description": shorten(status.description, STATUS_CHARACTERS, placeholder="…"),
            "target_url": status.url,
        }
        path = f"{at(repo)}/statuses/{quote(commit, safe='')}"
        self._api(repo).send(object, "POST", path, fields)

    def _create_pull(self, repo: str, branch: str, **fields: object) -> Pull:
        """Opens a pull request, or returns the one that an earlier attempt opened."""
        path = f"{at(repo)}/pulls"
        try:
            made = self._api(repo).send(wire.Pull, "POST", path, {"head": branch, **fields})
        except Rejected as error:
            if "already exists" in error.said and (known := self.find_pull(repo, branch)):
                return known
            raise
        return self._pull(made)

    def _api(self, repo: str) -> Api:
        return self._own_api

    @abstractmethod
    def _remove_review(self, repo: str, number: int, review: Review) -> None: ...

    @abstractmethod
    def _hooks(self, repo: str) -> Iterable[wire.Hook]: ...

    @abstractmethod
    def _open_pulls(self, repo: str, branch: str) -> Iterable[wire.Pull]:
        """Lists open pull requests, including at least all those from this branch."""

    @abstractmethod
    def _no_reply_address(self, user: wire.User) -> str: ...

    def _person(self, user: wire.User | None) -> Person:
        user = user or _GHOST
        is_bot = user.type == "Bot" or user.id < 0  # Gitea's own accounts have negative ids.
        return Person(str(user.id), user.login, self._no_reply_address(user), is_bot)

    def _repo(self, repo: wire.Repo) -> Repo:
        return Repo(repo.full_name, self._clone_url(repo.full_name), repo.private, str(repo.id))

    def _clone_url(self, name: str) -> str:
        # Not the clone URL in the reply: the token goes only to the address that an admin typed.
        return f"{self._url}{at(name).removeprefix('/repos')}.git"

    def _repos(self, found: Iterable[wire.Repo]) -> list[Repo]:
        usable = {self._repo(each) for each in found if not each.archived}
        return sorted(usable, key=lambda repo: repo.name.lower())

    def _issue(self, issue: wire.Issue) -> Issue:
        return Issue(
            number=issue.number,
            title=issue.title,
            body=issue.body,
            author=self._person(issue.user),
            url=issue.html_url,
            is_pull=issue.pull_request is not None,
            is_open=issue.state == "open",
            labels=[label.name for label in issue.labels or []],
            created_at=issue.created_at,
        )

    def _pull(self, pull: wire.Pull) -> Pull:
        head, base = pull.head.repo, pull.base.repo
        from_fork = (head and head.id) != (base and base.id)
        return Pull(
            number=pull.number,
            title=pull.title,
            body=pull.body,
            url=pull.html_url,
            state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
            draft=pull.draft,
            head_branch=pull.head.ref,
            head_commit=pull.head.sha,
            base_branch=pull.base.ref,
            from_fork=from_fork,
            fork_url=self._clone_url(head.full_name) if head and from_fork else "",
            allows_edits=pull.maintainer_can_modify or pull.allow_maintainer_edit,
        )
