"""Verifies and parses a webhook delivery. GitHub, Gitea and Forgejo use the same format."""

import hashlib
import hmac
from collections.abc import Mapping

from pydantic import BaseModel, Field, ValidationError

from webapp.forges.protocol import BadHook, Hook, Ref
from webapp.forges.wire import Text


class _Repository(BaseModel):
    id: int
    full_name: Text


class _Numbered(BaseModel):
    number: int = Field(ge=1, lt=2**31)


class _Run(BaseModel):
    head_sha: Text = ""


class _Payload(BaseModel):
    repository: _Repository | None = None
    issue: _Numbered | None = None
    pull_request: _Numbered | None = None
    sha: Text = ""
    check_run: _Run | None = None
    check_suite: _Run | None = None


def read_hook(secret: str, headers: Mapping[str, str], body: bytes) -> Hook:
    given = {name.lower(): value for name, value in headers.items()}
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    signature = given.get("x-hub-signature-256", "").encode(errors="replace")
    if not (secret and hmac.compare_digest(signature, expected.encode())):
        raise BadHook("The signature is missing or wrong. Give the webhook Treadle's secret.")
    try:
        payload = _Payload.model_validate_json(body)
    except ValidationError:
        raise BadHook(
            "The body is not a forge's JSON. Set the webhook's content type to application/json."
        ) from None
    delivery, event = given.get("x-github-delivery"), given.get("x-github-event")
    if not (delivery and event):
        raise BadHook("The headers that name the delivery and its event are missing.")
    repo, subject = payload.repository, payload.issue or payload.pull_request
    run = payload.check_run or payload.check_suite
    # Gitea's event for a new branch has a `sha` too.
    commit = run.head_sha if run else payload.sha if event == "status" else ""
    name, repo_id = (repo.full_name, str(repo.id)) if repo else ("", "")
    return Hook(delivery, event, name, Ref(subject.number) if subject else None, commit, repo_id)
