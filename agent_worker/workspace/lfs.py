"""Moves LFS objects to and from the host, which keeps only those that match their hash."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import repeat
from pathlib import Path

import httpx
from pydantic import BaseModel, Field, ValidationError

from agent_worker.lib.stop import Stop
from agent_worker.workspace.git import GitError
from agent_worker.workspace.remote import Remote
from agent_worker.workspace.trees import Pointer
from agent_worker.workspace.urls import locate
from agent_worker.workspace.web import http_client

BATCH = 100
DOWNLOADS_AT_ONCE = 8
MAX_REDIRECTS = 5
MAX_REPLY_BYTES = 4 * 1024**2
_MEDIA_TYPE = "application/vnd.git-lfs+json"


class Denied(GitError):
    """The LFS server does not let this credential do that."""


class _Link(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Problem(BaseModel):
    message: str = ""


class _Offer(BaseModel):
    oid: str
    actions: dict[str, _Link] | None = None
    error: _Problem = Field(default_factory=_Problem)


class _Batch(BaseModel):
    objects: list[_Offer]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def fetch(
        self, pointers: Iterable[Pointer], remote: Remote, server: str, stop: Stop
    ) -> dict[Pointer, str]:
        """Fetches the missing objects, and returns the reason for each that is still missing.

        `server` is the LFS server that .lfsconfig names, if any.
        """
        lacking = self._lacking(pointers)
        why: dict[Pointer, str] = {}
        try:
            if lacking and remote.is_local:
                why = dict.fromkeys(lacking, "The repository's own LFS store lacks it.")
                self._copy(lacking, remote.git_folder() / "lfs/objects", stop)
                lacking = self._lacking(lacking)
            if lacking and (server or not remote.is_local):
                with _Server(remote, server, "download", stop) as source:
                    for start in range(0, len(lacking), BATCH):
                        why |= self._download(lacking[start : start + BATCH], source, stop)
        except GitError as error:
            why = dict.fromkeys(lacking, str(error))
        return {pointer: why[pointer] for pointer in self._lacking(lacking)}

    def _lacking(self, pointers: Iterable[Pointer]) -> list[Pointer]:
        return [each for each in sorted(set(pointers)) if not (self.folder / each.place).exists()]

    def _copy(self, pointers: list[Pointer], store: Path, stop: Stop) -> None:
        for pointer in pointers:
            with suppress(OSError, GitError), (store / pointer.place).open("rb") as file:
                self.keep(pointer, iter(partial(file.read, 1024**2), b""), stop)

    def _download(
        self, pointers: list[Pointer], source: "_Server", stop: Stop
    ) -> dict[Pointer, str]:
        def download(pointer: Pointer, offers: dict[str, _Offer]) -> str:
            stop.check()
            offer = offers.get(pointer.oid) or _Offer(oid=pointer.oid)
            if not (link := (offer.actions or {}).get("download")):
                return f"The LFS server does not offer it. {offer.error.message[:200]}".strip()
            try:
                with source.open("GET", link) as reply:
                    self.keep(pointer, reply.iter_bytes(), stop)
            except GitError as error:
                return str(error)
            return ""

        with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
            results = pool.map(download, pointers, repeat(source.offers(pointers)))
            return dict(zip(pointers, results, strict=True))

    def keep(self, pointer: Pointer, chunks: Iterable[bytes], stop: Stop) -> None:
        target, digest = self.folder / pointer.place, hashlib.sha256()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=target.parent) as draft:
            for chunk in chunks:
                stop.check()
                digest.update(chunk)
                draft.write(chunk)
                if draft.tell() > pointer.size:
                    break
            if (digest.hexdigest(), draft.tell()) != pointer:
                raise GitError("What the LFS server sent does not match its hash.")
            draft.flush()
            with suppress(FileExistsError):  # Another task was quicker.
                target.hardlink_to(draft.name)


def upload(
    pointers: list[Pointer],
    read: Callable[[Pointer], bytes],
    remote: Remote,
    server: str,
    stop: Stop,
) -> None:
    """Uploads the objects that the remote lacks."""
    if not pointers:
        return
    if remote.is_local and not server:
        store = Store(remote.git_folder() / "lfs/objects")
        for pointer in pointers:
            store.keep(pointer, [read(pointer)], stop)
        return
    with _Server(remote, server, "upload", stop) as target:
        for start in range(0, len(pointers), BATCH):
            offers = target.offers(batch := pointers[start : start + BATCH])
            for pointer in batch:
                stop.check()
                target.put(pointer, offers.get(pointer.oid), read)


class _Server(ExitStack):
    """A client of the LFS batch API. It checks each address and redirect separately."""

    def __init__(self, remote: Remote, named: str, operation: str, stop: Stop) -> None:
        super().__init__()
        self._remote, self._operation, self._stop = remote, operation, stop
        self._clients: dict[str | None, httpx.Client] = {}
        self._host = remote.related(locate(named)) if named else remote
        self._endpoint = self._find(self._host, named)

    def _find(self, remote: Remote, named: str) -> _Link:
        place = remote.location
        if place.scheme == "ssh":
            try:
                return _Link.model_validate_json(remote.authenticate_lfs(self._operation))
            except ValidationError:
                raise GitError("git-lfs-authenticate gave no address.") from None
        url = place.url.rstrip("/")
        return _Link(href=url if named else f"{url.removesuffix('.git')}.git/info/lfs")

    def offers(self, pointers: list[Pointer]) -> dict[str, _Offer]:
        objects = [pointer._asdict() for pointer in pointers]
        asked = {"operation": self._operation, "transfers": ["basic"], "objects": objects}
        header = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE} | (
            self._endpoint.header or {}
        )
        link = _Link(href=f"{self._endpoint.href.rstrip('/')}/objects/batch", header=header)
        text = b""
        with self.open("POST", link, json.dumps(asked).encode()) as reply:
            for chunk in reply.iter_bytes():
                self._stop.check()
                if len(text := text + chunk) > MAX_REPLY_BYTES:
                    break
        try:
            return {offer.oid: offer for offer in _Batch.model_validate_json(text).objects}
        except ValidationError:
            raise GitError("The LFS server's answer is not that of the batch API.") from None

    def put(self, pointer: Pointer, offer: _Offer | None, read: Callable[[Pointer], bytes]) -> None:
        if offer is None or offer.error.message:
            why = offer.error.message[:200] if offer else ""
            raise GitError(f"The LFS server does not take a file. {why}".strip())
        steps = offer.actions or {}  # None where it has the file already.
        if link := steps.get("upload"):
            with self.open("PUT", link, read(pointer)):
                pass
        if link := steps.get("verify"):
            link.header = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE} | (link.header or {})
            with self.open("POST", link, json.dumps(pointer._asdict()).encode()):
                pass

    @contextmanager
    def open(self, method: str, link: _Link, body: bytes | None = None) -> Iterator[httpx.Response]:
        url, first = link.href, locate(link.href)
        try:
            for _ in range(MAX_REDIRECTS):
                header = httpx.Headers(link.header)
                if locate(url).origin != first.origin:
                    header = httpx.Headers({"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE})
                with closing(self._send(method, url, header, body)) as reply:
                    if reply.is_success:
                        yield reply
                        return
                    if not reply.next_request:
                        status = f"{reply.status_code} {reply.reason_phrase[:200]}"
                        failure = Denied if reply.status_code in (401, 403) else GitError
                        raise failure(f"The LFS request to {first.host} got {status}.")
                    url = str(reply.next_request.url)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise GitError(f"The LFS request to {first.host} failed: {error}.") from None
        raise GitError("The LFS server redirects too many times.")

    def _send(
        self, method: str, url: str, header: httpx.Headers, body: bytes | None
    ) -> httpx.Response:
        place = locate(url)
        owner = self._host if place.origin == self._host.location.origin else self._remote
        target = owner.related(place)
        if not target.is_http:
            raise GitError("The LFS address is not an HTTP address.")
        proxy = target.proxy()
        if proxy not in self._clients:
            self._clients[proxy] = self.enter_context(http_client(proxy))
        client = self._clients[proxy]
        # Use the URL as we parsed it, so that the request goes to the host that was checked.
        query = httpx.URL(url).query.decode()
        address = f"{target.url}?{query}" if query else target.url
        header.pop("Transfer-Encoding", None)  # Gitea asks for it, and httpx sends a length.
        request = client.build_request(method, address, headers=header, content=body)
        signs_in = target.token and "Authorization" not in header
        return client.send(request, auth=target.login if signs_in else None, stream=True)
