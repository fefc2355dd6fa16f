"""The HTTP client for a Treadle server, with errors that say what to check."""

import json
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from agent_worker.errors import TreadleError
from agent_worker.lib.network import LOOPBACK, company_proxy, tls_context
from webapp.api.schemas import Error
from webapp.cli.server_address import BAD_URL, authorization, base_url

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

Shape = TypeVar("Shape", bound=BaseModel)

# Attaching a large repository, or publishing, can take the server a while.
TIMEOUT = httpx.Timeout(180, connect=10)
PAUSES = (0.5, 2)


class Unavailable(TreadleError):
    """The same request may succeed later."""


def _authorities(url: httpx.URL) -> ssl.SSLContext:
    """Loads them only for HTTPS, as the early start does, so that both refuse the same."""
    try:
        return tls_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise TreadleError(
            f"SSL_CERT_FILE must be a readable file of PEM certificates: {error}"
        ) from None


class Connection:
    def __init__(self, url: str, token: str) -> None:
        try:
            self.url = httpx.URL(base_url(url))
        except httpx.InvalidURL:
            raise TreadleError(BAD_URL) from None
        self.is_this_host = self.url.host in LOOPBACK
        self._headers = authorization(token)
        self._proxy = company_proxy(self.url.scheme, self.url.host, self.url.port)
        # It follows no redirect, so the token goes to this server alone.
        self._client = httpx.Client(
            base_url=self.url.join("api/v1/"),
            headers=self._headers,
            timeout=TIMEOUT,
            proxy=self._proxy,
            verify=_authorities(self.url),
            trust_env=False,
        )

    def get(self, shape: type[Shape], path: str, /, **query: Any) -> Shape:
        given = {name: value for name, value in query.items() if value is not None}
        return self.parse(shape, self.send("GET", path, params=given))

    def post(
        self, shape: type[Shape], path: str, body: BaseModel | None = None, key: str = ""
    ) -> Shape:
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        # Without the defaults, which an older server may not know.
        content = json.dumps(body.model_dump(exclude_defaults=True) if body else {})
        return self.parse(shape, self.send("POST", path, content=content, headers=headers))

    def send(self, method: str, path: str, **options: Any) -> bytes:
        """Sends a request, and retries it only if repeating it is safe."""
        repeatable = method == "GET" or "Idempotency-Key" in options.get("headers", {})
        for pause in PAUSES if repeatable else ():
            try:
                return self._read(method, path, **options)
            except Unavailable:
                time.sleep(pause)
        return self._read(method, path, **options)

    def _read(self, method: str, path: str, **options: Any) -> bytes:
        with self.open(method, path, **options) as response:
            return response.read()

    @contextmanager
    def open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, path, **options) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.RequestError as error:
            cause = (str(error) or type(error).__name__).rstrip(".")
            remedy = "SSL_CERT_FILE" if "CERTIFICATE_VERIFY" in cause else "TREADLE_URL"
            raise Unavailable(f"{self.url} cannot be reached: {cause}. Check {remedy}.") from None

    def websocket(self, path: str) -> "ClientConnection":
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import connect

        is_secure = self.url.scheme == "https"
        try:
            return connect(
                str(self.url.join(f"ws/{path}").copy_with(scheme="wss" if is_secure else "ws")),
                additional_headers=self._headers,
                proxy=self._proxy,
                ssl=tls_context() if is_secure else None,
                max_queue=4,  # So that Ctrl-C is soon seen to stop a flood of output.
                close_timeout=2,
            )
        except (OSError, WebSocketException) as error:
            raise Unavailable(
                f"{self.url} did not open a websocket: {str(error).rstrip('.')}. "
                "A proxy in between must pass websockets on."
            ) from None

    def parse(self, shape: type[Shape], data: bytes | str) -> Shape:
        try:
            return shape.model_validate_json(data)
        except ValidationError:
            raise TreadleError(
                f"{self.url} does not answer as this version of Treadle does. Check TREADLE_URL."
            ) from None

    def _refusal(self, response: httpx.Response) -> TreadleError:
        status = response.status_code
        try:
            message = Error.model_validate_json(response.read()).error.message
            if status == 401:
                message += " Then set TREADLE_TOKEN."
        except ValidationError:
            elsewhere = f" to {response.headers['Location']}" if response.next_request else ""
            message = f"{self.url} answers {status} {response.reason_phrase}{elsewhere}. "
            message += "Check TREADLE_URL."
        return Unavailable(message) if status == 429 or status >= 500 else TreadleError(message)
