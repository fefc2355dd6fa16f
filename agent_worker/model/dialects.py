"""Lists how providers differ, as data in one table."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Dialect:
    label: str
    base_url: str = ""
    hosts: str = "(?!)"
    """Matches the hosts that are known to speak it."""
    protocol: str = "responses"
    """A key of `protocols.PROTOCOLS`."""
    key_header: str = "Authorization"
    context_window: int = 128_000
    """Assumed for a model until its server or an admin states its own."""
    self_hosted: bool = False
    """The server runs the model itself, with whatever window it was started with."""
    gateway: bool = False
    """The server only passes requests on, so a local address says nothing about its models."""
    encrypted_reasoning: bool = True
    developer_role: bool = True
    remote_compaction: bool = False
    web_search: bool = False
    images_in_outputs: bool = False
    """Otherwise a tool's image follows in a user message."""
    replays_broken_arguments: bool = False
    """Otherwise arguments that are not JSON are wrapped, or every later request would fail."""
    freeform_models: str = "(?!)"
    """Matches the models that take a patch as plain text, under a grammar."""

    def __post_init__(self) -> None:
        """Turns off what the protocol lacks, since a provider may be reached through another."""
        if self.protocol != "responses":
            object.__setattr__(self, "remote_compaction", False)
            object.__setattr__(self, "replays_broken_arguments", False)
        if self.protocol == "chat":
            object.__setattr__(self, "web_search", False)

    def takes_freeform(self, model: str) -> bool:
        return self.protocol == "responses" and bool(re.search(self.freeform_models, model))


_OPENAI = Dialect(
    "OpenAI",
    "https://api.openai.com/v1",
    hosts=r"(.+\.)?api\.openai\.com",
    context_window=272_000,
    remote_compaction=True,
    web_search=True,
    images_in_outputs=True,
    replays_broken_arguments=True,
    freeform_models=r"^gpt-[5-9](?!.*chat)",
)
LOCAL_WINDOW = 32_768
_LOCAL = Dialect(
    "",
    context_window=LOCAL_WINDOW,
    self_hosted=True,
    encrypted_reasoning=False,
    developer_role=False,
)

DIALECTS = {
    "openai": _OPENAI,
    "anthropic": Dialect(
        "Anthropic",
        "https://api.anthropic.com/v1",
        hosts=r"api\.anthropic\.com",
        protocol="messages",
        key_header="x-api-key",
        context_window=200_000,
        web_search=True,
        images_in_outputs=True,
    ),
    # Gemini reads a million tokens, but charges more past this window.
    "gemini": Dialect(
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        hosts=r"generativelanguage\.googleapis\.com",
        protocol="chat",
        context_window=200_000,
    ),
    "azure": replace(
        _OPENAI,
        label="Azure OpenAI",
        base_url="https://RESOURCE.openai.azure.com/openai/v1",
        hosts=r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
        key_header="api-key",
    ),
    "openrouter": Dialect("OpenRouter", "https://openrouter.ai/api/v1", hosts=r"openrouter\.ai"),
    "litellm": Dialect(
        "LiteLLM",
        "http://localhost:4000/v1",
        gateway=True,
        developer_role=False,
        remote_compaction=True,
    ),
    "vllm": replace(_LOCAL, label="vLLM", base_url="http://localhost:8000/v1"),
    # This is Ollama's default window, past which it silently drops old messages.
    "ollama": replace(
        _LOCAL, label="Ollama", base_url="http://localhost:11434/v1", context_window=4096
    ),
    "llamacpp": replace(_LOCAL, label="llama.cpp", base_url="http://localhost:8080/v1"),
    "lmstudio": replace(
        _LOCAL,
        label="LM Studio",
        base_url="http://localhost:1234/v1",
        protocol="chat",
        context_window=4096,
    ),
    "chat": Dialect("Any Chat Completions server", protocol="chat"),
    # A generous window: a smaller one announces itself by overflowing, and is then compacted.
    "custom": Dialect("Custom", context_window=272_000, remote_compaction=True, web_search=True),
}


def guess_dialect(base_url: str) -> str:
    host = urlsplit(base_url).hostname or ""
    return next((name for name, d in DIALECTS.items() if re.fullmatch(d.hosts, host)), "custom")


def is_claude(model: str) -> bool:
    return "claude" in model.lower()
