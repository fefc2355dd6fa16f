"""The adapter for a GitHub App, which trades its private key for tokens that last an hour."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from urllib.parse import quote

import jwt
from pydantic import AwareDatetime, BaseModel, Field

from agent_worker.workspace.remote import STAGING_REFS
from webapp.forges import rights, wire
from webapp.forges.github import GitHub
from webapp.forges.http import Api
from webapp.forges.protocol import Forbidden, ForgeError, MissingRight, NotFound, Person, Repo
from webapp.forges.rest import at

MARGIN = timedelta(minutes=10)
"""A token that expires sooner than this is replaced."""


class _App(BaseModel):
    slug: str
    events: list[str]


class _Owner(BaseModel):
    login: str = ""


class _Installation(BaseModel):
    id: int
    account: _Owner | None = None
    permissions: dict[str, str] = {}
    suspended_at: AwareDatetime | None = None


class _Token(BaseModel):
    token: str = Field(repr=False)
    expires_at: AwareDatetime


class _Repositories(BaseModel):
    repositories: list[wire.Repo]


class _Object(BaseModel):
    sha: str = Field(pattern="^[0-9a-f]{40}$")


class _Verification(BaseModel):
    verified: bool
    reason: wire.Text


class _Commit(_Object):
    verification: _Verification


_tokens: dict[tuple[str, bytes, str], _Token] = {}
"""Tokens, cached in memory only.

The private key is part of the cache key, so that knowing an App's id is not enough to get its
tokens.
"""


@lru_cache(maxsize=32)
def _signed(app_id: str, key: str, minute: int) -> str:
    # Dated back, in case GitHub's clock is behind. It takes none that lasts over ten minutes.
    claims = {"iss": app_id, "iat": (minute - 1) * 60, "exp": (minute + 8) * 60}
    return jwt.encode(claims, key, "RS256")


class GitHubApp(GitHub):
    def __init__(
        self, url: str, app_id: str, key: str, hook_secret: str, proxy: str | None = None
    ) -> None:
        super().__init__(url, "", hook_secret, proxy)
        self._own_api = replace(
            self._own_api, token=lambda: _signed(app_id, key, int(time.time() // 60))
        )
        self._fingerprint = hashlib.sha256(f"{app_id} {key}".encode()).digest()

    def me(self) -> Person:
        login = f"{self._own_api.get(_App, '/app').slug}[bot]"
        # The App's own credential cannot look an account up.
        if not (api := next(self._installations(), None)):
            raise ForgeError("The App is not installed anywhere. Install it on GitHub first.")
        return self._person(api.get(wire.User, f"/users/{quote(login)}"))

    def missing_rights(self) -> list[MissingRight] | None:
        """Reads each installation, which gets a new permission only once its owner accepts it."""
        active, missing = self._active(), []
        for each in active:
            owner = each.account.login if each.account and len(active) > 1 else ""
            missing += rights.missing_from_app(each.permissions, owner)
        return missing

    def repositories(self) -> list[Repo]:
        return self._repos(
            repo
            for api in self._installations()
            for page in api.pages(_Repositories, "/installation/repositories", per_page=100)
            for repo in page.repositories
        )

    def register_hook(self, repo: str, url: str) -> None:
        """Points the App's webhook at Treadle, and checks that it has the needed events.

        An App has one webhook for all its repositories, and only its owner can pick the events.
        """
        events = self._own_api.get(_App, "/app").events
        config = {"url": url, "content_type": "json", "secret": self._hook_secret}
        try:
            self._own_api.send(wire.HookConfig, "PATCH", "/app/hook/config", config)
        except NotFound:
            raise Forbidden("The App's webhook is not active. Turn it on at GitHub.") from None
        if lacking := [event for event in self.HOOK_EVENTS if event not in events]:
            raise Forbidden(f"The App is not subscribed to these events: {', '.join(lacking)}.")

    def signed_commit(
        self, repo: str, entries: Sequence[Mapping[str, str]], parents: list[str], message: str
    ) -> str:
        """Has GitHub make and sign a commit, and returns its id. Raises ForgeError if unsigned.

        `entries` are the top level of its tree, whose objects GitHub must have already. GitHub
        signs only if the request names no author or committer. The commit gets a ref under
        STAGING_REFS, by which git can fetch it.
        """
        api, path = self._api(repo), f"{at(repo)}/git"
        tree = api.send(_Object, "POST", f"{path}/trees", {"tree": entries})
        fields = {"message": message, "tree": tree.sha, "parents": parents}
        made = api.send(_Commit, "POST", f"{path}/commits", fields)
        if not made.verification.verified:
            reason = made.verification.reason[:100]
            raise ForgeError(f"{api.host} gave it no valid signature ({reason}).")
        api.send(object, "POST", f"{path}/refs", {"ref": STAGING_REFS + made.sha, "sha": made.sha})
        return made.sha

    def _api(self, repo: str) -> Api:
        key = (self._url, self._fingerprint, repo.lower())

        def token() -> str:
            kept = _tokens.get(key)
            if not kept or kept.expires_at - datetime.now(UTC) < MARGIN:
                kept = _tokens[key] = self._new_token(self._installation(repo))
            return kept.token

        return replace(self._own_api, token=token, refused=lambda: _tokens.pop(key, None))

    def _installation(self, repo: str) -> _Installation:
        path = f"{at(repo)}/installation"
        try:
            return self._own_api.get(_Installation, path)
        except NotFound:
            raise NotFound(f"The App is not installed on {repo}. Install it there.") from None

    def _installations(self) -> Iterator[Api]:
        return (self._holding(self._new_token(each).token) for each in self._active())

    def _active(self) -> list[_Installation]:
        found = self._own_api.each(_Installation, "/app/installations", per_page=100)
        return [each for each in found if not each.suspended_at]

    def _holding(self, token: str) -> Api:
        return replace(self._own_api, token=lambda: token)

    def _new_token(self, installation: _Installation) -> _Token:
        path = f"/app/installations/{installation.id}/access_tokens"
        return self._own_api.send(_Token, "POST", path, {})
