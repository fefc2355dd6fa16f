"""What the fake GitHub holds, in the shapes of GitHub's replies."""

import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tests.support.git import ENV, git


def stamp(moment=None):
    return f"{moment or datetime.now(UTC):%FT%TZ}"


def shown(account):
    kind = "Bot" if account.login.endswith("[bot]") else "User"
    return {"id": int(account.id), "login": account.login, "type": kind}


class Refusal(Exception):
    def __init__(self, status, message, headers=(), **more):
        self.status, self.headers = status, dict(headers)
        self.body = {"message": message, "documentation_url": "", **more}


def invalid(message):
    return Refusal(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


@dataclass
class Issue:
    fields: dict
    events: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    pull: dict | None = None
    fork: "Repository | None" = None
    reviews: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)

    def touch(self):
        self.fields["updated_at"] = stamp()


@dataclass
class Repository:
    id: int
    name: str
    folder: Path
    private: bool
    rights: dict
    """"read", "write" or "admin", by login."""
    has_drafts: bool = True
    archived: bool = False
    installation: int | None = None
    former_names: list = field(default_factory=list)
    issues: dict = field(default_factory=dict)
    forks: dict = field(default_factory=dict)
    hooks: list = field(default_factory=list)
    jobs: dict = field(default_factory=dict)
    """By commit, and by run and name."""
    workflows: dict = field(default_factory=dict)
    """The workflow of each run."""
    statuses: dict = field(default_factory=dict)

    def right(self, login):
        return self.rights.get(login, "none" if self.private else "read")

    def shown(self, login=""):
        right = self.right(login)
        rights = {"pull": True, "push": right in ("write", "admin"), "admin": right == "admin"}
        fields = {"id": self.id, "full_name": self.name, "name": self.name.partition("/")[2]}
        fields["default_branch"] = "main"
        return fields | {"private": self.private, "archived": self.archived, "permissions": rights}

    def commit_of(self, branch):
        argv = ["git", "rev-parse", "--verify", "-q", f"refs/heads/{branch}"]
        done = subprocess.run(argv, cwd=self.folder, env=ENV, capture_output=True, text=True)
        return done.stdout.strip()

    def shown_pull(self, issue):
        head, home = issue.pull["head"], issue.fork or self
        commit = issue.fields["state"] == "open" and home.commit_of(head["ref"])
        if commit and commit != head["sha"]:
            pushed = (home.folder / "refs/heads" / head["ref"]).stat().st_mtime
            if issue.fork:
                kept = f"+{head['ref']}:refs/pull/{issue.fields['number']}/head"
                git(self.folder, "fetch", "-q", home.folder, kept)
            head["sha"] = commit
            head["repo"]["pushed_at"] = stamp(datetime.fromtimestamp(pushed, UTC))
        return {k: v for k, v in issue.fields.items() if k != "pull_request"} | issue.pull
