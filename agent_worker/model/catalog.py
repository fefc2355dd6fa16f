"""Asks a server which models it has, and how large their context windows are."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import httpx

from agent_worker.history.items import Json, encode
from agent_worker.lib.stop import Stop
from agent_worker.model.dialects import DIALECTS, LOCAL_WINDOW
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.errors import ProviderError
from agent_worker.model.protocols import PROTOCOLS

READ_SECONDS = 10
LOAD_SECONDS = 300
_WINDOW_FIELDS = (
    "max_model_len",  # vLLM and SGLang
    "max_input_tokens",  # Anthropic
    "context_length",  # OpenRouter
    "context_window",
    "max_context_length",
)
_PRESET_BY_OWNER = {"llamacpp": "llamacpp", "vllm": "vllm", "organization_owner": "lmstudio"}
_HOSTED_MODEL = re.compile(r"(^|[/.])(gpt-[4-9]|o\d\b|claude-|gemini-|grok-)", re.IGNORECASE)
_LOCAL_NAME = re.compile(r"[^.]+|.+\.(localhost|local|internal|lan|home\.arpa|svc|ts\.net)")


class WindowSize(NamedTuple):
    reported: int | None = None
    assumed: int | None = None
    """Set if the server runs the model itself: what such a server usually has."""


@dataclass(frozen=True)
class Catalog:
    endpoint: Endpoint
    stop: Stop
    entries: dict[str, Json]
    """The server's entry for each of its models, by name."""
    preset: str
    """The preset of the self-hosted server that answered, if it is a known one."""

    @classmethod
    def read(cls, endpoint: Endpoint, stop: Stop) -> Self:
        """Reads the list of models, which is empty if there is none. Raises ProviderError."""
        paging = PROTOCOLS[endpoint.dialect.protocol].MODELS_QUERY
        asked = replace(endpoint, query=endpoint.query | paging)
        listed = _objects(_fetch(asked, "models", READ_SECONDS, stop), "data")
        entries = {str(each["id"]).removeprefix("models/"): each for each in listed if "id" in each}
        return cls(endpoint, stop, entries, _preset(endpoint, stop, listed))

    def window(self, model: str) -> WindowSize:
        """Returns what the server says of a model's window. Raises ProviderError."""
        if self.preset == "llamacpp":
            reported = self._llamacpp_window(model)
        elif self.preset in ("ollama", "lmstudio"):
            reported = self._loaded_window(model) or self._load(model)
        else:
            entry = self.entries.get(model, {})
            reported = next(filter(None, (_size(entry.get(name)) for name in _WINDOW_FIELDS)), None)
        return WindowSize(reported, self._assumed_window(model))

    def _assumed_window(self, model: str) -> int | None:
        dialect = DIALECTS[self.preset] if self.preset else self.endpoint.dialect
        if dialect.self_hosted:
            return dialect.context_window
        runs_here = self.entries and seems_self_hosted(self.endpoint.base_url, model)
        return LOCAL_WINDOW if runs_here and not dialect.gateway else None

    def _llamacpp_window(self, model: str) -> int | None:
        """Returns the size of one slot. The list has only what the model was trained for."""
        endpoint = replace(self.endpoint, query=self.endpoint.query | {"model": model})
        props = _fetch_beside(endpoint, "props", self.stop, LOAD_SECONDS) or {}
        return _size(_field(props.get("default_generation_settings"), "n_ctx"))

    def _loaded_window(self, model: str) -> int | None:
        """Returns the window that a model was loaded with, which can be far below its largest."""
        if self.preset == "ollama":
            running = _objects(_fetch_beside(self.endpoint, "api/ps", self.stop), "models")
            names = (model.lower(), f"{model.lower()}:latest")
            loaded = [each for each in running if str(each.get("name")).lower() in names]
            sizes = [each.get("context_length") for each in loaded]
        else:
            known = _objects(_fetch_beside(self.endpoint, "api/v1/models", self.stop), "models")
            sizes = [
                _field(instance.get("config"), "context_length")
                for each in known
                for instance in _objects(each, "loaded_instances")
                if model in (each.get("key"), instance.get("id"))
            ]
        return min(filter(None, map(_size, sizes)), default=None)

    def _load(self, model: str) -> int | None:
        """Asks for one token, since the server settles on a window only as it loads the model."""
        request = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        _fetch(self.endpoint, "chat/completions", LOAD_SECONDS, self.stop, encode(request))
        return self._loaded_window(model)


def seems_self_hosted(base_url: str, model: str) -> bool:
    """Guesses whether a server runs a model itself. A local gateway is known by its models."""
    return is_local(base_url) and not _HOSTED_MODEL.search(model)


def is_local(base_url: str) -> bool:
    """Says whether the address is on this host or a private network, without looking it up."""
    host = httpx.URL(base_url).host
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_LOCAL_NAME.fullmatch(host))


def _preset(endpoint: Endpoint, stop: Stop, listed: list[Json]) -> str:
    owners = [str(each.get("owned_by")) for each in listed]
    if known := [_PRESET_BY_OWNER[each] for each in owners if each in _PRESET_BY_OWNER]:
        return known[0]
    # Ollama names each model's publisher as its owner, so it is known by a route of its own.
    if "library" in owners or (listed and is_local(endpoint.base_url)):
        with suppress(ProviderError):
            if "models" in (_fetch_beside(endpoint, "api/ps", stop) or {}):
                return "ollama"
    return ""


def _fetch_beside(
    endpoint: Endpoint, path: str, stop: Stop, seconds: float = READ_SECONDS
) -> Json | None:
    """Fetches one of a server's own routes, which lie beside /v1 and not under it."""
    url = httpx.URL(endpoint.base_url)
    root = replace(endpoint, base_url=str(url.copy_with(path=url.path.removesuffix("/v1"))))
    return _fetch(root, path, seconds, stop)


def _fetch(
    endpoint: Endpoint, path: str, seconds: float, stop: Stop, request: bytes = b""
) -> Json | None:
    from agent_worker.model.transport import Route  # Slow to load, and few commands need it.

    return Route(endpoint, path, seconds).fetch(stop, request)


def _field(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, dict) else None


def _objects(body: Json | None, name: str) -> list[Json]:
    found = _field(body, name)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _size(value: object) -> int | None:
    return value if type(value) is int and 0 < value <= 10**9 else None
