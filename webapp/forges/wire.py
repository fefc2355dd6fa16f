"""The parts of a forge's replies that Treadle reads. Gitea's API is modelled on GitHub's."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, BeforeValidator

# PostgreSQL stores no NUL.
Text = Annotated[str, BeforeValidator(lambda value: str(value or "").replace("\0", ""))]


class Created(BaseModel):
    id: int


class User(BaseModel):
    id: int
    login: str
    type: str = "User"
    email: Text = ""


class Rights(BaseModel):
    push: bool = False


class Repo(BaseModel):
    id: int
    full_name: str
    private: bool = False
    archived: bool = False
    default_branch: Text = ""
    permissions: Rights = Rights()


class Permission(BaseModel):
    permission: str

    @property
    def writes(self) -> bool:
        return self.permission in ("write", "admin", "owner")


class Label(BaseModel):
    name: Text = ""


class Issue(BaseModel):
    number: int
    title: Text
    body: Text = ""
    user: User | None
    html_url: str
    state: str
    labels: list[Label] | None = None
    pull_request: dict[str, object] | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime


class Source(BaseModel):
    id: int
    full_name: str = ""


class Key(BaseModel):
    key: str


class Branch(BaseModel):
    ref: str
    label: Text = ""
    sha: str
    repo: Source | None = None


class Pull(BaseModel):
    number: int
    node_id: str = ""
    title: Text
    body: Text = ""
    html_url: str
    state: str
    draft: bool = False
    merged_at: AwareDatetime | None = None
    maintainer_can_modify: bool = False
    allow_maintainer_edit: bool = False
    """Gitea's name for the same."""
    head: Branch
    base: Branch


class Comment(BaseModel):
    id: int
    user: User | None = None
    body: Text = ""
    created_at: AwareDatetime


class LineComment(Comment):
    path: Text
    diff_hunk: Text = ""


class Review(BaseModel):
    id: int
    user: User | None = None
    body: Text = ""
    state: str
    submitted_at: AwareDatetime | None = None


class HookConfig(BaseModel):
    url: str = ""


class Hook(BaseModel):
    id: int
    config: HookConfig
