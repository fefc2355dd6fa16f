"""Where a provider is, and how to sign in to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import httpx

from agent_worker.model.dialects import DIALECTS, Dialect
from agent_worker.model.errors import ProviderError
from agent_worker.model.protocols import PROTOCOLS

ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    api_key: str = field(default="", repr=False)
    dialect: Dialect = DIALECTS["custom"]
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    query: dict[str, str] = field(default_factory=dict, repr=False)
    entra_id: bool = False
    """Sign in as this host's Azure identity, in place of a key."""
    proxy: str | None = None

    def url(self, route: str) -> httpx.URL:
        base = httpx.URL(self.base_url)
        url = base.copy_with(path=f"{base.path.rstrip('/')}/{route}")
        return url.copy_merge_params(self.query) if self.query else url

    def request_headers(self) -> httpx.Headers:
        """Returns the headers for one request. They change, since an Entra token expires."""
        headers = httpx.Headers()
        if self.entra_id:
            headers["Authorization"] = f"Bearer {_entra_token()}"
        elif self.api_key:
            name = self.dialect.key_header
            headers[name] = f"Bearer {self.api_key}" if name == "Authorization" else self.api_key
        headers.update(PROTOCOLS[self.dialect.protocol].headers(self.api_key))
        headers.update(self.headers)
        return headers

    def secrets(self) -> list[tuple[str, str]]:
        extras = [(name, value.removeprefix("Bearer ")) for name, value in self.headers.items()]
        # Local servers take stand-in keys such as "not-needed"; masking those would garble code.
        return [pair for pair in [("API key", self.api_key), *extras] if len(pair[1]) >= 12]


def _entra_token() -> str:
    try:
        from azure.core.exceptions import AzureError

        token = _entra_tokens()
    except ImportError:
        raise ProviderError(
            "Entra ID needs azure-identity. In Treadle's folder, run: "
            ".venv/bin/pip install -c constraints.txt -e '.[azure]'"
        ) from None
    try:
        return token()
    except AzureError as error:
        raise ProviderError(
            f"Entra ID gave no token ({' '.join(str(error).split())[:300]}). Give the worker's "
            "host a managed identity or the AZURE_* variables, or run `az login`; then retry."
        ) from None


@cache
def _entra_tokens() -> Callable[[], str]:
    """Returns a token provider, which reuses a token until shortly before it expires."""
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    return get_bearer_token_provider(DefaultAzureCredential(), ENTRA_SCOPE)
