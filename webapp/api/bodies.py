"""The API's request bodies. The command line builds them too, so this imports no Django."""

import base64
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from agent_worker.lib.schema import Schema
from agent_worker.review.findings import Severity
from agent_worker.rules import Effort, Mode, Policy
from webapp.evals.report import MAX_CASES, MAX_MODELS

MAX_NUMBER = 2**31 - 1
MAX_PAIRS = 200
MAX_ATTEMPTS = 4
MAX_PACK_BYTES = 40 * 1024**2


def _storable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("it holds a NUL or half a surrogate pair")
    return text


def decode_image(text: str) -> bytes:
    """Decodes base64, which may have line breaks or be a data: URL."""
    try:
        bare = re.sub(r"^data:[^,]*,|\s", "", text)
        return base64.b64decode(bare, validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None


def _decodable(text: str) -> str:
    decode_image(text)
    return text


Text = Annotated[str, AfterValidator(_storable)]
Number = Annotated[int, Field(ge=1, le=MAX_NUMBER)]
Image = Annotated[str, AfterValidator(_decodable)]
CommitId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Pack = Annotated[Image, Field(max_length=MAX_PACK_BYTES * 4 // 3 + 4)]
PairsChange = Annotated[
    dict[Annotated[Text, Field(max_length=200)], Annotated[Text, Field(max_length=20_000)] | None],
    Field(max_length=MAX_PAIRS, description="Names and their new values. Null removes one."),
]


class Body(Schema):
    # A misspelt `zdr` must not be silently ignored.
    model_config = ConfigDict(extra="forbid")


class NewRepository(Body):
    address: Text
    """An HTTPS or SSH URL; for an instance admin also a path on the server."""
    token: Text = ""
    """An access token, for a private repository over HTTPS."""
    forge: Number | None = None
    """The id of a connected forge, to attach it through. `address` can then be `owner/name`."""


class RepositoryChange(Body):
    """Fields that are left out keep their values."""

    instructions: Annotated[Text, Field(max_length=32_000)] | None = None
    token: Text | None = None
    zdr: bool | None = None
    limited: bool | None = None
    members: Annotated[list[Text], Field(max_length=1000)] | None = None
    """The email addresses of those who may use the repository while it is limited."""


class RulesChange(Body):
    """Fields that are left out keep their values, or get their defaults in a new task."""

    mode: Mode | None = None
    policy: Policy | None = None
    """When the agent asks for approval."""
    folder: Text | None = None
    """The working directory, below the repository's root."""
    web_search: bool | None = None
    auto_compact: bool | None = None
    effort: Effort | None = None
    """How hard the model reasons. `default` leaves that to the model's own settings."""


class ModelChoice(Body):
    model: Number | Text | None = None
    """An id or a name. By default the task's own, or for a new task the first that fits."""


class LocalChanges(Body):
    """Work from a checkout, which the remote does not have."""

    base: CommitId | None
    """The checkout's newest commit that the remote has too. Null if the repository is empty."""
    tree: CommitId
    """The checkout's files, as `git write-tree` names them."""
    head: CommitId | None = None
    """For a new task: the checkout's commit, so that the agent sees the unpushed commits."""
    since: CommitId | None = None
    """For a follow-up: the tree that the checkout and the task last had in common. Only what has
    changed since is merged. By default, that of `base`."""
    pack: Pack
    """The objects of those that `base` lacks, from `git pack-objects --stdout`, in base64."""


class Message(ModelChoice):
    model_config = ConfigDict(json_schema_extra={"examples": [{"prompt": "Add a test for it"}]})

    prompt: str
    images: list[Image] = []
    """PNG, JPEG, GIF or WebP, in base64."""
    changes: LocalChanges | None = None
    rules: RulesChange = RulesChange()
    zdr: bool = False
    """Turns on zero data retention. It cannot be turned off."""


class NewTask(Message):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"repository": 1, "prompt": "Fix the failing test"}]}
    )

    repository: Number | None = None
    """Not needed if the prompt's first line holds the address of an issue or a pull request."""
    branch: Annotated[Text, Field(max_length=500)] = ""
    attempts: Annotated[int, Field(ge=1, le=MAX_ATTEMPTS)] | None = None
    """How many attempts to make, of which one is then picked. By default one for each model."""
    models: Annotated[list[Number | Text], Field(max_length=MAX_ATTEMPTS)] = []
    """In place of `model`: the model of each attempt."""
    references: Annotated[list[Number], Field(max_length=100)] = []
    """The ids of other attached repositories, which the agent may read."""


class BranchToReview(Body):
    name: Annotated[Text, Field(max_length=500)] = ""
    """A later review of this name by the same person reads only what is new."""
    head: CommitId
    base_branch: Annotated[Text, Field(min_length=1, max_length=500)]
    base: CommitId | None = None
    """The commit to compare with. By default, the merge base with `base_branch`."""
    description: Annotated[str, Field(max_length=100_000)] = ""
    pack: Pack = ""
    """For commits that are not pushed: the output of `git pack-objects --stdout`, in base64."""


class NewReview(ModelChoice):
    """Give either `url`, or `repository` and `branch`."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"url": "https://forge.example/org/shop/pull/7"}]}
    )

    url: Annotated[Text, Field(max_length=1000)] = ""
    """The address of a pull request."""
    repository: Number | None = None
    branch: BranchToReview | None = None
    request: str = ""
    """What to look at most. With it, the whole change is read again."""
    zdr: bool = False


class ReviewSettingsChange(Body):
    """Fields that are left out keep their values."""

    model: Number | Text | None = None
    """An id or a name. Null lets Treadle choose."""
    least_severity: Severity | None = None
    reviews_own_changes: bool | None = None
    fix_rounds: Annotated[int, Field(ge=0, le=5)] | None = None


class Pick(Body):
    attempt: Number | None = None
    """The attempt's number. It is not needed with an attempt's own id."""


class SetupOrder(Body):
    action: Literal["on", "off", "retry", "keep", "allow"]
    host: Text = ""
    """For `allow`: one of the `wanted_hosts`."""
    version: Text = ""
    """For `keep`: refuses if the automatic setup no longer has this `version`."""


class Verdict(Body):
    key: Annotated[Text, Field(max_length=30)]
    """The `key` of the task's `question`, so that the answer cannot reach another question."""
    decision: Literal["once", "thread", "repository", "denied"]
    """`thread` allows it for the rest of the task. `repository`, which is for admins, allows it
    once and its hosts for all of the repository's tasks."""
    message: str = ""
    """With `denied`: what to do instead."""


class Host(ModelChoice):
    host: Text
    for_repository: bool = False
    """Also allows it for all of the repository's tasks. For admins."""


class FileChange(Body):
    path: Text
    text: str
    """All of the file. A secret's placeholder keeps the text that it stood for."""
    version: Text | None = None
    """The `version` of the file that was edited. Without one, the file must be new."""


class Fork(Body):
    event: Number | None = None
    """The number of a `turn_ended` event. By default the latest."""


class Publish(Body):
    approve: Text = ""
    """The publication's `held`, to approve those changes to protected paths."""


class NewEval(Body):
    repository: Number
    models: list[Number | Text] = Field(min_length=1, max_length=MAX_MODELS)
    """The id or the name of each model."""
    last: int = Field(10, ge=1, le=MAX_CASES)
    """How many of the latest changes to replay, of those that can serve as cases."""
