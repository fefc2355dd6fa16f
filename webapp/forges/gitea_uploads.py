"""The attachments of a pull request on Gitea, which are found again by their names."""

from contextlib import suppress

from pydantic import BaseModel

from webapp.forges.http import Api, File
from webapp.forges.protocol import NotFound
from webapp.forges.rest import at


class _Asset(BaseModel):
    id: int
    name: str
    browser_download_url: str


def upload(api: Api, repo: str, number: int, name: str, data: bytes) -> str:
    """Attaches a file, unless one of that name is there. Returns its address."""
    path = _path(repo, number)
    if not (found := _named(api, path, name)):
        made = api.upload(_Asset, path, File("attachment", name, data))
        found = _named(api, path, name) or [made]
    # A worker that froze after looking uploads a copy. Every worker keeps the same one.
    first, *copies = sorted(found, key=lambda each: each.id)
    for copy in copies:
        with suppress(NotFound):
            api.send(object, "DELETE", f"{path}/{copy.id}", None)
    return first.browser_download_url


def remove(api: Api, repo: str, number: int, name: str) -> None:
    path = _path(repo, number)
    for asset in _named(api, path, name):
        api.send(object, "DELETE", f"{path}/{asset.id}", None)


def _path(repo: str, number: int) -> str:
    return f"{at(repo)}/issues/{number}/assets"


def _named(api: Api, path: str, name: str) -> list[_Asset]:
    return [each for each in api.get(list[_Asset], path) if each.name == name]
