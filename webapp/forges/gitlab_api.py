"""Requests about one GitLab project. Everything that Treadle writes to GitLab passes here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, urlsplit

from webapp.forges import gitlab_wire as wire
from webapp.forges.gitlab_text import without_quick_actions
from webapp.forges.http import Api, File, Rejected
from webapp.forges.protocol import NotFound, Person, Ref

T = TypeVar("T")

PAGE = 100
MAX_NAME_CHARACTERS = 200

_PART = r"(?!\.+(/|$))[\w.-]+"
_TEXTS = ("title", "description", "body")
_GHOST = wire.User(id=-1, username="ghost")
_BOT = re.compile(
    r"(project|group)_\d+_bot(\d*|_\w+)|service_account_\w+|ghost|(support|alert)-bot|GitLabDuo"
)


def is_project_name(name: str) -> bool:
    fits = len(name) <= MAX_NAME_CHARACTERS
    return fits and bool(re.fullmatch(rf"{_PART}(/{_PART})+", name, re.ASCII))


def path_of(ref: Ref) -> str:
    return f"/{'merge_requests' if ref.sign == '!' else 'issues'}/{ref.number}"


def person(url: str, user: wire.User | None) -> Person:
    """Knows a bot by the name that GitLab gives it, since a note says no more of its author."""
    user = user or _GHOST
    email = f"{user.id}-{user.username}@users.noreply.{urlsplit(url).hostname}"
    return Person(str(user.id), user.username, email, bool(_BOT.fullmatch(user.username)))


@dataclass(frozen=True)
class Project:
    api: Api
    key: str | int
    """The project's full path, or its id."""

    def get(self, shape: type[T], path: str = "", **query: str | int) -> T:
        return self.api.get(shape, self._at(path), **query)

    def each(self, shape: type[T], path: str, **query: str | int) -> Iterator[T]:
        return self.api.each(shape, self._at(path), remember=False, per_page=PAGE, **query)

    def tail(self, path: str, size: int) -> str:
        return self.api.tail(self._at(path), size)

    def send(self, shape: type[T], method: str, path: str, **fields: object) -> T:
        safe = {
            name: without_quick_actions(str(value)) if name in _TEXTS else value
            for name, value in fields.items()
        }
        try:
            return self.api.send(shape, method, self._at(path), safe)
        except Rejected as error:
            if "moved projects" not in error.said:
                raise
        # GitLab redirects only reads from a project's former path.
        moved = Project(self.api, self.get(wire.Project).id)
        return self.api.send(shape, method, moved._at(path), safe)

    def upload(self, name: str, data: bytes) -> str:
        """Returns an address that GitLab resolves within the project."""
        return self.api.upload(wire.Upload, self._at("/uploads"), File("file", name, data)).url

    def _at(self, path: str) -> str:
        if isinstance(self.key, str) and not is_project_name(self.key):
            raise NotFound(
                f"{self.key[:100]!r} is not a project's path. Give one like group/subgroup/shop, "
                f"of at most {MAX_NAME_CHARACTERS} characters."
            )
        return f"/projects/{quote(str(self.key), safe='')}{path}"
