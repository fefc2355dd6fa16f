"""Requests to a forge's API: paging, redirects, rate limits, and errors that name a remedy."""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

import httpx
from pydantic import TypeAdapter, ValidationError

from agent_worker.workspace.web import http_client
from webapp.forges.protocol import Forbidden, ForgeError, NotFound, Unauthorized, Unavailable

T = TypeVar("T")

MAX_PAGES = 200
MAX_REDIRECTS = 5
MAX_REPLY_BYTES = 32 << 20
MAX_REMEMBERED = 200
LOG_SECONDS = 120

_client = cache(http_client)
_reader: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_remembered: dict[tuple[str, bytes], httpx.Response] = {}
_remembering = threading.Lock()


class NoForge(ForgeError):
    """Something else answers at the address."""


class Rejected(ForgeError):
    """The forge understood the request and will not do it."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


class File(NamedTuple):
    """A body that is sent as a form with one file."""

    field: str
    name: str
    data: bytes


@dataclass(frozen=True)
class Api:
    url: str
    token: Callable[[], str]
    """Returns the token. It is called for each request."""
    proxy: str | None = None
    accept: str = "application/json"
    refused: Callable[[], object] = lambda: None
    """Called when the forge rejects the token, so that a cached one is not used again."""

    @property
    def host(self) -> str:
        return httpx.URL(self.url).netloc.decode()

    def get(self, shape: type[T], path: str, **query: str | int) -> T:
        return self._read(shape, self._request("GET", self._at(path, query)))

    def send(self, shape: type[T], method: str, path: str, body: Mapping[str, object] | None) -> T:
        return self._read(shape, self._request(method, self._at(path, {}), body))

    def upload(self, shape: type[T], path: str, file: File) -> T:
        return self._read(shape, self._request("POST", self._at(path, {}), file))

    def header(self, path: str, name: str) -> str | None:
        """Returns one header of the reply to a GET, or None if it is absent."""
        with self._open("GET", self._at(path, {})) as reply:
            value: str | None = reply.headers.get(name)
        return value

    def pages(
        self, shape: type[T], path: str, *, remember: bool = False, **query: str | int
    ) -> Iterator[T]:
        """Follows Link headers. With `remember`, an unchanged first page costs no rate limit."""
        url = self._at(path, query)
        for page in range(MAX_PAGES):
            reply = self._unless_same(url) if remember and not page else self._request("GET", url)
            yield self._read(shape, reply)
            if not (link := reply.links.get("next", {}).get("url")):
                return
            following = self._join(url, link)
            # A forge behind a proxy can give another host name. The token must stay with its
            # origin.
            url = following if self._is_ours(following) else url.copy_with(query=following.query)
        raise ForgeError(f"{self.host} lists more than {MAX_PAGES} pages at {path}.")

    def each(
        self, shape: type[T], path: str, *, remember: bool = False, **query: str | int
    ) -> Iterator[T]:
        listed: Any = list[shape]  # type: ignore[valid-type]
        for page in self.pages(listed, path, remember=remember, **query):
            yield from page

    def tail(self, path: str, size: int) -> str:
        """Returns the last whole lines of a text, following a redirect to another host."""
        kept, deadline = bytearray(), time.monotonic() + LOG_SECONDS
        is_cut = False
        with self._open("GET", self._at(path, {}), may_leave=True) as reply:
            for chunk in reply.iter_bytes():
                kept += chunk
                is_cut |= len(kept) > size
                del kept[: max(len(kept) - size, 0)]
                if time.monotonic() > deadline:
                    raise Unavailable(f"{self.host} takes too long to send the log.")
        if is_cut:  # The first line could begin with half a secret, which no mask would find.
            kept = kept.partition(b"\n")[2]
        return kept.decode("utf-8-sig", errors="ignore")

    def _at(self, path: str, query: Mapping[str, str | int]) -> httpx.URL:
        return httpx.URL(self.url + path, params=query or None)

    def _join(self, url: httpx.URL, link: str) -> httpx.URL:
        try:
            return url.join(link)
        except (httpx.InvalidURL, ValueError):
            raise ForgeError(f"{self.host} points to an address that is not valid.") from None

    def _is_ours(self, url: httpx.URL) -> bool:
        ours = httpx.URL(self.url)
        return (url.scheme, url.netloc) == (ours.scheme, ours.netloc)

    def _unless_same(self, url: httpx.URL) -> httpx.Response:
        key = (str(url), hashlib.sha256(self.token().encode()).digest())
        known = _remembered.get(key)
        reply = self._request("GET", url, etag=known.headers["ETag"] if known else "")
        if known and reply.status_code == 304:
            return known
        if "ETag" in reply.headers:
            with _remembering:
                _remembered.pop(key, None)
                _remembered[key] = reply
                if len(_remembered) > MAX_REMEMBERED:
                    del _remembered[next(iter(_remembered))]
        return reply

    def _request(
        self, method: str, url: httpx.URL, body: object = None, etag: str = ""
    ) -> httpx.Response:
        with self._open(method, url, body, etag) as reply:
            headers = {k: v for k, v in reply.headers.items() if k in ("etag", "link")}
            content = self._content(reply)
            return httpx.Response(reply.status_code, headers=headers, content=content)

    @contextmanager
    def _open(
        self,
        method: str,
        url: httpx.URL,
        body: object = None,
        etag: str = "",
        *,
        may_leave: bool = False,
    ) -> Iterator[httpx.Response]:
        """Sends a request and yields the streamed response.

        It follows redirects itself, because a renamed repository redirects and httpx would turn a
        POST into a GET.
        """
        token = self.token()
        headers = {"Accept": self.accept, "Accept-Encoding": "gzip", "User-Agent": "Treadle"}
        headers |= {"If-None-Match": etag} if etag else {}
        content: dict[str, Any] = {"json": body}
        if isinstance(body, File):
            content = {"files": {body.field: (body.name, body.data)}}
        try:
            for _ in range(MAX_REDIRECTS):
                sends_token = token and self._is_ours(url)
                credential = {"Authorization": f"Bearer {token}"} if sends_token else {}
                # Not built by the client, which all connections share and which would add cookies.
                request = httpx.Request(method, url, headers=headers | credential, **content)
                with closing(_client(self.proxy).send(request, stream=True)) as reply:
                    if reply.is_error:
                        raise self._explain(reply, token)
                    if not reply.has_redirect_location:
                        yield reply
                        return
                url = self._join(url, reply.headers["Location"])
                if not (may_leave or self._is_ours(url)):
                    raise ForgeError(
                        f"{self.host} redirects to {url.scheme}://{url.netloc.decode()}, where "
                        "Treadle sends no token. If that is the forge, connect it by that address."
                    )
        except httpx.HTTPError as error:
            raise self._unreached(error, token) from None
        raise ForgeError(f"{self.host} redirects too many times.")

    def _content(self, reply: httpx.Response) -> bytes:
        content = bytearray()
        for chunk in reply.iter_bytes():
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise ForgeError(f"{self.host} sent a reply of over {MAX_REPLY_BYTES >> 20} MB.")
        return bytes(content)

    def _read(self, shape: type[T], reply: httpx.Response) -> T:
        try:
            read: T = _reader(shape).validate_json(reply.content or b"null")
        except ValidationError:
            raise NoForge(
                f"{self.url} does not answer as this kind of forge does. Check the address and "
                "the kind, and that no sign-in page is in front of the API."
            ) from None
        return read

    def _unreached(self, error: httpx.HTTPError, token: str) -> ForgeError:
        said = _plain(str(error) or type(error).__name__, token)
        if isinstance(error, httpx.ProxyError) and self.proxy:
            return self._guarded(said.removeprefix("403 "))
        if "CERTIFICATE_VERIFY_FAILED" in said:
            return ForgeError(
                f"The certificate of {self.host} is not trusted. If your company signed it, an "
                "instance admin can name the authority in TREADLE_CA_FILE."
            )
        return Unavailable(f"{self.host} cannot be reached: {said}. Check the address and network.")

    def _guarded(self, reason: str) -> ForgeError:
        kind = ForgeError if "private address" in reason else Unavailable
        return kind(f"{self.host} cannot be reached. {reason}.")

    def _explain(self, reply: httpx.Response, token: str) -> ForgeError:
        status, host = reply.status_code, self.host
        if self.proxy and status == 403 and reply.reason_phrase not in ("", "Forbidden"):
            return self._guarded(_plain(reply.reason_phrase, token))
        said = _plain(_message(self._content(reply)), token)
        quoted = f" It said: {said}" if said else ""
        what = f"{reply.request.method} {reply.request.url.path}"
        if (wait := _rate_limit_wait(reply, said)) is not None:
            return Unavailable(f"{host} limits Treadle's requests for {wait:.0f} seconds.", wait)
        if status >= 500 or status == 408:
            return Unavailable(f"{host} is failing, with status {status}.", _retry_after(reply))
        if status in (401, 403):
            self.refused()
        if status == 401:
            return Unauthorized(
                f"{host} rejects Treadle's credential: it is mistyped, expired or revoked. Give "
                f"the connection a valid one.{quoted}"
            )
        if status == 403:
            needs = _plain(reply.headers.get("X-Accepted-GitHub-Permissions", ""), token)
            return Forbidden(
                f"{host} does not allow {what}. Give Treadle's account and its token "
                f"{needs or 'the permission for that'}.{quoted}"
            )
        if status in (404, 410):
            return NotFound(f"{host} has nothing at {what}, or Treadle's account may not see it.")
        return Rejected(f"{host} refused {what}, with status {status}.{quoted}", said)


def _message(content: bytes) -> str:
    try:
        reply = _reader(dict[str, Any]).validate_json(content)
    except ValidationError:
        return ""
    errors = reply.get("errors")
    details = [
        each.get("message") or f"{each.get('field')} is {each.get('code')}"
        if isinstance(each, dict)
        else each
        for each in (errors if isinstance(errors, list) else [])
    ]
    # GitLab names a missing scope or a bad parameter under "error".
    parts = [*map(reply.get, ("message", "error", "error_description")), *details]
    return ": ".join(str(part) for part in parts if part)


def _plain(text: str, token: str) -> str:
    masked = text.replace(token, "[token]") if token else text
    return re.sub(r"[\s\x00-\x1f]+", " ", masked).strip()[:400]


def _retry_after(reply: httpx.Response) -> float:
    given = reply.headers.get("Retry-After", "")
    return float(given) if re.fullmatch(r"[0-9]{1,6}", given) else 0


def _rate_limit_wait(reply: httpx.Response, said: str) -> float | None:
    """Returns the seconds to wait if the reply is a rate limit, or else None.

    The headers are read in the order that GitHub documents. Outside its GraphQL API, a limit is a
    403 or a 429.
    """
    if reply.status_code not in (403, 429):
        return None
    if wait := _retry_after(reply):
        return wait
    reset = reply.headers.get("X-RateLimit-Reset", "")
    if reply.headers.get("X-RateLimit-Remaining") == "0" and re.fullmatch(r"[0-9]{1,11}", reset):
        return min(max(int(reset) - time.time(), 1), 3600)
    return 60 if reply.status_code == 429 or "rate limit" in said.lower() else None
