"""Verifies and parses a webhook delivery from GitLab."""

import hashlib
import hmac
from collections.abc import Mapping

from pydantic import BaseModel, Field, ValidationError

from webapp.forges.protocol import BadHook, Hook, Ref
from webapp.forges.wire import Text


class _Project(BaseModel):
    id: int
    path_with_namespace: Text


class _Object(BaseModel):
    iid: int | None = Field(None, ge=1, lt=2**31)
    sha: Text = ""
    target_project_id: int | None = None


class _Payload(BaseModel):
    object_kind: Text
    project: _Project | None = None
    object_attributes: _Object = _Object()
    issue: _Object | None = None
    merge_request: _Object | None = None


def read_hook(secret: str, headers: Mapping[str, str], body: bytes) -> Hook:
    given = {name.lower(): value for name, value in headers.items()}
    token = given.get("x-gitlab-token", "").encode(errors="replace")
    if not (secret and hmac.compare_digest(token, secret.encode())):
        raise BadHook("The secret token is missing or wrong. Give the webhook Treadle's secret.")
    try:
        payload = _Payload.model_validate_json(body)
    except ValidationError:
        raise BadHook("The body is not GitLab's JSON. Leave the custom template empty.") from None
    # Older versions send no key that stays the same when a delivery is repeated.
    delivery = given.get("idempotency-key") or hashlib.sha256(body).hexdigest()
    project, kind = payload.project, payload.object_kind
    name, repo_id = (project.path_with_namespace, str(project.id)) if project else ("", "")
    commit = payload.object_attributes.sha if kind == "pipeline" else ""
    return Hook(delivery, kind, name, _ref(payload), commit, repo_id)


def _ref(payload: _Payload) -> Ref | None:
    """Finds what a delivery is about. A pipeline has an `iid` too, which is neither."""
    issue, merge_request = payload.issue, payload.merge_request
    if payload.object_kind in ("issue", "work_item"):
        issue = payload.object_attributes
    elif payload.object_kind == "merge_request":
        merge_request = payload.object_attributes
    if merge_request and merge_request.iid:
        # A fork's pipeline names a merge request by its number in the other project.
        is_here = merge_request.target_project_id in (None, payload.project and payload.project.id)
        return Ref(merge_request.iid, "!") if is_here else None
    return Ref(issue.iid) if issue and issue.iid else None
