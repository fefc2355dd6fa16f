"""Treadle's environment variables, and the folder that holds its data."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from agent_worker.model.dialects import DIALECTS
from agent_worker.sandbox.addresses import clean_private_rule
from agent_worker.sandbox.limits import LOW_CPU_WEIGHT, USUAL_CPU_WEIGHT, Limits
from webapp.lib.certificates import trust
from webapp.lib.parsing import read_count, unwrapped
from webapp.lib.preview_domain import read_domain


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TREADLE_", env_ignore_empty=True, str_strip_whitespace=True
    )

    home: Path = Field(default_factory=lambda: user_data_path("treadle"))
    secret_key: str = Field("", repr=False)
    public_url: str = Field("", pattern=r"^(https?://[^/\s]+/?)?$")
    allowed_hosts: str = ""
    preview_domain: str = ""
    concurrency: int = Field(16, ge=1)
    grace_seconds: float = Field(20, ge=0)
    keep_sandbox_minutes: float = Field(10, ge=0, le=1440)
    storage_url: str = Field("", pattern=r"^(s3://[^/\s]+(/\S*)?)?$")
    debug: bool = False
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["info", "warning", "error"] = "warning"
    metrics_token: str = Field("", repr=False)
    messages_per_minute: int = Field(300, ge=0)
    private_hosts: str = ""
    ca_file: Path | None = None
    smtp_url: str = Field(
        "", pattern=r"^(smtp(s|\+tls)?://([^/\s]*@)?[\w.-]+(:\d{1,5})?/?)?$", repr=False
    )
    mail_from: str = "treadle@localhost"
    slack_api_url: str = "https://slack.com/api/"
    proxy_count: int = Field(0, ge=0)
    oidc_issuer: str = Field("", pattern=r"^(https?://\S+)?$")
    oidc_client_id: str = ""
    oidc_client_secret: str = Field("", repr=False)
    oidc_name: str = "single sign-on"
    oidc_verified_domains: str = ""
    github_client_id: str = ""
    github_client_secret: str = Field("", repr=False)
    github_url: str = Field("https://github.com", pattern=r"^https?://[^/\s]+/?$")
    gitlab_client_id: str = ""
    gitlab_client_secret: str = Field("", repr=False)
    gitlab_url: str = Field("https://gitlab.com", pattern=r"^https?://\S+$")
    sso_only: bool = False
    signup_domains: str = ""
    automatic_setup: bool = True
    sandbox: Literal["auto", "bubblewrap", "container"] = "auto"
    sandbox_image: str = ""
    sandbox_base_image: str = ""
    sandbox_runtime: str = ""
    sandbox_memory_mb: int = Field(Limits.memory_mb, ge=64)
    sandbox_cpus: float = Field(Limits.cpus, ge=0.01, le=4096)
    sandbox_processes: int = Field(Limits.processes, ge=32)
    sandbox_disk_mb: int = Field(Limits.disk_mb, ge=16)
    min_free_memory_mb: int | None = Field(None, ge=0)
    min_free_disk_mb: int | None = Field(None, ge=0)
    disk_budget_gb: float = Field(50, ge=0)
    model: str = ""
    provider: str = Field("", pattern=f"^({'|'.join(DIALECTS)})?$")
    protocol: Literal["", "responses", "messages", "chat"] = ""
    provider_zdr: bool | None = None
    context_window: Annotated[int | None, BeforeValidator(read_count)] = Field(None, ge=1, le=10**9)
    openai_base_url: str = Field("", validation_alias="OPENAI_BASE_URL")
    openai_api_key: str = Field("", validation_alias="OPENAI_API_KEY", repr=False)
    anthropic_base_url: str = Field("", validation_alias="ANTHROPIC_BASE_URL")
    anthropic_api_key: str = Field("", validation_alias="ANTHROPIC_API_KEY", repr=False)
    gemini_api_key: str = Field("", validation_alias="GEMINI_API_KEY", repr=False)
    database_url: str = Field(
        "", validation_alias="DATABASE_URL", pattern=r"^(postgres(ql)?://.*)?$", repr=False
    )
    redis_url: str = Field(
        "", validation_alias="REDIS_URL", pattern=r"^(rediss?://.*)?$", repr=False
    )

    def private(self) -> tuple[str, ...]:
        return tuple(self.private_hosts.lower().replace(",", " ").split())

    def open_domains(self) -> list[str]:
        return _domains(self.signup_domains)

    def sso_providers(self) -> dict[str, Any]:
        """Returns the single sign-on providers, as allauth's SOCIALACCOUNT_PROVIDERS."""
        providers: dict[str, Any] = {}
        oidc_apps = []
        if self.oidc_issuer:
            options = {
                "server_url": self.oidc_issuer.rstrip("/"),
                "verified_email": _domains(self.oidc_verified_domains),
                "oauth_pkce_enabled": True,
            }
            app = {"client_id": self.oidc_client_id, "secret": self.oidc_client_secret}
            names = {"provider_id": "oidc", "name": self.oidc_name}
            oidc_apps.append(app | names | {"settings": options})
        # Through OpenID Connect, because allauth's own provider does not read whether GitLab has
        # verified an address.
        if self.gitlab_client_id:
            options = {"server_url": self.gitlab_url.rstrip("/"), "oauth_pkce_enabled": True}
            app = {"client_id": self.gitlab_client_id, "secret": self.gitlab_client_secret}
            names = {"provider_id": "gitlab", "name": "GitLab"}
            oidc_apps.append(app | names | {"settings": options})
        if oidc_apps:
            providers["openid_connect"] = {"APPS": oidc_apps}
        if self.github_client_id:
            url = self.github_url.rstrip("/")
            app = {"client_id": self.github_client_id, "secret": self.github_client_secret}
            providers["github"] = {"APP": app | {"settings": {"server_url": url}}}
            if url != "https://github.com":
                providers["github"]["GITHUB_URL"] = url
        return providers

    def limits(self) -> Limits:
        return Limits(
            self.sandbox_memory_mb,
            self.sandbox_cpus,
            self.sandbox_processes,
            self.sandbox_disk_mb,
            # Hundreds of sandboxes, each weighing as much as the worker, would hold up live text.
            LOW_CPU_WEIGHT if self.concurrency > 100 else USUAL_CPU_WEIGHT,
        )

    @field_validator("provider", "protocol", mode="before")
    @classmethod
    def _as_typed(cls, name: str) -> str:
        """Takes "LM Studio" for `lmstudio`, and "llama.cpp" for `llamacpp`."""
        return re.sub(r"[ ._-]", "", unwrapped(name).lower())

    @field_validator("private_hosts")
    @classmethod
    def _readable(cls, listed: str) -> str:
        entries = map(unwrapped, re.split(r"[\s,;]+", listed))
        return ",".join(clean_private_rule(each) for each in entries if each)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()


