"""What the fake GitLab keeps, and the rules of GitLab's that Treadle depends on."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from tests.support.git import git

GUEST, REPORTER, DEVELOPER, MAINTAINER, OWNER = 10, 20, 30, 40, 50
COMMANDS = "merge|approve|close|reopen|label|assign|assign_reviewer|ready|draft|title|rebase|shrug"


class Refusal(Exception):
    def __init__(self, status, message, headers=None, key="message"):
        self.status, self.body, self.headers = status, {key: message}, headers or {}


def quick_actions(text):
    """Returns the commands that any version of GitLab could run, and the text without them.

    Like GitLab's extractor, it deletes carriage returns first and ignores case. Unlike it, it skips
    no code, quote or HTML, and it allows an indent, so that it finds at least as much.
    """
    command = re.compile(rf"(?im)^[ \t]*/({COMMANDS})(?: [^\n]*)?(?:\s*\n|$)")
    text = text.replace("\r", "")
    return [name.lower() for name in command.findall(text)], command.sub("", text).rstrip()


def user_shown(account):
    return {"id": int(account.id), "username": account.login, "name": account.login.title()}


@dataclass
class Noteable:
    """An issue or a merge request."""

    kind: str
    fields: dict
    notes: list = field(default_factory=list)
    label_events: list = field(default_factory=list)
    versions: list = field(default_factory=list)

    def touch(self, now):
        """What a new note does. GitLab throttles it."""
        if now - self.fields["updated_at"] > timedelta(minutes=1):
            self.fields["updated_at"] = now

    def discussions(self):
        threads = {}
        for note in self.notes:
            threads.setdefault(note["discussion_id"], []).append(note)
        return [{"id": name, "notes": notes} for name, notes in threads.items()]


@dataclass
class Project:
    id: int
    path: str
    folder: Path
    visibility: str
    members: dict
    invited: dict = field(default_factory=dict)
    """The highest role of each invited group's members, by the group's path."""
    settings: dict = field(default_factory=lambda: {"issues_enabled": True, "archived": False})
    former_paths: list = field(default_factory=list)
    issues: dict = field(default_factory=dict)
    merge_requests: dict = field(default_factory=dict)
    hooks: list = field(default_factory=list)
    pipelines: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    uploads: dict = field(default_factory=dict)

    def shown(self):
        named = {"id": self.id, "path_with_namespace": self.path, "visibility": self.visibility}
        return named | {"default_branch": "main"} | self.settings

    def commit_of(self, branch):
        ref = self.folder / "refs/heads" / branch
        return ref.read_text().strip() if ref.is_file() else None

    def diffs(self, base, head):
        found = []
        for part in f"\n{git(self.folder, 'diff', '-M', base, head)}".split("\ndiff --git ")[1:]:
            old, new = re.match(r"a/(.*) b/(.*)", part).groups()
            hunks = part[part.find("\n@@") + 1 :] + "\n" if "\n@@" in part else ""
            found.append({"old_path": old, "new_path": new, "diff": hunks})
        return found


def places_in(diff):
    """The old and new number of each line of a diff. Only an unchanged line has both."""
    places = set()
    for hunk in re.split(r"(?m)^(?=@@)", diff)[1:]:
        header, *lines = hunk.splitlines()
        old, new = (int(number) - 1 for number in re.findall(r"[-+](\d+)", header)[:2])
        for sign in (line[:1] for line in lines if line[:1] != "\\"):
            old, new = old + (sign != "+"), new + (sign != "-")
            places.add((None if sign == "+" else old, None if sign == "-" else new))
    return places


def as_json(value):
    assert isinstance(value, datetime), value
    return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
