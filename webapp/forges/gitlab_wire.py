"""The parts of GitLab's replies that Treadle reads."""

from pydantic import AwareDatetime, BaseModel

from webapp.forges.wire import Text

DEVELOPER = 30
MAINTAINER = 40


class User(BaseModel):
    id: int
    username: Text
    name: Text = ""
    bot: bool = False
    """Sent only when a single user is asked for."""


class Member(BaseModel):
    access_level: int
    state: str = "active"
    membership_state: str = "active"


class Project(BaseModel):
    id: int
    path_with_namespace: str
    visibility: str = "private"
    default_branch: Text = ""
    issues_enabled: bool = True
    jobs_enabled: bool = True
    ci_config_path: Text = ""
    only_allow_merge_if_pipeline_succeeds: bool | None = None


class Issue(BaseModel):
    iid: int
    title: Text
    description: Text = ""
    author: User | None = None
    web_url: str
    state: str
    labels: list[Text] = []
    confidential: bool = False
    created_at: AwareDatetime


class Pipeline(BaseModel):
    id: int
    project_id: int
    sha: str
    ref: Text = ""
    status: str
    source: Text = ""
    web_url: Text = ""


class MergeRequest(Issue):
    draft: bool = False
    source_branch: str
    target_branch: str
    source_project_id: int | None = None
    target_project_id: int
    allow_collaboration: bool | None = None
    sha: Text = ""
    """Empty until GitLab has prepared a new merge request."""
    head_pipeline: Pipeline | None = None


class Diff(BaseModel):
    old_path: Text
    new_path: Text
    diff: Text = ""


class Version(BaseModel):
    """A merge request's diff as it stood after one push."""

    id: int
    base_commit_sha: Text = ""
    start_commit_sha: Text = ""
    head_commit_sha: Text = ""
    created_at: AwareDatetime
    diffs: list[Diff] = []


class Position(BaseModel):
    head_sha: Text = ""
    old_path: Text = ""
    new_path: Text = ""
    old_line: int | None = None
    new_line: int | None = None


class Note(BaseModel):
    id: int
    body: Text = ""
    author: User | None = None
    created_at: AwareDatetime
    system: bool = False
    internal: bool | None = None
    confidential: bool | None = None
    """The older name of `internal`."""
    position: Position | None = None


class Discussion(BaseModel):
    id: str
    notes: list[Note]


class Label(BaseModel):
    name: Text


class LabelEvent(BaseModel):
    id: int
    action: str
    user: User | None = None
    label: Label | None = None
    created_at: AwareDatetime


class Token(BaseModel):
    scopes: list[str]


class Key(BaseModel):
    key: str
    usage_type: str = "auth_and_signing"
    expires_at: AwareDatetime | None = None


class Hook(BaseModel):
    id: int
    url: str


class Upload(BaseModel):
    url: str