def load_config() -> Config:
    """Reads the environment, and creates the home folder and the secret key if missing."""
    try:
        config = Config()
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        variable = name if name.isupper() else f"TREADLE_{name.upper()}"
        raise ImproperlyConfigured(f"{variable} is not valid. {problem['msg']}.") from None
    _check_sso(config)
    config.preview_domain = read_domain(
        config.preview_domain, config.public_url, config.allowed_hosts
    )
    try:
        for folder in ("", "mirrors", "storage", "workspaces"):
            (config.home / folder).mkdir(0o700, parents=True, exist_ok=True)
        if not config.database_url:
            with suppress(FileExistsError):
                (config.home / "treadle.sqlite3").touch(0o600, exist_ok=False)
        config.secret_key = config.secret_key or stored_key(config.home / "secret_key")
    except OSError as error:
        raise ImproperlyConfigured(
            f"Treadle cannot keep its data in {config.home}: {error.strerror}. "
            "Set TREADLE_HOME to a folder that you can write."
        ) from None
    if config.ca_file:
        trust(config.ca_file.expanduser(), config.home / "authorities.pem")
    return config


def _check_sso(config: Config) -> None:
    for group in (
        ("oidc_issuer", "oidc_client_id", "oidc_client_secret"),
        ("github_client_id", "github_client_secret"),
        ("gitlab_client_id", "gitlab_client_secret"),
    ):
        unset = [f"TREADLE_{name.upper()}" for name in group if not getattr(config, name)]
        if 0 < len(unset) < len(group):
            raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(unset)}.")
    if config.sso_only and not config.sso_providers():
        raise ImproperlyConfigured(
            "TREADLE_SSO_ONLY would leave no way in. "
            "Set TREADLE_OIDC_ISSUER, TREADLE_GITHUB_CLIENT_ID or TREADLE_GITLAB_CLIENT_ID as well."
        )


def _domains(text: str) -> list[str]:
    return [domain.lstrip("@") for domain in text.lower().replace(",", " ").split()]


def stored_key(path: Path) -> str:
    """Reads the secret key from a file, and creates one if the file is missing."""
    if not path.exists():
        # Linked into place, so that processes that start together all read one whole key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
