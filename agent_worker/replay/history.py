"""Reads the changes that were merged into a branch, and what their authors said of them."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from agent_worker.workspace.git import git

MAX_MERGED_MESSAGES = 10
MAX_MESSAGE_CHARACTERS = 20_000
MAX_IDS = 100
LATER_COMMIT = "[a commit]"

_MERGE_LINE = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag|commit) .*")
_GITEA_MERGE = re.compile(r"Merge pull request '(.*)' \((#\d+)\) from .*")
_TRAILER = re.compile(r"(?im)^(([\w-]+-(by|on)|change-id): .*|See merge request \S*!\d+$)\n?")
_ID = re.compile(r"(?i)(?<![0-9a-z])g?([0-9a-f]{7,40})(?![0-9a-z])")
_NUMBER = r"(?<![\w/&])(?:#|gh-)(\d{1,9})\b"
_CLOSING = r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?):?\s+(?:issue\s+)?"


class Change(NamedTuple):
    """A commit of the branch itself. A merge commit stands for all that it brought in."""

    commit: str
    parent: str
    """Where the branch stood before it. Empty for the first commit."""
    at: datetime
    subject: str

    @property
    def undoes_another(self) -> bool:
        """Says whether it is a revert, whose answer is there to be read in the history."""
        return bool(re.match(r"""(?i)(Merge pull request ')?(revert|reapply)\b""", self.subject))


def read_changes(repository: Path, tip: str, most: int) -> list[Change]:
    """Lists the branch's latest changes, the newest first."""
    listed = _log(repository, "%H%n%P%n%ct%n%s", "--first-parent", f"-{most}", tip)
    rows = (entry.split("\n", 3) for entry in listed)
    return [
        Change(commit, parents.partition(" ")[0], _moment(seconds), subject)
        for commit, parents, seconds, subject in rows
    ]


def message_of(repository: Path, commit: str, parent: str) -> str:
    """Returns a change's message. That of a merge is followed by those of the merged commits."""
    (own,) = _log(repository, "%B", "-1", commit)
    options = ("--no-merges", "--reverse", f"-{MAX_MERGED_MESSAGES}")
    merged = _log(repository, "%B", *options, f"{commit}^@", f"^{parent}")
    messages = (_TRAILER.sub("", each).strip() for each in (own, *merged))
    return "\n\n".join(dict.fromkeys(filter(None, messages)))[:MAX_MESSAGE_CHARACTERS]


def as_request(message: str) -> str:
    """Drops the line that git or a forge wrote for a merge, which names the branch."""
    first, _, rest = message.partition("\n")
    if titled := _GITEA_MERGE.fullmatch(first):
        return f"{titled[1]}\n{rest}".strip()
    return rest.strip() if _MERGE_LINE.fullmatch(first) else message


def closed_numbers(text: str) -> list[int]:
    """Returns the issues that a text says it closes."""
    return list(dict.fromkeys(map(int, re.findall(f"(?i){_CLOSING}{_NUMBER}", text))))


def subject_numbers(message: str) -> list[int]:
    """Returns the number that a subject gives as its own, unlike that in "Follow up on #4"."""
    found = re.findall(
        rf"(?i)(?:^\[?|^Merge pull request |\(){_NUMBER}", message.partition("\n")[0]
    )
    return [int(each) for each in found[-1:]]


def without_later_ids(repository: Path, text: str, parent: str) -> str:
    """Replaces each commit id in the text that does not name the parent or an ancestor of it."""
    words = list(dict.fromkeys(each.lower() for each in _ID.findall(text)))[:MAX_IDS]
    asked = "".join(f"{word}^{{commit}}\n" for word in words).encode()
    answers = git(repository, "cat-file", "--batch-check", stdin=asked).decode().splitlines()
    harmless = set()
    for word, answer in zip(words, answers, strict=True):
        if answer.endswith(" missing"):  # A short one may as well be a number or a colour.
            is_harmless = len(word) < 40
        else:
            is_harmless = not git(repository, "rev-list", "-1", answer.split()[0], f"^{parent}")
        if is_harmless:
            harmless.add(word)
    return _ID.sub(lambda found: found[0] if found[1].lower() in harmless else LATER_COMMIT, text)


def _log(repository: Path, shown: str, *arguments: str) -> list[str]:
    listed = git(repository, "log", "-z", "--encoding=UTF-8", f"--format={shown}", *arguments, "--")
    return listed.decode(errors="replace").split("\0")[:-1]


def _moment(seconds: str) -> datetime:
    try:
        return datetime.fromtimestamp(int(seconds), UTC)
    except (ValueError, OverflowError, OSError):  # Git takes any date.
        return datetime.fromtimestamp(0, UTC)
